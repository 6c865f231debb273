"""Refining a code against its own spectrum's likelihood, by Gauss-Newton steps."""

from typing import NamedTuple

import numpy as np
from numba import njit

from fiberscope.spenderq.compact.decoder import Decoder
from fiberscope.spenderq.inputs import Inputs, Residuals
from fiberscope.spenderq.rest_frame import FOREST_BINS

MODEL_ERROR = 0.02  # of a bin: without it the brightest quasars would be all that counts
_OUTLIER = np.float32(3)  # sigmas beyond which a bin loses weight
_SETTLED = 20.0  # a step that gains less chi-squared than this is the last
_ONE, _FAINTEST, _BRIGHTEST = np.exp([0, -8, 8]).astype("f4")


class Absorbed(NamedTuple):
    """Spectra under the mean forest.

    Attributes:
        through: (N, FOREST_BINS) the share of the continuum that it lets through.
        variance: (N, FOREST_BINS) the fractional variance that it adds.
        error: The fractional error allowed to every bin.
    """

    inputs: Inputs
    through: np.ndarray
    variance: np.ndarray
    error: float = MODEL_ERROR

    def take(self, rows: np.ndarray) -> "Absorbed":
        return Absorbed(self.inputs.take(rows), self.through[rows], self.variance[rows], self.error)

    def with_inputs(self, **changes: np.ndarray) -> "Absorbed":
        return self._replace(inputs=self.inputs._replace(**changes))

    def residuals(self, log_continuum: np.ndarray, rows: np.ndarray | None = None) -> Residuals:
        """Against continua in the first bins, of all the spectra or of these `rows`."""
        rows = np.arange(len(self.through)) if rows is None else rows
        with np.errstate(over="ignore"):
            model = np.exp(log_continuum)
        found = Residuals(np.empty_like(model), np.empty_like(model), model)
        _compare(*self.inputs[:2], *self[1:3], np.float32(self.error**2), rows, *found)
        return found

    def robust(self, residuals: Residuals, rows: np.ndarray) -> np.ndarray:
        """Take masked absorption out of the weights, and limit a wild bin's pull as Huber does.

        In place, the excess is multiplied by those weights. Returns their sums over four bins.
        """
        fours = np.empty((len(rows), residuals.weight.shape[1] // 4), "f4")
        _weigh(residuals.excess, residuals.weight, self.inputs.keep, rows, fours)
        return fours


def refine(
    decoder: Decoder, spectra: Absorbed, code: np.ndarray, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """Step towards each spectrum's most probable code, until it has settled.

    Returns:
        The codes, and the Cholesky factors (code, code, N) of their posterior precision.
    """
    # Bins that are redder than all these spectra would only cost time.
    seen = np.flatnonzero(np.ones(len(code), "f4") @ spectra.inputs.weight)
    bins, tables, size = 4 * (seen.max(initial=FOREST_BINS) // 4 + 1), decoder.tables, decoder.size
    codes, factors, rows = code.copy(), None, np.arange(len(code))
    for _ in range(steps):
        residuals = spectra.residuals(decoder(code, slice(bins)), rows)
        # With the shapes' products at hand, all the normal matrices are one matrix product.
        # They only steer the steps, so weights that are even over four bins will do.
        normal = tables.products[:, : bins // 4] @ spectra.robust(residuals, rows).T
        pull = tables.shapes[:, :bins] @ residuals.excess.T
        slopes = decoder.slopes(code)
        pull = (
            pull[:size] + np.einsum("bcn,bn->cn", slopes, pull[size:]) - tables.precision @ code.T
        )
        factor, step = np.zeros((size, size, len(rows)), "f4"), pull.copy()
        _factorise(normal, decoder.pair_of, slopes, *tables[-2:], np.empty_like(slopes), factor)
        _solve(factor, step)
        # The linearisation holds for a few widths of the prior at most.
        length = (tables.precision @ step * step).sum(axis=0) / 16 + step[0] ** 2
        codes[rows] = code = code + (step / np.sqrt(np.maximum(length, 1))).T
        if factors is None:
            factors = factor
        else:
            factors[..., rows] = factor
        moving = (step * pull).sum(axis=0) > _SETTLED
        if not moving.any():
            break
        rows, code = rows[moving], code[moving]
    assert factors is not None
    return codes, factors


@njit(cache=True, fastmath={"contract", "nnan", "nsz"}, error_model="numpy")
def _compare(
    flux: np.ndarray,
    ivar: np.ndarray,
    through: np.ndarray,
    variance: np.ndarray,
    floor: np.float32,
    rows: np.ndarray,
    excess: np.ndarray,
    weight: np.ndarray,
    model: np.ndarray,
) -> None:
    """Fill in the `Residuals`, whose `model` comes without the forest."""
    for n in range(len(rows)):
        row = rows[n]
        for j in range(FOREST_BINS):
            model[n, j] *= through[row, j]
        for j in range(model.shape[1]):
            level = model[n, j] if model[n, j] > _FAINTEST else _FAINTEST
            model[n, j] = level = level if level < _BRIGHTEST else _BRIGHTEST
            plain = ivar[row, j] * level * level
            excess[n, j], weight[n, j] = flux[row, j] / level - _ONE, plain / (_ONE + plain * floor)
        for j in range(FOREST_BINS):
            weight[n, j] /= _ONE + weight[n, j] * variance[row, j]


@njit(cache=True, fastmath=True, error_model="numpy")
def _weigh(
    excess: np.ndarray, weight: np.ndarray, keep: np.ndarray, rows: np.ndarray, fours: np.ndarray
) -> None:
    for n in range(len(rows)):
        row = rows[n]
        for j in range(excess.shape[1]):
            squared = excess[n, j] * excess[n, j] * weight[n, j]
            tamed = _OUTLIER / np.sqrt(squared) if squared > _OUTLIER * _OUTLIER else _ONE
            weight[n, j] *= tamed * keep[row, j]
            excess[n, j] *= weight[n, j]
        for j in range(fours.shape[1]):
            at = 4 * j
            fours[n, j] = weight[n, at] + weight[n, at + 1] + weight[n, at + 2] + weight[n, at + 3]


# In these two the spectra lie along the last axis, so that the processor does several at once.
@njit(cache=True, fastmath=True, error_model="numpy")
def _factorise(
    normal: np.ndarray,
    pair_of: np.ndarray,
    slopes: np.ndarray,
    precision: np.ndarray,
    least_pivots: np.ndarray,
    mixed: np.ndarray,
    factor: np.ndarray,
) -> None:
    """The Cholesky factor of Jᵀ · normal · J + precision, where J is the identity above `slopes`.

    `mixed` is scratch, for the bends' rows of normal · J.
    """
    bends, size, count = slopes.shape
    for b in range(bends):
        for j in range(size):
            pair = pair_of[size + b, j]
            for n in range(count):
                mixed[b, j, n] = normal[pair, n]
            for k in range(bends):
                pair = pair_of[size + b, size + k]
                for n in range(count):
                    mixed[b, j, n] += normal[pair, n] * slopes[k, j, n]
    for i in range(size):
        for j in range(i + 1):
            pair, prior, total = pair_of[i, j], precision[i, j], factor[i, j]
            for n in range(count):
                total[n] = normal[pair, n] + prior
            for b in range(bends):
                pair = pair_of[i, size + b]
                for n in range(count):
                    total[n] += normal[pair, n] * slopes[b, j, n] + slopes[b, i, n] * mixed[b, j, n]
            for k in range(j):
                for n in range(count):
                    total[n] -= factor[i, k, n] * factor[j, k, n]
            if j < i:
                for n in range(count):
                    total[n] /= factor[j, j, n]
            else:  # data only add to the prior's pivot, whatever rounding says
                for n in range(count):
                    total[n] = np.sqrt(total[n] if total[n] > least_pivots[i] else least_pivots[i])


@njit(cache=True, fastmath=True, error_model="numpy")
def _solve(factor: np.ndarray, values: np.ndarray) -> None:
    """Divide `values` (code, N) by factor · factorᵀ in place: forwards, then backwards."""
    size, count = values.shape
    for turn in range(2 * size):
        back = turn >= size
        i = 2 * size - 1 - turn if back else turn
        for k in range(i + 1 if back else 0, size if back else i):
            known = factor[k, i] if back else factor[i, k]
            for n in range(count):
                values[i, n] -= known[n] * values[k, n]
        for n in range(count):
            values[i, n] /= factor[i, i, n]
