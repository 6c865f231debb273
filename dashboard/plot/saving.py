"""Figures as files fit for a journal, with their data, through HoloViews' matplotlib backend."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd

from fiberscope.dashboard.plot.style import DRAWING
from fiberscope.dashboard.runtime.downloads import FIGURE_FORMATS, written_by
from fiberscope.errors import InputError
from fiberscope.files import PathLike, atomic
from fiberscope.io.outputs import check_output
from fiberscope.io.table_writer import write_table

PAGE_WIDTH = 7.1  # inches: both columns of the AAS journals, MNRAS or A&A
_PICTURES = ".pdf", ".svg", ".png"
_TABLES = ".csv", ".fits", ".parquet", ".xlsx"
_STYLE = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.linewidth": 0.6,
    "legend.fancybox": False,
    "legend.handlelength": 1.4,
    "patch.linewidth": 0.5,
    "legend.fontsize": 7,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "savefig.dpi": 300,
    "text.parse_math": False,  # a name with two dollar signs is no formula
    "axes.formatter.useoffset": False,
    **{f"{axis}tick.direction": "in" for axis in "xy"},
}


def save(
    figure: Any,
    out: PathLike,
    *,
    width: float = PAGE_WIDTH,
    height: float | None = None,
    data: bool = True,
) -> list[Path]:
    """Write a figure as PDF, SVG or PNG (300 dpi), and its numbers beside it as `NAME.data.csv`.

    Args:
        figure: Any of `fiberscope.plot`, or overlays and layouts of them and your own elements.
        out: Its suffix chooses the format. A table's (.csv, .fits, ...) gives the numbers alone.
        width, height: In inches. One column of a journal is 3.4 wide.
        data: Whether to write the numbers too.

    Returns:
        The files written.
    """
    if not isinstance(figure, hv.Element | hv.Overlay | hv.Layout):
        raise InputError(f"A figure is a HoloViews element, overlay or layout, not {type(figure)}")
    out = Path(out)
    panels = figure.values() if isinstance(figure, hv.Layout) else [figure]
    if out.suffix.lower() in _TABLES:
        write_table(figure_data(panels), out, {"export": "figure"})
        return [out]
    if out.suffix.lower() not in _PICTURES:
        raise InputError(f"{out}: end the name in .pdf, .svg or .png; or, for the data, in .csv")
    files = [out, out.with_suffix(".data.csv")][: 1 + data]
    for file in files:
        check_output(file)
    columns = min(figure.shape[1], len(panels)) if isinstance(figure, hv.Layout) else 1
    rows = -(-len(panels) // columns)
    size = width, height or rows * float(np.clip(_tallest(panels), 1.3, 0.8 * width / columns))
    with journal_style(), atomic(out) as draft:
        draw_page(panels, (rows, columns), size).savefig(draft)
    if data:
        write_table(figure_data(panels), files[1], {"export": "figure"})
    return files


def figure_file(draw: Callable[..., Any], *arguments: Any, suffix: str) -> bytes:
    """The figure that `draw` makes, in one of `FIGURE_FORMATS`, to download. Thread-safe."""
    if suffix not in FIGURE_FORMATS:
        raise InputError(f"The format must be one of {', '.join(FIGURE_FORMATS)}")
    with DRAWING:
        return written_by(partial(save, draw(*arguments), data=False), f"figure.{suffix}")


def figure_data(panels: Sequence[Any]) -> pd.DataFrame:
    """A row for each point, under its PANEL and LAYER. Annotations are left out."""
    tables = []
    for number, panel in enumerate(panels, 1):
        for count, layer in enumerate(panel.traverse(specs=[hv.Element]), 1):
            if layer.group != "Annotation" and isinstance(layer, hv.Dataset) and len(layer):
                about = {"PANEL": number, "LAYER": layer.label or f"{layer.group} {count}"}
                table = pd.DataFrame(about | dict(layer.dframe().items()))
                # Layers differ in their columns, and a gap must not turn IDs into floats.
                tables.append(table.astype(dict.fromkeys(table.select_dtypes("integer"), "Int64")))
    table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame({"PANEL": []})
    return table.astype(dict.fromkeys(table.columns[table.dtypes == "object"], "str"))


@contextmanager
def journal_style() -> Iterator[None]:
    """Matplotlib's settings for print. The user's own come back afterwards."""
    from matplotlib import pyplot, style

    with pyplot.ioff(), style.context(["default", _STYLE]):  # HoloViews leaves it off for good
        yield


def draw_page(panels: Sequence[Any], grid: tuple[int, int], size: tuple[float, float]) -> Any:
    """A matplotlib figure of (rows, columns) panels, of (width, height) inches."""
    from matplotlib.figure import Figure

    from fiberscope.dashboard.plot.printing import draw_panel

    page = Figure(size, layout="constrained")
    for number, panel in enumerate(panels, 1):
        draw_panel(panel, page.add_subplot(*grid, number))
    return page


def _tallest(panels: Sequence[Any]) -> float:
    """Inches, from the height in pixels that the panels have on screen."""
    parts = (part for panel in panels for part in panel.traverse(specs=[hv.Element, hv.Overlay]))
    heights = [part.opts.get("plot", "bokeh", False).kwargs.get("height") for part in parts]
    return max(filter(None, heights), default=300) / 120
