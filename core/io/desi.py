"""DESI `coadd` and `spectra` files: tiles, healpix and mocks. See `batches.Reader`."""

import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import fitsio
import numpy as np

from fiberscope import units
from fiberscope.errors import InputError
from fiberscope.instruments import DESI
from fiberscope.io import fits, redshifts
from fiberscope.io.fits import opened as opened
from fiberscope.io.tables import parse_ids, read_table
from fiberscope.spectra import invented_ids

INSTRUMENT = DESI
NAME = re.compile(r"(coadd|spectra)-\w+-\w+-\w+", re.IGNORECASE)

_TILE_FILE = re.compile(r"(coadd|spectra)-(\d)-(\d+)-(.+)", re.IGNORECASE)
_GROUP = re.compile(r"(?:thru)?(?P<NIGHT>\d{8})|exp(?P<EXPID>\d+)")
_NUMBERS = "TILEID", "PETAL", "NIGHT", "EXPID"  # that a header may give
_SAME = "TARGETID TILEID NIGHT EXPID FIBER OBJTYPE FLUX_G FLUX_R FLUX_Z FLUX_W1 FLUX_W2"
# Where two of DESI's columns fill one of ours, the later wins.
_FIBERMAP = {name: name for name in _SAME.split()} | {
    "PETAL_LOC": "PETAL",
    "TARGET_RA": "RA",
    "TARGET_DEC": "DEC",
    "FIBERASSIGN_X": "FIBER_X",
    "FIBERASSIGN_Y": "FIBER_Y",
    "FIBERSTATUS": "FIBERSTATUS",
    "COADD_FIBERSTATUS": "FIBERSTATUS",
}
_TARGET_MASKS = ["DESI_TARGET", "SV1_DESI_TARGET", "SV2_DESI_TARGET", "SV3_DESI_TARGET"]
# BGS, MWS, LRG, ELG, QSO and SKY: where CMX_TARGET has each, and where DESI_TARGET does.
_CMX_BITS = {8: 60, 9: 61, 10: 0, 11: 1, 12: 2, 32: 32}


def holds(path: Path) -> bool:
    if not fits.is_fits(path):
        return False
    with fits.opened(path) as hdus:
        names = [hdu.get_extname().upper() for hdu in hdus]
    return "FIBERMAP" in names or any(name.endswith("_WAVELENGTH") for name in names)


def batch_name(path: Path) -> str:
    """`1000-thru20220101` for a tile's petals, `main-dark-9144` for a healpix coadd.

    A `spectra` file holds other observations than its coadd, so it keeps its prefix.
    """
    name = fits.stem(path)
    if tile := _TILE_FILE.fullmatch(name):
        name = f"{tile[1].lower()}-{tile[3]}-{tile[4]}"
    return name.removeprefix("coadd-")


def companions(path: Path) -> list[Path]:
    redrock = redshifts.companion(path, "redrock")
    return [redrock] if redrock else []


def read_grids(hdus: fits.File, path: Path) -> dict[str, np.ndarray]:
    shapes = {hdu.get_extname().upper(): hdu for hdu in hdus}
    grids = {}
    for arm in [name.removesuffix("_WAVELENGTH") for name in shapes if "_WAVELENGTH" in name]:
        if f"{arm}_FLUX" not in shapes or f"{arm}_IVAR" not in shapes:
            continue
        unit = units.stated(hdus.keywords(name := f"{arm}_WAVELENGTH", "BUNIT"))
        wave = units.angstroms(hdus[name].read().astype("f8"), unit, path)
        if wave.ndim != 1 or len(wave) < 2 or not (np.diff(wave) > 0).all():
            raise InputError(f"{path}: {arm}_WAVELENGTH is not one increasing grid")
        grids[arm] = wave
    if not grids:
        raise InputError(f"{path}: holds no spectra (no arm with WAVELENGTH, FLUX and IVAR)")
    return grids


def flux_unit(hdus: fits.File, path: Path, arm: str) -> str:
    return units.stated(hdus.keywords(f"{arm}_FLUX", "BUNIT"))


def read_pixels(hdus: fits.File, arm: str, rows: np.ndarray) -> list[np.ndarray | None]:
    names = [f"{arm}_{part}" for part in ("FLUX", "IVAR", "MASK")]
    return [hdus.image_rows(name, rows) if name in hdus else None for name in names]


def read_targets(hdus: fits.File, path: Path, grids: dict[str, np.ndarray]) -> dict[str, Any]:
    count = _count_rows(hdus, path, grids)
    header = hdus.keywords(0, *_NUMBERS, "SURVEY", "PROGRAM")
    targets = {name: np.full(count, value) for name, value in _file_facts(header, path).items()}
    if "FIBERMAP" in hdus:
        found = fits.read_columns(hdus["FIBERMAP"], [*_FIBERMAP, *_TARGET_MASKS, "CMX_TARGET"])
        targets |= {ours: found[name] for name, ours in _FIBERMAP.items() if name in found}
        masks = [found[name].astype("i8") for name in _TARGET_MASKS if name in found]
        if "CMX_TARGET" in found:
            cmx = found["CMX_TARGET"].astype("i8")
            masks += [(cmx >> bit & 1) << ours for bit, ours in _CMX_BITS.items()]
        if masks:
            targets["TARGET_BITS"] = np.bitwise_or.reduce(masks)
    if "OBJTYPE" in targets and (targets["OBJTYPE"] == "").all():
        del targets["OBJTYPE"]  # mocks leave it blank
    if "TARGETID" not in targets:
        targets["TARGETID"] = invented_ids(fits.stem(path), count) + 1  # as format 1 has them
    elif targets["TARGETID"].dtype.kind not in "iu":
        raise InputError(f"{path}: TARGETID is not an integer column, so it cannot be exact")
    elif redrock := redshifts.companion(path, "redrock"):
        with fits.opened(redrock) as fitted:
            targets |= redshifts.read_fits(fitted, redrock, targets["TARGETID"])
    elif "EXTRA_CATALOG" in hdus:
        targets |= redshifts.read_fits(hdus, path, targets["TARGETID"])
    return targets


def _count_rows(hdus: fits.File, path: Path, grids: dict[str, np.ndarray]) -> int:
    counts = {"FIBERMAP": hdus["FIBERMAP"].get_nrows()} if "FIBERMAP" in hdus else {}
    for arm, wave in grids.items():
        for name in (f"{arm}_{part}" for part in ("FLUX", "IVAR", "MASK")):
            if name in hdus:
                shape = list(hdus[name].get_dims())
                if shape[1:] != [len(wave)]:
                    raise InputError(f"{path}: {name} is {shape}, for {len(wave)} wavelengths")
                counts[name] = shape[0]
    first, count = next(iter(counts.items()))
    for name, other in counts.items():
        if other != count:
            raise InputError(f"{path}: row counts disagree: {first} {count}, {name} {other}")
    return int(count)


def _file_facts(header: fitsio.FITSHDR, path: Path) -> dict[str, Any]:
    """What holds for all rows: from the name, overruled by the header, then the tile table."""
    facts: dict[str, Any] = {}
    if tile := _TILE_FILE.fullmatch(fits.stem(path)):
        facts = {"PETAL": int(tile[2]), "TILEID": int(tile[3])}
        if group := _GROUP.fullmatch(tile[4]):
            facts |= {name: int(value) for name, value in group.groupdict().items() if value}
    for name in _NUMBERS:
        if str(header.get(name)).strip().isdecimal():
            facts[name] = int(header[name])
    facts |= {n: str(header[n]).strip().lower() for n in ("SURVEY", "PROGRAM") if header.get(n)}
    if "TILEID" in facts and not {"SURVEY", "PROGRAM"} <= facts.keys():
        for folder in path.parents[:5]:
            for table in [*folder.glob("tiles-*.csv"), *folder.glob("tiles-*.fits")]:
                if known := _tile_table(table, table.stat().st_mtime_ns).get(facts["TILEID"]):
                    return known | facts
    return facts


@lru_cache(maxsize=8)
def _tile_table(path: Path, modified: int) -> dict[int, dict[str, str]]:
    """SURVEY and PROGRAM by tile. Empty for a file that only shares the name's pattern."""
    with suppress(InputError):
        table = read_table(path, ["TILEID", "SURVEY", "PROGRAM"], optional=[])
        facts = table[["SURVEY", "PROGRAM"]].map(str.lower).to_dict("records")
        return dict(zip(parse_ids(table["TILEID"]), facts, strict=True))
    return {}
