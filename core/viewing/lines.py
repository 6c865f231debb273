"""Spectral lines, and where they fall in a spectrum. All wavelengths are in vacuum Å."""

import csv
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple

from fiberscope.assets import ASSETS
from fiberscope.spectra import LIGHT_SPEED

C_IV = 1549.0  # the zero of BAL velocities


class Line(NamedTuple):
    """`kind` is emission, absorption or sky. The major lines are those seen most often."""

    kind: str
    name: str
    wave: float
    major: bool


@cache
def _all_lines() -> list[Line]:
    with (ASSETS / "data/lines.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return [Line(row["kind"], row["name"], float(row["wave"]), row["major"] == "1") for row in rows]


def lines(kind: str, z: float = 0.0, *, minor: bool = False) -> list[Line]:
    """The lines of one kind, bluest first, as observed in an object at redshift `z`.

    Sky lines do not move with `z`.
    """
    stretch = 1.0 if kind == "sky" else 1 + z
    return [
        line._replace(wave=line.wave * stretch)
        for line in _all_lines()
        if line.kind == kind and (minor or line.major)
    ]


def trough_ranges(troughs: Iterable[Mapping[str, Any]], z: float) -> list[tuple[float, float]]:
    """The observed (blue, red) edges of C IV troughs, given as `v_min` and `v_max` in km/s."""
    centre = C_IV * (1 + z)
    return [
        (
            centre * (1 - trough["v_max"] / LIGHT_SPEED),
            centre * (1 - trough["v_min"] / LIGHT_SPEED),
        )
        for trough in troughs
    ]
