"""The Survey screen: where the candidates are, across everything scanned."""

import asyncio

import panel as pn

from fiberscope.dashboard.markup import asset, html, notice
from fiberscope.dashboard.state import Session
from fiberscope.dashboard.survey_figures import figures
from fiberscope.dashboard.survey_plot import Plotter
from fiberscope.dashboard.survey_summary import SELECTION_NAMES, summary
from fiberscope.errors import InputError
from fiberscope.survey import Survey

_REFRESH = 10_000  # ms between looks for newly scanned tiles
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


def page(session: Session) -> pn.Column:
    styles = {"display": "grid", "grid-template-columns": "repeat(6, 1fr)", "gap": "10px"}
    board = pn.Column(sizing_mode="stretch_width", margin=5, styles=styles)
    shown: list[str] = []

    def build() -> list[pn.viewable.Viewable]:
        shown[:] = session.workspace.batches()["STAMP"]
        return _contents(session)

    def rebuild_if_stale() -> list[pn.viewable.Viewable] | None:
        return build() if session.workspace.batches()["STAMP"].tolist() != shown else None

    async def refresh() -> None:
        if contents := await asyncio.to_thread(rebuild_if_stale):
            board[:] = contents

    board[:] = build()
    pn.state.add_periodic_callback(refresh, _REFRESH)
    return board


def _survey(session: Session) -> Survey:
    night, production = (session.arguments.get(name) or None for name in ("night", "production"))
    if night and not night.isdecimal():
        raise InputError(f"Write the night as YYYYMMDD, not {night!r}")
    selection = session.arguments.get("selection", "candidates")
    return Survey(
        session.workspace, selection, night=int(night or 0) or None, production=production
    )


def _contents(session: Session) -> list[pn.viewable.Viewable]:
    survey, batches = _survey(session), session.workspace.batches()
    nights = sorted(batches["NIGHT"].dropna().unique().tolist(), reverse=True)
    productions = sorted(set(batches["PRODUCTION"]) - {""})
    menus = {
        "production": {"": "All"} | {name: name for name in productions if len(productions) > 1},
        "night": {"": "All"} | {night: night for night in nights},
        "selection": SELECTION_NAMES,
    }
    header = html(_CHOICES, title=survey.title, menus=menus, chosen=session.arguments)
    if survey.tiles.empty:
        advice = "Choose another night, or run `fiberscope scan PATH`; this page will follow."
        return [_span(header, 6), _span(html("{{ it }}", it=notice("Nothing scanned", advice)), 6)]
    draw = Plotter(survey, session.theme, linked=True)
    contents = [_span(header, 6), _span(html("{{ it }}", it=summary(draw)), 6)]
    theme = session.theme
    for chart, plot in figures(draw):
        plot.title.update(text=chart.title, text_color=theme.text, standoff=8)
        plot.height += 28
        pane = pn.pane.Bokeh(plot, margin=0, sizing_mode="stretch_width", styles=_CARD)
        contents.append(_span(pane, chart.width))
    return contents


_CARD = {
    "background": "var(--surface)",
    "border": "1px solid var(--rule)",
    "border-radius": "8px",
    "padding": "8px 6px",
}


def _span(pane: pn.viewable.Viewable, sixths: int) -> pn.viewable.Viewable:
    pane.styles = pane.styles | {"grid-column": f"span {sixths}", "min-width": "0"}
    if isinstance(pane, pn.pane.HTML):
        pane.stylesheets = [*pane.stylesheets, str(asset("survey.css"))]
    return pane
