"""What the one trainer and the one inference path ask of a network."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from fiberscope.spectra import Arm
from fiberscope.spenderq.absorption.outflows import Outflows
from fiberscope.spenderq.inputs import Inputs, Residuals


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Fit(NamedTuple):
    """What a network finds in N spectra.

    Attributes:
        inputs: The spectra, with the masks that were found and their outflows divided out.
        code: (N, code_size).
        outflows: Their broad absorption.
        distance: (N,) from the mean quasar's code in widths of the prior; 0 without a prior.
        residuals: Of the spectra as they were observed, troughs and all, against the continua.
        bal_state: (N, k) what `bal_transmission` needs; 0 unless a BAL is certain.
    """

    inputs: Inputs
    code: Tensor
    outflows: Outflows
    distance: Tensor
    residuals: Residuals
    bal_state: Tensor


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
    """Training spectra with their current masks.

    Attributes:
        coverage: How many spectra have data in each element.
        forests: By region, the clearest: records of `row` and the pixels' `rest`, `flux`, `ivar`.
    """

    coverage: np.ndarray
    forests: dict[str, np.ndarray]

    def __len__(self) -> int: ...

    def read(self, rows: np.ndarray) -> Inputs: ...


class Network(nn.Module, ABC):
    """One member of an ensemble.

    A `code` (N, code_size) is all that the decoder needs to rebuild a spectrum's continuum; it
    holds the latents. A `spread` (N, spread_size) says how far the spectrum's noise could move it.
    """

    name: ClassVar[str]
    redshifts: ClassVar[tuple[float, float]]  # between which it works
    members: ClassVar[int]  # of an ensemble, unless told otherwise
    chunk: ClassVar[int]  # spectra to infer at once
    rest_wave: np.ndarray
    code_size: int
    spread_size: int
    latent_size: int
    sizes: dict[str, int]  # the arguments that build one like it

    @classmethod
    def suited_to(cls, data: TrainingSet) -> "Network":
        """An untrained one."""
        return cls()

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

    def finish(self, data: TrainingSet) -> None:
        """After the last round, learn what only an ensemble's first network needs."""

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
    def modes(self, code: Tensor, spread: Tensor, at: slice | np.ndarray) -> Tensor:
        """(N, k, len(rest_wave[at])) independent errors of 1σ in the normalised continua."""

    def floor(self) -> np.ndarray:
        """(len(rest_wave),) the fractional error of a continuum that `modes` leave out."""
        return np.zeros(len(self.rest_wave), "f4")

    def shift(self, code: Tensor) -> Tensor:
        """(N,) km/s by which the lines lie redward of where the given redshift puts them."""
        return code.new_zeros(len(code))

    def bal_transmission(self, bal_state: Tensor) -> Tensor:
        """(N, len(rest_wave)) the share of the continuum that the outflows let through."""
        return bal_state.new_ones(len(bal_state), len(self.rest_wave))

    @abstractmethod
    def residuals(self, inputs: Inputs, code: Tensor) -> Residuals: ...

    @abstractmethod
    def mask(self, inputs: Inputs) -> Tensor:
        """The `keep` of these spectra for the next round of training."""

    @abstractmethod
    def latents(self, fit: Fit) -> Tensor:
        """(N, latent_size) in which a short distance means alike."""
