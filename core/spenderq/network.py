"""What the one trainer and the one inference path ask of a network."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from fiberscope.spectra import Arm

LATENTS = 10


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Inputs(NamedTuple):
    """N normalised spectra on a network's own grid of n elements.

    Attributes:
        flux: (N, n), divided by `scale`.
        weight: (N, n) inverse variance of `flux`.
        keep: (N, n) from 1 where an element is free of absorption to 0 where it is left out.
        z: (N,).
        scale: (N,) in the input's flux units.
    """

    flux: Tensor
    weight: Tensor
    keep: Tensor
    z: Tensor
    scale: Tensor

    @classmethod
    def of(cls, flux: np.ndarray, ivar: np.ndarray, z: np.ndarray, scale: np.ndarray) -> "Inputs":
        """Normalise spectra, with nothing left out yet."""
        arrays = flux / scale[:, None], ivar * scale[:, None] ** 2, np.ones_like(flux), z, scale
        return cls(*(torch.from_numpy(np.array(each, "f4")) for each in arrays))

    def to(self, device: torch.device) -> "Inputs":
        return Inputs(*(each.to(device) for each in self))


class Residuals(NamedTuple):
    """Spectra over their models on the bins of `rest_frame.WAVE`.

    Attributes:
        excess: (N, M) flux / model - 1, the model including the forest's mean absorption.
        weight: (N, M) its inverse variance, the forest's scatter included.
        log_model: (N, M) the log of the model, up to a constant for each spectrum.
    """

    excess: Tensor
    weight: Tensor
    log_model: Tensor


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
        """Records with the `row`, and the pixels' `rest`, `flux` and `ivar`, of the best forests."""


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
    mask_passes: ClassVar[int]  # times to find absorption and fit again in inference

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def fit(self, inputs: Inputs) -> tuple[Inputs, Tensor]:
        """Encode, find absorption and encode without it, in turn. Returns the masks and codes."""
        code = self.encode(inputs)
        for _ in range(self.mask_passes):
            inputs = inputs._replace(keep=self.mask(inputs, code))
            code = self.encode(inputs, code)
        return inputs, code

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

    @abstractmethod
    def encode(self, inputs: Inputs, start: Tensor | None = None) -> Tensor:
        """Codes; `start` holds those of the same spectra under an earlier mask."""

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
    def mask(self, inputs: Inputs, code: Tensor) -> Tensor:
        """The next `keep` of these spectra."""

    @abstractmethod
    def outflow_ratios(self) -> Tensor:
        """The depth of a trough in each of `outflows.IONS`, relative to C IV."""

    @abstractmethod
    def latents(self, code: Tensor, outflow: Tensor) -> Tensor:
        """(N, 10), given the codes and the (N,) strength of broad absorption."""
