"""The general check: any bump, dip, edge or offset that the batch's model cannot explain."""

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import uniform_filter1d

from fiberscope.qa import features
from fiberscope.qa.evidence import Account, Evidence, Verdict, after_trials, pedestal
from fiberscope.qa.peaks import kernel
from fiberscope.qa.population import STEP, Fit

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
_TOLERANCE = np.array([[0.025] * 3 + [0.03, 0.04], [0.03] * 3 + [0.04, 0.05], [0.1] * 5], "f4")
_PEDESTALS = np.array([1.0, 1.2, 1.5], "f4")
_ZONE = 0.22  # of the flux, in the ranges of `features` where healthy objects differ most
_FEATURE = 0.25  # of any feature of the model


def check(evidence: Evidence) -> Iterator[Verdict]:
    """Filter the residuals at five scales; a spectrum with no model is not tested."""
    fit = evidence.fit
    found = np.zeros((evidence.count, 5), "f4")
    wave = np.exp(fit.start[0] + STEP * np.arange(fit.flux.shape[1]))
    width = np.median(np.concatenate([np.diff(arm.arm.wave) for arm in evidence.arms.values()]))
    pixel_noise = np.sqrt((wave * STEP / width).astype("f4") / (fit.weight + 1e-9))
    offset = pedestal(wave.astype("f4"), pixel_noise)
    _filter(fit.flux, fit.weight, fit.model, offset, _leeway(fit), found)
    significance, size, shape, scale, place = found.T

    def account(row: int) -> Account:
        edges = 2 ** scale[row] * (place[row] + np.array([1.5, 3, 4.5])) - 0.5
        low, middle, high = np.exp(fit.start[row] + STEP * edges)
        peers = ("galaxies", "quasars", "stars")[fit.kind[row]]
        if shape[row] == 1:
            what = f"jumps by {size[row]:+.2f} near {middle:.0f} Å"
        else:
            way = "high" if size[row] > 0 else "low"
            what = f"is {abs(size[row]):.2f} too {way} from {low:.0f} to {high:.0f} Å"
        return Account(low, high, f"The flux {what}, unlike that of the batch's other {peers}.")

    yield Verdict("unexplained", after_trials(significance, 300) * (fit.kind >= 0), account)


def _leeway(fit: Fit) -> np.ndarray:
    """(N, n) how far nature may take each bin from the model, in flux units."""
    length = fit.flux.shape[1]
    first = fit.rest_bins()
    rest = np.exp(STEP * np.arange(first.min(), first.max() + length))

    def zone(zones: tuple[list[tuple[int, int]], ...]) -> np.ndarray:
        inside = np.array([features.in_zones(rest, each) for each in zones])
        views = np.lib.stride_tricks.sliding_window_view(inside, length, axis=1)
        return views[fit.kind, first - first.min()]

    smooth = uniform_filter1d(fit.model, 25, axis=1)
    leeway = np.maximum(fit.model, fit.flux) * zone(features.EMISSION_ZONES)
    leeway = np.maximum(leeway, np.maximum(smooth, fit.model) * zone(features.ABSORPTION_ZONES))
    return np.maximum(_ZONE * leeway, _FEATURE * np.abs(fit.model - smooth))


@kernel
def _filter(
    flux: np.ndarray,
    weight: np.ndarray,
    model: np.ndarray,
    offset: np.ndarray,
    leeway: np.ndarray,
    found: np.ndarray,
) -> None:
    """Fill `found` (N, 5) with the best filter's significance, response, shape, scale, place."""
    length = flux.shape[1]
    # By scale: the residual, its variance, the flux, the pedestal and the leeway.
    levels = np.zeros((_SCALES, 5, length), np.float32)
    response, variance, power = np.zeros((3, length), np.float32)
    for row in range(len(flux)):
        fine = levels[0]
        for i in range(length):
            fine[0, i], fine[1, i] = flux[row, i] - model[row, i], 1 / (weight[row, i] + 1e-9)
            fine[2, i], fine[3, i], fine[4, i] = abs(model[row, i]), offset[row, i], leeway[row, i]
        for scale in range(1, _SCALES):
            _halve(levels[scale - 1], length >> scale, levels[scale])

        # A rare object departs from the model all along; then no one place stands out.
        rough, tested = np.zeros(8), 1e-3
        for scale in range(3):
            count, level = (length >> scale) - 5, levels[scale, 2, 3:]
            _respond(levels[scale], 0, count, response, variance)
            tested += max(count, 0) << scale
            for rung in range(len(rough)):
                share, beyond = np.float32(0.02 * 1.4**rung), 0
                for i in range(count):
                    beyond += response[i] ** 2 > 3 * (variance[i] + (share * level[i]) ** 2)
                rough[rung] += beyond << scale
        own = 0.02 * 1.4 ** np.sum(rough > 0.12 * tested)

        for scale in range(_SCALES):
            count, level = (length >> scale) - 5, levels[scale, 2, 3:]
            for shape in range(len(_TAPS)):
                _respond(levels[scale], shape, count, response, variance)
                share = np.float32(_TOLERANCE[shape, scale] * max(own / 0.025, 1))
                for i in range(count):
                    power[i] = response[i] ** 2 / (variance[i] + (share * level[i]) ** 2)
                for i in range(count):
                    if power[i] > found[row, 0]:
                        found[row, 0], found[row, 1] = power[i], response[i]
                        found[row, 2], found[row, 3], found[row, 4] = shape, scale, i
        found[row, 0] = np.sqrt(found[row, 0])


@kernel
def _halve(fine: np.ndarray, count: int, coarse: np.ndarray) -> None:
    for i in range(count):
        left, right = np.uint32(2 * i), np.uint32(2 * i + 1)
        share = fine[1, right] / (fine[1, left] + fine[1, right])
        for field in range(5):
            coarse[field, i] = share * fine[field, left] + (1 - share) * fine[field, right]
        coarse[1, i] = 1 / (1 / fine[1, left] + 1 / fine[1, right])


@kernel
def _respond(
    level: np.ndarray, shape: int, count: int, response: np.ndarray, variance: np.ndarray
) -> None:
    """One filter at every place, with its variance from noise, pedestal and leeway."""
    residual, noise, offset, leeway = level[0], level[1], level[3], level[4]
    for i in range(count):
        total = spread = free = np.float32(0)
        for tap in range(6):
            j, factor = np.uint64(i + tap), _TAPS[shape, tap]
            total += factor * residual[j]
            spread += factor * factor * noise[j]
            free += abs(factor) * leeway[j]
        response[i] = total
        variance[i] = spread + free * free + (_PEDESTALS[shape] * offset[np.uint64(i + 3)]) ** 2
