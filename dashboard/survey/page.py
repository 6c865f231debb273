"""The Survey screen: where the candidates are, across everything scanned."""

import asyncio
import logging
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd
import panel as pn
from markupsafe import Markup

from fiberscope.auditing.results import AUDIT_FILE
from fiberscope.dashboard.runtime.markup import asset, html, notice, render
from fiberscope.dashboard.runtime.session import Session
from fiberscope.dashboard.survey.overview import SELECTION_NAMES, Card, Overview
from fiberscope.dashboard.survey.saver import FigureSaver
from fiberscope.dashboard.survey.shared_plot import SharedPlot, plot_json
from fiberscope.errors import InputError
from fiberscope.io.nights import parse_night
from fiberscope.survey.comparison import comparison_path
from fiberscope.survey.rates import Survey

_log = logging.getLogger(__name__)
_REFRESH = 5000  # ms between looks for newly scanned tiles
_FIRST_CARDS = 4  # a first screenful, shown while the rest are drawn
_DRAWING = ThreadPoolExecutor(1, "survey")  # in turn, so that no table is worked out twice
_STYLES = [str(asset("survey/survey.css"))]
# By its name in the URL: a menu's title, its width, and its fixed entries, the default first.
_MENUS = {
    "production": ("Production", 120, {"": "All"}),
    "night": ("Night", 110, {"": "All"}),
    "everything": ("Count", 135, {"": "Each tile once", "1": "Every batch"}),
    "selection": ("Selection", 290, SELECTION_NAMES),
}
_KEEP_IN_URL = """
const url = new URL(location)
if (cb_obj.value) url.searchParams.set(name, cb_obj.value)
else url.searchParams.delete(name)
history.replaceState(null, "", url)
"""


@dataclass
class _Drawing:
    batches: pd.DataFrame
    survey: Survey | None = None
    lists: Markup = field(default_factory=Markup)
    cards: list[Card] = field(default_factory=list)
    plots: list[Future] = field(default_factory=list)  # each card's, in JSON
    first: int | None = None  # how many cards to show before the rest are drawn


class SurveyScreen:
    """Menus, and under them an `Overview` that follows both the menus and the workspace."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._menus = {name: _menu(name, session.arguments.get(name, "")) for name in _MENUS}
        for menu in self._menus.values():
            menu.param.watch(self._refresh, "value")
        self._title = html("<h1>Survey</h1>").clone(align="end", margin=5)
        header = pn.Row(self._title, *self._menus.values(), **_classed("choices"))
        waiting = notice("Counting", "The first look at a large workspace takes some seconds.")
        self._grid = pn.Column(_text(waiting), **_classed("grid"), margin=5)
        self._saver = FigureSaver(**_classed("choices", "saver"))
        self.layout = pn.Column(header, self._grid, self._saver.layout, sizing_mode="stretch_width")
        self._drawn: Any = None
        self._shown: _Drawing | None = None
        self._head_start = _DRAWING.submit(self._draw)  # while the browser loads its scripts
        pn.state.onload(self._start)

    async def _start(self) -> None:
        # Only now: what changes before the browser has the document may never reach it.
        pn.state.add_periodic_callback(self._refresh, _REFRESH)  # type: ignore[arg-type]
        await self._show(self._head_start)

    async def _refresh(self, *_events: Any) -> None:
        await self._show(_DRAWING.submit(self._draw))

    def _draw(self) -> _Drawing | None:
        """What to show, if that has changed. Not on the event loop, as others may be labelling."""
        workspace = self._session.workspace
        batches, choices = workspace.batches(), [each.value for each in self._menus.values()]
        scans = hash(tuple(batches["STAMP"].tolist()))
        files = comparison_path(workspace), workspace.path / AUDIT_FILE
        times = [file.exists() and file.stat().st_mtime_ns for file in files]
        state = scans, choices, times, self._session.store.campaigns()
        if state == self._drawn:
            return None
        drawing = _Drawing(batches)
        try:
            drawing.survey = _survey(workspace.path, scans, *choices)
            if drawing.survey.tiles.empty:
                raise InputError(
                    "No tile is scored yet: run `fiberscope scan`; this page will follow"
                )
            overview = Overview(drawing.survey, self._session)
            drawing.lists, drawing.cards = overview.lists(), overview.cards
            theme = self._session.theme
            drawing.plots = [_DRAWING.submit(plot_json, card, theme) for card in drawing.cards]
            # A page that is already full keeps its length, and so the reader's place in it.
            drawing.first = None if self._drawn else _FIRST_CARDS
        except InputError as error:
            drawing.lists = notice("Nothing to show", str(error))
        self._drawn = state
        return drawing

    async def _show(self, pending: Future) -> None:
        try:
            if drawing := await asyncio.wrap_future(pending):
                await self._fill(drawing)
        except Exception:
            _log.exception("Survey could not be drawn")
            self._drawn = None
            self._grid[:] = [_text(notice("Something went wrong", "See the server's log."))]

    async def _fill(self, drawing: _Drawing) -> None:
        self._shown, survey = drawing, drawing.survey
        plots = [asyncio.wrap_future(plot) for plot in drawing.plots]
        first = await asyncio.gather(*plots[: drawing.first])
        if all(plot.done() for plot in drawing.plots):  # as for all but the first visitor
            first = await asyncio.gather(*plots)
        if self._shown is not drawing:
            return
        with pn.io.hold():
            self._offer(drawing)
            title = f"Survey: {survey.title}" if survey else "Survey"
            self._title.object = str(render("<h1>{{ title }}</h1>", title=title))
            self._grid[:] = [_text(drawing.lists), *map(_card, drawing.cards, first)]
            self._saver.offer(drawing.cards)
        later = await asyncio.gather(*plots[len(first) :])
        if later and self._shown is drawing:
            with pn.io.hold():
                self._grid.extend(map(_card, drawing.cards[len(first) :], later))

    def _offer(self, drawing: _Drawing) -> None:
        """Fill the menus from what is scanned, and show those that offer a choice."""
        productions = sorted(set(drawing.batches["PRODUCTION"].unique()) - {""})
        nights = sorted(drawing.batches["NIGHT"].dropna().unique().tolist(), reverse=True)
        for name, values in {"production": productions, "night": nights}.items():
            menu = self._menus[name]
            menu.options = {str(each) or "All": str(each) for each in ["", *values, menu.value]}
        repeats = bool(drawing.survey and drawing.survey.note)
        useful = {"production": len(productions) > 1, "night": bool(nights), "everything": repeats}
        for name, menu in self._menus.items():
            menu.visible = useful.get(name, True) or menu.value != ""


@lru_cache(maxsize=8)
def _survey(
    folder: Path, scans: int, production: str, night: str, everything: str, selection: str
) -> Survey:
    """Shared by all visitors, so that its tables are worked out once."""
    return Survey(
        folder,
        selection,
        night=parse_night(night) if night else None,
        production=production or None,
        everything=everything == "1",
    )


def _menu(name: str, value: str) -> pn.widgets.Select:
    """A menu that holds the URL's value even if that is wrong, so that the page can say so."""
    title, width, names = _MENUS[name]
    value = value or next(iter(names))
    options = {names.get(key, key): key for key in [*names, value]}
    menu = pn.widgets.Select(label=title, options=options, value=value, width=width, visible=False)
    menu.jscallback(args={"name": name}, value=_KEEP_IN_URL)
    return menu


def _classed(*names: str) -> dict[str, Any]:
    return {"css_classes": list(names), "stylesheets": _STYLES, "sizing_mode": "stretch_width"}


def _text(text: Markup) -> pn.pane.HTML:
    return html("{{ text }}", text=text).clone(stylesheets=_STYLES)


def _card(card: Card, plot: str) -> pn.Column:
    parts = [
        html("<h2>{{ title }}</h2>", title=card.title),
        plot and SharedPlot(item=[plot], sizing_mode="stretch_width", margin=0),
        card.text and _text(card.text),
    ]
    return pn.Column(*filter(None, parts), name=card.title, **_classed("box", f"span-{card.width}"))


def page(session: Session) -> pn.viewable.Viewable:
    return SurveyScreen(session).layout
