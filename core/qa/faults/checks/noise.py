"""Scatter between pixels that the inverse variance does not describe."""

from collections.abc import Iterator

import numpy as np

from fiberscope.qa.faults import features
from fiberscope.qa.faults.cells import BLOCK, windows
from fiberscope.qa.faults.evidence import CheckResult, Evidence, Strongest

# The cube root of a mean χ² is close to normal (Wilson and Hilferty 1931), with a variance of
# 2/9n. Neighbouring second differences share pixels, which multiplies that by 35/18.
_VARIANCE = 2 / 9 * 35 / 18
# How far that cube root strays in healthy spectra, whose ivar is itself an estimate.
_TOO_NOISY, _TOO_QUIET = 0.035, 0.05
_DEEPEST = 0.4  # of the flux: the most scatter that real lines may add
_WHERE = "From {low:.0f} to {high:.0f} Å the pixels scatter "


def check(evidence: Evidence) -> Iterator[CheckResult]:
    """Too much scatter is a noisy amplifier; too little is data replaced by something else."""
    noisy, quiet = Strongest(evidence.count), Strongest(evidence.count)
    # The coolest stars, which are rare, have molecular lines in every pixel.
    molecular = (evidence.kind == features.STAR) & (evidence.fit.rarity > 4)
    for arm in evidence.arms.values():
        used, chi2, spread = arm.scatter
        # Resampling, as in SDSS, changes the noise of every spectrum alike.
        usual = np.ones(len(arm.block_wave), "f4")
        if evidence.count >= 10:
            sample = slice(None, None, max(evidence.count // 100, 1))
            ratio = (chi2[sample] + 1) / (used[sample] + 1)
            usual = np.median(ratio, axis=0).clip(0.5, 1.6)
        # Real lines are wider than a pixel: they move the flux from the continuum by more than
        # they move one pixel from the next, and noise moves both alike.
        signal = arm.continuum**2 * arm.block_weight / BLOCK
        lines = np.minimum((spread - chi2).clip(0) / (used + 1), _DEEPEST**2 * signal)
        rest = arm.block_wave / (1 + evidence.z[:, None])
        share = features.texture(evidence.kind, rest)
        share[molecular] = np.maximum(share[molecular], _DEEPEST)
        lines = np.maximum(lines, share**2 * signal)
        sums = np.stack([used, chi2 / (np.maximum(usual, 1) + lines), chi2 / np.minimum(usual, 1)])
        for limits, (count, lenient, plain) in windows(arm.block_wave, sums):
            enough, each = count >= 24, 1 / (count + 1e-3)
            high, low, variance = np.cbrt(lenient * each), np.cbrt(plain * each), _VARIANCE * each
            noisy.offer(enough * (high - 1) / np.sqrt(variance + _TOO_NOISY**2), high, limits)
            quiet.offer(enough * (1 - low) / np.sqrt(variance + _TOO_QUIET**2), low, limits)
    noisy.size, quiet.size = noisy.size**1.5, quiet.size**1.5
    yield noisy.result("excess_noise", _WHERE + "{size:.1f} times as much as their errors.", 100)
    reason = _WHERE + "by only {size:.0%} of their errors: these are not measured fluxes."
    yield quiet.result("dropout", reason, 100)
