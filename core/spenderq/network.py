"""What the one trainer and the one inference path ask of a network."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from fiberscope.spectra import Arm
from fiberscope.spenderq.absorption.outflows import Outflows
from fiberscope.spenderq.inputs import Inputs, Residuals

LATENTS = 10


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Fit(NamedTuple):
    """What a network finds in N spectra.

    Attributes:
        inputs: The spectra, with the masks that were found for them.
        code: (N, code_size).
        outflows: Their broad absorption.
        distance: (N,) from the mean quasar's code in widths of the prior; 0 without a prior.
    """

    inputs: Inputs
    code: Tensor
    outflows: Outflows
    distance: Tensor


class Schedule(NamedTuple):
    """How long and how hard to train.

    Attributes:
        rounds: Each round's share of `epochs`. Absorption is found anew between rounds.
        epochs: The default number of epochs in a round whose share is 1.
        batch: Spectra in a batch.
        epoch_batches: The fewest and the most batches in an epoch.
        learning_rate: The peak of each round's one-cycle schedule.
    """

    rounds: tuple[float, ...]
    epochs: int
    batch: int
    epoch_batches: tuple[int, int]
    learning_rate: float


class TrainingSet(Protocol):
    """Training spectra with their current masks."""

    def __len__(self) -> int: ...

    def read(self, rows: np.ndarray) -> Inputs: ...

    def brightest_forests(self) -> np.ndarray:
        """The clearest forests: records of `row` and of the pixels' `rest`, `flux` and `ivar`."""


class Network(nn.Module, ABC):
    """One member of an ensemble.

    A `code` (N, code_size) is all that the decoder needs to rebuild a spectrum's continuum; it
    holds the latents. A `spread` (N, spread_size) says how far the spectrum's noise could move it.
    """

    name: ClassVar[str]
    rest_wave: ClassVar[np.ndarray]
    code_size: ClassVar[int]
    spread_size: ClassVar[int]
    chunk: ClassVar[int]  # spectra to infer at once

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @staticmethod
    @abstractmethod
    def schedule(device: torch.device) -> Schedule: ...

    @staticmethod
    @abstractmethod
    def prepare(arm: Arm, z: np.ndarray) -> Inputs:
        """Spectra on any grid as this network wants them, on the CPU."""

    @abstractmethod
    def start_round(self, number: int, data: TrainingSet) -> None:
        """Get ready for a round of training; the first is number 0."""

    @abstractmethod
    def loss(self, inputs: Inputs, epoch: int, epochs: int, count: int) -> Tensor:
        """The loss of a batch, in one of a round's `epochs` over `count` spectra."""

    def after_step(self, pace: float) -> None:
        """Update what gradients do not; `pace` is the learning rate as a share of its peak."""

    @abstractmethod
    def encode(self, inputs: Inputs) -> Tensor:
        """The codes of spectra under the masks that they come with."""

    @abstractmethod
    def fit(self, inputs: Inputs) -> Fit:
        """Encode spectra whose absorption is not yet known."""

    @abstractmethod
    def decode(self, code: Tensor) -> Tensor:
        """(N, len(rest_wave)) normalised continua."""

    @abstractmethod
    def spread(self, inputs: Inputs, code: Tensor) -> Tensor: ...

    @abstractmethod
    def variance(self, code: Tensor, spread: Tensor) -> Tensor:
        """(N, len(rest_wave)) variance of the normalised continua."""

    @abstractmethod
    def residuals(self, inputs: Inputs, code: Tensor) -> Residuals: ...

    @abstractmethod
    def mask(self, inputs: Inputs) -> Tensor:
        """The `keep` of these spectra for the next round of training."""

    @abstractmethod
    def latents(self, code: Tensor, outflow: Tensor) -> Tensor:
        """(N, 10), given the codes and the (N,) strength of broad absorption."""
