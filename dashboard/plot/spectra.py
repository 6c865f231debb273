"""Spectra as the viewer draws them, or several in one plot."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import holoviews as hv
import numpy as np
import pandas as pd

from fiberscope.dashboard.plot.curves import FLUX_LABEL, PLOTS, Picture, picture
from fiberscope.dashboard.plot.spectrum_marks import Marks, Name
from fiberscope.dashboard.plot.style import styled, theme_named
from fiberscope.dashboard.runtime.layers import LAYERS, USUAL_LAYERS, USUAL_SMOOTHING
from fiberscope.dashboard.runtime.spectrum_cache import LoadedSpectrum, SpectrumCache, unscanned
from fiberscope.dashboard.runtime.theme import Theme
from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.io.conversion import as_spectra
from fiberscope.spectra import KEY, Observation, exact_ids
from fiberscope.workspace import Workspace

if TYPE_CHECKING:
    from fiberscope.spenderq.inference import Continua

MAX_OVERLAID = 20
OBSERVED = hv.Dimension("wave", label="Observed wavelength", unit="Å")
REST = hv.Dimension("rest_wave", label="Rest wavelength", unit="Å")
FLUX = hv.Dimension("flux", label=FLUX_LABEL)
_PIXELS = 760, 270  # of the plot's frame, on screen and in print alike
_LETTER = 6.5  # pixels wide


def spectrum(
    things: Any,
    rows: pd.DataFrame | Iterable[int] | int | None = None,
    *,
    continua: "Continua | None" = None,
    smoothing: float = USUAL_SMOOTHING,
    rest: bool = False,
    plot: str = "flux",
    layers: Iterable[str] | None = None,
    offset: float = 0,
    theme: str = "light",
) -> hv.Overlay:
    """Up to 20 spectra in one plot. A single scanned one is drawn as the viewer draws it.

    Args:
        things: `Spectra`, specutils objects or a SPARCL result; or a workspace, with `rows`.
        rows: Stored rows, or TARGETIDs.
        continua: Those of `reconstruct(things)`, to draw over them.
        smoothing: The Gaussian's σ, in Å.
        rest: In the rest frame.
        plot: "flux"; or, with a model or a continuum, "ratio" or "residual".
        layers: The viewer's, by their names in its address: pixels, noise, model, emission, ...
        offset: How much higher to draw each spectrum than the one before.
        theme: "light" or "dark".
    """
    colours = theme_named(theme)
    if plot not in PLOTS:
        raise InputError(f"No plot named {plot!r}; there are: {', '.join(PLOTS)}")
    if rows is None:
        if isinstance(things, Workspace):
            raise InputError("Say which spectra of the workspace: give stored rows, or TARGETIDs")
        spectra = as_spectra(things)
        _check_count(len(spectra))
        loaded = unscanned(spectra, continua)
    else:
        keys = observations(Workspace(things), rows)
        _check_count(len(keys))
        loaded = SpectrumCache(Workspace(things)).get_many(keys)
    alone = rows is not None and len(loaded) == 1
    layers = (USUAL_LAYERS if alone else "continuum") if layers is None else layers
    shown = frozenset(layers.split(",") if isinstance(layers, str) else layers) - {""}
    if unknown := shown - set(LAYERS):
        raise InputError(f"No layer named {min(unknown)!r}; there are: {', '.join(LAYERS)}")
    drawn = [picture_of(each, colours, plot, shown, smoothing) for each in loaded]
    stretches = [stretch_of(each, rest) for each in loaded]
    if len(loaded) == 1 and (alone or shown != {"continuum"}):
        marks = Marks(loaded[0], colours, shown, loaded[0].redshift())
        return draw_spectrum(drawn[0], marks, colours, stretches[0], title_of(loaded[0]))
    return _together(loaded, drawn, stretches, offset, colours)


def observations(workspace: Workspace | PathLike, rows: Any) -> list[Observation]:
    """Those of stored rows; or every one of some TARGETIDs, in their order."""
    if isinstance(rows, pd.Series) and set(KEY) <= set(rows.index):
        return [Observation.of(rows)]
    if not (isinstance(rows, pd.DataFrame) and set(KEY) <= set(rows)):
        given = rows["TARGETID"] if isinstance(rows, pd.DataFrame) else rows
        ids = pd.DataFrame({"TARGETID": exact_ids([given] if np.ndim(given) == 0 else given)})
        rows = ids.merge(Workspace(workspace).find(ids["TARGETID"], KEY))
        if missing := set(ids["TARGETID"]) - set(rows["TARGETID"]):
            raise InputError(f"TARGETID {min(missing)} has not been scanned here")
    return [Observation.of(row) for row in rows[KEY].to_dict("records")]


def picture_of(
    one: LoadedSpectrum, theme: Theme, plot: str, layers: frozenset[str], smoothing: float
) -> Picture:
    if one.spectra is None:
        raise InputError(one.problem)
    drawn = picture(one, theme, plot, layers, smoothing, one.redshift())
    if drawn.note:
        raise InputError(drawn.note)
    return drawn


def stretch_of(one: LoadedSpectrum, rest: bool) -> float | None:
    """What the wavelengths are divided by in the rest frame; None in the observed one."""
    if rest and one.get("Z") is None:
        raise InputError(f"The rest frame needs a redshift, and {title_of(one)} has none")
    return 1 + one.redshift() if rest else None


def title_of(one: LoadedSpectrum) -> str:
    redshift = None if one.get("Z") is None else f"z = {one.get('Z'):z.3f}"
    name = one.get("NAME") or str(one.observation.targetid)
    return ", ".join(filter(None, [name, one.get("SPECTYPE"), redshift]))


def draw_spectrum(
    drawn: Picture,
    marks: Marks | None,
    theme: Theme,
    stretch: float | None,
    title: str,
    window: Sequence[float] = (),
) -> hv.Overlay:
    """One spectrum, with its marks at the heights that they have in the viewer.

    `window` has the limits of x and then y, in the plot's own frame.
    """
    x, y = OBSERVED if stretch is None else REST, FLUX.clone(label=drawn.label)
    stretch = stretch or 1
    first, last = np.multiply(window[:2], stretch) if window else drawn.span()
    low, high = window[2:] or drawn.limits(first, last)
    layers = []
    for curve in drawn.curves:
        look = {"color": theme.tint(curve.colour, curve.alpha), "line_width": curve.width}
        line = hv.Curve((curve.wave / stretch, curve.values), x, y, label=curve.name)
        layers.append(line.opts(backend="bokeh", show_legend=False, **look))
    if drawn.band:
        wave, *ends = np.array(drawn.band)[:, np.isfinite(drawn.band.low)]
        band = hv.Area((wave / stretch, *ends), x, [y, "high"], label="Continuum ± 1σ")
        look = {"color": theme.orange, "fill_alpha": 0.25, "line_alpha": 0, "show_legend": False}
        layers.append(band.opts(backend="bokeh", **look))
    limits = {"xlim": (first / stretch, last / stretch), "ylim": (low, high)}
    styled(layers[0], theme, height=340, show_grid=False, title=title, **limits)
    if marks:

        def place(wave: float, height: float) -> tuple[float, float]:
            return wave / stretch, low + height * (high - low)

        layers += _annotations(marks, _uncrowded(marks.names, first, last), place, [x, y])
    return hv.Overlay(layers)


def _annotations(marks: Marks, names: list[Name], place: Any, axes: list[hv.Dimension]) -> list:
    boxes = [
        (*place(b.left, b.bottom), *place(b.right, b.top), b.colour, b.alpha) for b in marks.boxes
    ]
    ticks = [
        (*place(t.wave, t.bottom), *place(t.wave, t.top), t.colour, t.alpha) for t in marks.ticks
    ]
    layers = []
    for kind, rows in ((hv.Rectangles, boxes), (hv.Segments, ticks)):
        for colour, alpha in dict.fromkeys(row[4:] for row in rows):
            alike = [row[:4] for row in rows if row[4:] == (colour, alpha)]
            look = {"color": colour, "alpha": alpha, "line_width": int(kind is hv.Segments)}
            layer = kind(alike, [*axes, "x1", "y1"], group="Annotation")
            layers.append(layer.opts(backend="bokeh", **look))
    for colour in dict.fromkeys(name.colour for name in names):
        texts = [(*place(n.wave, n.height), n.text) for n in names if n.colour == colour]
        look = {"text_color": colour, "text_font_size": "11px"}
        layers.append(
            hv.Labels(texts, axes, "text", group="Annotation").opts(backend="bokeh", **look)
        )
    return layers


def _uncrowded(names: Sequence[Name], first: float, last: float) -> list[Name]:
    """The names that find room, with their `down` and `step`s taken into their heights."""
    letter, placed = _LETTER * (last - first) / _PIXELS[0], list[Name]()
    for name in (name for name in names if first < name.wave < last):
        near = [
            n
            for n in placed
            if abs(n.wave - name.wave) < letter * (len(n.text + name.text) + 1) / 2
        ]
        heights = [name.height - (name.down + 3 + row * name.step) / _PIXELS[1] for row in range(3)]
        free = [h for h in heights if all(abs(h - n.height) * _PIXELS[1] > 10 for n in near)]
        if free and all(n.text != name.text for n in near):
            placed.append(name._replace(height=free[0]))
    return placed


def _together(
    loaded: list[LoadedSpectrum],
    drawn: list[Picture],
    stretches: list[float | None],
    offset: float,
    theme: Theme,
) -> hv.Overlay:
    """Colours are left to a cycle, so that they go on changing when plots are overlaid."""
    x, y = OBSERVED if stretches[0] is None else REST, FLUX.clone(label=drawn[0].label)
    fluxes, others = [], []
    for number, (one, each, stretch) in enumerate(zip(loaded, drawn, stretches, strict=True)):
        for curve in each.curves:
            points = curve.wave / (stretch or 1), curve.values + number * offset
            if curve.name == "Flux":
                line = hv.Curve(points, x, y, group="Spectrum", label=title_of(one))
                fluxes.append(
                    line.opts(backend="bokeh", color=hv.Cycle(theme.categories), line_width=1)
                )
            else:
                look = {"color": theme.text, "line_dash": "dashed", "line_width": 1}
                others.append(
                    hv.Curve(points, x, y, label=curve.name).opts(backend="bokeh", **look)
                )
    styled(fluxes[0], theme, height=340, show_grid=False)
    return hv.Overlay(fluxes + others)


def _check_count(count: int) -> None:
    if not 0 < count <= MAX_OVERLAID:
        raise InputError(
            f"One plot takes 1 to {MAX_OVERLAID} spectra, not {count:,}: `take` some, "
            "or make a contact sheet"
        )
