"""Damped Lyα systems: their redshifts and columns, from damping wings fitted to the forest."""

from typing import Any

import numpy as np
from numba import njit

from fiberscope.spectra import LIGHT_SPEED
from fiberscope.spenderq.absorption.forest import usual_depth
from fiberscope.transitions import LYA, LYB

LEAST_COLUMN = 20.0  # log N(H I) of the systems reported; a DLA proper has 20.3
_LEAST_CHANCE = 0.2  # likewise; a true DLA in a noisy forest often has no more
_STEP = 150.0  # km/s in a cell
_RANGE = 920.0, 1225.0  # rest Å
_COLUMNS = np.arange(19.25, 22.3, 0.1)  # the thinner ones compete as explanations
_TAIL = 150  # cells of a profile on each side
_LYB_SHIFT = round(LIGHT_SPEED * np.log(LYA / LYB) / _STEP)
_LYB_SHARE = 0.041  # of Lyα's optical depth in the wings
_CORES = ((4, 0.1), (10, 0.3))  # cells in a row that must be dark, and how dark; noise needs more
_GRAIN = 0.55  # a cell's variance over F · (1 - F), with what it shares with its neighbours
_CONTINUUM_ERROR = 0.04
_COLUMN_ERROR = 0.06  # dex, from the forest's lines that blend into the wings
_MOST = 8  # systems in one spectrum


def wing_depth(speed: np.ndarray, log_column: np.ndarray | float) -> np.ndarray:
    """Lyα's optical depth at `speed` km/s from a system's centre, outside its thermal core."""
    return 2.591e-15 * 10**log_column / (speed**2 + 1)


def damped_transmission(wave: np.ndarray, z: float, log_column: float) -> np.ndarray:
    """Of one system in Lyα and Lyβ, at observed `wave`."""
    alpha, beta = (LIGHT_SPEED * np.log(wave / (line * (1 + z))) for line in (LYA, LYB))
    return np.exp(-wing_depth(alpha, log_column) - _LYB_SHARE * wing_depth(beta, log_column))


_WITHIN = _STEP * (np.arange(-_TAIL, _TAIL + 1)[:, None] + np.linspace(-0.4, 0.4, 5))
_PROFILES = np.exp(-wing_depth(_WITHIN, _COLUMNS[:, None, None])).mean(axis=2)
_BETAS = np.exp(-_LYB_SHARE * wing_depth(_WITHIN, _COLUMNS[:, None, None])).mean(axis=2)
# Systems in one cell and one step of the column: 0.2 DLAs per unit of redshift, fewer when thicker.
_RATES = np.exp(-1.2 * (_COLUMNS - 20.3) - 2 * (_COLUMNS - 21.2).clip(0))
_LOG_PRIOR = np.log(0.2 * 3.7 * _STEP / LIGHT_SPEED * _RATES / _RATES[_COLUMNS > 20.3].sum())


def find_damped(
    wave: np.ndarray, flux: np.ndarray, ivar: np.ndarray, continuum: np.ndarray, z: np.ndarray
) -> list[list[dict[str, Any]]]:
    """Each quasar's likely systems: z, z_error, nhi (log₁₀ cm⁻²), nhi_error and probability.

    Args:
        wave: (n,) observed Å.
        flux, ivar, continuum: (N, n) on `wave`; `ivar` is 0 in BAL troughs.
        z: (N,).
    """
    cell = (LIGHT_SPEED * np.log(wave / wave[0]) / _STEP).astype(int)
    centres = wave[0] * np.exp((np.arange(cell[-1] + 1) + 0.5) * _STEP / LIGHT_SPEED)
    depths = np.array([usual_depth(centres, line) for line in (LYA, LYB)])
    pixels = np.searchsorted(wave, np.outer(1 + z, _RANGE)).tolist()
    ends = np.searchsorted(centres, np.outer(1 + z, [LYA, LYB]))
    systems: list[list[dict[str, Any]]] = [[] for _ in z]
    found = np.empty((_MOST, 5))
    for row, (first, last) in enumerate(pixels):
        if last - first < 50:
            continue
        forest = flux[row, first:last], ivar[row, first:last], continuum[row, first:last]
        cells = _cells(*forest, cell[first:last], depths, ends[row])
        for at, at_error, column, error, chance in found[: _search(cells, found)].tolist():
            stretch = centres[cell[first]] * np.exp(at * _STEP / LIGHT_SPEED) / LYA
            place = {"z": stretch - 1, "z_error": stretch * at_error * _STEP / LIGHT_SPEED}
            systems[row].append(place | {"nhi": column, "nhi_error": error, "probability": chance})
    return systems


@njit(cache=True, error_model="numpy")
def _cells(
    flux: np.ndarray,
    ivar: np.ndarray,
    continuum: np.ndarray,
    cell: np.ndarray,
    depths: np.ndarray,
    ends: np.ndarray,
) -> np.ndarray:
    """(4, cells) transmission and its noise's variance; the forest's own mean and variance."""
    cells = np.zeros((4, cell[-1] - cell[0] + 1))
    for i in range(len(flux)):
        if continuum[i] > 0:
            cells[0, cell[i] - cell[0]] += ivar[i] * continuum[i] * flux[i]
            cells[1, cell[i] - cell[0]] += ivar[i] * continuum[i] ** 2
    for j in range(cells.shape[1]):
        at, noise = j + cell[0], 1 / (cells[1, j] + 1e-6)
        mean = np.exp(-depths[0, at] * (at < ends[0]) - depths[1, at] * (at < ends[1]))
        cells[0, j] *= noise
        cells[1, j], cells[2, j] = noise + 0.02**2, mean  # the sky's subtraction is not perfect
        cells[3, j] = _GRAIN * mean * (1 - mean) + _CONTINUUM_ERROR**2
    return cells


@njit(cache=True, error_model="numpy")
def _search(cells: np.ndarray, found: np.ndarray) -> int:
    """Fit each dark run of cells, from red to blue so that Lyβ is known before it is met.

    Fills `found` with the cell, its error, the column, its error and the probability.
    """
    flux, noise, mean, variance = cells[0], cells[1], cells[2], cells[3]
    size, count = len(flux), 0
    dark = np.zeros(size + 1, np.bool_)
    totals, moments = np.cumsum(1 / noise), np.cumsum(flux / noise)
    for core, darkness in _CORES:
        for j in range(core, size):
            total = totals[j] - totals[j - core] + 1e-9
            level, error = (moments[j] - moments[j - core]) / total, total**-0.5
            if level < min(darkness * mean[j] + 2 * error, mean[j] - 2.5 * error):
                dark[j - core + 1 : j + 1] |= core == _CORES[0][0] or error > 0.08
    if not dark.any():
        return 0
    through = np.ones(size)
    for _ in range(2):  # a system lowers the forest's level, so the level is taken again
        weight = through * mean / (noise + variance)
        level = ((weight * flux).sum() + 300) / ((weight * through * mean).sum() + 300)
        through[:], count, last = 1, 0, size - 1
        while last >= 0 and count < _MOST:
            first = last
            while dark[first] and first > 0 and dark[first - 1]:
                first -= 1
            if dark[last]:
                _fit(cells, level, through, max(first, 0), last, found[count])
                if found[count, 2] > 0:
                    _absorb(through, round(found[count, 0]), found[count, 2])
                count += found[count, 4] > _LEAST_CHANCE
            last = first - 1
        if not count:
            break
    return count


@njit(cache=True)
def _absorb(through: np.ndarray, centre: int, column: float) -> None:
    kind = np.argmin(np.abs(_COLUMNS - column))
    for at, profile in ((centre, _PROFILES[kind]), (centre - _LYB_SHIFT, _BETAS[kind])):
        for j in range(max(at - _TAIL, 0), min(at + _TAIL + 1, len(through))):
            through[j] *= profile[j - at + _TAIL]


@njit(cache=True, fastmath=True, error_model="numpy")
def _fit(
    cells: np.ndarray, level: float, through: np.ndarray, first: int, last: int, result: np.ndarray
) -> None:
    """The posterior of one system centred between two cells, against there being none."""
    flux, noise, mean, variance = cells[0], cells[1], cells[2], cells[3]
    span = last - first + 1
    low, high = max(first - 10 - 3 * span, 0), min(last + 11 + 3 * span, len(flux))

    def log_likelihood(profile: np.ndarray, centre: int) -> float:
        squares, product, logs = 0.0, 1.0, 0.0
        for j in range(low, high):
            passed = through[j] * profile[min(max(j - centre + _TAIL, 0), 2 * _TAIL)]
            scatter = noise[j] + passed * passed * variance[j]
            squares += (flux[j] - level * mean[j] * passed) ** 2 / scatter
            product *= scatter
            if j % 16 == 0:  # one logarithm for many cells
                logs, product = logs + np.log(product), 1.0
        return -(squares + logs + np.log(product)) / 2

    none = log_likelihood(np.ones(2 * _TAIL + 1), 0)
    posterior = np.full((span, len(_COLUMNS)), -1e3)
    for at in range(span):
        for kind in range(len(_COLUMNS)):
            gain = log_likelihood(_PROFILES[kind], first + at) - none
            posterior[at, kind] = gain + _LOG_PRIOR[kind]
            if posterior[at, kind] < posterior[at, : kind + 1].max() - 12:
                break  # thicker ones fit worse still
    peak = max(posterior.max(), 0.0)
    posterior = np.exp((posterior - peak).clip(-300, 0))
    total = posterior.sum()
    by_cell, by_column = posterior.sum(axis=1) / total, posterior.sum(axis=0) / total
    centre, column = (by_cell * np.arange(span)).sum(), (by_column * _COLUMNS).sum()
    chance = total / (total + np.exp(-peak))
    result[0], result[2] = first + centre, column * (chance > _LEAST_CHANCE)
    result[1] = np.sqrt((by_cell * (np.arange(span) - centre) ** 2).sum() + 1 / 12)
    result[3] = np.sqrt((by_column * (_COLUMNS - column) ** 2).sum() + _COLUMN_ERROR**2)
    result[4] = chance * by_column[_COLUMNS > LEAST_COLUMN].sum()
