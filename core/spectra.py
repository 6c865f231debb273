"""The one container of spectra, and the identity of an observation."""

import hashlib
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fiberscope.arrays import Pixels, clean
from fiberscope.errors import InputError
from fiberscope.instruments import INSTRUMENTS, UNKNOWN, Instrument, instrument_with_arms
from fiberscope.resampling import common_grid, resample, stretch_of

KEY = ["PRODUCTION", "BATCH", "TARGETID", "SLOT"]
CLASSES = ("GALAXY", "QSO", "STAR")
ONE_ARM = "SPECTRUM"  # the name of the arm of spectra that come with none
LIGHT_SPEED = 299_792.458  # km/s
_COMMON = {"TARGETID", "NAME", "Z", "ZWARN", "SPECTYPE", "RA", "DEC", "TILEID", "FIBER"}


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


def invented_ids(name: str, count: int) -> np.ndarray:
    """Stable IDs from a name and the row. Negative, so that none is a real target's."""
    digest = hashlib.sha256(name.encode()).digest()
    return -(int.from_bytes(digest[:5]) * 10**6 + 1 + np.arange(count))  # 00 would look rounded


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
    def blank(cls, wave: np.ndarray, count: int, masks: bool = True) -> "Arm":
        """`count` spectra with no good pixel. Without `masks`, their bits are zero for good."""
        shape = (count, len(wave))
        mask = np.zeros(shape, "u4") if masks else np.broadcast_to(np.uint32(0), shape)
        return cls(wave, np.zeros(shape, "f4"), np.zeros(shape, "f4"), mask)

    def usable(self) -> np.ndarray:
        """(N,) which have a good pixel."""
        found = self.ivar[:, len(self.wave) // 2] > 0  # so most need no more than one look
        found[~found] = self.ivar[~found].any(axis=1)
        return found

    def take(self, rows: Any) -> "Arm":
        return Arm(self.wave, self.flux[rows], self.ivar[rows], self.mask[rows])

    @classmethod
    def stacked(cls, parts: Sequence["Arm"]) -> "Arm":
        """One below the other, on their `common_grid`."""
        counts = [len(part.flux) for part in parts]
        stack = cls.blank(common_grid([part.wave for part in parts]), sum(counts))
        for part, stop in zip(parts, np.cumsum(counts), strict=True):
            stack.place(part, np.arange(stop - len(part.flux), stop))
        return stack

    def place(self, part: "Arm", rows: np.ndarray) -> None:
        """Fill `rows` with `part`. If its pixels are others, it is resampled and loses its mask."""
        if (pixels := stretch_of(self.wave, part.wave)) is None:
            self.flux[rows], self.ivar[rows] = resample(part.wave, part.flux, part.ivar, self.wave)
            return
        self.flux[rows, pixels], self.ivar[rows, pixels] = part.flux, part.ivar
        if self.mask.flags.writeable:
            self.mask[rows, pixels] = part.mask


@dataclass(frozen=True)
class Spectra:
    """Spectra by arm, bluest first, and a table with one row for each spectrum."""

    arms: dict[str, Arm]
    targets: pd.DataFrame

    @classmethod
    def from_arrays(cls, wave: Any, flux: Any, ivar: Any = None, **columns: Any) -> "Spectra":
        """One spectrum or many. Astropy quantities are converted from their units.

        Args:
            wave: (n,) observed vacuum Å; or one such array for each spectrum, of any lengths,
                which are then resampled onto one grid.
            flux: (n,), or a row for each spectrum, in 1e-17 erg/s/cm²/Å. NaN is masked.
            ivar: Its inverse variance. Without it, the noise is estimated and marked so.
            columns: A value for all, or one for each: `Z=2.3, SPECTYPE="QSO"`. TARGETID, NAME, RA
                and the other common ones may be in any letter case.
        """
        if not _has_rows(wave):
            if not (isinstance(flux, list | tuple) and _has_rows(flux)):
                return cls.from_pixels([clean(wave, flux, ivar)], columns)
            wave = [wave] * len(flux)  # each row may have a unit and a mask of its own
        wave = list(wave)
        each = _has_rows(ivar) or (isinstance(ivar, list | tuple) and ivar[:1] and ivar[0] is None)
        ivars = ivar if each else [ivar] * len(wave)
        if not (hasattr(flux, "__len__") and len(wave) == len(flux) == len(ivars)):
            raise InputError(f"There are {len(wave)} grids, so flux and ivar need as many rows")
        return cls.from_pixels(
            [clean(*one) for one in zip(wave, flux, ivars, strict=True)], columns
        )

    @classmethod
    def from_pixels(cls, parts: Sequence[Pixels], columns: Mapping[str, Any]) -> "Spectra":
        """See `from_arrays`."""
        arms = [Arm(*part[:3], np.zeros(part.flux.shape, "u4")) for part in parts]
        arm = arms[0] if len(arms) == 1 else Arm.stacked(arms)
        targets = pd.DataFrame({"NOISE_ESTIMATED": np.hstack([part.estimated for part in parts])})
        for name, values in columns.items():
            if np.ndim(values) and np.shape(values) != (len(targets),):
                raise InputError(f"{name} is {np.shape(values)}, for {len(targets)} spectra")
            name = name.upper() if name.upper() in _COMMON else name
            targets[name] = _column(name, values, len(targets))
        if "TARGETID" not in targets:
            targets.insert(0, "TARGETID", invented_ids(fingerprint([arm]), len(targets)))
        return cls({ONE_ARM: arm}, targets)

    def __len__(self) -> int:
        return len(self.targets)

    def __repr__(self) -> str:
        arms = [
            f"{name} {arm.wave[0]:.0f}–{arm.wave[-1]:.0f} Å, {len(arm.wave):,} pixels"
            for name, arm in self.arms.items()
        ]
        columns = ", ".join(map(str, self.targets.dropna(axis=1, how="all").columns))
        return f"<Spectra: {len(self):,} ({self.instrument.name}); {'; '.join(arms)}; {columns}>"

    @property
    def instrument(self) -> Instrument:
        """The one that they all come from."""
        names = set(self.instruments()) or {instrument_with_arms(self.arms).name}
        return INSTRUMENTS.get(names.pop(), UNKNOWN) if len(names) == 1 else UNKNOWN

    def instruments(self) -> list[str]:
        """The name of each one's: as `targets` has it, or else of the one that has these arms."""
        usual = instrument_with_arms(self.arms).name
        if "INSTRUMENT" not in self.targets:
            return [usual] * len(self)
        named = self.targets["INSTRUMENT"].tolist()
        return [name if isinstance(name, str) else usual for name in named]

    def usable(self) -> np.ndarray:
        """(N,) which have a good pixel."""
        return np.any([arm.usable() for arm in self.arms.values()], axis=0)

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


def fingerprint(arms: Iterable[Arm]) -> str:
    """Of the wavelengths and the flux."""
    digest = hashlib.sha256()
    for array in (each for arm in arms for each in (arm.wave, arm.flux)):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _has_rows(values: Any) -> bool:
    return np.iterable(values) and np.iterable(next(iter(values), 0))


def _column(name: str, values: Any, count: int) -> Any:
    if name == "TARGETID":
        return exact_ids(values if np.ndim(values) else [values] * count)
    if name in ("RA", "DEC") and getattr(values, "unit", None):
        values = np.asanyarray(values.value) * values.unit.to("deg")
    column = pd.Series(np.asarray(values).tolist(), range(count))
    if isinstance(mask := getattr(values, "mask", None), np.ndarray):
        column = column.mask(np.broadcast_to(mask, count))
    if name in ("Z", "RA", "DEC"):
        try:
            return column.astype("float64")
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} must be numbers") from error
    if name == "SPECTYPE":
        column = column.astype("str").str.strip().str.upper().replace({"": None, "QUASAR": "QSO"})
        if unknown := set(column.dropna()) - set(CLASSES):
            raise InputError(f"SPECTYPE {min(unknown)!r} is not one of {', '.join(CLASSES)}")
    return column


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
