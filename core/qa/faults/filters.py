"""A bank of filters, at five scales, over the residuals of spectra from their models."""

import numpy as np

from fiberscope.qa.faults.kernels import helper, kernel

_SCALES = 5  # filters of 6 taps, each of 1, 2, 4, 8 or 16 bins
# A bump above its flanks, an edge whatever the slope, and a plain offset.
_TAPS = np.array(
    [
        [-0.25, -0.25, 0.5, 0.5, -0.25, -0.25],
        [5 / 12, -1 / 3, -13 / 12, 13 / 12, 1 / 3, -5 / 12],
        [0, 0, 0.5, 0.5, 0, 0],
    ],
    "f4",
)
# By filter and scale, the share of the flux by which a healthy spectrum departs from its model.
_TOLERANCE = np.array([[0.025] * 3 + [0.03, 0.04], [0.03] * 3 + [0.04, 0.05], [0.08] * 5], "f4")
_PEDESTALS = np.array([0.7, 0.9, 1.3], "f4")
EDGE = 1  # that filter's index
_PAD = 2  # empty bins at each end of each scale, so that a filter's centre reaches the ends
_RARE = 2.0  # times a spectrum's departures elsewhere
_WINGS = 10  # bins beside a filter that may belong to the same feature
_WORTH_A_LOOK = 2.8


@kernel
def best_filters(
    flux: np.ndarray,
    weight: np.ndarray,
    model: np.ndarray,
    typical: np.ndarray,
    limits: np.ndarray,
    offset: np.ndarray,
    leeway: np.ndarray,
) -> np.ndarray:
    """Each spectrum's most significant filter. All arrays are float32.

    Args:
        flux: (N, n) the spectra in bins.
        weight: (N, n) their inverse variance.
        model: (N, n).
        typical: (N,) a typical flux.
        limits: (N, 2) the least and the most, as a share of the flux, to allow for `_roughness`.
        offset: (N, n) the healthy pedestal.
        leeway: (3, N, n) how far nature may go: up and down in whole zones, and bin by bin.

    Returns:
        (N, 5) significance, response, filter, scale and central bin; zeros if nothing stands out.
    """
    length, found = flux.shape[1], np.zeros((len(flux), 5), np.float32)
    # By scale: the residual, its variance, the flux, the pedestal, and the leeway up and down.
    levels = np.zeros((_SCALES, 6, length + 3 * _PAD), np.float32)
    tests = np.zeros((4, length), np.float32)
    levels[:, 1] = 1e9
    for row in range(len(flux)):
        fine, floor = levels[0], np.float32(0.6) * typical[row]
        for i in range(length):
            j = np.uint64(i + _PAD)
            fine[0, j] = flux[row, i] - model[row, i]
            fine[1, j] = (
                np.float32(1) / (weight[row, i] + np.float32(1e-9)) + leeway[2, row, i] ** 2
            )
            fine[2, j], fine[3, j] = max(abs(model[row, i]), flux[row, i], floor), offset[row, i]
            fine[4, j], fine[5, j] = leeway[0, row, i], leeway[1, row, i]
        for scale in range(1, _SCALES):
            _halve(levels[scale - 1], _places(length, scale) + 1, levels[scale])

        best = np.float32(0)
        shape = scale = place = int(best)  # a literal 0 would have each helper compiled twice
        for each_scale in range(_SCALES):
            count = _places(length, each_scale)
            for each_shape in range(len(_TAPS)):
                _respond(levels[each_scale], each_shape, each_scale, count, tests)
                for i in range(count):
                    if tests[3, i] > best:
                        best, shape, scale, place = tests[3, i], each_shape, each_scale, i
        if best < _WORTH_A_LOOK**2:
            continue
        _respond(levels[scale], shape, scale, place + 1, tests)
        size, level, centre = tests[0, place], tests[2, place], (place + 1) << scale
        own = _roughness(levels, length, centre, (3 << scale) + _WINGS, tests)
        own = min(max(own, limits[row, 0]), limits[row, 1])
        found[row, 0] = abs(size) / np.sqrt(size**2 / best + (own * level) ** 2)
        found[row, 1], found[row, 2], found[row, 3], found[row, 4] = (
            size,
            shape,
            scale,
            centre - 0.5,
        )
    return found


@helper
def _places(length: int, scale: int) -> int:
    """How many places a filter can take: one between each two bins of that scale."""
    return (length - 1) >> scale


@helper
def _roughness(
    levels: np.ndarray, length: int, centre: int, reach: int, tests: np.ndarray
) -> float:
    """By what share of its flux a spectrum departs from its model beyond `reach` of `centre`.

    A rare object departs in many places, and a fault in one.
    """
    roughest = 0.0
    bump = int(roughest)  # the first filter, but not as a literal
    for scale in range(3):
        count, excess, norm = _places(length, scale), 0.0, 1e-9
        _respond(levels[scale], bump, scale, count, tests)
        for i in range(count):
            if abs(((i + 1) << scale) - centre) >= reach + (2 << scale):
                response, noise, level = tests[0, i], tests[1, i], tests[2, i]
                weight = 1 / (noise + (0.1 * level) ** 2)
                excess += weight * max(response**2 - 7 * noise, 0)
                norm += weight * level**2
                second = (response**2 - 16 * noise) / (level**2 + noise)
                roughest = max(roughest, np.sqrt(max(second, 0)) / 4)
        roughest = max(roughest, np.sqrt(excess / norm))
    return _RARE * roughest


@helper
def _halve(fine: np.ndarray, count: int, coarse: np.ndarray) -> None:
    for i in range(count):
        left, right = np.uint32(2 * i + _PAD), np.uint32(2 * i + 1 + _PAD)
        share = fine[1, right] / (fine[1, left] + fine[1, right])
        for field in range(6):
            coarse[field, i + _PAD] = share * fine[field, left] + (1 - share) * fine[field, right]
        coarse[1, i + _PAD] = 1 / (1 / fine[1, left] + 1 / fine[1, right])


@helper
def _respond(bins: np.ndarray, shape: int, scale: int, count: int, tests: np.ndarray) -> None:
    """Fill `tests` (4, n): one filter's response, its noise variance, the flux, and its power."""
    residual, noise, flux, offset, up, down = bins[0], bins[1], bins[2], bins[3], bins[4], bins[5]
    response, variance, level, power = tests[0], tests[1], tests[2], tests[3]
    tolerance, pedestals = _TOLERANCE[shape, scale], _PEDESTALS[shape]
    for i in range(count):
        total = spread = may_rise = may_fall = np.float32(0)
        for tap in range(6):
            j, factor = np.uint64(i + tap), _TAPS[shape, tap]
            total += factor * residual[j]
            spread += factor * factor * noise[j]
            may_rise += abs(factor) * (up[j] if factor > 0 else down[j])
            may_fall += abs(factor) * (down[j] if factor > 0 else up[j])
        left, right = np.uint64(i + 2), np.uint64(i + 3)
        spread += (pedestals * offset[right]) ** 2
        here = max(flux[left], flux[right])
        free = may_rise if total > 0 else may_fall
        response[i], variance[i], level[i] = total, spread, here
        power[i] = total * total / (spread + free * free + (tolerance * here) ** 2)
