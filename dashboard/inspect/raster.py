"""A map's points as one small image, however many they are."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from fiberscope.columns import COLUMNS
from fiberscope.dashboard.runtime.theme import Theme
from fiberscope.viewing.points import Points

# In an image, 0 is empty, 1 is a point without a colour, and the palette begins at 2.
_NO_COLOUR, _FIRST_COLOUR = 1, 2
_SHADES = 64
_AT_ONCE = 2**16  # points, which stay in the processor's cache from step to step


class Window(NamedTuple):
    left: float
    right: float
    bottom: float
    top: float


@dataclass(frozen=True, eq=False)
class Colouring:
    """How points are coloured.

    Attributes:
        codes: (N,) uint8, from `coded`; None to colour by density.
        legend: A name for each colour if they are classes, else the two ends of the scale.
        highest: Whether a pixel shows the highest shade among its points, or their mean.
    """

    codes: np.ndarray | None
    palette: list[str]
    legend: list[str]
    classes: bool = False
    highest: bool = True

    def class_names(self) -> np.ndarray:
        """(N,) each point's entry in the legend, or None."""
        return np.array([None] * _FIRST_COLOUR + self.legend, object)[self.codes]


def coded(shades: np.ndarray) -> np.ndarray:
    """Positions in a palette, NaN for none, as the values of an image."""
    return np.fmax(shades + (_FIRST_COLOUR + 0.5), _NO_COLOUR).astype("u1")


def _ramp(theme: Theme) -> list[str]:
    return [theme.ramp[i] for i in np.linspace(0, len(theme.ramp) - 1, _SHADES).astype(int)]


def by_density(theme: Theme) -> Colouring:
    return Colouring(None, _ramp(theme), ["few", "many"])


@lru_cache(maxsize=8)
def by_column(points: Points, name: str, theme: Theme) -> Colouring:
    """Colour by a column: numbers on a ramp, anything else as classes."""
    column = points.column(name)
    usual = "mean" if column.dtype.kind in "fiu" else "class"
    pool = COLUMNS[name].pool if name in COLUMNS else usual
    if pool != "class":
        values = points.numbers(name)
        sample = values[:: len(values) // 100_000 + 1]
        sample = sample[np.isfinite(sample)]
        if not len(sample):
            return Colouring(coded(values), _ramp(theme), [])
        low, high = np.percentile(sample, [1, 99.5]).astype("f4")
        if name == "BAL_PROBABILITY":
            low, high = np.float32(0), np.float32(1)
        shades = np.clip((values - low) / (high - low or 1), 0, 1) * (_SHADES - 1)
        shown = (end if abs(end) > 1e-3 * (high - low) else 0 for end in (low, high))
        ends = [f"{end:.3g}" if abs(end) < 1000 else f"{end:.0f}" for end in shown]
        return Colouring(coded(shades), _ramp(theme), ends, highest=pool == "highest")
    # The commonest class comes first, and so lies under the rarer ones.
    codes, values = pd.factorize(
        column.mask((column < 0).fillna(False)) if name == "CLUSTER" else column
    )
    order = np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")
    colours = theme.categories
    shades = np.append(np.minimum(np.argsort(order), len(colours) - 1), np.nan).astype("f4")[codes]
    names = [str(values[i]).replace("_", " ") for i in order[: len(colours)]]
    if len(order) > len(colours):
        names[-1] = "others"
    return Colouring(coded(shades), colours, names, classes=True)


def full_palette(colouring: Colouring, theme: Theme) -> list[str]:
    """A colour for each of the 256 values of an image."""
    colours = ["#00000000", f"{theme.faint}99", *colouring.palette]
    return colours + colours[-1:] * (256 - len(colours))


def rasterise(
    x: np.ndarray,
    y: np.ndarray,
    colouring: Colouring,
    chosen: np.ndarray | None,
    window: Window,
    pixels: tuple[int, int, float],
) -> np.ndarray:
    """(height, width) uint8 positions in `full_palette`.

    Args:
        x: (N,) float32.
        y: (N,) float32.
        colouring: Of those same points.
        chosen: The positions of the points to colour; the rest are grey. None for all.
        window: What the image covers.
        pixels: Its width and height on the page, and the screen's pixels to each of those.
    """
    width, height, ratio = pixels
    columns, rows = round(width * ratio), round(height * ratio)
    codes = np.full(len(x), _FIRST_COLOUR, "u1") if colouring.codes is None else colouring.codes
    if chosen is not None:
        every, codes = codes, np.full(len(x), _NO_COLOUR, "u1")
        codes[chosen] = every[chosen]
    # A margin of one pixel takes the points that are out of view.
    shape = rows + 2, columns + 2
    image, count = np.zeros(np.prod(shape), "u1"), np.zeros(np.prod(shape), int)
    total = np.zeros_like(count)
    for start in range(0, len(x), _AT_ONCE):
        part = slice(start, start + _AT_ONCE)
        cells = _cells(y[part], *window[2:], rows) * np.int32(shape[1])
        cells += _cells(x[part], *window[:2], columns)
        np.maximum.at(image, cells, codes[part])
        if colouring.codes is None or not colouring.highest:
            coloured = codes[part] != _NO_COLOUR
            np.add.at(count, cells, coloured.astype(int))
            np.add.at(total, cells, (codes[part] * coloured).astype(int))
    image, count, total = (each.reshape(shape)[1:-1, 1:-1] for each in (image, count, total))
    filled = count > 0
    if colouring.codes is None:
        image[filled] = coded((_SHADES - 1) * np.log(count[filled]) / np.log(max(count.max(), 2)))
    elif not colouring.highest:
        image[filled] = np.round(total[filled] / count[filled])
    # Dots are as large as they can be without running together.
    room = np.sqrt(width * height / max(int(np.count_nonzero(image)), 1))
    return _spread(image, min(0.3 * room, 4.0) * ratio)


def _cells(values: np.ndarray, low: float, high: float, count: int) -> np.ndarray:
    """The pixel of each value, from 1 to `count`; 0 or `count + 1` if it is outside, or NaN."""
    places = (values - np.float32(low)) * np.float32(count / (high - low or 1)) + np.float32(1)
    return np.fmin(np.fmax(places, 0, out=places), count + 1, out=places).astype("i4")


def _spread(image: np.ndarray, radius: float) -> np.ndarray:
    """Grow pixels into discs, higher values on top."""
    reach = int(radius)
    if not reach:
        return np.ascontiguousarray(image)
    grown = np.pad(image, reach)
    rows, columns = np.nonzero(image)
    values = image[rows, columns]
    distances = np.hypot(*np.ogrid[-reach : reach + 1, -reach : reach + 1])
    for down, across in np.argwhere(distances <= min(radius, reach + 0.45)):  # or it is square
        place = rows + down, columns + across
        grown[place] = np.maximum(grown[place], values)
    return np.ascontiguousarray(grown[reach:-reach, reach:-reach])
