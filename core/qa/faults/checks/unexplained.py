"""The general check: any bump, dip, edge or offset that the batch's model cannot explain."""

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import uniform_filter1d

from fiberscope.qa.faults import features
from fiberscope.qa.faults.evidence import (
    HEAVY_TAILS,
    CheckResult,
    Description,
    Evidence,
    after_trials,
    pedestal,
)
from fiberscope.qa.faults.filters import EDGE, best_filters
from fiberscope.qa.faults.population import STEP, Fit

_ZONE = 0.22  # of the flux, in the ranges of `features` where healthy objects differ most
_FEATURE = 0.33  # of any feature of the model
_FRINGE, _GUESSED = 0.02, 0.08  # of the flux: per unit of rarity, and with another redshift
_STARS = 0.05  # of the flux: there are more kinds of star than a batch can teach
# Of the flux, by class: the most by which departures elsewhere can excuse one.
_ROUGHEST = (0.05, 0.15, 0.3)
_REFITTED = 0.9  # a model is less exact across a gap


def check(evidence: Evidence) -> Iterator[CheckResult]:
    """Filter the residuals at five scales; a spectrum with no model is not tested."""
    fit = evidence.fit
    found = _search(evidence, fit, np.arange(evidence.count))
    # The model bends toward a broad fault: fit it again without the suspect stretch.
    rows = np.flatnonzero((found[:, 0] > 0) & (found[:, 3] >= 2) & (fit.kind >= 0))
    if len(rows):
        _, _, _, scale, centre = found[rows].T[..., None]
        hidden = np.abs(np.arange(fit.flux.shape[1]) - centre) < 1.5 * 2**scale
        again = _search(evidence, fit.without(rows, hidden), rows)
        again[:, 0] *= _REFITTED
        found[rows] = np.where(again[:, :1] > found[rows, :1], again, found[rows])
    significance, size, shape, scale, centre = found.T

    def describe(row: int) -> Description:
        edges = centre[row] + 2 ** scale[row] * np.array([-1.5, 0, 1.5])
        low, middle, high = np.exp(fit.start[row] + STEP * edges.clip(0, fit.flux.shape[1] - 2))
        peers = ("galaxies", "quasars", "stars")[fit.kind[row]]
        if shape[row] == EDGE:
            what = f"jumps by {size[row]:+.2f} near {middle:.0f} Å"
        else:
            way = "high" if size[row] > 0 else "low"
            what = f"is {abs(size[row]):.2f} too {way} from {low:.0f} to {high:.0f} Å"
        return Description(low, high, f"The flux {what}, unlike that of the batch's other {peers}.")

    # Strong lines that the catalogue does not expect mean that the model is of another object, or
    # else they are a fault, and the emission check's to report.
    stray = evidence.stray_peaks.query("snr > 10 and height > 0 and box < 16")["row"]
    significance[
        (np.bincount(stray, minlength=evidence.count) > 1) & (evidence.line_support < 6)
    ] /= 4
    significance = HEAVY_TAILS * after_trials(significance, 100) * (fit.kind >= 0)
    yield CheckResult("unexplained", significance, describe)


def _search(evidence: Evidence, fit: Fit, rows: np.ndarray) -> np.ndarray:
    """Each best filter's significance, response, shape, scale and centre (N, 5).

    `fit` is of the batch's spectra at `rows`.
    """
    wave = np.exp(evidence.fit.start[0] + STEP * np.arange(fit.flux.shape[1])).astype("f4")
    width = np.median(np.concatenate([np.diff(arm.arm.wave) for arm in evidence.arms.values()]))
    pixel_noise = np.sqrt(wave * STEP / float(width) / (fit.weight + 1e-9))
    offset, leeway = pedestal(wave, pixel_noise), _leeway(fit, evidence.line_support[rows])
    # A model is less exact at the fringe of its class, or at a redshift of our own guessing.
    doubt = np.fmax(
        _FRINGE * (fit.rarity - 3) * (fit.kind == features.STAR),
        _GUESSED * (evidence.guessed[rows] | fit.class_in_doubt),
    )
    doubt = np.maximum(doubt, _STARS * (fit.kind == features.STAR))
    roughest = np.take(_ROUGHEST, evidence.roughest_class[rows])
    limits = np.stack([doubt, np.maximum(doubt, roughest)], axis=1, dtype="f4")
    return best_filters(fit.flux, fit.weight, fit.model, fit.level, limits, offset, leeway)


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
