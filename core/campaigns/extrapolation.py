"""From a sample to the whole catalogue, where the way it was drawn allows that."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from fiberscope.labels.campaign import Campaign
from fiberscope.labels.estimates import Share, Unit, weighted_share
from fiberscope.labels.label import ANOMALY, AVERAGE, TIED
from fiberscope.labels.seen import Seen, count_by, group_by, spectra_as_units, total
from fiberscope.labels.tally import plain


class Estimate(NamedTuple):
    """A number of spectra, with its 95% interval."""

    value: int
    low: int
    high: int

    def __str__(self) -> str:
        return f"{self.value:,} ({self.low:,}–{self.high:,})"


@dataclass(frozen=True)
class Extrapolation:
    """How many of a catalogue's `total` spectra would be put in each class.

    Attributes:
        share: The catalogue's fraction of the first class.
        pooled: What the sample's plain fractions and Clopper–Pearson intervals would give,
            ignoring strata and tiles. For comparison only; empty where it is the same thing.
        basis: The method and what it assumes, in words.
    """

    total: int
    share: Share
    classes: dict[str, Estimate]
    pooled: dict[str, Estimate]
    basis: str

    anomaly = property(lambda self: self.classes[ANOMALY])
    average = property(lambda self: self.classes[AVERAGE])
    pooled_anomaly = property(lambda self: self.pooled.get(ANOMALY))
    pooled_average = property(lambda self: self.pooled.get(AVERAGE))

    def to_dict(self) -> dict[str, Any]:
        is_default = tuple(self.classes) == (ANOMALY, AVERAGE)
        named = ("anomaly", "average", "pooled_anomaly", "pooled_average") * is_default
        return plain(vars(self) | {name: getattr(self, name) for name in named})


def units_of(campaign: Campaign, seen: list[Seen], hit: str = "") -> list[Unit]:
    """The tiles, or else the spectra, that have a class; with how many are of the class `hit`."""
    decided = [each for each in seen if each.decided]
    if not campaign.design.whole_tiles:
        return spectra_as_units(decided, "verdict", hit)
    return [
        Unit(tile[0].stratum, total(tile), total(tile), count_by(tile, "verdict")[hit])
        for tile in group_by(decided, "tile").values()
    ]


def lone_strata(tiles: list[Unit]) -> list[str]:
    """The strata with a single tile, which cannot show how tiles differ."""
    return [name for name, count in Counter(tile.stratum for tile in tiles).items() if count < 2]


def obstacle(campaign: Campaign, seen: list[Seen], sizes: Mapping[str, int]) -> str | None:
    """Why this sample, as it stands, says nothing about a catalogue of these strata."""
    design, units = campaign.design, units_of(campaign, seen)
    sampled = {each.stratum for each in seen}
    if design.method == "list":
        return "A list or a lasso is not a random draw, so it speaks for no larger catalogue."
    if total(seen) < campaign.size:
        return (
            f"{campaign.size - total(seen):,} of the sample's spectra have no verdict yet, "
            "and those left for last may not be like the rest."
        )
    if tied := count_by(seen, "verdict")[TIED]:
        return f"Settle the conflicts first: {tied:,} of them have no majority."
    if sum(sizes[name] for name in sampled) <= campaign.size:
        return f"The sample is all of the {design.noun}: the counts are the result."
    if empty := sorted(sampled - {unit.stratum for unit in units}):
        return f"Every verdict{f' in {empty[0]}' if empty[0] else ''} is Unsure."
    if design.whole_tiles and (lone := lone_strata(units)):
        return f"One {lone[0]} tile cannot show how tiles differ: each program needs at least two."
    return None


def extrapolate(
    campaign: Campaign, seen: list[Seen], sizes: Mapping[str, int], classes: Sequence[str]
) -> Extrapolation:
    """The estimate for the strata that the sample covers. Ask `obstacle` first."""
    design, units = campaign.design, units_of(campaign, seen)
    sampled = {unit.stratum for unit in units}
    size = sum(sizes[name] for name in sampled)
    verdicts = count_by(seen, "verdict")
    decided = sum(verdicts[name] for name in classes)
    pooled = {name: Share.of(verdicts[name], decided) for name in classes}

    def counts(shares: dict[str, Share]) -> dict[str, Estimate]:
        return {name: _estimate(share, size) for name, share in shares.items()}

    if design.method == "random":
        basis = "From the sample's fraction and its Clopper–Pearson interval."
    elif design.method == "stratified":
        basis = f"Each {design.by} stratum is weighted by its size."
    else:
        basis = (
            "Each program is weighted by its size, and the interval comes from the scatter "
            f"between the {len(units)} tiles."
        )
    if design.method == "tiles":
        basis += " It holds only if those tiles were picked without regard to their quality."
    if left_out := sorted(set(sizes) - sampled):
        basis += f" It leaves out {', '.join(left_out)}, of which the sample has no tile."
    if unsure := total(seen) - decided:
        basis += f" It takes the {unsure:,} Unsure to be like the others."
    if design.method == "random":
        return Extrapolation(size, pooled[classes[0]], counts(pooled), {}, basis)
    shares = {name: weighted_share(units_of(campaign, seen, name), sizes) for name in classes}
    return Extrapolation(size, shares[classes[0]], counts(shares), counts(pooled), basis)


def _estimate(share: Share, size: int) -> Estimate:
    """The spectra that were seen are not in doubt, which bounds it."""
    least, most = share.k, size - (share.n - share.k)
    return Estimate(*(min(max(round(size * fraction), least), most) for fraction in share[2:]))
