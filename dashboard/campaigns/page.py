"""The Campaigns screen: the list of campaigns, beside one of them or the form for a new one."""

import time

import panel as pn
from markupsafe import Markup

from fiberscope.campaigns import campaigns
from fiberscope.dashboard.campaigns.form import CampaignForm
from fiberscope.dashboard.campaigns.parts import Outcome, group, text
from fiberscope.dashboard.campaigns.report import CampaignReport
from fiberscope.dashboard.runtime.markup import asset, render
from fiberscope.dashboard.runtime.session import Session
from fiberscope.dashboard.runtime.shell import Layout
from fiberscope.labels.campaign import Campaign

_REFRESH = 400  # ms between looks for the team's new labels
_REST = 5  # times as long as a redraw took, before the next: the server is shared
_LONGEST_REST = 5  # s


def page(session: Session) -> Layout:
    outcome, rail, drawn, rested = Outcome(), text("", "rail"), None, 0.0
    campaign = _chosen(session, outcome)
    sheet = CampaignReport(session, campaign, outcome) if campaign else CampaignForm(session)

    async def refresh() -> None:
        nonlocal drawn, rested
        if (began := time.monotonic()) < rested:
            return
        version = await outcome.run(session.store.version)
        if version != drawn:
            if drawn is None and campaign:  # the database is back
                outcome.say("")
            drawn = version
            rail.object = await outcome.run(lambda: _rail(session, campaign)) or rail.object
            if isinstance(sheet, CampaignReport):
                await sheet.redraw()
            rested = began + min(_REST * (time.monotonic() - began), _LONGEST_REST)

    async def start() -> None:  # what changes before the browser has the page may never reach it
        await refresh()
        pn.state.add_periodic_callback(refresh, _REFRESH)  # type: ignore[arg-type]

    pn.state.onload(start)
    whole = group("campaigns", rail, group("sheet", outcome.pane, sheet))
    return Layout(Markup('<div data-root="page"></div>'), {"page": whole}, ("campaigns/upload.js",))


def _chosen(session: Session, outcome: Outcome) -> Campaign | None:
    """The campaign in the URL, else the visitor's latest; None for the form."""
    store, me, asked = session.store, session.inspector, session.arguments
    if {"new", "selection"} & asked.keys():
        return None
    if name := asked.get("campaign"):
        if not (found := store.find_campaign(name)):
            outcome.say(f"There is no campaign {name[:100]!r}: choose one, or start it.", "alert")
        return found
    known = store.campaigns()
    mine = [campaign for campaign in known if campaign.is_lead(me) or campaign.member(me)]
    return (mine or known)[-1] if known else None


def _rail(session: Session, chosen: Campaign | None) -> str:
    rows = []
    for campaign in reversed(session.store.campaigns()):
        progress = campaigns.progress(session.store, campaign.name)
        me = campaign.member(session.inspector)
        left = sum(row.total - row.done for row in progress if row.inspector == me)
        rows.append((campaign, sum(row.done for row in progress), left))
    return str(render(asset("campaigns/rail.html"), rows=rows, chosen=chosen))
