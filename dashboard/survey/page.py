"""The Survey screen: where the candidates are, across everything scanned.

Its plots need no server, so each is drawn once, and sent to every visitor as JSON.
"""

import json
import logging
import re
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import panel as pn
from bokeh.embed import json_item
from markupsafe import Markup

from fiberscope.auditing.results import AUDIT_FILE
from fiberscope.dashboard.plot.saving import figure_file
from fiberscope.dashboard.runtime.bridge import Bridge, Update
from fiberscope.dashboard.runtime.downloads import FIGURE_FORMATS
from fiberscope.dashboard.runtime.markup import notice, render
from fiberscope.dashboard.runtime.session import Session
from fiberscope.dashboard.runtime.shell import Layout
from fiberscope.dashboard.runtime.theme import LIGHT, Theme
from fiberscope.dashboard.survey.overview import SELECTION_NAMES, Card, Overview
from fiberscope.errors import InputError
from fiberscope.survey.comparison import comparison_path
from fiberscope.survey.rates import Survey

_log = logging.getLogger(__name__)
_DRAWING = ThreadPoolExecutor(1, "survey")  # in turn, so that nothing is worked out twice
_HEAD_START = 4  # plots, drawn while the browser loads its scripts


class _Choices(NamedTuple):
    """The menus' values, under their names in the URL."""

    production: str
    night: str
    everything: str
    selection: str

    @classmethod
    def of(cls, query: Mapping[str, Any]) -> "_Choices":
        return cls(*(str(query.get(name, "")) for name in cls._fields))


class SurveyScreen:
    """Menus, and under them an `Overview` that follows both the menus and the workspace."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._state: Any = None
        self._cards: list[Card] = []
        self._saver = Markup()
        self.bridge = Bridge(pn.state.curdoc, partial(_DRAWING.submit, self._handle))
        _DRAWING.submit(self._prepare, _Choices.of(session.arguments))

    def _prepare(self, choices: _Choices) -> None:
        """What fails here fails again when the page asks, and is then explained."""
        for card in islice(self._overview(choices).charts(), _HEAD_START):
            _plot(card, self._session.theme)

    def _handle(self, message: dict[str, Any]) -> None:
        try:
            if "save" in message:
                self._save(message["save"]["figure"], message["save"]["format"])
            else:
                self._look(_Choices.of(message["look"]))
        except Exception:
            _log.exception("Survey could not be drawn")
            self._state = None
            failure = notice("Something went wrong", "See the server's log.")
            self.bridge.send(Update({"board": failure}))

    def _look(self, choices: _Choices) -> None:
        """Draw the page anew, if anything that it shows has changed."""
        workspace = self._session.workspace
        files = comparison_path(workspace), workspace.path / AUDIT_FILE
        times = [file.exists() and file.stat().st_mtime_ns for file in files]
        state = self._scans(), choices, times, self._session.store.campaigns()
        if state == self._state:
            return
        self._state, survey = state, None
        try:
            overview = self._overview(choices)
            survey, board, self._cards = overview.survey, overview.html(), overview.cards
        except InputError as error:
            board, self._cards = notice("Nothing to show", str(error)), []
        title = f"Survey: {survey.title}" if survey else "Survey"
        menus = _menus(workspace.batches(), choices, repeats=bool(survey and survey.note))
        html = {"menus": _part("menus", title, menus), "board": board}
        figures = {card.title: card.title for card in self._cards if card.draw}
        if (saver := _part("saver", figures, FIGURE_FORMATS)) != self._saver:  # keep its choices
            html["saver"] = self._saver = saver
        self.bridge.send(Update(dict(html)))
        for number, card in enumerate(self._cards):
            if card.draw:
                self.bridge.send(Update({f"plot-{number}": _plot(card, self._session.theme)}))

    def _scans(self) -> int:
        return hash(tuple(self._session.workspace.batches()["STAMP"].tolist()))

    def _overview(self, choices: _Choices) -> Overview:
        survey = _survey(self._session.workspace.path, self._scans(), choices)
        if survey.tiles.empty:
            raise InputError("No tile is scored yet: run `fiberscope scan`; this page will follow")
        return Overview(survey, self._session)

    def _save(self, title: str, suffix: str) -> None:
        for card in self._cards:
            if card.title == title and card.draw:
                name = "-".join(re.findall(r"[a-z0-9]+", title.lower()))
                content = figure_file(card.draw, LIGHT, suffix=suffix)
                self.bridge.send(Update(download=(f"{name}.{suffix}", content)))


@lru_cache(maxsize=8)
def _survey(folder: Path, scans: int, choices: _Choices) -> Survey:
    """Shared by all visitors, so that its tables are worked out once."""
    production, night, everything, selection = choices
    if night and not night.isdecimal():
        raise InputError(f"Write the night as YYYYMMDD, not {night[:40]!r}")
    return Survey(
        folder,
        selection or "candidates",
        night=int(night[:18]) if night else None,
        production=production or None,
        everything=everything == "1",
    )


@lru_cache(maxsize=64)
def _plot(card: Card, theme: Theme) -> str:
    return json.dumps(json_item(card.plot(theme)))


def _menus(batches: pd.DataFrame, choices: _Choices, *, repeats: bool) -> Iterator[tuple]:
    """Name, title, entries and value of each menu that offers a choice, or that the URL has set."""
    productions = sorted(set(batches["PRODUCTION"].unique()) - {""})
    nights = sorted(map(str, batches["NIGHT"].dropna().unique()), reverse=True)
    menus = [
        ("Production", {"": "All"} | {name: name for name in productions}, len(productions) > 1),
        ("Night", {"": "All"} | {night: night for night in nights}, bool(nights)),
        ("Count", {"": "Each tile once", "1": "Every batch"}, repeats),
        ("Selection", SELECTION_NAMES, True),
    ]
    for (name, value), (title, entries, useful) in zip(
        choices._asdict().items(), menus, strict=True
    ):
        if value:  # even a wrong one is listed, so that another can be chosen
            yield name, title, entries | {value: entries.get(value, value[:40])}, value
        elif useful:
            yield name, title, entries, value


def _part(macro: str, *arguments: Any) -> Markup:
    template = '{% import "survey/screen.html" as parts %}{{ parts[macro](*arguments) }}'
    return render(template, macro=macro, arguments=arguments)


def page(session: Session) -> Layout:
    waiting = notice("Counting", "The first look at a large workspace takes some seconds.")
    roots: dict[str, Any] = {"bridge": SurveyScreen(session).bridge.model}
    return Layout(_part("body", waiting), roots, ("survey/survey.css", "survey/survey.js"))
