"""One record for each instrument: all that fiberscope knows of a spectrograph and its survey."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
import pandas as pd

FLUX_UNIT = "10**-17 erg/(s cm2 Angstrom)"  # of every `Arm`, whatever its file held


class Band(NamedTuple):
    """An arm's nominal range in Å, and its resolving power λ/FWHM at those two ends."""

    wave: tuple[float, float]
    resolving_power: tuple[float, float]


class Artefact(NamedTuple):
    """A stretch (Å) where healthy spectra are offset by `offset` (1σ, in `FLUX_UNIT`)."""

    name: str
    centre: float
    half_width: float
    offset: float


class Link(NamedTuple):
    title: str
    address: str


@dataclass(frozen=True, eq=False)
class Instrument:
    """What differs between instruments. Whatever is left out, the instrument does not have.

    Attributes:
        arms: By the names that its reader gives them, bluest first.
        flux_unit: Of the files that state none.
        fibers: How many there are; FIBER is at most this.
        fibers_per_petal: Fibers in a row that share a spectrograph.
        pixel_bits, zwarn_bits, status_bits: What each bit of a pixel's mask, of ZWARN and of
            FIBERSTATUS means.
        pixel_veto: The mask of those pixel bits that make a pixel unusable; the rest are advice.
        harmless_status: The mask of those FIBERSTATUS bits that the survey still calls good.
        target_classes: The bits of TARGET_BITS that name a class of target.
        ids_name_objects: Whether all observations of an object share a TARGETID.
        links: From a stored row (None for null), the spectrum's pages in the survey's archive.
    """

    name: str
    arms: Mapping[str, Band] = field(default_factory=dict)
    flux_unit: str = FLUX_UNIT
    fibers: int | None = None
    fibers_per_petal: int | None = None
    pixel_bits: Mapping[int, str] = field(default_factory=dict)
    zwarn_bits: Mapping[int, str] = field(default_factory=dict)
    status_bits: Mapping[int, str] = field(default_factory=dict)
    pixel_veto: int = 2**32 - 1
    harmless_status: int = 0
    target_classes: Mapping[int, str] = field(default_factory=dict)
    artefacts: tuple[Artefact, ...] = ()
    ids_name_objects: bool = True
    links: Callable[[Mapping[str, Any]], list[Link]] = lambda row: []

    def resolving_power(self, wave: np.ndarray) -> np.ndarray:
        """λ/FWHM at (n,) observed Å. With no arms on record, a line is two pixels wide."""
        if not self.arms:
            return wave / (2 * np.gradient(wave))
        ends = sorted(end for band in self.arms.values() for end in zip(*band, strict=True))
        return np.interp(wave, *np.transpose(ends))


def _desi_links(row: Mapping[str, Any]) -> list[Link]:
    if row["TARGETID"] < 0:  # a stuck positioner, or an ID that we made up
        return []
    production = quote(row["PRODUCTION"] or "dr1", safe="")
    tile, fiber = row.get("TILEID"), row.get("FIBER")
    what = row["TARGETID"] if None in (tile, fiber) else f"tiles/{tile}/{fiber}"
    return [Link("DESI Inspector", f"https://inspector.desi.lbl.gov/{production}/spectra/{what}")]


def _sdss_links(row: Mapping[str, Any]) -> list[Link]:
    night, fiber = divmod(row["TARGETID"], 10**4)
    plate, mjd = divmod(night, 10**5)
    if fiber != (row.get("FIBER") or fiber) or not 0 < plate < 15000:  # SDSS-V numbers its objects
        return []
    query = f"plateid={plate}&mjd={mjd}&fiberid={fiber}"
    return [Link("SDSS archive", f"https://dr17.sdss.org/optical/spectrum/view?{query}")]


# DESI's ZWARN began as a copy of SDSS's.
_ZWARN = {
    0: "sky fiber",
    1: "little wavelength coverage",
    2: "another redshift fits as well",
    3: "negative model",
    4: "many outlying pixels",
    5: "redshift at the fit's limit",
    6: "negative emission line",
    7: "unplugged fiber",
    8: "bad target",
    9: "no data",
}

DESI = Instrument(
    "DESI",
    arms={
        "B": Band((3600, 5800), (2000, 3200)),
        "R": Band((5760, 7620), (3200, 4100)),
        "Z": Band((7520, 9824), (4100, 5100)),
    },
    fibers=5000,
    fibers_per_petal=500,
    pixel_bits={
        0: "some bad CCD pixels",
        1: "all CCD pixels bad",
        2: "cosmic ray",
        3: "low flat",
        4: "bad fiber flat",
        5: "bright sky",
        6: "bad sky",
        7: "bad extraction",
        8: "no data",
        9: "bad fiber",
        10: "bad column",
        11: "saturated",
        12: "contaminated",
    },
    zwarn_bits=_ZWARN
    | {
        10: "bad fit to the χ² minimum",
        11: "poor data",
        16: "low Δχ²",
        17: "low Δχ² for BGS",
        18: "failed spectrum QA",
        19: "failed petal QA",
    },
    status_bits={
        0: "unassigned",
        1: "stuck positioner",
        2: "broken fiber",
        3: "restricted positioner",
        8: "position unknown",
        9: "over 100 µm off target",
        10: "30–100 µm off target",
        11: "bright neighbour",
        12: "low transmission",
        13: "near a charge trap",
        14: "variable throughput",
        15: "low effective time",
        16: "bad fiber",
        17: "bad trace",
        18: "bad flat",
        19: "bad arc",
        20: "many bad columns, or variable",
        21: "many rejected pixels",
        22: "bad B amplifier",
        23: "bad R amplifier",
        24: "bad Z amplifier",
        25: "bad petal positioning",
        26: "bad petal sky",
        27: "bad petal standard stars",
        28: "bad petal flux calibration",
        29: "low petal S/N",
        30: "bad read noise",
    },
    harmless_status=1 << 3 | 1 << 20,  # RESTRICTED and VARIABLE
    # The other bits of DESI_TARGET are sub-classes whose meaning differs between surveys.
    target_classes={
        0: "LRG",
        1: "ELG",
        2: "QSO",
        32: "sky",
        33: "faint standard",
        34: "white dwarf standard",
        35: "bright standard",
        36: "bad sky",
        37: "extra sky",
        60: "BGS",
        61: "MWS",
        62: "secondary",
    },
    artefacts=(
        Artefact("collimator dip", 4410, 90, 0.08),
        Artefact("sky subtraction", 6700, 6000, 0.025),
        Artefact("ultraviolet sky", 3600, 400, 0.08),
    ),
    links=_desi_links,
)

SDSS = Instrument(
    "SDSS",
    arms={"SDSS": Band((3600, 10400), (1500, 2500))},
    fibers=1000,
    pixel_bits={
        0: "fiber not plugged",
        1: "bad trace",
        2: "bad flat",
        3: "bad arc",
        4: "many bad columns",
        5: "many rejected pixels",
        6: "large shift from the flat",
        7: "bad sky fiber",
        8: "near a very bright fiber",
        9: "very bright fiber",
        10: "smear exposure",
        11: "smear of high S/N",
        12: "smear of medium S/N",
        16: "near a bad pixel",
        17: "low flat",
        18: "rejected in extraction",
        19: "partly rejected in extraction",
        20: "scattered light",
        21: "cross-talk",
        22: "no sky",
        23: "bright sky",
        24: "no data",
        25: "rejected in the coadd",
        26: "bad flux calibration",
        27: "bad sky residuals",
        28: "run of bad sky residuals",
    },
    zwarn_bits=_ZWARN,
    pixel_veto=0,  # its pipeline zeroes the weight of what is unusable
    ids_name_objects=False,
    links=_sdss_links,
)

UNKNOWN = Instrument("unknown")
INSTRUMENTS = {instrument.name: instrument for instrument in (DESI, SDSS)}


def instrument_of(row: Mapping[str, Any] | pd.Series) -> Instrument:
    """Of a stored row, or of a row of `Workspace.batches`."""
    return INSTRUMENTS.get(row["INSTRUMENT"], UNKNOWN)


def instruments_of(rows: pd.DataFrame) -> list[Instrument]:
    """`instrument_of` each row."""
    return [INSTRUMENTS.get(name, UNKNOWN) for name in rows["INSTRUMENT"].tolist()]


def instrument_with_arms(names: Iterable[str], usual: Instrument = UNKNOWN) -> Instrument:
    """The one that has arms of these names. If it has them, or none has, the `usual` one."""
    names = set(names)
    return next((one for one in (usual, *INSTRUMENTS.values()) if names <= set(one.arms)), usual)
