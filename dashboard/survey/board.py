"""An overview on the page. Its plots need no server, so each is drawn once for all visitors."""

import json
from collections.abc import Iterable
from functools import lru_cache

import param
from bokeh.embed import json_item
from markupsafe import Markup
from panel.custom import JSComponent

from fiberscope.dashboard.runtime.markup import asset
from fiberscope.dashboard.runtime.theme import Theme
from fiberscope.dashboard.survey.overview import Card

Plots = list[tuple[int, str]]  # a card's number, and its plot in JSON


class Board(JSComponent):
    """`first` is a serial number, HTML and its first `Plots`; `later` that number and the rest."""

    first = param.List([0, "", []])
    later = param.List()
    _esm = str(asset("survey/board.js"))

    def show(self, text: Markup, plots: Plots | None = None) -> None:
        self.first = [self.first[0] + 1, str(text), plots or []]

    def complete(self, plots: Plots) -> None:
        self.later = [self.first[0], plots]


def plots_of(cards: Iterable[tuple[int, Card]], theme: Theme) -> Plots:
    return [(number, _plot(card, theme)) for number, card in cards if card.draw]


@lru_cache(maxsize=64)
def _plot(card: Card, theme: Theme) -> str:
    return json.dumps(json_item(card.plot(theme)))
