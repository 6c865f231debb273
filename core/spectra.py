"""The one container of spectra, and the identity of an observation."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fiberscope.errors import InputError
from fiberscope.instruments import Instrument, instrument_of, instrument_with_arms

KEY = ["PRODUCTION", "BATCH", "TARGETID", "SLOT"]
LIGHT_SPEED = 299_792.458  # km/s


def exact_id(targetid: Any) -> int:
    """A TARGETID given as an integer or as its digits. A float has lost its last digits."""
    try:
        return int(targetid) if isinstance(targetid, str) else operator.index(targetid)
    except (TypeError, ValueError):
        raise InputError(
            f"TARGETID {targetid!r} is not an integer. A float cannot hold 17 digits: keep the "
            "column as int64, which a missing value or `iterrows` turns into floats"
        ) from None


def exact_ids(targetids: Iterable[Any]) -> np.ndarray:
    """(N,) int64: `exact_id` of each."""
    if isinstance(targetids, np.ndarray | pd.Series | pd.Index):
        if (array := np.asarray(targetids)).dtype.kind == "i":
            return array.astype("int64", copy=False)
        targetids = targetids.tolist()
    return np.array([exact_id(targetid) for targetid in targetids], "int64")


class _Key(NamedTuple):
    production: str
    batch: str
    targetid: int
    slot: int


class Observation(_Key):
    """One spectrum, named so that the name outlives a rescan or a move of the files.

    `slot` tells apart the rows of a batch that share a TARGETID, by exposure and fiber.
    """

    __slots__ = ()

    def __new__(cls, production: str, batch: str, targetid: int, slot: int) -> "Observation":
        return super().__new__(cls, production, batch, exact_id(targetid), int(slot))

    @classmethod
    def of(cls, row: Any) -> "Observation":
        """From a mapping with the `KEY` columns, such as one of `table.to_dict("records")`."""
        return cls(*(row[name] for name in KEY))


@dataclass(frozen=True)
class Arm:
    """N spectra on one wavelength grid of n pixels.

    Attributes:
        wave: (n,) float64, observed vacuum Å, increasing. Linear for DESI, logarithmic for SDSS.
        flux: (N, n) float32, 1e-17 erg/s/cm²/Å. Always finite.
        ivar: (N, n) float32, inverse variance. Zero wherever a pixel is masked or was not finite,
            so `ivar > 0` is the whole test of a good pixel.
        mask: (N, n) uint32, the pipeline's bits. A good pixel may have some that are advice.
    """

    wave: np.ndarray
    flux: np.ndarray
    ivar: np.ndarray
    mask: np.ndarray

    @classmethod
    def blank(cls, wave: np.ndarray, count: int) -> "Arm":
        """`count` spectra with no good pixel."""
        shape = (count, len(wave))
        return cls(wave, np.zeros(shape, "f4"), np.zeros(shape, "f4"), np.zeros(shape, "u4"))

    def take(self, rows: Any) -> "Arm":
        return Arm(self.wave, self.flux[rows], self.ivar[rows], self.mask[rows])


@dataclass(frozen=True)
class Spectra:
    """Spectra by arm, bluest first, and a table with one row for each spectrum."""

    arms: dict[str, Arm]
    targets: pd.DataFrame

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def instrument(self) -> Instrument:
        """The one that `targets` names; if it names none, the one that has these arms."""
        if "INSTRUMENT" in self.targets and self.targets["INSTRUMENT"].notna().any():
            return instrument_of({"INSTRUMENT": self.targets["INSTRUMENT"].dropna().iloc[0]})
        return instrument_with_arms(self.arms)

    def take(self, rows: Any) -> "Spectra":
        """The spectra at the given positions: a list, a slice or a boolean array."""
        arms = {name: arm.take(rows) for name, arm in self.arms.items()}
        return Spectra(arms, self.targets.iloc[rows].reset_index(drop=True))

    def merged(self) -> Arm:
        """All arms on one grid; where they overlap, the inverse-variance weighted mean.

        There an arm's pixels go to the nearest pixel of the bluer arm, which is exact on DESI's
        grids, and no weight is lost.
        """
        first, *others = self.arms.values()
        if not others:
            return first
        wave = first.wave
        stops = [len(wave)]
        for arm in others:
            wave = np.concatenate([wave, arm.wave[arm.wave > wave[-1] + np.diff(wave[-2:]) / 2]])
            stops.append(len(wave))
        merged = Arm.blank(wave, len(self))
        for arm, start, stop in zip(self.arms.values(), [0, *stops], stops, strict=False):
            shared = len(arm.wave) - (stop - start)
            merged.flux[:, start:stop] = arm.flux[:, shared:]
            merged.ivar[:, start:stop] = arm.ivar[:, shared:]
            merged.mask[:, start:stop] = arm.mask[:, shared:]
            if shared:
                middles = (wave[1:start] + wave[: start - 1]) / 2
                _blend(merged, arm, np.searchsorted(middles, arm.wave[:shared]))
        return merged


def _blend(merged: Arm, arm: Arm, pixels: np.ndarray) -> None:
    """Average the first pixels of `arm` into `pixels` of `merged`. Several may go into one."""
    into, firsts = np.unique(pixels, return_index=True)
    flux, ivar, mask = (part[:, : len(pixels)] for part in (arm.flux, arm.ivar, arm.mask))
    total = merged.ivar[:, into] + np.add.reduceat(ivar, firsts, axis=1)
    weighted = merged.flux[:, into] * merged.ivar[:, into]
    weighted += np.add.reduceat(flux * ivar, firsts, axis=1)
    merged.flux[:, into] = np.divide(weighted, total, out=merged.flux[:, into], where=total > 0)
    merged.ivar[:, into] = total
    bits = merged.mask[:, into] | np.bitwise_or.reduceat(mask, firsts, axis=1)
    merged.mask[:, into] = bits * (total == 0)
