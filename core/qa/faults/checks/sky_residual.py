"""Sky lines left in the spectrum, or taken out of it too strongly or at the wrong wavelength."""

from collections.abc import Iterator

import numpy as np

from fiberscope.qa.faults.evidence import CheckResult, Description, Evidence, excess_scatter

# What real spectra show, in units of the noise: the least scatter of the projection, and the
# spread of the scatter on bright lines.
_HEALTHY, _RINGING = 3.0, 0.35


def check(evidence: Evidence) -> Iterator[CheckResult]:
    """Project each spectrum on the pattern of sky lines, and on that pattern shifted."""
    arms = list(evidence.arms.values())
    total, variance = np.sum([arm.sky for arm in arms], axis=0).T
    # A bright source's own lines fall on sky lines here and there; they show between them too.
    between = [
        (arm.scatter[2].sum(axis=1) / (arm.scatter[0].sum(axis=1) + 1)).clip(1) for arm in arms
    ]
    expected = sum(arm.sky[:, :, 1].T * rough for arm, rough in zip(arms, between, strict=True))
    rough = (expected + 1e-9) / (variance + 1e-9)
    projection = total[:2] / np.sqrt(variance[:2] * rough[:2] + 1e-12)
    ones = np.ones(evidence.count)
    usual = [max(np.hypot(1, excess_scatter(each, ones, ones, 6)), _HEALTHY) for each in projection]
    # Errors that differ from line to line show only as scatter on the lines.
    scatter = np.sqrt(total[2] / (variance[2] + 20) / rough[2])
    scaled = np.vstack([projection / np.c_[usual], (scatter - 1).clip(0) / _RINGING])

    def describe(row: int) -> Description:
        strength = "left in" if scaled[0, row] > 0 else "oversubtracted"
        ways = (strength, "subtracted at the wrong wavelength", "badly subtracted")
        how = ways[np.abs(scaled[:, row]).argmax()]
        wave = max(arms, key=lambda arm: arm.sky[row, 0, 1]).arm.wave
        return Description(wave[0], wave[-1], f"The sky's emission lines are {how}.")

    yield CheckResult("sky_residual", np.abs(scaled).max(axis=0), describe)
