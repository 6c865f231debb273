"""What an audit measured: completeness against a fault's size, and purity against the score."""

from typing import Any

import holoviews as hv
import pandas as pd

from fiberscope.auditing.results import SIZE_LABEL, Audit
from fiberscope.dashboard.plot.marks import ZOOM
from fiberscope.dashboard.plot.style import styled
from fiberscope.dashboard.runtime.theme import Theme


def draw_completeness(audit: Audit, theme: Theme) -> hv.Overlay:
    """Ours and the paper's, which has no result on batches too small for a map."""
    table = audit.completeness("size")
    bands = {
        "fiberscope": (table[["size", "fraction", "low", "high"]], theme.blue, "solid"),
        "The paper": (
            table[["size", "fof_fraction", "fof_low", "fof_high"]],
            theme.orange,
            "dashed",
        ),
    }
    return _shares(bands, SIZE_LABEL, "Found (%)", theme)


def draw_purity(curve: pd.DataFrame, theme: Theme) -> hv.Overlay:
    """The `curve` of a `Calibration`."""
    bands = {"": (curve[["threshold", "purity", "low", "high"]], theme.blue, "solid")}
    return _shares(bands, "Lowest SCORE selected", "Anomalies (%)", theme)


def _shares(bands: dict[str, tuple[pd.DataFrame, str, str]], x: str, y: str, theme: Theme) -> Any:
    """By name: a table of place, share and its two limits; a colour; a dash."""
    layers: list[Any] = []
    ticks: dict[float, str] = {}
    for name, (table, colour, dash) in bands.items():
        if (known := table.dropna().astype(float)).empty:
            continue
        at, share, low, high = (known * [1, 100, 100, 100]).to_numpy().T
        ticks |= {place: f"{place:g}" for place in at}
        look = {"backend": "bokeh", "color": colour} | ZOOM
        layers += [
            hv.Area((at, low, high), x, [y, "high"]).opts(fill_alpha=0.18, line_alpha=0, **look),
            hv.Curve((at, share), x, y, label=name).opts(line_dash=dash, **look),
            hv.Scatter((at, share), x, y).opts(size=5, **look),
        ]
    axes = {"logx": True, "xticks": list(ticks.items()), "ylim": (-2, 102)}
    axes["xlim"] = min(ticks) / 1.2, max(ticks) * 1.2
    return styled(hv.Overlay(layers), theme, legend_position="top_left", **axes)
