"""The one list of spectral lines. All wavelengths are in vacuum Å."""

import csv
from functools import cache
from typing import NamedTuple

from fiberscope.assets import ASSETS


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
