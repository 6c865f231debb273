"""Damped Lyα systems: their redshifts and columns, from damping wings fitted to the forest."""

from typing import Any

import numpy as np
from numba import njit

from fiberscope.spectra import LIGHT_SPEED
from fiberscope.spenderq.absorption.false_troughs import BELOW_ZERO
from fiberscope.spenderq.absorption.forest import usual_depth
from fiberscope.transitions import LYA, LYB

LEAST_COLUMN = 20.0  # log N(H I) of the systems reported; a DLA proper has 20.3
_LEAST_CHANCE = 0.2  # likewise; a true DLA in a noisy forest often has no more
_STEP = 150.0  # km/s in a cell
_RANGE = 920.0, 1225.0  # rest Å
_COLUMNS = np.arange(19.25, 22.3, 0.1)  # the thinner ones compete as explanations
_TAIL = 150  # cells of a profile on each side, beyond which it is held level
_LONGEST = int(LIGHT_SPEED * np.log(_RANGE[1] / _RANGE[0]) / _STEP) + 5  # cells in a forest
_LYB_SHIFT = round(LIGHT_SPEED * np.log(LYA / LYB) / _STEP)
_LYB_SHARE = 0.041  # of Lyα's optical depth in the wings
_CORES = ((4, 0.1), (10, 0.3))  # cells in a row that must be dark, and how dark; noise needs more
_GRAIN = 0.55  # a cell's variance over F · (1 - F), with what it shares with its neighbours
_CONTINUUM_ERROR = 0.04
_COLUMN_ERROR = 0.06  # dex, from the forest's lines that blend into the wings
_ONE = np.float32(1)
_MOST = 8  # systems in one spectrum


def wing_depth(speed: np.ndarray, log_column: np.ndarray | float) -> np.ndarray:
    """Lyα's optical depth at `speed` km/s from a system's centre, outside its thermal core."""
    return 2.591e-15 * 10**log_column / (speed**2 + 1)


def damped_transmission(wave: np.ndarray, z: float, log_column: float) -> np.ndarray:
    """Of one system in Lyα and Lyβ, at observed `wave`."""
    alpha, beta = (LIGHT_SPEED * np.log(wave / (line * (1 + z))) for line in (LYA, LYB))
    return np.exp(-wing_depth(alpha, log_column) - _LYB_SHARE * wing_depth(beta, log_column))


_WITHIN = _STEP * (np.arange(-_TAIL, _TAIL + 1)[:, None] + np.linspace(-0.4, 0.4, 5))
_BETAS = np.exp(-_LYB_SHARE * wing_depth(_WITHIN, _COLUMNS[:, None, None])).mean(axis=2)
_PROFILES = np.exp(-wing_depth(_WITHIN, _COLUMNS[:, None, None])).mean(axis=2)
_PROFILES = np.pad(_PROFILES, [(0, 0), (_LONGEST - _TAIL,) * 2], "edge").astype("f4")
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
    means = np.exp([-usual_depth(centres, line) for line in (LYA, LYB)])
    pixels = np.searchsorted(wave, np.outer(1 + z, _RANGE)).tolist()
    ends = np.searchsorted(centres, np.outer(1 + z, [LYA, LYB]))
    systems: list[list[dict[str, Any]]] = [[] for _ in z]
    for row, (first, last) in enumerate(pixels):
        if last - first < 50:
            continue
        forest = flux[row, first:last], ivar[row, first:last], continuum[row, first:last]
        cells = np.zeros((5, cell[last - 1] - cell[first] + 1), "f4")
        if not _cells(*forest, cell[first:last], means, ends[row], cells):
            continue
        for at, at_error, column, error, chance in _search(cells):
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
    means: np.ndarray,
    ends: np.ndarray,
    cells: np.ndarray,
) -> bool:
    """Fill in the cells, and say whether any is dark, in a forest that can be trusted.

    Their rows are the transmission and its noise's variance, the forest's own mean and variance,
    and 1 in a run that is dark enough for a damped system's core.
    """
    for i in range(len(flux)):
        if continuum[i] > 0:
            cells[0, cell[i] - cell[0]] += ivar[i] * continuum[i] * flux[i]
            cells[1, cell[i] - cell[0]] += ivar[i] * continuum[i] * continuum[i]
    for j in range(cells.shape[1]):
        at, noise = j + cell[0], 1 / (cells[1, j] + 1e-6)
        mean = (means[0, at] if at < ends[0] else 1.0) * (means[1, at] if at < ends[1] else 1.0)
        cells[0, j] *= noise
        cells[1, j], cells[2, j] = noise + 0.02 * 0.02, mean  # sky subtraction is not perfect
        cells[3, j] = _GRAIN * mean * (1 - mean) + _CONTINUUM_ERROR * _CONTINUUM_ERROR
    found = False
    for core, darkness in _CORES:
        total, moment = 1e-9, 0.0
        for j in range(1, cells.shape[1]):
            total += 1.0 / cells[1, j]
            moment += 1.0 / cells[1, j] * cells[0, j]
            if j > core:
                total -= 1.0 / cells[1, j - core]
                moment -= 1.0 / cells[1, j - core] * cells[0, j - core]
            level, error, mean = moment / total, 1 / np.sqrt(total), cells[2, j]
            if j >= core and level < -BELOW_ZERO - 4 * error:
                return False
            is_dark = level < darkness * mean + 2 * error and level < mean - 2.5 * error
            if is_dark and j >= core and (core == _CORES[0][0] or error > 0.08):
                found = True
                for i in range(j - core + 1, j + 1):
                    cells[4, i] = 1
    return found


def _search(cells: np.ndarray) -> list[tuple[float, ...]]:
    """Fit each dark run of cells, from red to blue so that Lyβ is known before it is met.

    Returns:
        Each system's cell and its error, its column and its error, and its probability.
    """
    flux, noise, mean, variance, dark = cells
    runs = np.flatnonzero(np.convolve(dark, [1, -1])).reshape(-1, 2)[::-1].tolist()
    through, usual, level = np.ones_like(flux), mean / (noise + variance), np.float32(np.inf)
    scratch = np.empty((len(flux), len(_COLUMNS) + 1))
    found: list[tuple[float, ...]] = []
    for _ in range(2):  # a system lowers the forest's level, so the level is taken again
        weight, earlier = through * usual, level
        level = (weight @ flux + 300) / (weight @ (through * mean) + 300)
        if abs(level - earlier) < 0.01:
            break
        through.fill(1)
        found.clear()
        for first, end in runs:
            posterior = scratch[: end - first]
            if (
                _weigh(cells, level, through, first, _PROFILES, _LOG_PRIOR, posterior)
                < _LEAST_CHANCE
            ):
                continue
            posterior = posterior[:, :-1]
            peak = max(posterior.max(), 0.0)
            posterior = np.exp(np.maximum(posterior - peak, -300))
            total = posterior.sum()
            if (chance := total / (total + np.exp(-peak))) <= _LEAST_CHANCE:
                continue
            by_column = posterior.sum(axis=0) / total
            centre = _moments(np.arange(first, end), posterior.sum(axis=1) / total, 12**-0.5)
            column = _moments(_COLUMNS, by_column, _COLUMN_ERROR)
            _absorb(through, round(centre[0]), column[0])
            chance *= by_column[_COLUMNS > LEAST_COLUMN].sum()
            if chance > _LEAST_CHANCE:
                found.append((*centre, *column, float(chance)))
            if len(found) == _MOST:
                break
        if not found:
            break
    return found


def _moments(values: np.ndarray, chances: np.ndarray, floor: float) -> tuple[float, float]:
    mean = float(chances @ values)
    return mean, float(chances @ (values - mean) ** 2 + floor**2) ** 0.5


def _absorb(through: np.ndarray, centre: int, column: float) -> None:
    kind = np.abs(_COLUMNS - column).argmin()
    alpha = _PROFILES[kind, _LONGEST - _TAIL :]
    for at, profile in ((centre, alpha), (centre - _LYB_SHIFT, _BETAS[kind])):
        low, high = max(at - _TAIL, 0), min(max(at + _TAIL + 1, 0), len(through))
        through[low:high] *= profile[low - at + _TAIL :][: high - low]


@njit(cache=True, fastmath=True, error_model="numpy")
def _weigh(
    cells: np.ndarray,
    level: float,
    through: np.ndarray,
    first: int,
    profiles: np.ndarray,
    log_prior: np.ndarray,
    log_odds: np.ndarray,
) -> float:
    """Fill in the log odds (centres, columns) of one system, centred from `first` on, to none.

    A last column holds each centre's best. Returns the sum of the odds, if that is below 1.
    """
    span, kinds = len(log_odds), len(log_prior)
    low, high = max(first - 10 - 3 * span, 0), min(first + 10 + 4 * span, len(through))
    none, peak, total = 0.0, 0.0, 0.0
    # First no system at all, then every third centre, then the others where those were likely.
    for turn in range(-1, 2 * span):
        at = turn - span if turn >= span else turn
        if turn >= 0 and (at % 3 == 1) == (turn >= span):
            continue
        tried = kinds if turn >= 0 else 1
        if turn >= 0:
            for kind in range(kinds + 1):
                log_odds[at, kind] = -300
            beside = at // 3 * 3 + 1
            if (
                turn >= span
                and log_odds[beside if beside < span else beside - 3, kinds] < peak - 15
            ):
                continue
        best, depth = -1e30, np.float32(at >= 0)
        for kind in range(tried):
            misfit = 0.0
            # One logarithm for many cells. Their powers of 2 are summed apart, not to overflow.
            for start in range(low, high, 120):
                squares, product, power = np.float32(0), _ONE, np.int32(0)
                shift = np.uint64(_LONGEST - first - at)
                for j in range(np.uint64(start), np.uint64(min(start + 120, high))):
                    passed = through[j] * (profiles[kind, j + shift] * depth + (_ONE - depth))
                    scatter = cells[1, j] + passed * passed * cells[3, j]
                    miss = cells[0, j] - level * cells[2, j] * passed
                    squares += miss * miss / scatter
                    bits = np.float32(scatter).view(np.int32)
                    product *= np.int32(bits & 0x7FFFFF | 127 << 23).view(np.float32)
                    power = np.int32(power + (bits >> 23) - 127)
                misfit += (squares + np.log(np.float64(product)) + power * np.log(2)) / 2
            if at < 0:
                none = misfit
                break
            log_odds[at, kind] = odds = none - misfit + log_prior[kind]
            log_odds[at, kinds] = best = odds if odds > best else best
            peak = odds if odds > peak else peak
            total += np.exp(odds) if odds < 0 else 1.0
            if odds < best - 3 and odds < peak - 10:
                break  # thicker ones fit worse still
    return total
