"""The wavelengths that a BAL's troughs reach, in all the lines of its type."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fiberscope.spectra import LIGHT_SPEED
from fiberscope.transitions import HIGH_LINES, IRON_LINES, LOW_LINES

_LINES = {
    "LoBAL": [*HIGH_LINES, *LOW_LINES],
    "FeLoBAL": [*HIGH_LINES, *LOW_LINES, *IRON_LINES],
}
_MARGIN = 300.0  # km/s, for a trough's wings and a line's two members


def in_troughs(
    wave: np.ndarray, z: float, troughs: Iterable[Mapping[str, Any]], kind: str | None = None
) -> np.ndarray:
    """(n,) which observed `wave` lie in troughs (v_min, v_max) of a quasar of this BAL_TYPE."""
    speeds = np.array([(t["v_max"] + _MARGIN, t["v_min"] - _MARGIN) for t in troughs]).reshape(
        -1, 2
    )
    lines = np.array(_LINES.get(str(kind), list(HIGH_LINES)))
    return in_ranges(wave, (1 + z) * lines[:, None, None] * (1 - speeds / LIGHT_SPEED))


def in_ranges(wave: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """(n,) which of the increasing `wave` lie in any of the ranges (..., 2)."""
    inside = np.zeros(len(wave), bool)
    for first, last in np.searchsorted(wave, ranges).reshape(-1, 2).tolist():
        inside[first:last] = True
    return inside
