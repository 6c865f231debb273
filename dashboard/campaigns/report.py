"""The list of campaigns, and one campaign's progress and results."""

import math
from typing import NamedTuple

from fiberscope.campaigns import campaigns
from fiberscope.campaigns.paper_table import paper_table
from fiberscope.campaigns.results import ALL, Results
from fiberscope.dashboard.runtime.markup import asset, render
from fiberscope.dashboard.runtime.session import Session
from fiberscope.labels.accounts import Accounts
from fiberscope.labels.campaign import Campaign
from fiberscope.labels.estimates import Share

LISTED_TILES = 200
LISTED_CONFLICTS = 50


class Fraction(NamedTuple):
    """A row of the chart of fractions. `wide` has the scatter between tiles."""

    name: str
    share: Share
    wide: Share | None = None


def rail(session: Session, chosen: Campaign | None) -> str:
    rows = []
    for campaign in reversed(session.store.campaigns()):
        progress = campaigns.progress(session.store, campaign.name)
        me = campaign.member(session.inspector)
        left = sum(row.total - row.done for row in progress if row.inspector == me)
        rows.append((campaign, sum(row.done for row in progress), left))
    return render(asset("campaigns/rail.html"), rows=rows, chosen=chosen)


def report(
    session: Session, campaign: Campaign, results: Results | None, precision: float, catalogue: str
) -> dict[str, str]:
    """The slots of one campaign's page. Without `results`, it is what a blind inspector sees."""
    store = session.store
    progress = results.progress if results else campaigns.progress(store, campaign.name)
    me = campaign.member(session.inspector)
    accounts = Accounts(store.database).names() if session.signed_in else []
    values = {
        "session": session,
        "campaign": campaign,
        "results": results,
        "progress": progress,
        "mine": next((row for row in progress if row.inspector == me and row.total), None),
        "leading": campaign.is_lead(session.inspector),
        "accounts": accounts,
        "precision": precision,
        "catalogue": catalogue,
        "isnan": math.isnan,
    }
    if results:
        table = paper_table(results)
        is_total = table["TILEID"] == ALL
        waiting = campaigns.conflicts(store, campaign.name)
        values |= {
            "fractions": _fractions(results),
            "tiles": table[~is_total].head(LISTED_TILES).to_dict("records"),
            "totals": table[is_total].to_dict("records"),
            "conflicts": list(waiting.items())[:LISTED_CONFLICTS],
        }
    return {
        "report": render(asset("campaigns/report.html"), **values),
        "menus": render(asset("campaigns/menus.html"), **values),
    }


def _fractions(results: Results) -> list[Fraction]:
    counts, wide = results.tally, results.between_tiles
    programs, flags = counts.groups["program"], counts.groups["zwarn"]
    return [
        Fraction("All", counts.share),
        *([Fraction("All, weighted", Share.of(0, 0), wide[ALL])] if ALL in wide else []),
        *(Fraction(name, count.share, wide.get(name)) for name, count in programs.items()),
        *(Fraction(f"ZWARN {name}", count.share) for name, count in flags.items()),
        *(
            Fraction(f"{by} {name}", count.share)
            for by in counts.groups.keys() - {"program", "tile", "zwarn"}
            for name, count in counts.groups[by].items()
        ),
    ]
