"""Results of NOIRLab's SPARCL client, as `Spectra`. The client itself is not needed for this."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fiberscope import units
from fiberscope.errors import InputError
from fiberscope.instruments import DESI, FLUX_UNIT, SDSS, Instrument
from fiberscope.io import sdss
from fiberscope.resampling import Grids, widen
from fiberscope.spectra import Arm, Spectra, exact_id

# SPARCL's field: our column and its type. Those after `dec` are not in every data release.
_COLUMNS = {
    "redshift": ("Z", "float64"),
    "redshift_err": ("ZERR", "float64"),
    "redshift_warning": ("ZWARN", "Int64"),
    "spectype": ("SPECTYPE", "str"),
    "ra": ("RA", "float64"),
    "dec": ("DEC", "float64"),
    "deltachi2": ("DELTACHI2", "float64"),
    "subtype": ("SUBTYPE", "str"),
    "subclass": ("SUBTYPE", "str"),
    "objtype": ("OBJTYPE", "str"),
    "coadd_fiberstatus": ("FIBERSTATUS", "Int64"),
    **{f"flux_{band}": (f"FLUX_{band.upper()}", "float64") for band in ("g", "r", "z", "w1", "w2")},
}
FIELDS = ["sparcl_id", "specid", "wavelength", "flux", "ivar", "mask", *_COLUMNS]

_PRODUCTIONS = {"DESI-EDR": "fuji", "DESI-DR1": "iron"}
_ARMS = {DESI: "BRZ", SDSS: "SDSS"}  # SPARCL has DESI's three cameras joined


def is_result(thing: Any) -> bool:
    """Whether it is what the client's `retrieve` or `find` returns."""
    return type(thing).__module__ == "sparcl.Results"


def production_of(release: str) -> str:
    """DESI's own name for a data release, so that links and keys agree with its files."""
    return _PRODUCTIONS.get(release, release.lower())


def targetid_of(record: Mapping[str, Any]) -> int:
    """DESI's `specid` is its TARGETID. SDSS's packs the plate, fiber and date into 64 bits."""
    specid = exact_id(record["specid"])
    if _instrument(record["_dr"]) is DESI:
        return specid
    plate, fiber, day = specid >> 50 & 2**14 - 1, specid >> 38 & 2**12 - 1, specid >> 24 & 2**14 - 1
    return int(sdss.targetid(plate, 50_000 + day, fiber))


def from_result(result: Any) -> list[Spectra]:
    """The spectra of each data release in a result, in its order."""
    releases: dict[str, list[Mapping[str, Any]]] = {}
    for record in result.records:
        if record.get("specid") is not None:  # `reorder` puts blanks in for what was not found
            releases.setdefault(record["_dr"], []).append(record)
    stated = result.hdr.get("UNITS") or {}
    if (
        not releases
        or not {"wavelength", "flux", "ivar"} <= next(iter(releases.values()))[0].keys()
    ):
        raise InputError(
            "This SPARCL result holds no spectra with their errors: get it with "
            "client.retrieve(ids, include='ALL')"
        )
    return [_spectra(name, records, stated.get(name, {})) for name, records in releases.items()]


def _instrument(release: str) -> Instrument:
    if not release.startswith(("DESI", "SDSS", "BOSS")):
        raise InputError(f"SPARCL's {release} is neither DESI's nor SDSS's: use to_specutils()")
    return DESI if release.startswith("DESI") else SDSS


def _spectra(release: str, records: Sequence[Mapping[str, Any]], stated: Mapping) -> Spectra:
    instrument, source = _instrument(release), Path(f"SPARCL's {release}")
    name, unit = _ARMS[instrument], stated.get("wavelength") or ""
    waves = [np.asarray(record["wavelength"], "f8") for record in records]
    waves = [units.angstroms(wave, unit, source) for wave in waves]
    if instrument is SDSS:  # every plate lies on one logarithmic grid, which float32 blurs
        waves = [10 ** np.log10(wave).round(4) for wave in waves]
    grids: Grids = {}
    for wave in waves:
        grids = widen(grids, {name: wave}, source)
    arm = Arm.blank(grids[name], len(records))
    for row, (record, wave) in enumerate(zip(records, waves, strict=True)):
        start = np.abs(arm.wave - wave[0]).argmin()
        at = row, slice(start, start + len(wave))
        arm.flux[at], arm.ivar[at] = record["flux"], record["ivar"]
        if record.get("mask") is not None:
            arm.mask[at] = np.asarray(record["mask"], "i8")
    unknown = ~np.isfinite(arm.flux) | ~np.isfinite(arm.ivar)
    arm.flux[unknown] = 0
    arm.ivar[unknown | (arm.ivar < 0) | (arm.mask & instrument.pixel_veto != 0)] = 0
    scale = units.flux_scale(stated.get("flux") or FLUX_UNIT, arm.wave, source)
    if scale is not None:
        arm.flux[:], arm.ivar[:] = arm.flux * scale, arm.ivar / scale**2
    targets = {
        column: pd.Series([record.get(field) for record in records], dtype=object).astype(kind)
        for field, (column, kind) in _COLUMNS.items()
        if field in records[0]
    }
    ids = np.array([targetid_of(record) for record in records], "i8")
    about = {"TARGETID": ids, "INSTRUMENT": instrument.name, "PRODUCTION": production_of(release)}
    return Spectra({name: arm}, pd.DataFrame(about | targets))
