"""The general check: any bump, dip, edge or offset that the batch's model cannot explain."""

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import uniform_filter1d

from fiberscope.qa import features
from fiberscope.qa.evidence import HEAVY_TAILS, Account, Evidence, Verdict, after_trials, pedestal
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
_TOLERANCE = np.array([[0.025] * 3 + [0.03, 0.04], [0.03] * 3 + [0.04, 0.05], [0.08] * 5], "f4")
_PEDESTALS = np.array([0.7, 0.9, 1.3], "f4")
_ZONE = 0.22  # of the flux, in the ranges of `features` where healthy objects differ most
_FEATURE = 0.33  # of any feature of the model
_RARE = 1.5  # times a spectrum's departures elsewhere
_FRINGE, _GUESSED = 0.012, 0.08  # of the flux: per unit of rarity, and with another redshift
_STARS = 0.05  # of the flux: there are more kinds of star than a batch can teach
_WINGS = 10  # bins beside a filter that may belong to the same feature
_WORTH_A_LOOK = 2.8
_REFITTED = 0.9  # a model is less exact across a gap


def check(evidence: Evidence) -> Iterator[Verdict]:
    """Filter the residuals at five scales; a spectrum with no model is not tested."""
    fit = evidence.fit
    found = _search(evidence, fit, np.arange(evidence.count))
    # The model bends toward a broad fault: fit it again without the suspect stretch.
    rows = np.flatnonzero((found[:, 0] > 0) & (found[:, 3] >= 2) & (fit.kind >= 0))
    if len(rows):
        _, _, _, scale, place = found[rows].T[..., None]
        taps = np.arange(fit.flux.shape[1]) / 2**scale - place
        again = _search(evidence, fit.without(rows, (taps >= 1.5) & (taps < 4.5)), rows)
        again[:, 0] *= _REFITTED
        found[rows] = np.where(again[:, :1] > found[rows, :1], again, found[rows])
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

    # Strong lines that the catalogue does not expect mean that the model is of another object, or
    # else they are a fault, and the emission check's to report.
    stray = evidence.stray_peaks.query("snr > 12 and height > 0")["row"].to_numpy()
    significance[stray[evidence.line_support[stray] < 6]] /= 4
    significance = HEAVY_TAILS * after_trials(significance, 100) * (fit.kind >= 0)
    yield Verdict("unexplained", significance, account)


def _search(evidence: Evidence, fit: Fit, rows: np.ndarray) -> np.ndarray:
    """Each best filter's significance, response, shape, scale and place (N, 5).

    `fit` is of the batch's spectra at `rows`.
    """
    found = np.zeros((len(fit.flux), 5), "f4")
    wave = np.exp(evidence.fit.start[0] + STEP * np.arange(fit.flux.shape[1])).astype("f4")
    width = np.median(np.concatenate([np.diff(arm.arm.wave) for arm in evidence.arms.values()]))
    pixel_noise = np.sqrt(wave * STEP / float(width) / (fit.weight + 1e-9))
    offset, leeway = pedestal(wave, pixel_noise), _leeway(fit, evidence.line_support[rows])
    # A model is less exact at the fringe of its class, or at a redshift of our own guessing.
    guessed = (fit.kind != evidence.kind[rows]) | (np.abs(fit.z - evidence.z[rows]) > 0.01)
    doubt = np.fmax(_FRINGE * (fit.rarity - 3), _GUESSED * guessed)
    doubt = np.maximum(doubt, _STARS * (fit.kind == features.STAR)).astype("f4")
    _filter(fit.flux, fit.weight, fit.model, fit.level, doubt, offset, leeway, found)
    return found


def _leeway(fit: Fit, support: np.ndarray) -> np.ndarray:
    """(3, N, n) how far nature may take a bin from its model, in flux units.

    Upward and downward over a whole zone, and either way from bin to bin. `support` (N,) is the
    significance of each spectrum's narrow lines.
    """
    length = fit.flux.shape[1]
    first = fit.rest_bins()
    rest = np.exp(STEP * np.arange(first.min(), first.max() + length))

    def zone(zones: features.Zones) -> np.ndarray:
        inside = np.array([features.in_zones(rest, each) for each in zones])
        views = np.lib.stride_tricks.sliding_window_view(inside, length, axis=1)
        return views[fit.kind, first - first.min()]

    smooth = uniform_filter1d(fit.model, 25, axis=1)
    # A star or galaxy that has broad emission has narrow lines too, or at least shows it at Hα.
    alpha = np.rint(np.log(features.HALPHA) / STEP).astype(int) - first
    at_alpha = np.arange(len(first)), alpha.clip(0, length - 1)
    emits = (fit.flux[at_alpha] > 1.05 * fit.model[at_alpha]) & (alpha < length)
    emits |= (support > 5) | (fit.kind == features.QSO)
    up = np.maximum(fit.model, fit.flux) * zone(features.EMISSION_ZONES)
    up *= np.where(emits, _ZONE, _ZONE / 4).astype("f4")[:, None]
    up += _ZONE * fit.flux.clip(0) * zone(features.BRIGHT_ZONES)
    down = _ZONE * np.maximum(smooth, fit.model) * zone(features.ABSORPTION_ZONES)
    # Gas along the way puts narrow absorption anywhere in a quasar.
    quasars = fit.kind == features.QSO
    below = (uniform_filter1d(fit.flux[quasars], 5, axis=1) - fit.flux[quasars]).clip(0)
    down[quasars] += np.minimum(0.4 * below, 0.2 * np.abs(fit.model[quasars]))
    feature = np.abs(fit.model - smooth) + np.abs(np.gradient(fit.model, axis=1))
    return np.stack([up, down, _FEATURE * feature])


@kernel
def _filter(
    flux: np.ndarray,
    weight: np.ndarray,
    model: np.ndarray,
    typical: np.ndarray,
    doubt: np.ndarray,
    offset: np.ndarray,
    leeway: np.ndarray,
    found: np.ndarray,
) -> None:
    length = flux.shape[1]
    # By scale: the residual, its variance, the flux, the pedestal, and the leeway up and down.
    levels = np.zeros((_SCALES, 6, length), np.float32)
    tests = np.zeros((4, length), np.float32)
    for row in range(len(flux)):
        fine = levels[0]
        for i in range(length):
            fine[0, i] = flux[row, i] - model[row, i]
            fine[1, i] = 1 / (weight[row, i] + 1e-9) + leeway[2, row, i] ** 2
            fine[2, i] = max(abs(model[row, i]), flux[row, i], np.float32(0.6) * typical[row])
            fine[3, i], fine[4, i], fine[5, i] = (
                offset[row, i],
                leeway[0, row, i],
                leeway[1, row, i],
            )
        for scale in range(1, _SCALES):
            _halve(levels[scale - 1], length >> scale, levels[scale])

        best, shape, scale, place = np.float32(0), 0, 0, 0
        for each_scale in range(_SCALES):
            count = (length >> each_scale) - 5
            for each_shape in range(len(_TAPS)):
                _respond(levels[each_scale], each_shape, each_scale, count, tests)
                for i in range(count):
                    if tests[3, i] > best:
                        best, shape, scale, place = tests[3, i], each_shape, each_scale, i
        if best < _WORTH_A_LOOK**2:
            continue
        _respond(levels[scale], shape, scale, place + 1, tests)
        size, level = tests[0, place], tests[2, place]
        own = _roughness(levels, (place << scale) - _WINGS, ((place + 6) << scale) + _WINGS, tests)
        found[row, 0] = abs(size) / np.sqrt(size**2 / best + (max(own, doubt[row]) * level) ** 2)
        found[row, 1], found[row, 2], found[row, 3], found[row, 4] = size, shape, scale, place


@kernel
def _roughness(levels: np.ndarray, first: int, last: int, tests: np.ndarray) -> float:
    """By what share of its flux a spectrum departs from its model outside bins `first`-`last`.

    A rare object departs in many places, and a fault in one.
    """
    roughest = 0.0
    for scale in range(3):
        count, excess, norm = (levels.shape[2] >> scale) - 5, 0.0, 1e-9
        _respond(levels[scale], 0, scale, count, tests)
        for i in range(count):
            if (i + 5) << scale <= first or (i + 1) << scale >= last:
                response, noise, level = tests[0, i], tests[1, i], tests[2, i]
                weight = 1 / (noise + (0.1 * level) ** 2)
                excess += weight * max(response**2 - 7 * noise, 0)
                norm += weight * level**2
                second = (response**2 - 16 * noise) / (level**2 + noise)
                roughest = max(roughest, np.sqrt(max(second, 0)) / 4)
        roughest = max(roughest, np.sqrt(excess / norm))
    return min(_RARE * roughest, 0.3)


@kernel
def _halve(fine: np.ndarray, count: int, coarse: np.ndarray) -> None:
    for i in range(count):
        left, right = np.uint32(2 * i), np.uint32(2 * i + 1)
        share = fine[1, right] / (fine[1, left] + fine[1, right])
        for field in range(6):
            coarse[field, i] = share * fine[field, left] + (1 - share) * fine[field, right]
        coarse[1, i] = 1 / (1 / fine[1, left] + 1 / fine[1, right])


@kernel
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
