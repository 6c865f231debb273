"""Scatter between pixels that the inverse variance does not describe."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fiberscope.qa.faults.constants import CONSTANTS
from fiberscope.qa.faults.evidence import Evidence, windows
from fiberscope.qa.faults.model import STAR
from fiberscope.qa.faults.pixel_loops import TINY
from fiberscope.qa.faults.results import CheckResult, strongest
from fiberscope.qa.faults.scatter import Departures
from fiberscope.spectra import LIGHT_SPEED, Arm

_VARIANCE = 1.06  # of `Binned.roughness` a pixel, in white noise: neighbours are correlated
_WHERE = "From {low:.0f} to {high:.0f} Å the pixels scatter "


def check(evidence: Evidence) -> Iterator[CheckResult]:
    """Too much scatter is a noisy amplifier; too little is data replaced by something else."""
    parts, ends, arms = [], [], []
    for name, arm in evidence.arms.items():
        limits, inside = windows(arm.block_wave)
        clear, roughness = arm.clear * evidence.smooth[name], arm.roughness * evidence.smooth[name]
        each = 1 / (clear @ inside + TINY)
        ratio = roughness @ inside * each
        # Crowded absorption lines make pixels scatter too, but only downward.
        natural = CONSTANTS.troughs * (arm.troughs - 1.5 / np.sqrt(clear.sum(axis=1) + 1))
        excess = (ratio * (1 - natural.clip(0, 1))[:, None] - 1).clip(0)
        level = (evidence.levels[name] / evidence.noise[name] * clear) @ inside * each + TINY
        # Errors that are overstated all along are no fault of the fluxes.
        usual = np.minimum(roughness.sum(axis=1) / (clear.sum(axis=1) + TINY), 1)
        relative = (ratio + TINY) / (usual[:, None] + TINY)
        parts.append((ratio, excess, _VARIANCE * each, level, relative))
        ends.append(limits)
        arms += [arm.arm] * len(limits)
    ratio, excess, variance, level, relative = map(np.hstack, zip(*parts, strict=True))
    limits = np.vstack(ends)

    # A spectrum that is far from its model is not like its peers.
    unlike = (evidence.models.error - CONSTANTS.fidelity).clip(0).astype("f4")[:, None] * level
    peers = evidence.alike._replace(quantile=CONSTANTS.noise_quantile)
    found = Departures(excess, variance + unlike**2, level)
    noisy = peers._replace(unlearned=CONSTANTS.least_share).judge(found)
    # A cool star's countless lines scatter its pixels too, but as they do another star's.
    worth = CONSTANTS.worth_a_look
    stars = np.flatnonzero((evidence.kind == STAR) & (noisy.max(axis=1) > worth))
    for row, others in zip(stars.tolist(), peers.of(stars), strict=True):
        significance, seen = noisy[row], set()
        while significance[test := significance.argmax()] > worth and test not in seen:
            seen.add(test)
            own = _unshared(arms[test], row, others[others >= 0], *limits[test])
            significance[test] *= np.clip((own * ratio[row, test] - 1) / excess[row, test], 0, 1)
    reason = _WHERE + "{size:.1f} times as much as their errors."
    yield strongest("excess_noise", noisy, ratio, limits, reason)
    quiet = -np.log(relative.clip(0.01)) / np.sqrt(2 * variance + CONSTANTS.quiet**2)
    reason = _WHERE + "only {size:.0%} as much as elsewhere: these are not measured fluxes."
    yield strongest("dropout", quiet, relative, limits, reason)


def _unshared(arm: Arm, row: int, others: np.ndarray, low: float, high: float) -> float:
    """The share of one spectrum's scatter, from `low` to `high` Å, that no other star repeats.

    Each of the `others` is fitted to it at every shift that a star's speed could make. One that
    fits best with none does not count: a noisy calibration repeats too, but in the same pixels.
    """
    first, stop = np.searchsorted(arm.wave, [low, high])
    reach = int(CONSTANTS.star_speed / LIGHT_SPEED * low * (stop - first) / (high - low)) + 1
    pixels = np.arange(first - reach - 1, stop + reach + 1).clip(0, len(arm.wave) - 1)
    places = np.ix_(np.r_[row, others], pixels)
    weight = sliding_window_view(arm.ivar[places], 3, axis=1).min(axis=2)
    bends = np.diff(arm.flux[places].astype("f8"), 2) * (weight > 0)
    weight, own, theirs = weight[0, reach:-reach], bends[0, reach:-reach], bends[1:]
    theirs = np.vstack([theirs, theirs + np.roll(theirs, 1, axis=1)])  # and half a pixel aside
    signal, weights = (
        sliding_window_view(np.pad(each, 2 * reach), theirs.shape[1]).T.copy()
        for each in (weight * own, weight)
    )
    gain = (theirs @ signal).clip(0) ** 2 / (theirs**2 @ weights + TINY)
    gain = np.hstack(np.split(gain, 2))
    shared = gain[gain.argmax(axis=1) != reach].max(initial=0) / (weight @ own**2 + TINY)
    # The best of so many fits some of any noise, in which half the pixels are independent.
    chance = min(4 * np.log(gain.size + 1) / (np.count_nonzero(weight) + 1), 0.99)
    return np.sqrt(np.clip((1 - shared) / (1 - chance), 0, 1))
