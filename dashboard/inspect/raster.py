"""A map's points as one small image, however many they are."""

import threading
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fiberscope.columns import COLUMNS
from fiberscope.dashboard.runtime.theme import Theme
from fiberscope.viewing.points import Points

# In an image, 0 is empty, 1 is a point without a colour, and the palette begins at 2.
_NO_COLOUR, _FIRST_COLOUR = 1, 2
_SHADES = 64
_compiling = threading.Lock()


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
    size = round(width * ratio), round(height * ratio)
    codes = np.full(len(x), _FIRST_COLOUR, "u1") if colouring.codes is None else colouring.codes
    if chosen is not None:
        every, codes = codes, np.full(len(x), _NO_COLOUR, "u1")
        codes[chosen] = every[chosen]
    warm_up()
    image = np.nan_to_num(_binned(x, y, codes, window, size)["highest"].to_numpy()).astype("u1")
    if colouring.codes is None or not colouring.highest:
        if not (coloured := codes != _NO_COLOUR).all():
            x, y, codes = x[coloured], y[coloured], codes[coloured]
        found = _binned(x, y, codes, window, size, mean=True)
        count, mean = found["points"].to_numpy(), found["level"].to_numpy()
        filled = count > 0
        if colouring.codes is None:
            scale = (_SHADES - 1) / np.log(max(count.max(), 2))
            image[filled] = coded(scale * np.log(count[filled]))
        else:
            image[filled] = mean[filled].round()
    # Dots are as large as they can be without running together.
    room = np.sqrt(width * height / max(int(np.count_nonzero(image)), 1))
    return _spread(image, min(0.3 * room, 4.0) * ratio)


def _binned(
    x: np.ndarray,
    y: np.ndarray,
    codes: np.ndarray,
    window: Window,
    size: tuple[int, int],
    *,
    mean: bool = False,
) -> Any:
    """Each pixel's `highest` code, or else its `points` and their `level`, the mean code.

    Datashader compiles each reduction afresh in each process, so there are only these two.
    """
    import datashader as ds  # takes a second to import

    if mean:
        reduction = ds.summary(points=ds.count("code"), level=ds.mean("code"))
    else:
        reduction = ds.summary(highest=ds.max("code"))
    frame = pd.DataFrame({"x": x, "y": y, "code": codes}, copy=False)
    return ds.Canvas(*size, window[:2], window[2:]).points(frame, "x", "y", reduction)


def warm_up() -> None:
    """Have Datashader compile the usual kernel, once, or wait for the thread that is doing so."""
    with _compiling:
        _compile()


@cache
def _compile() -> None:
    places = np.zeros(2, "f4")
    _binned(places, places, coded(places), Window(0.0, 1.0, 0.0, 1.0), (2, 2))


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
