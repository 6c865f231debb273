"""What the Survey screen and the report both show: headline figures, worklists and plots."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any
from urllib.parse import urlencode

import pandas as pd
from bokeh.models import CustomJS, TapTool
from markupsafe import Markup

from fiberscope.auditing.purity import calibrations
from fiberscope.auditing.results import PLAIN_SIZE, load_audit
from fiberscope.dashboard.plot import audit as audit_plots
from fiberscope.dashboard.plot import style
from fiberscope.dashboard.plot.marks import Marks
from fiberscope.dashboard.plot.rates import Chart, charts_of
from fiberscope.dashboard.runtime.markup import asset, render
from fiberscope.dashboard.runtime.session import Session
from fiberscope.dashboard.runtime.theme import LIGHT, Theme
from fiberscope.labels.blinding import Blinding
from fiberscope.labels.store import LabelStore
from fiberscope.survey.comparison import STATUSES, last_comparison
from fiberscope.survey.rates import Survey

ROWS = 100  # of each list
SELECTION_NAMES = {
    "candidates": "fiberscope's candidates",
    "fof": "The paper's friends-of-friends candidates",
}
_FOLLOW = """
const [row] = source.selected.indices
if (row === undefined) return
const query = new URLSearchParams(scope)
const tests = query.getAll("where")
for (const name of columns) {
  const value = source.data[name][row]
  if (value === "unknown" && ["PROGRAM", "SURVEY"].includes(name)) tests.push(`${name} is null`)
  else query.set(name.toLowerCase(), value)
}
if (tests.length) query.set("where", tests.join(" and "))
location.href = `inspect?${query}`
"""


@dataclass(frozen=True)
class Card:
    """A titled plot or text, `width` sixths of a page wide. Equal cards have the same plot.

    Attributes:
        draw: Makes the figure anew.
        shows: All that the figure is drawn from.
        picks: The columns that select the spectra behind a point, if a click opens them.
        scope: The rest of that click's query.
    """

    title: str
    width: int
    text: Markup = field(default_factory=Markup)
    draw: Callable[[Theme], Any] | None = field(default=None, compare=False)
    shows: Hashable = None
    legend: bool = False
    picks: tuple[str, ...] = ()
    scope: str = ""

    def plot(self, theme: Theme) -> Any:
        """A new Bokeh plot."""
        assert self.draw is not None
        plot = style.render(self.draw, theme, legend=self.legend)
        if self.picks:
            points = [marks for marks in plot.renderers if "SPECTRA" in marks.data_source.data]
            plot.add_tools(TapTool(renderers=points, visible=False))
            for source in (marks.data_source for marks in points):
                arguments = {"source": source, "scope": self.scope, "columns": self.picks}
                source.selected.js_on_change("indices", CustomJS(args=arguments, code=_FOLLOW))
        return plot


@dataclass(frozen=True)
class Overview:
    """One survey, drawn for one reader.

    Attributes:
        session: The visitor's, on the screen. With none it is for a report: nothing leads to
            Inspect, and it tells nothing of a campaign that is still blind.
    """

    survey: Survey
    session: Session | None = None

    @property
    def theme(self) -> Theme:
        return self.session.theme if self.session else LIGHT

    @cached_property
    def blinding(self) -> Blinding:
        return self.session.store.blinding(self.session.inspector) if self.session else Blinding()

    def query(self, **arguments: Any) -> str:
        """What keeps Inspect to the spectra that this survey counts, and to these among them."""
        survey = self.survey
        scope = {"show": survey.selection, "night": survey.night, "production": survey.production}
        scope["everything"] = int(survey.everything)
        return urlencode({name: value for name, value in scope.items() if value} | arguments)

    def fiber_query(self, **arguments: Any) -> str:
        """`query`, for the one instrument whose fibers are shown: others number theirs alike."""
        if self.survey.batches["INSTRUMENT"].nunique() > 1:
            arguments["where"] = f"instrument == {self.survey.instrument.name!r}"
        return self.query(**arguments)

    @cached_property
    def cards(self) -> list[Card]:
        return [*self._charts(), *self._audit()]

    def lists(self) -> Markup:
        """The totals and worklists, as HTML."""
        survey = self.survey
        shares = survey.zwarn.set_index("ZWARN")["SHARE"].dropna()
        return render(
            asset("survey/lists.html"),
            overview=self,
            survey=survey,
            marks=Marks(survey, self.theme),
            rows=lambda table: table.head(ROWS).to_dict("records"),
            limit=ROWS,
            unwarned=shares.get(0, 0) if len(shares) else None,
            changes=self._changes(),
            statuses=STATUSES,
        )

    def _charts(self) -> Iterator[Card]:
        for chart in charts_of(self.survey).values():
            if self.blinding and {"FIBER", "PETAL"} & set(chart.picks):
                continue  # with few tiles, a bad fiber or petal tells of each of its spectra
            if chart.table == "tiles" and len(self.survey.tiles) == 1:
                continue  # one point, or one bar
            yield Card(
                chart.title,
                chart.width,
                draw=partial(_draw_chart, chart, self.survey),
                shows=self.survey,
                picks=chart.picks if self.session else (),
                scope=self.fiber_query() if {"FIBER", "PETAL"} & set(chart.picks) else self.query(),
            )

    def _changes(self) -> pd.DataFrame | None:
        if (changes := last_comparison(self.survey.workspace)) is None:
            return None
        changes = changes[changes["TILEID"].isin(self.survey.batches["TILEID"])]
        return changes[~self.blinding.hidden(changes["TARGETID"])]

    def _audit(self) -> Iterator[Card]:
        audit = load_audit(self.survey.workspace)
        text = render(asset("survey/audit.html"), audit=audit, plain_size=PLAIN_SIZE)
        if audit is None:
            yield Card("What the selections miss", 6, text=text)
            return
        draw = partial(audit_plots.draw_completeness, audit)
        shows = audit.completeness("size").to_csv()
        yield Card("Planted faults that are found", 3, draw=draw, shows=shows, legend=True)
        yield Card("What the selections miss", 3, text=text)
        store = self.session.store if self.session else LabelStore(self.survey.workspace)
        reader = self.session.inspector if self.session else ""
        for campaign, curve, rate in calibrations(store, audit, reader):
            title = f"Purity, from the campaign {campaign}"
            if len(curve):
                draw = partial(audit_plots.draw_purity, curve)
                yield Card(title, 3 if rate else 6, draw=draw, shows=curve.to_csv())
            if rate:
                text = render("<p>{{ rate }}</p>", rate=rate)
                yield Card(
                    f"Fault rate, from the campaign {campaign}", 3 if len(curve) else 6, text
                )


def _draw_chart(chart: Chart, survey: Survey, theme: Theme) -> Any:
    return chart.draw(Marks(survey, theme))
