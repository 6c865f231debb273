"""The spectrum's plot, with every pixel drawn, and the inset that magnifies it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from bokeh.events import DoubleTap, MouseMove
from bokeh.models import CustomJS

from fiberscope.dashboard.inspect.navigator import Navigator
from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.inspect.view import View, add_zoom, draws, limits, source
from fiberscope.dashboard.inspect.views.compare import overlay_of
from fiberscope.dashboard.inspect.views.spectrum_figure import (
    PLACED,
    SpectrumFigure,
    blank_figure,
    twin,
)
from fiberscope.dashboard.plot.curves import FLUX_LABEL, Curve, Picture, picture
from fiberscope.dashboard.plot.spectrum_marks import Box, Marks, Name, Tick
from fiberscope.dashboard.runtime.bridge import Update, packed
from fiberscope.dashboard.runtime.markup import notice, render
from fiberscope.dashboard.runtime.spectrum_cache import LoadedSpectrum
from fiberscope.dashboard.runtime.theme import Theme
from fiberscope.smoothing import in_pixels, smooth

_COVER = "{% if note %}<p>{{ note }}</p>{% endif %}"
_INSET_REACH = 60.0  # Å on each side of the pointer


def _columns(rows: Sequence[NamedTuple], kind: Any, stretch: float) -> dict[str, Any]:
    """Rows as a Bokeh source's columns, with wavelengths divided by `stretch`."""
    columns = {name: [getattr(row, name) for row in rows] for name in kind._fields}
    for name in {"wave", "left", "right"} & set(columns):
        columns[name] = [value / stretch for value in columns[name]]
    return columns


def picture_shown(
    navigator: Navigator, state: State, spectrum: LoadedSpectrum, theme: Theme
) -> Picture:
    """The curves that the state asks for."""
    plot, overlay = state.options.get("plot", "flux"), state.options.get("overlay")
    z = spectrum.redshift(state.options.get("z", ""))
    settings = theme, plot, state.layers, state.smoothing, z
    made_for, drawn = spectrum.extras.get("picture", (None, None))
    if made_for != (settings, overlay):
        drawn = picture(spectrum.refitted(state.options.get("z", "")), *settings)
        if (
            overlay
            and drawn.label == FLUX_LABEL
            and (other := overlay_of(navigator, spectrum, overlay))
        ):
            flux = smooth(other.flux[0], other.ivar[0], in_pixels(state.smoothing, other.wave))
            drawn.curves.append(Curve("Overlaid", other.wave, flux, theme.red))
        spectrum.extras["picture"] = (settings, overlay), drawn
    return drawn


def marks_shown(state: State, spectrum: LoadedSpectrum, theme: Theme) -> Marks:
    trial = state.options.get("z", "")
    return Marks(spectrum.refitted(trial), theme, state.layers, spectrum.redshift(trial))


def stretch_shown(state: State, spectrum: LoadedSpectrum) -> float | None:
    """What wavelengths are divided by in the rest frame; None in the observed one."""
    known = state["z"] or spectrum.get("Z") is not None
    in_rest = known and "rest" in state.layers
    return 1 + spectrum.redshift(state.options.get("z", "")) if in_rest else None


class SpectrumPlot(View):
    name = "spectrum"
    area = "spectrum"
    frame = """
    <div id="twin" class="root" inert></div>
    <div class="plot" role="img" aria-label="Spectrum" data-root="spectrum"></div>
    <div id="inset" role="img" aria-label="Zoom inset" data-root="inset" hidden></div>
    <div class="cover" data-slot="spectrum"></div><output id="readout"></output>
    """

    def __init__(self, navigator: Navigator) -> None:
        super().__init__(navigator)
        self._main = main = SpectrumFigure(self.theme)
        self._inset = inset = blank_figure(self.theme, "inset", min_border=6)
        for axis in inset.axis:
            axis.ticker.desired_num_ticks = 3
        paint = {"line_width": "width", "color": "colour", "alpha": "alpha"}
        self._magnified = source(*main.curves.data)  # its own, so that it is idle while hidden
        inset.multi_line("wave", "values", source=self._magnified, **paint)
        add_zoom(main.plot)
        main.plot.js_on_event(DoubleTap, CustomJS(code="fiberscope.send('zoom')"))
        follow = CustomJS(
            args={"inset": inset, "curves": main.curves},
            code="fiberscope.followPointer(cb_obj.x, inset, curves)",
        )
        main.plot.js_on_event(MouseMove, follow)
        self.figures = {"spectrum": main.plot, "inset": inset}

    def twin(self, state: State) -> str:
        return "" if state.inset else twin(self.theme)  # the inset would lag behind

    def on_zoom(self, state: State, to: str = "") -> State:
        """Show the suspect region, or else the whole spectrum."""
        spectrum, span = self.navigator.spectrum(state), None
        if to and spectrum and spectrum.get("WAVE_MIN") is not None:
            left, right = spectrum.get("WAVE_MIN"), spectrum.get("WAVE_MAX")
            margin = max(0.25 * (right - left), 150)
            span = left - margin, right + margin
        return state.but(zoom=(span, state.zoom[1] + 1))

    @draws("current", "plot", "layers", "smooth", "z", "overlay", "obstacle", "choice")
    def curves(self, state: State) -> Update:
        spectrum, main = self.navigator.spectrum(state), self._main
        if spectrum is None or spectrum.spectra is None:
            sources = (main.curves, main.band, main.boxes, main.ticks, main.names)
            return Update(
                html={self.name: self._excuse(state, spectrum)},
                models=[(each, {"data": {name: [] for name in each.data}}) for each in sources],
                hidden={"inset": True},
            )
        drawn = picture_shown(self.navigator, state, spectrum, self.theme)
        stretch = (in_rest := stretch_shown(state, spectrum)) or 1.0
        marks = marks_shown(state, spectrum, self.theme)
        curves = _columns(drawn.curves, Curve, stretch)
        curves |= {name: packed(curves[name]) for name in ("wave", "values")}
        # Opaque, since a translucent line grows darker wherever it crosses itself.
        curves["tint"] = [self.theme.tint(c.colour, c.alpha) for c in drawn.curves]
        curves["alpha"] = [max(alpha, 0.5) for alpha in curves["alpha"]]  # for the inset
        names = _columns(marks.names, Name, stretch)
        names |= {name: [0] * len(marks.names) for name in PLACED}
        wave, low, high = drawn.band or np.empty((3, 0))
        known = np.isfinite(low)
        band = {"wave": wave / stretch, "low": low, "high": high}
        band = {name: values[known].astype("f4") for name, values in band.items()}
        note, frame = drawn.note, "Rest" if in_rest else "Observed"
        if "rest" in state.layers and not in_rest:
            note = "There is no redshift: type a trial one for the rest frame"
        return Update(
            html={self.name: render(_COVER, note=note)},
            hidden={"inset": not state.inset},
            models=[
                (main.curves, {"data": curves, "tags": [stretch]}),
                *([(self._magnified, {"data": curves})] if state.inset else []),
                (main.band, {"data": band}),
                (main.boxes, {"data": _columns(marks.boxes, Box, stretch)}),
                (main.ticks, {"data": _columns(marks.ticks, Tick, stretch)}),
                (main.names, {"data": names}),
                (main.plot.xaxis[0], {"axis_label": f"{frame} wavelength (Å)"}),
                (main.plot.yaxis[0], {"axis_label": drawn.label}),
            ],
        )

    @draws("current", "plot", "zoom", using=("layers", "smooth", "z"))
    def ranges(self, state: State) -> Update:
        """Apart from the curves, so that smoothing, a layer or a redshift keeps the user's zoom.

        They are in observed Å: `plots.js` divides them by the curves' stretch.
        """
        spectrum = self.navigator.spectrum(state)
        if spectrum is None or spectrum.spectra is None:
            return Update()
        drawn = picture_shown(self.navigator, state, spectrum, self.theme)
        first, last = state.zoom[0] or drawn.span()
        models = [(self._main.plot.x_range, _observed(first, last))]
        return Update(models=[*models, limits(self._main.plot.y_range, *drawn.limits(first, last))])

    @draws("current", "plot", "inset", using=("layers", "smooth", "z"))
    def inset_ranges(self, state: State) -> Update:
        spectrum = self.navigator.spectrum(state)
        if not state.inset or spectrum is None or spectrum.spectra is None:
            return Update()
        drawn = picture_shown(self.navigator, state, spectrum, self.theme)
        centre = _point_of_interest(spectrum)
        near = centre - _INSET_REACH, centre + _INSET_REACH
        models = [(self._inset.x_range, _observed(*near))]
        return Update(models=[*models, limits(self._inset.y_range, *drawn.limits(*near))])

    def _excuse(self, state: State, spectrum: LoadedSpectrum | None) -> str:
        if spectrum:
            return notice("This spectrum cannot be read", spectrum.problem)
        if state.obstacle:
            return notice("There is nothing to show", state.obstacle)
        if self.navigator.campaign:
            return notice("Your queue is empty", "The Campaigns screen has the progress.")
        return notice("No spectrum is selected", "Lasso some on the map, or remove a filter.")


def _observed(first: float, last: float) -> dict[str, Any]:
    """A range of wavelengths, tagged with the stretch that it has been divided by."""
    return {"start": float(first), "end": float(last), "tags": [1]}


def _point_of_interest(spectrum: LoadedSpectrum) -> float:
    """The middle of the suspect region, else the most significant peak."""
    if spectrum.get("WAVE_MIN") is not None:
        return (spectrum.get("WAVE_MIN") + spectrum.get("WAVE_MAX")) / 2
    arm = spectrum.merged
    narrow, broad = (smooth(arm.flux[0], arm.ivar[0], sigma) for sigma in (2, 30))
    return float(arm.wave[np.nan_to_num((narrow - broad) * np.sqrt(arm.ivar[0])).argmax()])
