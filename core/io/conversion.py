"""The one conversion of what a notebook holds into `Spectra`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fiberscope.arrays import clean
from fiberscope.errors import InputError
from fiberscope.io import sparcl
from fiberscope.io.headers import facts_of, in_air
from fiberscope.spectra import ONE_ARM, Arm, Spectra, exact_ids


def as_spectra(things: Any) -> Spectra:
    """`Spectra`, a specutils object, a SPARCL result or a list of these, as one `Spectra`."""
    return joined(as_parts(things))


def as_parts(things: Any) -> list[Spectra]:
    """`as_spectra`, before any resampling."""
    if isinstance(things, Spectra):
        return [things]
    if sparcl.is_result(things):
        return sparcl.from_result(things)
    if isinstance(things, list | tuple) and things:
        bands = [str(getattr(thing, "meta", {}).get("band", "")) for thing in things]
        if all(bands) and 1 < (size := len(set(bands))) < len(bands):  # several, end to end
            coadds = (things[at : at + size] for at in range(0, len(things), size))
            return [part for coadd in coadds for part in as_parts(coadd)]
        if all(bands) and len(set(bands)) == len(bands):  # how specutils reads a DESI coadd
            parts = [_from_specutils(thing) for thing in things]
            arms = {band.upper(): part.merged() for band, part in zip(bands, parts, strict=True)}
            return [Spectra(arms, parts[0].targets)]
        return [part for thing in things for part in as_parts(thing)]
    if hasattr(things, "spectral_axis") and hasattr(things, "flux"):
        if things.spectral_axis.ndim > 1:  # a SpectrumCollection
            return as_parts([things[index] for index in range(len(things))])
        return [_from_specutils(things)]
    raise InputError(
        f"Cannot take {'an empty list' if isinstance(things, list) else type(things).__name__} for "
        "spectra. Give Spectra (see Spectra.from_arrays), specutils objects, a list of those, or "
        "a SPARCL result; `scan` also takes paths"
    )


def joined(parts: Sequence[Spectra]) -> Spectra:
    """One after another. Arms of one instrument stay apart; all else goes onto one grid."""
    if len(parts) == 1:
        return parts[0]
    targets = [part.targets.assign(INSTRUMENT=part.instruments()) for part in parts]
    if len({tuple(part.arms) for part in parts}) > 1:
        parts = [Spectra({ONE_ARM: part.merged()}, part.targets) for part in parts]
    arms = {name: Arm.stacked([part.arms[name] for part in parts]) for name in parts[0].arms}
    return Spectra(arms, pd.concat(targets, ignore_index=True))


def _from_specutils(spectrum: Any) -> Spectra:
    from astropy.nddata import InverseVariance

    meta = spectrum.meta or {}
    header, axis = meta.get("header") or {}, getattr(spectrum, "spectral_axis_index", -1)

    def rows(values: Any) -> np.ndarray:
        return np.moveaxis(np.asarray(values), axis, -1).reshape(-1, len(spectrum.spectral_axis))

    flux, ivar = rows(spectrum.flux.value), None
    if (given := spectrum.uncertainty) is not None:
        if given.uncertainty_type == "unknown":
            raise InputError("Say what the spectrum's uncertainty is, as by StdDevUncertainty")
        doubled = type(given)(np.asarray(given.array, "f8"), unit=given.unit)  # squares underflow
        with np.errstate(divide="ignore"):
            weights = doubled.represent_as(InverseVariance).quantity
        ivar = rows(weights.to_value(spectrum.flux.unit**-2))
    # specutils masks every SDSS pixel that has a bit set, though most bits are only advice.
    if spectrum.mask is not None and "SDSS" not in str(header.get("TELESCOP")):
        flux = np.where(rows(spectrum.mask) != 0, np.nan, flux)
    air = in_air(header) or str(getattr(spectrum.spectral_axis, "medium", "")) == "air"
    pixels = clean(spectrum.spectral_axis, flux, ivar, flux_unit=str(spectrum.flux.unit), air=air)
    columns = facts_of(header)
    if spectrum.redshift is not None and np.any(spectrum.redshift != 0):
        columns["Z"] = np.asarray(spectrum.redshift, float).squeeze()[()]
    if "fibermap" in meta:
        columns["TARGETID"] = exact_ids(np.asarray(meta["fibermap"]["TARGETID"]))
    return Spectra.from_pixels([pixels], columns)
