"""Saving one of Survey's figures for a paper."""

import asyncio
import re
from io import BytesIO
from typing import Any

import panel as pn

from fiberscope.dashboard.plot.saving import figure_file
from fiberscope.dashboard.runtime.downloads import FIGURE_FORMATS
from fiberscope.dashboard.runtime.theme import LIGHT
from fiberscope.dashboard.survey.overview import Card


class FigureSaver:
    """One row of controls for all the figures. `options` are those of `panel.Row`."""

    def __init__(self, **options: Any) -> None:
        self._draws: dict[str, Any] = {}
        self._figure = pn.widgets.Select(label="Save a figure", width=320)
        formats = {text: suffix for suffix, text in FIGURE_FORMATS.items()}
        self._format = pn.widgets.Select(label="Format", options=formats, width=135)
        self._button = pn.widgets.FileDownload(label="Download", callback=self._file, align="end")
        self.layout = pn.Row(self._figure, self._format, self._button, visible=False, **options)

    def offer(self, cards: list[Card]) -> None:
        self._draws = {card.title: card.draw for card in cards if card.draw}
        self._figure.options = list(self._draws)
        self.layout.visible = bool(self._draws)

    async def _file(self) -> BytesIO:
        title, suffix = self._figure.value, self._format.value
        content = await asyncio.to_thread(figure_file, self._draws[title], LIGHT, suffix=suffix)
        name = "-".join(re.findall(r"[a-z0-9]+", title.lower()))
        self._button.filename = f"{name}.{suffix}"
        return BytesIO(content)
