"""Everything that a campaign has found so far."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from fiberscope.campaigns.campaigns import Progress, disputed, progress
from fiberscope.campaigns.extrapolation import (
    Extrapolation,
    extrapolate,
    lone_strata,
    obstacle,
    units_of,
)
from fiberscope.errors import InputError
from fiberscope.intervals import clopper_pearson
from fiberscope.labels.campaign import Campaign
from fiberscope.labels.consensus import Voting
from fiberscope.labels.context import FLAGGED, in_context
from fiberscope.labels.estimates import Share, krippendorff_alpha, size_needed, weighted_share
from fiberscope.labels.schemes import Scheme
from fiberscope.labels.seen import Seen, count_by, gather, group_by, total
from fiberscope.labels.store import LabelStore
from fiberscope.labels.tally import Tally, plain, tally
from fiberscope.workspace import Workspace

ALL = "all"


class Needed(NamedTuple):
    """What more it would take to narrow the interval to ±`precision`.

    `tiles` is None unless the sample is of whole tiles. The spectra that the sample holds but
    that have no verdict yet count toward `spectra`.
    """

    precision: float
    spectra: int
    labels: int
    tiles: int | None
    beyond_catalogue: bool

    def __str__(self) -> str:
        goal = f"±{100 * self.precision:g}%"
        if self.spectra == 0:
            return f"The interval is already within {goal}."
        tiles = "" if self.tiles is None else f"{self.tiles:,} more tiles: about "
        more = "more " * (self.tiles is None)
        labels = f" ({self.labels:,} labels)" * (self.labels != self.spectra)
        beyond = ", which is more than are left to draw" * self.beyond_catalogue
        return f"{goal} needs {tiles or 'about '}{self.spectra:,} {more}spectra{labels}{beyond}."


@dataclass(frozen=True)
class Results:
    """A campaign's state and findings.

    Attributes:
        alpha: Krippendorff's alpha of the inspectors' verdicts, over the `compared` spectra
            that have two or more, of which `unanimous` got only one kind. NaN while undefined.
        conflicts: How many wait for the lead, who has ruled on `settled`.
        table: A row for each tile, as in the DR2 paper's Table 2: PROGRAM, TILEID, N_OUT, a count
            for each class such as N_ANOMALY, N_UNDECIDED and N_ZWARN.
        scatter: For a sample of whole tiles, by class, then by program and under "all" (weighted
            by program), the fraction with the interval that the scatter between tiles gives.
        needed: None where more labels would not make the sample speak for more.
        extrapolation: None where the sample does not support one; `obstacle` then says why.
    """

    campaign: Campaign
    tally: Tally
    progress: list[Progress]
    alpha: float
    compared: int
    unanimous: int
    conflicts: int
    settled: int
    table: pd.DataFrame
    scatter: dict[str, dict[str, Share]]
    needed: Needed | None
    extrapolation: Extrapolation | None
    obstacle: str | None
    workspace: Workspace

    @property
    def between_tiles(self) -> dict[str, Share]:
        """The first class's `scatter`."""
        return next(iter(self.scatter.values()))

    @property
    def simulated(self) -> bool:
        return self.workspace.simulated

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON."""
        simple = ["alpha", "compared", "unanimous", "conflicts", "settled", "needed"]
        simple += ["between_tiles", "scatter", "obstacle", "simulated"]
        return (
            {"campaign": self.campaign.name, "size": self.campaign.size}
            | self.tally.to_dict()
            | {name: plain(getattr(self, name)) for name in simple}
            | {
                "progress": [plain(row) for row in self.progress],
                "table": self.table.to_dict("records"),
                "extrapolation": self.extrapolation and self.extrapolation.to_dict(),
            }
        )


def campaign_results(
    store: LabelStore,
    name: str,
    *,
    precision: float = 0.05,
    catalogue: Mapping[str, int] | None = None,
    seen_by: str | None = None,
) -> Results:
    """Progress, agreement, fractions and, where the sample supports it, the extrapolation.

    Args:
        store: The labels.
        name: The campaign.
        precision: The wanted half-width of the interval: 0.05 for ±5%.
        catalogue: For a sample of whole tiles, each program's number of candidates, if the
            catalogue is larger than the workspace.
        seen_by: Refuse if the campaign is still blind to this person.
    """
    campaign = store.campaign(name)
    if not campaign.open_to(seen_by):
        raise InputError(f"{campaign.name} is blind until {campaign.lead}, its lead, unblinds it")
    if not 0.001 <= precision < 0.5:
        raise InputError(f"The precision must be between 0.1% and 50%, not {100 * precision:g}%")
    counts, voting = tally(store, name), Voting(store.labels(name))
    seen, compared = counts.seen, voting.counts[voting.counts.sum(axis=1) > 1]
    sizes = _catalogue_sizes(store, campaign, catalogue) if catalogue else campaign.design.sizes
    hindrance = obstacle(campaign, seen, sizes)
    classes = counts.scheme.names
    needs = [
        _needed(campaign, seen, counts, name, sizes, precision) for name in counts.scheme.quoted
    ]
    return Results(
        campaign=campaign,
        tally=counts,
        progress=progress(store, name),
        alpha=krippendorff_alpha(compared),
        compared=len(compared),
        unanimous=int(((compared > 0).sum(axis=1) == 1).sum()),
        conflicts=len(disputed(store, name)),
        settled=int(voting.ruled.sum()),
        table=_tile_table(store, campaign, seen, counts.scheme),
        scatter={name: _between_tiles(campaign, seen, name, sizes) for name in classes},
        needed=max(filter(None, needs), key=lambda needed: needed.spectra, default=None),
        extrapolation=None if hindrance else extrapolate(campaign, seen, sizes, classes),
        obstacle=hindrance,
        workspace=store.workspace,
    )


def parse_catalogue(text: str) -> dict[str, int]:
    """`dark=191411 bright=463,543` as a catalogue for `campaign_results`."""
    pair = r"([^\s=:,;]+)\s*[=:]\s*(\d{1,3}(?:,\d{3})+|\d{1,12})(?![\d.])"
    if re.sub(pair, "", text).strip(" ,;"):
        raise InputError(f"Give the catalogue as dark=191411,bright=463543, not {text[:60]!r}")
    return {name: int(count.replace(",", "")) for name, count in re.findall(pair, text)}


def _catalogue_sizes(
    store: LabelStore, campaign: Campaign, catalogue: Mapping[str, int]
) -> dict[str, int]:
    if not campaign.design.whole_tiles:
        raise InputError(
            f"{campaign.name} was drawn from this workspace and speaks for no other catalogue; "
            "only a sample of whole tiles can"
        )
    sizes = {program.lower(): count for program, count in catalogue.items()}
    for program, count in store.sample(campaign.id)["STRATUM"].value_counts().items():
        if sizes.get(program, 0) < count:
            raise InputError(
                f"Give the catalogue's size for {program}: at least the sample's {count}"
            )
    return sizes


def _tile_table(
    store: LabelStore, campaign: Campaign, seen: list[Seen], scheme: Scheme
) -> pd.DataFrame:
    sample = gather(in_context(store.workspace, store.sample(campaign.id)).assign(VERDICT=""))
    rows, inspected = [], group_by(seen, "tile")
    for program, members in group_by(sample, "program").items():
        for tile, spectra in group_by(members, "tile").items():
            counts = count_by(
                (s for s in inspected.get(tile, ()) if s.program == program), "verdict"
            )
            classes, size = [counts[name] for name in scheme.names], total(spectra)
            flagged = count_by(spectra, "zwarn")[FLAGGED]
            rows.append((program, tile, size, *classes, size - sum(classes), flagged))
    counted = ["OUT", *scheme.columns.values(), "UNDECIDED", "ZWARN"]
    return pd.DataFrame(rows, columns=["PROGRAM", "TILEID", *(f"N_{word}" for word in counted)])


def _between_tiles(
    campaign: Campaign, seen: list[Seen], hit: str, sizes: Mapping[str, int]
) -> dict[str, Share]:
    units = units_of(campaign, seen, hit) if campaign.design.whole_tiles else []
    lone = lone_strata(units)
    shares = {
        program: weighted_share([unit for unit in units if unit.stratum == program], sizes)
        for program in sorted({unit.stratum for unit in units}.difference(lone))
    }
    return shares | {ALL: weighted_share(units, sizes)} if shares and not lone else shares


def _needed(
    campaign: Campaign,
    seen: list[Seen],
    counts: Tally,
    hit: str,
    sizes: Mapping[str, int],
    precision: float,
) -> Needed | None:
    design, units = campaign.design, units_of(campaign, seen, hit)
    if design.method == "list" or (design.whole_tiles and (not units or lone_strata(units))):
        return None

    drawn = sum(unit.times for unit in units)

    def forecast(size: int) -> tuple[float, float]:
        if design.whole_tiles or counts.weighted:
            return weighted_share(units, sizes, size / drawn)[3:]
        return clopper_pearson(size * (counts.classes[hit].fraction if counts.n else 0.5), size)

    more = size_needed(forecast, drawn, precision) - drawn
    # Some of the further spectra will be Unsure, and a tile brings many.
    spectra = math.ceil(more * total(seen) / drawn) if units else more
    tiles, beyond = (
        more if design.whole_tiles else None,
        total(seen) + spectra > sum(sizes.values()),
    )
    return Needed(precision, spectra, spectra * campaign.views, tiles, beyond)
