"""Confidence intervals of counted fractions."""

from typing import Any

import numpy as np


def clopper_pearson(k: Any, n: Any, level: float = 0.95) -> tuple[Any, Any]:
    """The exact two-sided interval for k successes in n trials; numbers or arrays.

    With no trials it is (0, 1).
    """
    from scipy.special import betaincinv  # a tenth of a second, which most commands can spare

    k, n = np.asarray(k, float), np.asarray(n, float)
    tail = (1 - level) / 2
    low = np.where(k > 0, betaincinv(k, n - k + 1, tail), 0.0)
    high = np.where(k < n, betaincinv(k + 1, n - k, 1 - tail), 1.0)
    return low[()], high[()]
