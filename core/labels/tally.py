"""Counts of verdicts with their intervals, and a sentence on what they describe."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from fiberscope.labels.campaign import POPULATIONS, Campaign, same_person
from fiberscope.labels.consensus import count_votes
from fiberscope.labels.context import Context, contexts
from fiberscope.labels.estimates import Share, Unit, weighted_share
from fiberscope.labels.label import ANOMALY, AVERAGE, TIED, UNSURE, Entry
from fiberscope.labels.schemes import Scheme
from fiberscope.labels.store import LabelStore
from fiberscope.spectra import Observation

UNKNOWN = "unknown"


class Seen(NamedTuple):
    """A spectrum with its one verdict."""

    observation: Observation
    verdict: str
    context: Context
    stratum: str

    @property
    def program(self) -> str:
        return self.context.program or UNKNOWN

    @property
    def tile(self) -> str:
        """The tile's number, or the batch's name for spectra that are not from a tile."""
        return self.observation.batch if self.context.tileid is None else str(self.context.tileid)

    @property
    def zwarn(self) -> str:
        return UNKNOWN if self.context.zwarn is None else "≠ 0" if self.context.zwarn else "0"

    @property
    def decided(self) -> bool:
        return self.verdict not in (UNSURE, TIED)


@dataclass(frozen=True)
class Count:
    """Spectra by verdict.

    Attributes:
        classes: Each class's share of the `n` spectra that have one, with its 95% interval.
            Unsure spectra and ties stand apart.
        weighted: Whether the fractions are weighted by stratum, and so need not be k / n.
    """

    classes: dict[str, Share]
    unsure: int
    tied: int
    weighted: bool

    @property
    def share(self) -> Share:
        """The first class's, such as Anomaly's. Prints as `66.8% (61.8–71.4)`."""
        return next(iter(self.classes.values()))

    n = property(lambda self: self.share.n)
    fraction = property(lambda self: self.share.fraction)
    low = property(lambda self: self.share.low)
    high = property(lambda self: self.share.high)
    anomaly = property(lambda self: self.classes[ANOMALY].k)
    average = property(lambda self: self.classes[AVERAGE].k)

    @property
    def inspected(self) -> int:
        return self.share.n + self.unsure + self.tied

    def to_dict(self) -> dict[str, Any]:
        names = ["n", "unsure", "tied", "weighted"]
        if tuple(self.classes) == (ANOMALY, AVERAGE):
            names += ["anomaly", "average", "fraction", "low", "high"]
        return {name: plain(getattr(self, name)) for name in names} | {
            "classes": _listed(self.classes)
        }


@dataclass(frozen=True)
class Tally(Count):
    """A `Count` of everything, and of its groups.

    Attributes:
        describes: What the fraction speaks for, in a sentence or two. Show it with the number.
        groups: Under "program", "tile" and "zwarn", a count for each value; likewise under a
            stratified campaign's own column.
        flagged: The share of the inspected spectra with ZWARN ≠ 0.
        tags: Each tag's share, unweighted, of the `labelled` spectra: those with a verdict or
            a note. Tags that differ in case alone are one.
    """

    describes: str
    groups: dict[str, dict[str, Count]]
    flagged: Share
    scheme: Scheme
    tags: dict[str, Share]
    labelled: int

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON: NaN is None."""
        return super().to_dict() | {
            "scheme": self.scheme.name,
            "describes": self.describes,
            "labelled": self.labelled,
            "tags": _listed(self.tags),
            "zwarn_flagged": plain(self.flagged),
            "groups": {
                by: {value: count.to_dict() for value, count in counts.items()}
                for by, counts in self.groups.items()
            },
        }


def _listed(shares: dict[str, Share]) -> dict[str, Any]:
    names = "count", "fraction", "low", "high"
    return {
        name: dict(zip(names, map(plain, (share.k, *share[2:])), strict=True))
        for name, share in shares.items()
    }


def plain(value: Any) -> Any:
    """A number, a named tuple or a dict of them as JSON can hold it."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    return None if isinstance(value, float) and math.isnan(value) else value


def tally(
    store: LabelStore,
    campaign: str | None = None,
    *,
    scheme: str | None = None,
    inspector: str | None = None,
    seen_by: str | None = None,
) -> Tally:
    """Count the labelled spectra, each once however many saw it. Bulk tags never count.

    Args:
        store: The labels.
        campaign: Only this campaign's labels.
        scheme: Whose classes. By default the campaign's, or else Anomaly/Average.
        inspector: Only this person's labels.
        seen_by: Leave out what a blind campaign keeps from this person.
    """
    chosen = store.scheme(scheme, campaign)
    entries = store.entries(campaign, scheme=chosen.name, seen_by=seen_by)
    found = store.campaign(campaign) if campaign else _sole_campaign(store, entries)
    if found and not found.open_to(seen_by):
        inspector = inspector or seen_by
    if inspector:
        entries = [
            e for e in entries if e.action == "label" and same_person(e.inspector, inspector)
        ]
    seen = _seen(store, found, entries)

    sizes = None
    if not seen:
        describes = "No spectrum has a verdict yet."
    elif found is None:
        describes = _describe_selection(store, seen, seen_by)
    elif inspector:
        describes = f"{inspector}'s own labels in {found.name}, not the campaign's result."
    else:
        decided = {spectrum.stratum for spectrum in seen if spectrum.decided}
        if found.design.method == "stratified" and decided == set(found.design.sizes):
            sizes = found.design.sizes
        describes = _describe_sample(found, seen, weighted=sizes is not None)
    if repeats := len(seen) - len(
        {(s.observation.targetid, s.context.tileid or s.tile) for s in seen}
    ):
        describes += (
            f" {repeats:,} of them repeat{'s' * (repeats == 1)} a target of the same tile, "
            "so the interval is too narrow."
        )

    def count(group: list[Seen]) -> Count:
        verdicts = Counter(spectrum.verdict for spectrum in group)

        def share(name: str) -> Share:
            if sizes is None:
                return Share.of(verdicts[name], len(group) - verdicts[UNSURE] - verdicts[TIED])
            return _share(group, seen, sizes, lambda s: s.decided, lambda s: s.verdict == name)

        first, *others = chosen.names
        classes = {first: share(first)}
        classes |= {name: share(name) if others[1:] else classes[first].rest for name in others}
        mixed = group is seen or len({s.stratum for s in group if s.decided}) > 1
        return Count(classes, verdicts[UNSURE], verdicts[TIED], sizes is not None and mixed)

    groups = {
        by: {value: count(group) for value, group in group_by(seen, by).items()}
        for by in ("program", "tile", "zwarn")
    }
    if found and found.design.method == "stratified" and not inspector:
        strata = group_by(seen, "stratum")
        groups.setdefault(found.design.by, {name: count(group) for name, group in strata.items()})
    flagged = _share(
        seen, seen, sizes, lambda s: s.context.zwarn is not None, lambda s: bool(s.context.zwarn)
    )
    labelled = len({entry.observation for entry in entries})
    return Tally(
        **vars(count(seen)),
        describes=describes,
        groups=groups,
        flagged=flagged,
        scheme=chosen,
        tags={tag: Share.of(k, labelled) for tag, k in count_tags(entries).items()},
        labelled=labelled,
    )


def count_tags(entries: list[Entry]) -> dict[str, int]:
    """How many spectra have each tag, in whatever case; the commonest first."""
    spelled: dict[str, str] = {}
    tagged = defaultdict(set)
    for entry in entries:
        for tag in entry.label.tags:
            tagged[spelled.setdefault(tag.casefold(), tag)].add(entry.observation)
    return dict(Counter({tag: len(spectra) for tag, spectra in tagged.items()}).most_common())


def _sole_campaign(store: LabelStore, entries: list[Entry]) -> Campaign | None:
    """The campaign that holds every verdict, if one does: its design then describes them."""
    names = {entry.campaign for entry in entries if entry.label.verdict}
    return next((campaign for campaign in store.campaigns() if names == {campaign.name}), None)


def seen_spectra(store: LabelStore, campaign: Campaign) -> list[Seen]:
    """The spectra that have a verdict in a campaign."""
    return _seen(store, campaign, store.entries(campaign.name))


def _seen(store: LabelStore, campaign: Campaign | None, entries: list[Entry]) -> list[Seen]:
    votes = count_votes(entries)
    strata = store.members(campaign.id) if campaign else {}
    return [
        Seen(observation, votes[observation].consensus, context, strata.get(observation, ""))
        for observation, context in contexts(store.workspace, votes).items()
    ]


def group_by(seen: list[Seen], by: str) -> dict[str, list[Seen]]:
    """Spectra by one of their attributes, with numbers in numerical order."""
    groups = defaultdict(list)
    for spectrum in seen:
        groups[getattr(spectrum, by)].append(spectrum)
    order = sorted(groups, key=lambda v: (v == UNKNOWN, v.zfill(20) if v.isdigit() else v))
    return {value: groups[value] for value in order}


def _share(
    group: list[Seen],
    sample: list[Seen],
    sizes: Mapping[str, int] | None,
    counts: Callable[[Seen], bool],
    is_hit: Callable[[Seen], bool],
) -> Share:
    counted = list(filter(counts, group))
    if sizes is None:
        return Share.of(sum(map(is_hit, counted)), len(counted))
    outside = Counter(s.stratum for s in sample if counts(s)) - Counter(s.stratum for s in counted)
    units = [Unit(spectrum.stratum, 1, 1, is_hit(spectrum)) for spectrum in counted]
    return weighted_share(units + [Unit(name, 1, 0, 0) for name in outside.elements()], sizes)


def _describe_selection(store: LabelStore, seen: list[Seen], seen_by: str | None) -> str:
    """Labels outside a campaign speak for more than themselves only if they are a full census."""
    these = "this one labelled spectrum" if len(seen) == 1 else f"these {len(seen):,} spectra"
    alone = f"Describes {these} only: not one random draw, so not the tile or the survey."
    blinding = store.blinding(seen_by)
    if any(blinding.hides(spectrum.observation.targetid) for spectrum in seen):
        return alone  # to call them all the candidates would tell their scores
    names = {spectrum.observation[:2] for spectrum in seen}
    batches = store.workspace.batches()
    keys = zip(batches["PRODUCTION"].tolist(), batches["BATCH"].tolist(), strict=True)
    touched = batches[[key in names for key in keys]]
    for population, column, belongs in (
        ("candidates", "CANDIDATES", lambda context: context.candidate),
        ("fof", "FOF_CANDIDATES", lambda context: context.fof_candidate),
        ("all", "SPECTRA", lambda context: context.candidate is not None),
    ):
        if touched[column].sum() == len(seen) and all(belongs(s.context) for s in seen):
            where = "one batch" if len(names) == 1 else f"{len(names):,} batches"
            if stale := len(store.workspace.counted().among(touched).left_out):
                which = "which" if stale == len(names) else f"{stale:,} of which"
                where += f", {which} Survey leaves out for another of the same tile"
            return (
                f"All {len(seen):,} {POPULATIONS[population]} of {where}. The interval treats "
                "them as independent; other tiles may differ by more."
            )
    return alone


def _describe_sample(campaign: Campaign, seen: list[Seen], *, weighted: bool) -> str:
    design = campaign.design
    text = f"The sample is {design.description}."
    if len(seen) < campaign.size:
        text += f" So far {len(seen):,} of its {campaign.size:,} spectra have a verdict."
    if design.method == "list":
        return f"{text} It is not a random draw, so the fraction describes these spectra only."
    if design.whole_tiles:
        return f"{text} The interval treats spectra as independent; tiles may differ by more."
    if design.method == "random":
        return f"{text} The fraction estimates that of all {sum(design.sizes.values()):,}."
    if weighted:
        return f"{text} Fractions are weighted by stratum, to estimate those of the whole."
    return f"{text} Until each stratum has a verdict, the fraction describes these spectra only."
