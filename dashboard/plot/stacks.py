"""Stacks of quasars in the rest frame."""

from collections.abc import Mapping, Sequence
from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd

from fiberscope.dashboard.plot.style import overlayable, styled, theme_named
from fiberscope.dashboard.runtime.theme import Theme
from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.spectra import KEY
from fiberscope.spectral_lines import lines
from fiberscope.viewing.stacking import REST_WAVE, Stack, stack_quasars
from fiberscope.workspace import Workspace

MAX_STACKED = 5000  # all are held in memory
_SHOWN = 1020.0, 2050.0  # rest Å, which most of these quasars cover
_FLOOR = 0.55
_LOOKS: dict[str, dict] = {"flux": {"line_width": 1.3}, "continuum": {"line_dash": "dashed"}}
_AXES = [hv.Dimension("wave", label="Rest wavelength", unit="Å"), ("flux", "Relative flux")]


def stack(
    workspace: Workspace | PathLike,
    quasars: pd.DataFrame | Mapping[str, pd.DataFrame] | None = None,
    *,
    factor: float = 1,
    theme: str = "light",
) -> hv.Overlay:
    """The mean spectrum and, dashed, the mean continuum of some quasars. Each is read from disk.

    Args:
        workspace: What was scanned.
        quasars: Stored rows, or several sets of them by name. Rows with no continuum are passed
            over. By default, every quasar that counts. Of over 5,000 rows, a random 5,000.
        factor: How many times higher to draw each stack than the one before.
        theme: "light" or "dark".
    """
    workspace, colours = Workspace(workspace), theme_named(theme)
    if quasars is None:
        counted = workspace.counted(parts=True)
        batches = counted.batches[counted.batches["QUASARS"] > 0]
        quasars = workspace.table(batches, columns=KEY, where="FIT_OK", uncut=True)
    groups = quasars if isinstance(quasars, Mapping) else {"Stack": quasars}
    stacks = {str(name): stack_quasars(workspace, _some(rows)) for name, rows in groups.items()}
    if not any(each.size for each in stacks.values()):
        raise InputError("Nothing to stack: none of these spectra has a quasar's continuum")
    figure = draw_stacks(stacks, colours.categories, factor, colours)
    return overlayable(figure.opts(backend="bokeh", height=320))


def _some(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.sample(MAX_STACKED, random_state=0) if len(rows) > MAX_STACKED else rows


def draw_stacks(
    stacks: Mapping[str, Stack], colours: Sequence[str], factor: float, theme: Theme
) -> hv.Overlay:
    """Three layers, however many stacks there are: fluxes, continua and the lines' names."""
    palette = {name: colours[number % len(colours)] for number, name in enumerate(stacks)}
    layers, top = [], 1.0
    for part, look in _LOOKS.items():
        curves = [
            {
                "wave": each.rest_wave.astype("f4"),
                "flux": (getattr(each, part).clip(0.01) * factor**number).astype("f4"),
                "Stack": name,
            }
            for number, (name, each) in enumerate(stacks.items())
        ]
        top = max(top, *(np.nan_to_num(curve["flux"]).max() for curve in curves))
        options = {"color": "Stack", "cmap": palette, "show_legend": part == "flux"} | look
        layers.append(hv.Contours(curves, _AXES, "Stack").opts(backend="bokeh", **options))
    top = 1.5 * float(top)
    waves = {line.name: line.wave for line in lines("emission") if line.wave < REST_WAVE[-1]}
    marked = [(wave, top, name) for name, wave in waves.items()]  # a doublet is named once
    text = {"text_color": theme.muted, "text_font_size": "11px"}
    names = hv.Labels(marked, _AXES, "text").opts(backend="bokeh", text_baseline="top", **text)
    axes: dict[str, Any] = {"xlim": _SHOWN, "ylim": (_FLOOR, top), "logy": True}
    axes["yticks"] = [(2**power, str(2**power)) for power in range(6)]
    figure = hv.Overlay([*layers, names])
    return styled(figure, theme, lambda plot: plot.xgrid[0].update(visible=False), **axes)
