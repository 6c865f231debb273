"""Spectra in files of no survey: tables, FITS images, and all that specutils reads.

Those of one folder make a batch. See `batches.Reader`; an opened file is a `Spectra`.
"""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from fiberscope.arrays import clean, estimate_noise
from fiberscope.errors import InputError
from fiberscope.instruments import UNKNOWN
from fiberscope.io import fits, spectrum_tables
from fiberscope.io.conversion import as_spectra
from fiberscope.io.headers import facts_of, in_air
from fiberscope.spectra import ONE_ARM, Spectra, invented_ids

INSTRUMENT, NAME = UNKNOWN, None
BATCH_PREFIX = "files-"
SUFFIX = re.compile(r"\.(csv|tsv|txt|dat|ascii|ecsv|parquet|asdf)$", re.IGNORECASE)


def holds(path: Path) -> bool:
    """Whether it may have a spectrum: any FITS image, or a table of wavelength and flux."""
    if not fits.is_fits(path):
        if path.suffix.lower() == ".parquet":
            return bool(spectrum_tables.roles(pq.read_schema(path).names))
        return path.suffix.lower() == ".asdf" or spectrum_tables.text_roles(path) is not None
    with fits.opened(path) as hdus:
        tables = [hdu.get_colnames() for hdu in hdus if hdu.get_exttype() != "IMAGE_HDU"]
        return not tables or any(map(spectrum_tables.roles, tables))


def batch_name(path: Path) -> str:
    return f"{BATCH_PREFIX}{path.parent.name}"


def ids_in(batch: str, name: str, ids: np.ndarray) -> np.ndarray:
    """A file's own TARGETIDs, or else ones made from names: labels then outlive a new reduction."""
    return invented_ids(f"{batch}/{name}", len(ids)) if (ids < 0).all() else ids


def companions(path: Path) -> list[Path]:
    return []


@contextmanager
def opened(path: Path) -> Iterator[Spectra]:
    with fits.naming(path):
        status = path.stat()
        spectra = _read(path, (status.st_size, status.st_ctime_ns))
    yield spectra


def read_grids(spectra: Spectra, path: Path) -> dict[str, np.ndarray]:
    return {ONE_ARM: spectra.arms[ONE_ARM].wave}


def read_targets(spectra: Spectra, path: Path, grids: dict[str, np.ndarray]) -> dict[str, Any]:
    return {"NAME": [path.name] * len(spectra)} | dict(spectra.targets.items())


def flux_unit(spectra: Spectra, path: Path, arm: str) -> str:
    return ""


def read_pixels(spectra: Spectra, arm: str, rows: np.ndarray) -> list[np.ndarray | None]:
    if rows.max() >= len(spectra):
        raise InputError(f"The file has no spectrum {rows.max()} any more: scan it again")
    return [spectra.arms[arm].flux[rows], spectra.arms[arm].ivar[rows], None]


@lru_cache(maxsize=16)
def _read(path: Path, stamp: tuple[int, int]) -> Spectra:
    with warnings.catch_warnings(action="ignore"):  # astropy's, of cards and units not its own
        if (found := _read_plainly(path)) is None:
            spectra = _through_specutils(path)
        else:
            columns = {name: [facts.get(name) for _, facts in found] for name in found[0][1]}
            spectra = Spectra.from_pixels([pixels for pixels, _ in found], columns)
    targets = spectra.targets
    targets["TARGETID"] = ids_in(batch_name(path), path.name, targets["TARGETID"].to_numpy())
    return Spectra({ONE_ARM: spectra.merged()}, targets)


def _read_plainly(path: Path) -> list[spectrum_tables.Spectrum] | None:
    """None for what is neither a table with plain names nor one spectrum along a plain axis."""
    suffix = path.suffix.lower()
    if not fits.is_fits(path) and suffix not in (".ecsv", ".parquet"):
        return None if suffix == ".asdf" else spectrum_tables.read_text(path)
    from astropy.io import fits as astropy_fits
    from astropy.table import Table

    if not fits.is_fits(path):
        table = Table.read(path, format="parquet" if suffix == ".parquet" else "ascii.ecsv")
        return spectrum_tables.read_astropy(table, {}, path) if len(table) else None
    with fits.opened(path), astropy_fits.open(path, memmap=False) as hdus:
        header = dict(hdus[0].header)
        tables = [h for h in hdus if not h.is_image and spectrum_tables.roles(h.columns.names)]
        if tables := [hdu for hdu in tables if len(hdu.data)]:
            found = [(Table.read(hdu), header | dict(hdu.header)) for hdu in tables]
            return [one for pair in found for one in spectrum_tables.read_astropy(*pair, path)]
        return _read_image([hdu for hdu in hdus if hdu.is_image and hdu.data is not None], path)


def _read_image(images: list[Any], path: Path) -> list[spectrum_tables.Spectrum] | None:
    """The first image as flux, along a linear axis or IRAF's logarithmic one."""
    if not images or images[0].data.size != images[0].data.shape[-1]:
        return None
    header, flux = dict(images[0].header), images[0].data.ravel().astype("f8")
    step = header.get("CD1_1", header.get("CDELT1", 1) * header.get("PC1_1", 1))
    kind = str(header.get("CTYPE1", "")).upper()
    has_axis = step and "CRVAL1" in header and header.keys() & {"CD1_1", "CDELT1", "PC1_1"}
    if not has_axis or "-" in kind or kind.startswith("MULTISP"):
        return None
    wave = header["CRVAL1"] + step * (np.arange(len(flux)) + 1 - header.get("CRPIX1", 1))
    if header.get("DC-FLAG") == 1 or "LOG" in kind:
        wave = 10**wave
    iraf_unit = re.search(r"units=(\S+)", str(header.get("WAT1_001")))
    pixels = clean(
        wave,
        flux,
        _weights(flux, [hdu for hdu in images[1:] if hdu.data.size == len(flux)]),
        wave_unit=header.get("CUNIT1") or (iraf_unit[1] if iraf_unit else ""),
        flux_unit=header.get("BUNIT") or "",
        air=in_air(header),
        source=path,
    )
    return [(pixels, facts_of(header))]


@np.errstate(all="ignore")
def _weights(flux: np.ndarray, others: list[Any]) -> np.ndarray | None:
    """From the image named so; or the next one, if just one reading of it fits the scatter."""
    for hdu in others:
        if role := spectrum_tables.noise_role(hdu.name):
            return spectrum_tables.as_ivar(hdu.data.ravel(), role)
    if not others or others[0].name:
        return None
    noise = estimate_noise(flux)
    readings = [spectrum_tables.as_ivar(others[0].data.ravel(), role) for role in ("ivar", "error")]
    misfits = [np.nanmedian(np.abs(np.log(noise * np.sqrt(ivar)))) for ivar in readings]
    fitting = [ivar for ivar, misfit in zip(readings, misfits, strict=True) if misfit < 0.4]
    return fitting[0] if len(fitting) == 1 else None


def _through_specutils(path: Path) -> Spectra:
    from specutils import SpectrumList

    try:
        spectra = SpectrumList.read(path)
    except Exception as error:  # each of its readers fails in its own way
        raise InputError(
            f"{path}: holds no spectra that fiberscope or specutils can read"
        ) from error
    try:
        return as_spectra(list(spectra))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
