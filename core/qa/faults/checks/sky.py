"""Sky lines left in the spectrum, or taken out of it too strongly or at the wrong wavelength."""

from collections.abc import Iterator

import numpy as np

from fiberscope.qa.faults.constants import CONSTANTS
from fiberscope.qa.faults.evidence import Evidence, level_of
from fiberscope.qa.faults.pixel_loops import BLOCK, TINY
from fiberscope.qa.faults.results import CheckResult, Description, NotApplicableError, to_score
from fiberscope.qa.faults.scatter import Departures


def check(evidence: Evidence) -> Iterator[CheckResult]:
    """Project each spectrum on the pattern of sky lines, and on that pattern shifted."""
    arms = list(evidence.arms.values())
    pixels = np.array([np.count_nonzero(arm.sky > CONSTANTS.sky_line) for arm in arms])
    if pixels.sum() < 2 * BLOCK:
        raise NotApplicableError("the errors show too few sky lines")
    total, variance = np.sum([arm.on_sky for arm in arms], axis=0).transpose(2, 0, 1)
    size = total / np.sqrt(variance + TINY)
    # In σ. An error of the sky adds up over its lines; a source's own lines fall on few of them.
    level = level_of(evidence.snr, np.sqrt(pixels.sum() / 2))
    found = Departures(size, np.ones_like(size), np.c_[level, level])
    significance = evidence.as_bright.judge(found)
    wave = arms[pixels.argmax()].arm.wave

    def describe(row: int) -> Description:
        how = "left in" if size[row, 0] > 0 else "oversubtracted"
        if significance[row].argmax():
            how = "subtracted at the wrong wavelength"
        return Description(wave[0], wave[-1], f"The sky's emission lines are {how}.")

    yield CheckResult("sky_residual", to_score(significance.max(axis=1), 2), describe)
