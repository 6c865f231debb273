"""Counts of verdicts with their intervals, and a sentence on what they describe."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import pandas as pd

from fiberscope.labels.campaign import Campaign
from fiberscope.labels.consensus import Voting
from fiberscope.labels.context import FLAGGED, UNKNOWN
from fiberscope.labels.describing import describe_repeats, describe_sample, describe_selection
from fiberscope.labels.estimates import Share, Unit, weighted_share
from fiberscope.labels.frames import people, tags_of
from fiberscope.labels.label import ANOMALY, AVERAGE, TIED, UNSURE
from fiberscope.labels.schemes import Scheme
from fiberscope.labels.seen import (
    Seen,
    count_by,
    gather,
    group_by,
    seen_spectra,
    spectra_as_units,
    total,
)
from fiberscope.labels.store import LabelStore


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
        seen: What was counted.
    """

    describes: str
    groups: dict[str, dict[str, Count]]
    flagged: Share
    scheme: Scheme
    tags: dict[str, Share]
    labelled: int
    seen: list[Seen] = field(repr=False, compare=False)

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
    labels = store.labels(campaign, scheme=chosen.name, seen_by=seen_by)
    found = store.campaign(campaign) if campaign else _sole_campaign(store, labels)
    if found and not found.open_to(seen_by):
        inspector = inspector or seen_by
    if inspector:
        labels = labels[(labels["ACTION"] == "label") & (people(labels) == inspector.casefold())]
    voting = Voting(labels)
    spectra = seen_spectra(store, None if inspector else found, voting)
    seen = gather(spectra)
    decided = count_by((each for each in seen if each.decided), "stratum")
    stratified = found if found and found.design.method == "stratified" and not inspector else None
    weighted = stratified and decided.keys() == stratified.design.sizes.keys()
    sizes = stratified.design.sizes if stratified and weighted else None

    if not seen:
        describes = "No spectrum has a verdict yet."
    elif found is None:
        describes = describe_selection(store, spectra, seen_by)
    elif inspector:
        describes = f"{inspector}'s own labels in {found.name}, not the campaign's result."
    else:
        tied = count_by(seen, "verdict")[TIED]
        describes = describe_sample(found, len(spectra), tied, weighted=bool(sizes))

    def count(group: list[Seen]) -> Count:
        verdicts, counted = count_by(group, "verdict"), [each for each in group if each.decided]

        def share(name: str) -> Share:
            return _share(counted, "verdict", name, decided, sizes)

        first, *others = chosen.names
        classes = {first: share(first)}
        classes |= {name: share(name) if others[1:] else classes[first].rest for name in others}
        mixed = group is seen or len({each.stratum for each in counted}) > 1
        return Count(classes, verdicts[UNSURE], verdicts[TIED], bool(sizes) and mixed)

    fields = {by: by for by in ("program", "tile", "zwarn")}
    if stratified:
        fields.setdefault(stratified.design.by, "stratum")
    groups = {
        name: {value: count(group) for value, group in group_by(seen, by).items()}
        for name, by in fields.items()
    }
    known, labelled = [each for each in seen if each.zwarn != UNKNOWN], len(voting.spectra)
    return Tally(
        **vars(count(seen)),
        describes=describes + describe_repeats(spectra),
        groups=groups,
        flagged=_share(known, "zwarn", FLAGGED, count_by(known, "stratum"), sizes),
        scheme=chosen,
        tags={tag: Share.of(k, labelled) for tag, k in count_tags(labels).items()},
        labelled=labelled,
        seen=seen,
    )


def count_tags(labels: pd.DataFrame) -> dict[str, int]:
    """How many spectra have each tag, in whatever case; the commonest first."""
    if not (labels["TAGS"] != "").any():
        return {}
    return dict(Counter(tags_of(labels)["TAG"].tolist()).most_common())


def _sole_campaign(store: LabelStore, labels: pd.DataFrame) -> Campaign | None:
    """The campaign that holds every verdict, if one does: its design then describes them."""
    names = set(labels["CAMPAIGN"][labels["LABEL"].notna()].unique())
    return next((campaign for campaign in store.campaigns() if names == {campaign.name}), None)


def _share(
    group: list[Seen], by: str, value: str, sample: Counter[str], sizes: Mapping[str, int] | None
) -> Share:
    """Of a group, the share with this value of a field.

    Args:
        sample: How many spectra of each stratum the group was taken from.
        sizes: The population's strata, if the share is to be weighted.
    """
    if sizes is None:
        return Share.of(count_by(group, by)[value], total(group))
    outside = sample - count_by(group, "stratum")
    units = spectra_as_units(group, by, value) + [Unit(s, 1, 0, 0, outside[s]) for s in outside]
    return _weighted_share(tuple(units), tuple(sizes.items()))


@lru_cache(maxsize=4096)  # thousands of tiles have a few different counts between them
def _weighted_share(units: tuple[Unit, ...], sizes: tuple[tuple[str, int], ...]) -> Share:
    return weighted_share(units, dict(sizes))
