"""Where a quasar's absorption falls in its spectrum. All wavelengths are in vacuum Å."""

from collections.abc import Iterable, Mapping
from typing import Any

from fiberscope.spectra import LIGHT_SPEED

C_IV = 1549.0  # the zero of BAL velocities


def trough_ranges(
    troughs: Iterable[Mapping[str, Any]], z: float, line: float = C_IV
) -> list[tuple[float, float]]:
    """The observed (blue, red) edges of a line's troughs, given as `v_min` and `v_max` in km/s."""
    centre = line * (1 + z)
    return [
        (
            centre * (1 - trough["v_max"] / LIGHT_SPEED),
            centre * (1 - trough["v_min"] / LIGHT_SPEED),
        )
        for trough in troughs
    ]
