"""Sky lines left in the spectrum, or taken out of it too strongly or at the wrong wavelength."""

from collections.abc import Iterator

import numpy as np

from fiberscope.qa.evidence import Account, Evidence, Verdict, excess_scatter

_HEALTHY = 1.6  # the least scatter of the projection in real spectra, in units of its noise


def check(evidence: Evidence) -> Iterator[Verdict]:
    """Project each spectrum on the pattern of sky lines, and on that pattern shifted."""
    arms = list(evidence.arms.values())
    total, variance = np.sum([arm.sky for arm in arms], axis=0).T
    projection = total / np.sqrt(variance + 1e-12)
    # A bright source's own lines fall on sky lines here and there.
    expected = 1 + (0.15 * evidence.snr) ** 2
    ones = np.ones(evidence.count)
    extra = [excess_scatter(each, expected, ones, 4) for each in projection]
    scaled = projection / np.sqrt(expected + np.maximum(np.square(extra), _HEALTHY**2 - 1)[:, None])

    def account(row: int) -> Account:
        strength, shift = scaled[:, row]
        how = "left in" if strength > 0 else "oversubtracted"
        if abs(shift) > abs(strength):
            how = "subtracted at the wrong wavelength"
        wave = max(arms, key=lambda arm: arm.sky[row, 0, 1]).arm.wave
        return Account(wave[0], wave[-1], f"The sky's emission lines are {how}.")

    yield Verdict("sky_residual", np.abs(scaled).max(axis=0), account)
