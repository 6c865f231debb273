"""What all HoloViews figures share: the theme, and the way onto a page."""

import threading
from collections.abc import Callable
from typing import Any

import holoviews as hv
from bokeh.document import Document
from bokeh.models import Text

from fiberscope.dashboard.runtime.theme import FONT, THEMES, Theme
from fiberscope.errors import InputError

if hv.Store.renderers:  # the user has chosen a backend, which stays the current one
    hv.renderer("bokeh")
else:
    hv.extension("bokeh", logo=False, inline=True)  # a notebook may have no internet

DRAWING = threading.Lock()  # HoloViews keeps every figure's options in one global store


def theme_named(name: str) -> Theme:
    if name not in THEMES:
        raise InputError(f"No theme named {name!r}; there are: {', '.join(THEMES)}")
    return THEMES[name]


def styled(figure: Any, theme: Theme, *hooks: Callable[[Any], Any], **options: Any) -> Any:
    """`figure` in a theme, with HoloViews' `options`. Each hook is given its Bokeh plot."""

    def finish(drawn: Any, _element: Any) -> None:
        theme.style(drawn.state)
        drawn.state.update(background_fill_color=theme.surface, border_fill_color=theme.surface)
        for marks in drawn.state.renderers:
            if isinstance(getattr(marks, "glyph", None), Text):
                marks.glyph.text_font = {"value": FONT}  # as an option, it would name a column
        for hook in hooks:
            hook(drawn.state)

    defaults = {"responsive": True, "height": 230, "show_grid": True, "autohide_toolbar": True}
    return figure.opts(backend="bokeh", hooks=[finish], **defaults | options)


def overlayable(figure: Any) -> Any:
    """`figure`, such that `figure * more` keeps its look: `*` drops an overlay's own options."""
    if isinstance(figure, hv.Overlay):
        figure.get(0).opts(backend="bokeh", **figure.opts.get("plot", "bokeh", False).kwargs)
    return figure


def render(draw: Callable[..., Any], *arguments: Any, legend: bool = False) -> Any:
    """The Bokeh plot of the figure that `draw` makes. Safe to call on any thread."""
    with DRAWING:
        renderer = hv.renderer("bokeh").instance(webgl=False)  # a page has more plots than contexts
        plot = renderer.get_plot(draw(*arguments), doc=Document()).state
    for marks in plot.renderers:  # never used, and half of a page's models
        marks.update(selection_glyph=None, nonselection_glyph=None, muted_glyph=None)
    plot.update(title=None, toolbar_inner=True)
    if not legend:
        plot.center = [each for each in plot.center if each not in plot.legend]
    return plot
