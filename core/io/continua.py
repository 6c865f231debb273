"""Continua from elsewhere: a mock's true ones, and those in picca's delta files."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fiberscope.errors import InputError
from fiberscope.io import fits


class TrueContinuum(NamedTuple):
    """`continuum` at each of `wave`, in observed Å."""

    targetid: int
    wave: np.ndarray
    continuum: np.ndarray


class PiccaForest(NamedTuple):
    """A forest's pixels that have weight. `cont` is continuum times mean transmission."""

    targetid: int
    wave: np.ndarray
    cont: np.ndarray
    delta: np.ndarray
    weight: np.ndarray


def read_true_continua(path: Path, targetids: Collection[int]) -> Iterator[TrueContinuum]:
    """Those of `targetids` in DESI's mock `truth` files, or the `truth.npz` of our simulator."""
    for file in _files(path, "truth*.fits", "truth*.fits.gz", "truth.npz"):
        yield from (_simulated if file.suffix == ".npz" else _mock)(file, targetids)


def picca_regions(path: Path) -> list[list[Path]]:
    """The delta files under `path`, by folder: picca keeps one region of the forest in each."""
    regions: dict[Path, list[Path]] = {}
    for file in _files(path, "delta-*.fits", "delta-*.fits.gz"):
        regions.setdefault(file.parent, []).append(file)
    return list(regions.values())


def read_picca(files: list[Path], targetids: Collection[int]) -> Iterator[PiccaForest]:
    """Those of `targetids` in delta files of either layout."""
    for file in files:
        with fits.opened(file) as hdus:
            try:
                forests = list((_images if "LAMBDA" in hdus else _tables)(hdus, targetids))
            except (KeyError, AttributeError) as error:
                raise InputError(f"{file}: not one of picca's delta files") from error
        for targetid, *pixels in forests:
            yield PiccaForest(targetid, *np.array(pixels)[:, (pixels[3] > 0) & (pixels[1] > 0)])


def _files(path: Path, *patterns: str) -> list[Path]:
    if path.is_file():
        return [path]
    if not (found := sorted(file for pattern in patterns for file in path.rglob(pattern))):
        raise InputError(f"{path}: holds no file named {' or '.join(patterns)}")
    return found


def _rows(ids: np.ndarray, wanted: Collection[int]) -> list[int]:
    return [row for row, targetid in enumerate(ids.tolist()) if targetid in wanted]


def _mock(file: Path, targetids: Collection[int]) -> Iterator[TrueContinuum]:
    with fits.opened(file) as hdus:
        if "TRUE_CONT" not in hdus:
            raise InputError(f"{file}: has no TRUE_CONT table, which a mock saves only if asked to")
        table = hdus["TRUE_CONT"]
        header, ids = table.read_header(), table["TARGETID"][:]
        rows = _rows(ids, targetids)
        curves = table.read(columns=["TRUE_CONT"], rows=rows)["TRUE_CONT"] if rows else []
    for row, curve in zip(rows, curves, strict=True):
        wave = header.get("WMIN", 3500) + header.get("DWAVE", 2) * np.arange(len(curve))
        yield TrueContinuum(int(ids[row]), wave, curve)


def _simulated(file: Path, targetids: Collection[int]) -> Iterator[TrueContinuum]:
    with np.load(file) as truth:
        if not {"targetid", "z", "rest_wave", "continuum"} <= truth.keys():
            raise InputError(f"{file}: not the answers of `fiberscope simulate quasars`")
        ids, z, rest, curves = (truth[n] for n in ("targetid", "z", "rest_wave", "continuum"))
    for row in _rows(ids, targetids):
        yield TrueContinuum(int(ids[row]), rest * (1 + z[row]), curves[row])


def _images(hdus: Any, targetids: Collection[int]) -> Iterator[tuple]:
    ids = fits.read_columns(hdus["METADATA"], ["LOS_ID"])["LOS_ID"]
    if rows := _rows(ids, targetids):
        names = "LAMBDA", "CONT", "DELTA" if "DELTA" in hdus else "DELTA_BLIND", "WEIGHT"
        wave, *images = (hdus[name].read() for name in names)
        yield from ((int(ids[row]), wave, *(image[row] for image in images)) for row in rows)


def _tables(hdus: Any, targetids: Collection[int]) -> Iterator[tuple]:
    for hdu in hdus[1:]:
        if (targetid := hdu.read_header()["LOS_ID"]) in targetids:
            found = fits.read_columns(hdu)
            wave = found["LAMBDA"] if "LAMBDA" in found else 10 ** found["LOGLAM"]
            delta = found["DELTA" if "DELTA" in found else "DELTA_BLIND"]
            yield targetid, wave, found["CONT"], delta, found["WEIGHT"]
