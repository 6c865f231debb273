"""What the one inference path asks of a network. It speaks numpy, whatever the network uses."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import numpy as np

from fiberscope.spectra import Arm
from fiberscope.spenderq.absorption.outflows import Outflows
from fiberscope.spenderq.inputs import Inputs, Residuals


class Fit(NamedTuple):
    """What a network finds in N spectra.

    Attributes:
        inputs: The spectra, with the masks that were found and their outflows divided out.
        code: (N, code_size).
        outflows: Their broad absorption.
        distance: (N,) from the mean quasar's code in widths of the prior; 0 without a prior.
        residuals: Of the spectra as they were observed, troughs and all, against the continua.
        remaining: Those of `inputs`.
        bal_state: (N, k) what `bal_transmission` needs; 0 unless a BAL is certain.
    """

    inputs: Inputs
    code: np.ndarray
    outflows: Outflows
    distance: np.ndarray
    residuals: Residuals
    remaining: Residuals
    bal_state: np.ndarray


class Network(ABC):
    """One member of an ensemble.

    A `code` (N, code_size) is all that the decoder needs to rebuild a spectrum's continuum; it
    holds the latents. A `spread` (N, spread_size) says how far the spectrum's noise could move it.
    """

    name: ClassVar[str]
    redshifts: ClassVar[tuple[float, float]]  # between which it works
    chunk: ClassVar[int]  # spectra to infer at once
    code_size: int
    spread_size: int
    latent_size: int
    sizes: dict[str, int]  # the arguments that build one like it

    @property
    @abstractmethod
    def rest_wave(self) -> np.ndarray:
        """Å, of the continua."""

    @abstractmethod
    def state(self) -> dict[str, np.ndarray]:
        """What a model file stores of it."""

    @abstractmethod
    def load_state(self, state: Mapping[str, np.ndarray]) -> None: ...

    @staticmethod
    @abstractmethod
    def prepare(arm: Arm, z: np.ndarray) -> Inputs:
        """Spectra on any grid as this network wants them."""

    @abstractmethod
    def encode(self, inputs: Inputs) -> np.ndarray:
        """The codes of spectra under the masks that they come with."""

    @abstractmethod
    def fit(self, inputs: Inputs) -> Fit:
        """Encode spectra whose absorption is not yet known."""

    @abstractmethod
    def decode(self, code: np.ndarray, at: slice | np.ndarray = slice(None)) -> np.ndarray:
        """(N, len(rest_wave[at])) normalised continua."""

    @abstractmethod
    def spread(self, inputs: Inputs, code: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def modes(self, code: np.ndarray, spread: np.ndarray, at: slice | np.ndarray) -> np.ndarray:
        """(N, k, len(rest_wave[at])) independent errors of 1σ in the normalised continua."""

    def floor(self) -> np.ndarray:
        """(len(rest_wave),) the fractional error of a continuum that `modes` leave out."""
        return np.zeros(len(self.rest_wave), "f4")

    def shift(self, code: np.ndarray) -> np.ndarray:
        """(N,) km/s by which the lines lie redward of where the given redshift puts them."""
        return np.zeros(len(code), "f4")

    def bal_transmission(self, bal_state: np.ndarray) -> np.ndarray:
        """(N, len(rest_wave)) the share of the continuum that the outflows let through."""
        return np.ones((len(bal_state), len(self.rest_wave)), "f4")

    @abstractmethod
    def latents(self, fit: Fit) -> np.ndarray:
        """(N, latent_size) in which a short distance means alike."""
