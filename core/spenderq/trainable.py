"""What the one trainer asks of a network, beyond inference."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import ClassVar, NamedTuple, Protocol

import numpy as np
from torch import Tensor

from fiberscope.spenderq.inputs import Inputs
from fiberscope.spenderq.network import Network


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


class Trainable(Network):
    """It draws all its random numbers from torch, which the trainer seeds."""

    members: ClassVar[int]  # of an ensemble, unless told otherwise

    @classmethod
    def suited_to(cls, data: TrainingSet) -> "Trainable":
        """An untrained one."""
        return cls()

    @abstractmethod
    def schedule(self) -> Schedule: ...

    @abstractmethod
    def parameters(self) -> Iterable[Tensor]:
        """What gradients change."""

    @abstractmethod
    def start_round(self, number: int, data: TrainingSet) -> None:
        """Get ready for a round of training; the first is number 0."""

    @abstractmethod
    def loss(self, inputs: Inputs, epoch: int, epochs: int, count: int) -> Tensor:
        """The loss of a batch, in one of a round's `epochs` over `count` spectra."""

    def after_step(self, pace: float) -> None:
        """Update what gradients do not; `pace` is the learning rate as a share of its peak."""

    @abstractmethod
    def mask(self, inputs: Inputs) -> np.ndarray:
        """The `keep` of these spectra for the next round of training."""

    def finish(self, data: TrainingSet) -> None:
        """After the last round, learn what only an ensemble's first network needs."""
