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
    """The grid that all are stretches of; or else a logarithmic one, as coarse as they are."""
    grid: np.ndarray | None = waves[0]
    for wave in waves[1:]:
        overlaps = grid is not None and wave[0] <= grid[-1] and grid[0] <= wave[-1]
        grid = extended(grid, wave) if grid is not None and overlaps else None
    if grid is not None:
        return grid
    first, last = min(wave[0] for wave in waves), max(wave[-1] for wave in waves)
    steps = [np.quantile(np.diff(np.log(wave)), 0.95) for wave in waves]
    step = min(max(steps), 3 * np.median(steps))  # one coarse spectrum may not blur them all
    return np.geomspace(first, last, np.clip(int(np.log(last / first) / step), 2, MAX_PIXELS))


def resample(
    wave: np.ndarray, flux: np.ndarray, ivar: np.ndarray, grid: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Put each pixel, whole, into the nearest new one, so that the noise stays independent.

    Where the new pixels are finer, those in between get a neighbour's flux and no weight.

    Args:
        wave: (n,) increasing; it may have gaps.
        flux, ivar: (N, n).
        grid: (m,) increasing.

    Returns:
        (N, m) float32: the weighted mean flux, and the summed weight.
    """
    middles = (grid[1:] + grid[:-1]) / 2
    edges = np.r_[2 * grid[0] - middles[0], middles, 2 * grid[-1] - middles[-1]]
    inside = slice(*np.searchsorted(wave, edges[[0, -1]]))
    into, firsts = np.unique(np.searchsorted(middles, wave[inside]), return_index=True)

    nearest, steps = np.searchsorted((wave[1:] + wave[:-1]) / 2, grid), np.diff(wave)
    widths = np.minimum(np.r_[steps[0], steps], np.r_[steps, steps[-1]])  # none spans a gap
    new_flux = (flux[:, nearest] * (np.abs(wave[nearest] - grid) < widths[nearest])).astype("f4")
    new_ivar = np.zeros(new_flux.shape, "f4")
    if len(into):
        weight = new_ivar[:, into] = np.add.reduceat(ivar[:, inside], firsts, axis=1)
        weighted = np.add.reduceat((flux * ivar)[:, inside], firsts, axis=1)
        new_flux[:, into] = np.divide(weighted, weight, out=new_flux[:, into], where=weight > 0)
    return new_flux, new_ivar
