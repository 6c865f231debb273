"""Reading pixels into clean `Arm`s: one grid for a batch, our flux unit, no weight where bad."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fiberscope import units
from fiberscope.errors import InputError
from fiberscope.instruments import instrument_with_arms
from fiberscope.io.batches import reader_of
from fiberscope.resampling import Grids, common_grids
from fiberscope.spectra import Arm


def read_checked(
    files: Sequence[Path],
    numbers: ArrayLike,
    rows: ArrayLike,
    grids: Grids | None = None,
    masks: bool = True,
) -> tuple[dict[str, Arm], np.ndarray]:
    """Spectrum i is row `rows[i]` of `files[numbers[i]]`.

    Args:
        files, numbers, rows: Where the spectra are.
        grids: To put them on. By default, the common ones of the files that are read.
        masks: Whether to keep the pipeline's bits, which are a third of the memory.

    Returns:
        The arms, and (N,) int64 checksums of the flux as the files store it.
    """
    file_of, row_of = np.asarray(numbers, int), np.asarray(rows, int)
    wanted = np.unique(file_of)
    if grids is None:
        grids = common_grids([_grids(files[n]) for n in wanted] if len(wanted) > 1 else [])
    arms = {name: Arm.blank(wave, len(row_of), masks) for name, wave in grids.items()}
    checksums = np.zeros(len(row_of), "i8")
    for number in wanted:
        path, here = files[number], np.flatnonzero(file_of == number)
        with reader_of(path).opened(path) as hdus:
            for name, wave in reader_of(path).read_grids(hdus, path).items():
                if name not in arms:
                    arms[name] = Arm.blank(wave, len(row_of), masks)
                part, sums = _read_arm(hdus, path, name, wave, row_of[here])
                arms[name].place(part, here)
                checksums[here] += sums
    return dict(sorted(arms.items(), key=lambda item: item[1].wave[0])), checksums


def flux_scale(hdus: Any, path: Path, arm: str, wave: np.ndarray) -> np.ndarray | None:
    """(n,) factors from the flux in the file to our unit; None if it is in ours."""
    reader = reader_of(path)
    unit = reader.flux_unit(hdus, path, arm) or reader.INSTRUMENT.flux_unit
    return units.flux_scale(unit, wave, path)


def row_sums(image: np.ndarray) -> np.ndarray:
    """For each row of a float32 image, a number that changes with it, but not with padding."""
    return np.ascontiguousarray(image, "f4").view("u4").sum(1, "u4")


def _grids(path: Path) -> Grids:
    with (reader := reader_of(path)).opened(path) as hdus:
        return reader.read_grids(hdus, path)


@np.errstate(over="ignore", invalid="ignore")
def _read_arm(
    hdus: Any, path: Path, name: str, wave: np.ndarray, rows: np.ndarray
) -> tuple[Arm, np.ndarray]:
    """Rows of one arm of one file, and the `row_sums` of their flux before its unit is applied."""
    reader = reader_of(path)
    flux, ivar, mask = reader.read_pixels(hdus, name, rows)
    flux = np.ascontiguousarray(flux, "f4")
    if not (finite := np.isfinite(flux)).all():
        flux[~finite] = ivar[~finite] = 0
    sums = row_sums(flux)
    with suppress(InputError):  # no scan takes such a unit, but results of format 1 may have it
        if (scale := flux_scale(hdus, path, name, wave)) is not None:
            flux, ivar = np.nan_to_num((flux * scale).astype("f4")), ivar / scale**2
    ivar = ivar.astype("f4", copy=False)
    if not 0 <= ivar.min() <= ivar.max() < np.inf:
        ivar[~(np.isfinite(ivar) & (ivar > 0))] = 0
    if mask is None:
        mask = np.zeros(flux.shape, "u4")
    # By the arm, as an export of labelled spectra can hold those of several instruments.
    veto = np.uint32(instrument_with_arms([name], reader.INSTRUMENT).pixel_veto)
    mask = mask.astype("u4", copy=False)
    masked = np.flatnonzero(mask != 0)
    np.put(ivar, masked[mask.take(masked) & veto != 0], 0)
    return Arm(wave, flux, ivar, mask), sums
