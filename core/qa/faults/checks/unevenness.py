"""A long stretch that wobbles about the model, in no one place and with no one period."""

from collections.abc import Iterator

import numpy as np

from fiberscope.qa.faults import features
from fiberscope.qa.faults.cells import BLOCK, CELL, windows
from fiberscope.qa.faults.evidence import CheckResult, Evidence, Strongest, pedestal

_TOLERANCE = (0.06, 0.1, 0.15)  # of the flux, by class
_DOUBTFUL = 0.6  # the same where the model may be of another object
_QUASAR_ABSORPTION = 1600  # rest Å, below which a quasar may wobble as it likes
_SHORTEST = 700  # Å
_CLIP = 3  # σ in one cell, so that no few cells are enough
_HEALTHY = 0.035  # spread of the cube root of a mean χ², beyond that of noise


def check(evidence: Evidence) -> Iterator[CheckResult]:
    """Average the χ² of the cells about the model over windows of 800 Å and more."""
    fit, strongest = evidence.fit, Strongest(evidence.count)
    share = np.where(evidence.ill_modelled, _DOUBTFUL, np.take(_TOLERANCE, fit.kind)).astype("f4")
    bluest = np.where(fit.kind == features.QSO, _QUASAR_ABSORPTION * (1 + fit.z), 0)
    for name, arm in evidence.arms.items():
        shape = (evidence.count, -1, BLOCK // CELL)
        residual, weight = evidence.residuals[name].reshape(shape), arm.weight.reshape(shape)
        rest = arm.block_wave / (1 + fit.z[:, None])
        tolerance = np.hypot(share[:, None], features.texture(fit.kind, rest))
        level = np.maximum(np.abs(arm.continuum), fit.level[:, None] / 2)
        noise = np.sqrt(BLOCK / (arm.block_weight + 1e-12))
        allowed = (tolerance * level) ** 2 + pedestal(arm.block_wave.astype("f4"), noise) ** 2
        weight = weight / (1 + weight * allowed[..., None])
        # Both ways count only as far as they balance, which lines of emission or absorption do not.
        pull = (residual * np.sqrt(weight)).clip(-_CLIP, _CLIP)
        above, below = np.maximum(pull, 0) ** 2, np.minimum(pull, 0) ** 2
        tested = (arm.block_wave > bluest[:, None]) & (fit.kind[:, None] >= 0)
        ones = np.ones(shape[-1], "f4")
        sums = np.stack([np.sign(weight) @ ones, above @ ones, below @ ones]) * tested
        for limits, (count, high, low) in windows(arm.block_wave, sums):
            if np.ptp(limits[0]) > _SHORTEST:
                mean = 2 * np.minimum(high, low) / (count + 1e-3)
                variance = 2 / 9 / (count + 1e-3) + _HEALTHY**2
                strongest.offer((np.cbrt(mean) - 1) / np.sqrt(variance), np.sqrt(mean), limits)
    reason = (
        "From {low:.0f} to {high:.0f} Å the flux strays from the batch's model by {size:.1f} "
        "times what noise and nature explain."
    )
    yield strongest.result("unexplained", reason, trials=10)
