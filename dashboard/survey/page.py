"""The Survey screen: where the candidates are, across everything scanned."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

import panel as pn
import param
from markupsafe import Markup
from panel.custom import JSComponent

from fiberscope.dashboard.plot.survey_plot import Plotter
from fiberscope.dashboard.runtime.markup import notice, render
from fiberscope.dashboard.runtime.session import Session
from fiberscope.dashboard.runtime.shell import Layout
from fiberscope.dashboard.runtime.theme import Theme
from fiberscope.dashboard.survey.overview import SELECTION_NAMES, Overview, draw_overview
from fiberscope.errors import InputError
from fiberscope.survey.comparison import comparison_path
from fiberscope.survey.rates import Survey
from fiberscope.workspace import Workspace

_REFRESH = 5000  # ms between looks for newly scanned tiles
_ASSETS = "survey/survey.css", "survey/survey.js"
_DRAWING = ThreadPoolExecutor(1)  # in turn, so that no overview is drawn twice
_BODY = Markup(
    '<div class="scrolling"><div id="survey">{}</div><div data-root="display"></div></div>'
)
_CHOICES = """
<form class="choices" action="survey" onchange="this.submit()">
  <h1>Survey: {{ title }}</h1>
  {% for name, options in menus.items() if options|length > 1 %}
  <label class="muted">{{ name|capitalize }}
    <select name="{{ name }}">
      {% for value, text in options.items() %}
      {% set selected = "selected" if value|string == chosen.get(name) %}
      <option value="{{ value }}" {{ selected }}>{{ text }}</option>
      {% endfor %}
    </select>
  </label>
  {% endfor %}
</form>
"""


class SurveyDisplay(JSComponent):
    """Puts a overview on the page. Its plots need no server, so many visitors can share one."""

    overview = param.List()
    _esm = """
    export function render({ model }) {
      const show = () => model.overview.length && showSurvey(...model.overview)
      model.on("overview", show)
      show()
    }
    """


def page(session: Session) -> Layout:
    display = SurveyDisplay()

    async def refresh() -> None:
        overview = await asyncio.wrap_future(_DRAWING.submit(_current, session))
        display.overview = [str(part) for part in overview]

    _DRAWING.submit(_current, session)  # a head start, while the browser loads its scripts
    pn.state.onload(refresh)
    pn.state.add_periodic_callback(refresh, _REFRESH)  # type: ignore[arg-type]
    waiting = notice("Counting", "The first look at a large workspace takes some seconds.")
    return Layout(_BODY.format(waiting), {"display": display}, _ASSETS)


def _current(session: Session) -> Overview:
    chosen = tuple(session.arguments.get(name, "") for name in ("production", "night", "selection"))
    workspace, compared = session.workspace, comparison_path(session.workspace)
    try:
        state = hash(tuple(workspace.batches()["STAMP"].tolist()))
        state += compared.exists() and compared.stat().st_mtime_ns
        return _overview(workspace.path, state, session.theme, *chosen)
    except InputError as error:
        return Overview(notice("This page cannot open", str(error)), "[]")


@lru_cache(maxsize=8)
def _overview(
    folder: Path, state: int, theme: Theme, production: str, night: str, selection: str
) -> Overview:
    if night and not night.isdecimal():
        raise InputError(f"Write the night as YYYYMMDD, not {night!r}")
    survey = Survey(
        folder,
        selection or "candidates",
        night=int(night) if night else None,
        production=production or None,
    )
    batches = Workspace(folder).batches()
    nights = sorted(batches["NIGHT"].dropna().unique().tolist(), reverse=True)
    productions = sorted(set(batches["PRODUCTION"].unique()) - {""})
    menus = {
        "production": {"": "All"} | {name: name for name in productions if len(productions) > 1},
        "night": {"": "All"} | dict(zip(nights, nights, strict=True)),
        "selection": SELECTION_NAMES,
    }
    chosen = {"production": production, "night": night, "selection": selection}
    header = render(_CHOICES, title=survey.title, menus=menus, chosen=chosen)
    if survey.tiles.empty:
        advice = "Choose another night, or run `fiberscope scan PATH`; this page will follow."
        return Overview(header + notice("Nothing scanned", advice), "[]")
    overview = draw_overview(Plotter(survey, theme, linked=True))
    return overview._replace(html=header + overview.html)
