"""Scatter between pixels that the inverse variance does not describe."""

from collections.abc import Iterator

import numpy as np

from fiberscope.qa.cells import windows
from fiberscope.qa.evidence import Evidence, Strongest, Verdict

# The cube root of a mean χ² is close to normal (Wilson and Hilferty 1931), with a variance of
# 2/9n. Neighbouring second differences share pixels, which multiplies that by 35/18.
_VARIANCE = 2 / 9 * 35 / 18
# How far that cube root strays in healthy spectra, whose ivar is itself an estimate.
_TOO_NOISY, _TOO_QUIET = 0.028, 0.05
_WHERE = "From {low:.0f} to {high:.0f} Å the pixels scatter "


def check(evidence: Evidence) -> Iterator[Verdict]:
    """Too much scatter is a noisy amplifier; too little is data replaced by something else."""
    noisy, quiet = Strongest(evidence.count), Strongest(evidence.count)
    for arm in evidence.arms.values():
        # Resampling, as in SDSS, smooths the noise of every spectrum alike.
        totals = arm.scatter[:2].sum(axis=2)
        usual = float(np.clip(np.median(totals[1] / np.maximum(totals[0], 1)), 0.5, 1.2))
        for limits, (used, plain, lenient) in windows(arm.block_wave, arm.scatter):
            enough, share = used >= 24, 1 / (used + 1e-3)
            high, low = np.cbrt(lenient * share / max(usual, 1)), np.cbrt(plain * share / usual)
            variance = _VARIANCE * share
            noisy.offer(enough * (high - 1) / np.sqrt(variance + _TOO_NOISY**2), high, limits)
            quiet.offer(enough * (1 - low) / np.sqrt(variance + _TOO_QUIET**2), low, limits)
    noisy.size, quiet.size = noisy.size**1.5, quiet.size**1.5
    yield noisy.verdict("excess_noise", _WHERE + "{size:.1f} times as much as their errors.", 100)
    reason = _WHERE + "by only {size:.0%} of their errors: these are not measured fluxes."
    yield quiet.verdict("dropout", reason, 100)
