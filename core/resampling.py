"""The one way in which spectra on different grids are brought onto a common one."""

from collections.abc import Sequence

import numpy as np

from fiberscope.errors import InputError

MAX_PIXELS = 16_000  # of a new grid: twice DESI's

Grids = dict[str, np.ndarray]  # by arm


def stretch_of(grid: np.ndarray, wave: np.ndarray) -> slice | None:
    """Where `wave` lies in `grid`, if it is the same pixels."""
    start = int(np.abs(grid - wave[0]).argmin())
    part, slack = grid[start : start + len(wave)], 0.05 * (wave[1] - wave[0])
    same = len(part) == len(wave) and np.abs(part - wave).max() <= slack
    return slice(start, start + len(wave)) if same else None


def extended(grid: np.ndarray, wave: np.ndarray) -> np.ndarray | None:
    """`grid` with the pixels that `wave` has beyond its ends, if the two agree where they meet."""
    slack = 0.05 * (wave[1] - wave[0])
    both = np.r_[wave[wave < grid[0] - slack], grid, wave[wave > grid[-1] + slack]]
    return both if stretch_of(both, wave) else None


def widen(grids: Grids, more: Grids, source: object) -> Grids:
    """Grids that also hold those of `more`, which may start and end elsewhere."""
    widened = dict(grids)
    for arm, wave in more.items():
        if (both := extended(grids.get(arm, wave), wave)) is None:
            raise InputError(f"{source}: its {arm} wavelengths differ from the rest of the batch")
        widened[arm] = both
    return widened


def common_grids(several: Sequence[Grids]) -> Grids:
    """The `common_grid` of each arm."""
    arms = dict.fromkeys(arm for grids in several for arm in grids)
    return {arm: common_grid([grids[arm] for grids in several if arm in grids]) for arm in arms}


def common_grid(waves: Sequence[np.ndarray]) -> np.ndarray:
    """The grid that all are stretches of; or else a logarithmic one, at their median step."""
    grid: np.ndarray | None = waves[0]
    for wave in waves[1:]:
        overlaps = grid is not None and wave[0] <= grid[-1] and grid[0] <= wave[-1]
        grid = extended(grid, wave) if grid is not None and overlaps else None
    if grid is not None:
        return grid
    first, last = min(wave[0] for wave in waves), max(wave[-1] for wave in waves)
    step = np.median([np.median(np.diff(np.log(wave))) for wave in waves])
    return np.geomspace(first, last, min(int(np.log(last / first) / step) + 2, MAX_PIXELS))


def resample(
    wave: np.ndarray, flux: np.ndarray, ivar: np.ndarray, grid: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Share out each pixel's weight among the new pixels that it overlaps.

    Args:
        wave: (n,) increasing; it may have gaps.
        flux, ivar: (N, n).
        grid: (m,) increasing.

    Returns:
        (N, m) float32: the weighted mean flux, and the summed weight.
    """
    steps = np.diff(wave)
    half = np.minimum(np.r_[steps[0], steps], np.r_[steps, steps[-1]]) / 2
    knots = np.c_[wave - half, wave + half].ravel()
    middles = (grid[1:] + grid[:-1]) / 2
    edges = np.r_[2 * grid[0] - middles[0], middles, 2 * grid[-1] - middles[-1]]

    def shared_out(values: np.ndarray) -> np.ndarray:
        sums = np.r_[0, values.cumsum(dtype="f8")].repeat(2)[1:-1]
        return np.diff(np.interp(edges, knots, sums))

    new_flux, new_ivar = np.zeros((2, len(flux), len(grid)), "f4")
    for row in np.flatnonzero(ivar.any(axis=1)):
        weight = shared_out(ivar[row])
        good = weight > 1e-6 * np.median(ivar[row][ivar[row] > 0])  # not a rounding's sliver
        new_flux[row, good] = shared_out(flux[row] * ivar[row].astype("f8"))[good] / weight[good]
        new_ivar[row, good] = weight[good]
    return new_flux, new_ivar
