"""Running a campaign: starting it, each inspector's queue, conflicts, and the lead's decisions."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np
import pandas as pd

from fiberscope.campaigns.samples import larger_sample
from fiberscope.errors import InputError
from fiberscope.labels.accounts import Accounts
from fiberscope.labels.campaign import NO_DESIGN, Campaign, Sample
from fiberscope.labels.consensus import Voting
from fiberscope.labels.frames import entry_frame, people, rows_in, sample_frame
from fiberscope.labels.label import Entry, Label, clean_name, observations_of
from fiberscope.labels.schemes import Scheme
from fiberscope.labels.store import LabelStore
from fiberscope.spectra import KEY, Observation

MAX_INSPECTORS = 200


class Progress(NamedTuple):
    inspector: str
    done: int
    total: int


@dataclass
class Votes:
    """Who said what of one spectrum, any ruling, and the verdict under which it counts."""

    consensus: str
    by_inspector: dict[str, Entry] = field(default_factory=dict)
    ruling: Entry | None = None

    @property
    def verdicts(self) -> list[str]:
        return [str(entry.label.verdict) for entry in self.by_inspector.values()]


def create_campaign(
    store: LabelStore,
    name: str,
    sample: Sample,
    *,
    lead: str,
    inspectors: Iterable[str] = (),
    views: int | None = None,
    hide_score: bool = False,
    scheme: str | Scheme | None = None,
) -> Campaign:
    """Start a campaign. Its sample is fixed from here on, whatever is scanned later.

    Args:
        store: Where to keep it.
        name: A name not yet in use, or that of labels imported without their design.
        sample: From one of the functions of `samples`.
        lead: Who may see everyone's labels, settle conflicts and unblind.
        inspectors: Who inspects. By default the lead alone.
        views: How many inspectors see each spectrum. By default two, if there are two.
        hide_score: Keep the score, and the fault it names, from the inspectors.
        scheme: Whose classes they choose among. By default Anomaly/Average. One from `make_scheme`
            is added to the store.
    """
    name, lead = clean_name(name, "campaign's name"), _person(store, lead)
    names = [_person(store, person) for person in inspectors if person.strip()] or [lead]
    team = list({person.casefold(): person for person in names}.values())
    if len(team) > MAX_INSPECTORS:
        raise InputError(f"The team has {len(team):,} inspectors; the limit is {MAX_INSPECTORS}")
    views = min(2, len(team)) if views is None else views
    if not 1 <= views <= len(team):
        raise InputError(f"With a team of {len(team)}, a spectrum cannot be seen by {views}")
    details = {
        "inspectors": team,
        "views": views,
        "hide_score": hide_score,
        "scheme": scheme.name if isinstance(scheme, Scheme) else store.scheme(scheme).name,
        "design": asdict(sample.design),
        "size": len(sample),
    }
    known = store.find_campaign(name)

    def refuse_taken() -> None:
        if known and (known.design, known.scheme) == (NO_DESIGN, details["scheme"]):
            if not store.members(known.id).keys() <= sample.strata.keys():
                raise InputError(
                    f"{name} has imported labels on spectra outside this sample: draw the sample "
                    "that they came from, or choose another name"
                )
        elif store.find_campaign(name):
            raise InputError(f"There is already a campaign {name!r}: choose another name")

    if isinstance(scheme, Scheme):
        refuse_taken()  # first, or a campaign that is refused would leave its scheme behind
        # One that was discarded leaves its scheme, unused.
        known_scheme = store.find_scheme(scheme.name)
        used = known_scheme and (
            any(each.scheme == known_scheme.name for each in store.campaigns())
            or store.entries(scheme=known_scheme.name)
        )
        details["scheme"] = store.add_scheme(scheme, inspector=lead, replace=not used).name
    name = known.name if known else name
    store.record("campaign", lead, name, details, sample_frame(sample.strata), refuse_taken)
    return store.campaign(name)


def queue(store: LabelStore, name: str, inspector: str) -> pd.DataFrame:
    """An inspector's whole share, in order, as a table with the `KEY` columns."""
    campaign = store.campaign(name)
    share = campaign.assignments()[campaign.require_member(inspector)]
    return store.sample(campaign.id)[KEY].take(share).reset_index(drop=True)


def progress(store: LabelStore, name: str) -> list[Progress]:
    """How far each inspector is. It gives no verdict away."""
    campaign = store.campaign(name)
    owed = _owed(store, campaign, store.labels(name))
    return [
        Progress(person, len(share) - len(owed[person]), len(share))
        for person, share in campaign.assignments().items()
    ]


def disputed(store: LabelStore, name: str, *, settled: bool = False) -> pd.DataFrame:
    """The spectra, with all their verdicts in, that inspectors put in different classes.

    Args:
        settled: Also every spectrum on which the lead has ruled, even if its inspectors have
            since come to agree: the ruling still counts, so it must stay open to review.

    Returns:
        Their `KEY` columns, in the sample's order.
    """
    campaign, labels = store.campaign(name), store.labels(name)
    voting, sample = Voting(labels), store.sample(campaign.id)[KEY]
    split = rows_in(sample, voting.spectra[voting.split & ~voting.ruled])
    for positions in _owed(store, campaign, labels).values() if len(split) else ():
        split = np.setdiff1d(split, positions)
    ruled = rows_in(sample, voting.spectra[voting.ruled & settled])
    found = np.union1d(split, ruled)
    return sample.take(found[found >= 0]).reset_index(drop=True)


def conflicts(
    store: LabelStore, name: str, *, settled: bool = False, limit: int | None = None
) -> dict[Observation, Votes]:
    """The votes on the `disputed` spectra, or on the first `limit` of them."""
    keys = observations_of(disputed(store, name, settled=settled)[:limit])
    entries = store.entries(name, on=keys)
    voting = Voting(entry_frame(entries))
    verdicts = dict(zip(observations_of(voting.spectra), voting.verdicts, strict=True))
    found = {key: Votes(verdicts[key]) for key in keys if key in verdicts}
    for entry in entries:
        if entry.label.verdict and entry.action == "settle":
            found[entry.observation].ruling = entry
        elif entry.label.verdict:
            found[entry.observation].by_inspector[entry.inspector.casefold()] = entry
    return found


def conflict_queue(store: LabelStore, name: str, lead: str) -> pd.DataFrame:
    """Every conflict and every ruling, as a table with the `KEY` columns."""
    store.campaign(name).require_lead(lead, "settle its conflicts")
    return disputed(store, name, settled=True)


def votes_on(store: LabelStore, name: str, observation: Observation, lead: str) -> list[Entry]:
    """Who said what of one spectrum, and any ruling, as far as `lead` may see."""
    return store.entries(name, seen_by=lead, on=[observation])


def settle(
    store: LabelStore,
    name: str,
    observation: Observation,
    label: Label | str,
    *,
    lead: str,
) -> int:
    """Record the lead's ruling, which the tally then counts. The inspectors' labels stay."""
    return store.add(observation, label, inspector=lead, campaign=name, action="settle")


def unblind(store: LabelStore, name: str, *, lead: str) -> None:
    """Let everyone see all labels and the results. This cannot be taken back."""
    campaign = store.campaign(name)
    campaign.require_lead(lead, "unblind it")
    if campaign.blind:
        store.record("unblind", campaign.lead, campaign.name, {})


def discard(store: LabelStore, name: str, *, lead: str) -> None:
    """Drop a campaign that was set up wrongly and has no labels. Its name is free again."""
    campaign = store.campaign(name)
    campaign.require_lead(lead, "discard it")

    def refuse_labelled() -> None:
        if store.entries(name):
            raise InputError(f"{campaign.name} has labels, so it cannot be discarded")

    store.record("discard", campaign.lead, campaign.name, {}, check=refuse_labelled)


def extend(store: LabelStore, name: str, more: int, *, lead: str) -> int:
    """Carry a random draw on for `more` spectra or, for random tiles, tiles of each program.

    Returns:
        The number of spectra added. They join the ends of the inspectors' queues.
    """
    campaign = store.campaign(name)
    campaign.require_lead(lead, "extend it")
    if campaign.imported:
        raise InputError(f"{campaign.name} was imported: extend it where it was drawn")
    old, new = store.strata(campaign.id), larger_sample(store, campaign, more)
    if new.design.sizes != campaign.design.sizes or not old.keys() <= new.strata.keys():
        raise InputError(
            f"Since {campaign.name} was drawn, the {new.design.noun} have changed, "
            "so more of them would not be the same random sample: start another campaign"
        )
    if len(new) == len(old):
        raise InputError(f"{campaign.name} already has every tile")
    details = {"design": asdict(new.design), "size": len(new)}
    store.record("extend", campaign.lead, campaign.name, details, sample_frame(old | new.strata))
    for giver, taker, _ in campaign.handovers:  # whoever has dropped out gets no new work
        shares = store.campaign(name).assignments()
        dealt = np.setdiff1d(shares[giver][shares[giver] >= len(old)], shares[taker]).tolist()
        if dealt:
            details = {"giver": giver, "taker": taker, "positions": dealt}
            store.record("handover", campaign.lead, campaign.name, details)
    return len(new) - len(old)


def hand_over(store: LabelStore, name: str, giver: str, taker: str, *, lead: str) -> int:
    """Move what one inspector has yet to label to another, who may be new to the campaign.

    Spectra that are already in the taker's share stay with the giver, as nobody votes twice.

    Returns:
        The number of spectra moved. `describe_hand_over` also says what stayed.
    """
    campaign = store.campaign(name)
    campaign.require_lead(lead, "hand work over")
    giver = campaign.require_member(giver)
    taker = campaign.member(taker) or _person(store, taker)
    owed = _owed(store, campaign, store.labels(name))[giver]
    positions = np.setdiff1d(owed, campaign.assignments().get(taker, ())).tolist()
    if not positions:
        raise InputError(f"{giver} has nothing left to label that is not in {taker}'s share too")
    details = {"giver": giver, "taker": taker, "positions": positions}
    store.record("handover", campaign.lead, campaign.name, details)
    return len(positions)


def describe_hand_over(store: LabelStore, name: str, giver: str, taker: str, moved: int) -> str:
    """What `hand_over` has just done, and what it could not."""
    campaign = store.campaign(name)
    giver, taker = campaign.require_member(giver), campaign.require_member(taker.strip())
    text = f"Moved {moved:,} {'spectrum' if moved == 1 else 'spectra'} from {giver} to {taker}."
    if left := sum(row.total - row.done for row in progress(store, name) if row.inspector == giver):
        text += (
            f" {giver} keeps {left:,} that {taker} already has, since nobody votes twice: "
            "hand those to someone else."
        )
    return text


def _person(store: LabelStore, name: str) -> str:
    """A name as its account spells it. Where there are accounts, nobody else could sign in."""
    name, accounts = clean_name(name, "inspector's name"), Accounts(store.database)
    if (found := accounts.find(name)) or not (known := accounts.names()):
        return found or name
    close = get_close_matches(name.casefold(), known, n=1, cutoff=0.5)
    hint = f"did you mean {close[0]}? Or add it" if close else "add it"
    raise InputError(f"There is no account {name!r}: {hint} with `fiberscope users add`")


def _owed(store: LabelStore, campaign: Campaign, labels: pd.DataFrame) -> dict[str, np.ndarray]:
    """For each inspector, the positions in the sample that wait for their verdict."""
    cast = labels[labels["LABEL"].notna() & (labels["ACTION"] == "label")]
    positions, voters = rows_in(store.sample(campaign.id), cast), people(cast)
    return {
        person: share[~np.isin(share, positions[voters == person.casefold()])]
        for person, share in campaign.assignments().items()
    }
