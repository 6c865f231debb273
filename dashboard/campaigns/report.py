"""One campaign's progress and results, redrawn as the team's labels come in."""

import asyncio
import math
from typing import Any, NamedTuple

import panel as pn
from panel.widgets import FloatInput, Select, TextInput

from fiberscope.campaigns import campaigns
from fiberscope.campaigns.paper_table import fraction_columns, paper_table
from fiberscope.campaigns.results import ALL, Results, campaign_results, parse_catalogue
from fiberscope.dashboard.campaigns.controls import Controls
from fiberscope.dashboard.campaigns.parts import Outcome, group, styled, text
from fiberscope.dashboard.runtime.markup import render
from fiberscope.dashboard.runtime.session import Session
from fiberscope.labels.campaign import Campaign
from fiberscope.labels.confusion import confusion
from fiberscope.labels.estimates import Share
from fiberscope.labels.schemes import DEFAULT
from fiberscope.selecting.fields import Fields, Kind

LISTED_TILES = 200
LISTED_CONFLICTS = 50

# The macros of cards.html. Those of the results are left empty for a blind inspector.
_OPEN = "figures", "fractions", "tiles", "confusion", "catalogue", "precision", "conflicts", "tags"
_CARDS = "title", "begin", "waiting", "team", *_OPEN


class Fraction(NamedTuple):
    """A row of the chart of fractions. `wide` has the scatter between tiles."""

    name: str
    verdict: str
    share: Share
    weighted: bool
    wide: Share | None = None


class CampaignReport(pn.viewable.Viewer):
    def __init__(self, session: Session, campaign: Campaign, outcome: Outcome) -> None:
        super().__init__()
        self._session, self._name, self._outcome = session, campaign.name, outcome
        self._controls = Controls(session, campaign, outcome, self._results, self.redraw)
        self._panes = {name: text("", name) for name in _CARDS}
        self._panes["title"].object = '<p class="muted">Counting…</p>'
        self._precision = FloatInput(label="Wanted ±%", value=5, step=1, **styled("inline"))
        self._catalogue = TextInput(
            label="A larger catalogue",
            placeholder="dark=191411, bright=463543",
            max_length=500,
            visible=campaign.design.whole_tiles,
            **styled("inline", "wide"),
        )
        self._wanted, self._drawing = (5.0, ""), asyncio.Lock()
        for field in (self._precision, self._catalogue):
            field.param.watch(self._want, "value")
        quoted = session.store.scheme(campaign=campaign.name).quoted
        self._class = Select(options=list(quoted), visible=False, **styled("tools", "small"))
        fields = Fields(session.workspace, store=session.store, seen_by=session.inspector).all()
        columns = sorted(f.name for f in fields if f.kind not in (Kind.ID, Kind.LIST, Kind.WORDS))
        options = {"Column…": ""} | {name: name for name in columns}
        self._against = Select(options=options, **styled("tools", "small"))
        for menu in (self._class, self._against):
            menu.param.watch(self.redraw, "value")
        tools: dict[str, list[Any]] = {
            "fractions": [self._class],
            "confusion": [self._against],
            "team": [self._tools("Hand over", "Copy link")],
            "catalogue": [self._catalogue],
            "precision": [self._tools("Draw more"), self._precision],
        }
        self._boxes = {
            name: group("box", self._panes[name], *tools.get(name, ()), visible=False)
            for name in ("waiting", "team", *_OPEN[1:])
        }

    def __panel__(self) -> pn.Column:
        panes, boxes = self._panes, self._boxes
        actions = group("actions", *self._buttons("Discard", "Unblind", "Export"), panes["begin"])
        left = group("half", *map(boxes.get, ("waiting", "fractions", "tiles", "confusion")))
        right = group(
            "half", *map(boxes.get, ("team", "catalogue", "precision", "conflicts", "tags"))
        )
        heading = group("heading", panes["title"], actions)
        unseen = pn.Column(*self._controls.unseen, margin=0)
        return group("report", heading, panes["figures"], group("halves", left, right), unseen)

    async def redraw(self, *_events: Any) -> None:
        async with self._drawing:
            if drawn := await self._outcome.run(self._cards):
                campaign, progress, cards = drawn
                with pn.io.hold():
                    self._controls.update(campaign, progress)
                    begun = any(row.done for row in progress)
                    self._class.visible = begun and len(self._class.options) > 1
                    for name, card in cards.items():
                        self._panes[name].object = card
                        self._boxes.get(name, self._panes[name]).visible = bool(card)

    def _buttons(self, *names: str) -> list[Any]:
        return [self._controls.buttons[name] for name in names if name in self._controls.buttons]

    def _tools(self, *names: str) -> pn.Row:
        return pn.Row(*self._buttons(*names), **styled("tools"))

    async def _want(self, _event: Any) -> None:
        """Keep a new precision or catalogue, unless it is refused."""
        wanted = self._precision.value or 0.0, self._catalogue.value or ""
        self._outcome.say("")
        if await self._outcome.run(lambda: self._results(wanted)):
            self._wanted = wanted
            await self.redraw()

    def _results(self, wanted: tuple[float, str] | None = None) -> Results:
        precision, catalogue = wanted or self._wanted
        return campaign_results(
            self._session.store,
            self._name,
            precision=precision / 100,
            catalogue=parse_catalogue(catalogue),
            seen_by=self._session.inspector,
        )

    def _cards(self) -> tuple[Campaign, list[campaigns.Progress], dict[str, str]]:
        store, me = self._session.store, self._session.inspector
        campaign = store.campaign(self._name)
        results = self._results() if campaign.open_to(me) else None
        progress = results.progress if results else campaigns.progress(store, self._name)
        mine = (row for row in progress if row.inspector == campaign.member(me) and row.total)
        scheme, chosen = store.scheme(campaign=self._name), self._class.value
        values = {
            "scheme": scheme,
            "default": DEFAULT,
            "chosen": chosen,
            "colours": {each.name: each.css for each in scheme.buttons},
            "session": self._session,
            "campaign": campaign,
            "results": results,
            "progress": progress,
            "mine": next(mine, None),
            "leading": campaign.is_lead(me),
            "isnan": math.isnan,
        }
        if results:
            table = paper_table(results)
            is_total = table["TILEID"] == ALL
            # Many classes' counts would not fit; the exported table has them.
            counted = scheme.names if len(scheme.names) == 2 else [chosen]
            heads = {f"N_{scheme.columns[name]}": name for name in counted}
            column = self._against.value
            values |= {
                "heads": heads | {"N_UNDECIDED": "Undecided", "N_ZWARN": "ZWARN ≠ 0"},
                "fraction_columns": fraction_columns(scheme)[chosen],
                "crossed": confusion(store, column, campaign=self._name, seen_by=me)
                if column
                else None,
                "groups": _fractions(results, chosen),
                "tile_rows": table[~is_total].head(LISTED_TILES).to_dict("records"),
                "total_rows": table[is_total].to_dict("records"),
                "disputed": campaigns.conflicts(store, self._name, limit=LISTED_CONFLICTS).items(),
            }
        call = '{% import "campaigns/cards.html" as cards with context %}{{ cards[card]() }}'
        shown = (name for name in _CARDS if results or name not in _OPEN)
        cards = {name: str(render(call, card=name, **values)).strip() for name in shown}
        return campaign, progress, dict.fromkeys(_CARDS, "") | cards


def _fractions(results: Results, chosen: str) -> list[Fraction]:
    """Each class in the whole sample, then the chosen one in each group."""
    counts, wide = results.tally, results.scatter[chosen]
    several = len(counts.scheme.quoted) > 1
    rows = [
        Fraction(name if several else "All", name, counts.classes[name], counts.weighted)
        for name in counts.scheme.quoted
    ]
    if ALL in wide:
        rows.append(Fraction("All", chosen, Share.of(0, 0), True, wide[ALL]))
    for by, groups in counts.groups.items():
        prefix = {"program": "", "zwarn": "ZWARN "}.get(by, f"{by} ")
        for name, count in groups.items() if by != "tile" else ():
            share, scatter = count.classes[chosen], None if prefix else wide.get(name)
            rows.append(Fraction(prefix + name, chosen, share, count.weighted, scatter))
    return rows
