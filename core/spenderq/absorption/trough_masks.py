"""A stored BAL's troughs, and the wavelengths that they reach in all the lines of its type."""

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


def listed(cell: Any) -> list:
    """A stored list, which is null where there is nothing to list."""
    return list(cell) if np.ndim(cell) else []


def carbon_troughs(row: Mapping[str, Any]) -> list[dict[str, float]]:
    """A stored quasar's C IV troughs, slowest first: AI's joined with the fitted ones.

    Noise breaks AI's troughs up, and the fit finds only broad ones.
    """
    fitted = [trough for trough in listed(row["OUTFLOWS"]) if trough["line"] == "CIV"]
    joined: list[dict[str, float]] = []
    for trough in sorted(listed(row["TROUGHS"]) + fitted, key=lambda each: each["v_min"]):
        if joined and trough["v_min"] <= joined[-1]["v_max"]:
            joined[-1]["v_max"] = max(joined[-1]["v_max"], trough["v_max"])
        else:
            joined.append({name: trough[name] for name in ("v_min", "v_max")})
    return joined


def in_troughs(
    wave: np.ndarray, z: float, troughs: Iterable[Mapping[str, Any]], kind: str | None = None
) -> np.ndarray:
    """(n,) which observed `wave` lie in troughs (v_min, v_max) of a quasar of this BAL_TYPE."""
    limits = [(each["v_max"] + _MARGIN, each["v_min"] - _MARGIN) for each in troughs]
    speeds = np.reshape(limits, (-1, 2))
    lines = np.array(_LINES.get(str(kind), list(HIGH_LINES)))
    return in_ranges(wave, (1 + z) * lines[:, None, None] * (1 - speeds / LIGHT_SPEED))


def in_ranges(wave: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """(n,) which of the increasing `wave` lie in any of the ranges (..., 2)."""
    inside = np.zeros(len(wave), bool)
    for first, last in np.searchsorted(wave, ranges).reshape(-1, 2).tolist():
        inside[first:last] = True
    return inside
