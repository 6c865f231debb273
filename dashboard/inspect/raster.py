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
_FIRST_COLOUR = 2
_SHADES = 64


class Window(NamedTuple):
    left: float
    right: float
    bottom: float
    top: float


@dataclass(frozen=True, eq=False)
class Colouring:
    """How points are coloured.

    Attributes:
        shades: (N,) float32 positions in `palette`, NaN for none; None to colour by density.
        legend: A name for each colour if they are classes, else the two ends of the scale.
        highest: Whether a pixel shows the highest shade among its points, or their mean.
    """

    shades: np.ndarray | None
    palette: list[str]
    legend: list[str]
    classes: bool = False
    highest: bool = True


def _ramp(theme: Theme) -> list[str]:
    return [theme.ramp[i] for i in np.linspace(0, len(theme.ramp) - 1, _SHADES).astype(int)]


def by_density(theme: Theme) -> Colouring:
    return Colouring(None, _ramp(theme), ["few", "many"])


@lru_cache(maxsize=8)
def by_column(points: Points, name: str, theme: Theme) -> Colouring:
    """Colour by a stored column: numbers on a ramp, anything else as classes."""
    column, pool = points.column(name), COLUMNS[name].pool
    if pool != "class":
        values = points.numbers(name)
        sample = values[:: len(values) // 100_000 + 1]
        sample = sample[np.isfinite(sample)]
        if not len(sample):
            return Colouring(values, _ramp(theme), [])
        low, high = np.percentile(sample, [1, 99.5]).astype("f4")
        if name == "BAL_PROBABILITY":
            low, high = np.float32(0), np.float32(1)
        shades = np.clip((values - low) / (high - low or 1), 0, 1) * (_SHADES - 1)
        shown = (end if abs(end) > 1e-3 * (high - low) else 0 for end in (low, high))
        ends = [f"{end:.3g}" if abs(end) < 1000 else f"{end:.0f}" for end in shown]
        return Colouring(shades, _ramp(theme), ends, highest=pool == "highest")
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
    return Colouring(shades, colours, names, classes=True)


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
    import datashader as ds  # takes a second to import

    shades = np.zeros(len(x), "f4") if colouring.shades is None else colouring.shades
    if chosen is not None:
        every, shades = shades, np.full(len(x), np.nan, "f4")
        shades[chosen] = every[chosen]
    width, height, ratio = pixels
    canvas = ds.Canvas(round(width * ratio), round(height * ratio), window[:2], window[2:])
    frame = pd.DataFrame({"x": x, "y": y, "shade": shades}, copy=False)
    blend = ds.max("shade") if colouring.highest else ds.mean("shade")
    found = canvas.points(frame, "x", "y", ds.summary(points=ds.count(), shade=blend))
    count, shade = found["points"].to_numpy(), found["shade"].to_numpy()
    if colouring.shades is None:
        shade = shade + (_SHADES - 1) * np.log(np.maximum(count, 1)) / np.log(max(count.max(), 2))
    image = np.where(np.isnan(shade), count > 0, shade.round() + _FIRST_COLOUR).astype("u1")
    # Dots are as large as they can be without running together.
    room = np.sqrt(width * height / max(int(count.sum()), 1))
    return _spread(image, min(0.3 * room, 4.0) * ratio)


def _spread(image: np.ndarray, radius: float) -> np.ndarray:
    """Grow pixels into discs, higher values on top, without Datashader's second of compiling."""
    reach = int(radius)
    if not reach:
        return image
    grown = np.pad(image, reach)
    rows, columns = np.nonzero(image)
    values = image[rows, columns]
    for down, across in np.argwhere(
        np.hypot(*np.ogrid[-reach : reach + 1, -reach : reach + 1]) <= radius
    ):
        place = rows + down, columns + across
        grown[place] = np.maximum(grown[place], values)
    return np.ascontiguousarray(grown[reach:-reach, reach:-reach])


def warm_up() -> None:
    """Have Datashader compile its kernels before the first visitor needs them."""
    values = np.zeros(2, "f4")
    for highest in (True, False):
        colouring = Colouring(values, [], [], highest=highest)
        rasterise(values, values, colouring, None, Window(0.0, 1.0, 0.0, 1.0), (2, 2, 1.0))
