"""A campaign: a sample, who inspects which part of it, and who may see what."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from fiberscope.errors import InputError
from fiberscope.labels.label import DEFAULT_SCHEME
from fiberscope.spectra import Observation

METHODS = "tiles", "random_tiles", "random", "stratified", "list"
POPULATIONS = {"candidates": "candidates", "fof": "friends-of-friends candidates", "all": "spectra"}


def same_person(one: str, other: str) -> bool:
    return one.casefold() == other.casefold()


@dataclass(frozen=True)
class Design:
    """How a sample was drawn, which decides what its fraction speaks for.

    Attributes:
        method: One of `METHODS`; "tiles" are named ones.
        description: The sample in words, to follow "The sample is".
        population: A key of `POPULATIONS`.
        sizes: The population's size in each stratum at the time of the draw; none for a list.
        by: The column that defines the strata.
        seed: Of the draw and of the order.
        asked: How many spectra, or tiles of each program, a random draw was asked for.
        program: The only program drawn from, if any. The rest are likewise `Population`'s.
    """

    method: str
    description: str
    population: str = "candidates"
    sizes: dict[str, int] = field(default_factory=dict)
    by: str = ""
    seed: int = 0
    asked: int = 0
    program: str | None = None
    survey: str | None = None
    production: str | None = None
    night: int | None = None
    everything: bool = False
    where: str | None = None

    @property
    def whole_tiles(self) -> bool:
        return self.method in ("tiles", "random_tiles")

    @property
    def noun(self) -> str:
        return POPULATIONS[self.population] + " that pass the filter" * bool(self.where)


NO_DESIGN = Design("list", "a list imported without its design")


@dataclass(frozen=True)
class Sample:
    """Spectra in the (random) order of inspection, each with its stratum."""

    design: Design
    strata: dict[Observation, str]

    def __len__(self) -> int:
        return len(self.strata)


@dataclass(frozen=True)
class Campaign:
    """A campaign as it stands.

    Attributes:
        inspectors: Those among whom the sample was first dealt.
        views: How many inspectors see each spectrum.
        hide_score: Whether inspectors are kept from the score and the fault it names.
        blind: Until the lead unblinds it, inspectors see only their own labels.
        id: Of the event that holds the sample.
        handovers: (giver, taker, positions in the sample) for work that changed hands.
        dealt: In a campaign that came with imported labels, each inspector's positions. Of its
            `size` spectra, only those that came with a label are known here.
    """

    name: str
    lead: str
    inspectors: tuple[str, ...]
    views: int
    hide_score: bool
    design: Design
    size: int
    created: str
    id: int
    blind: bool = True
    handovers: tuple[tuple[str, str, tuple[int, ...]], ...] = ()
    dealt: dict[str, list[int]] | None = None
    scheme: str = DEFAULT_SCHEME

    @classmethod
    def from_event(cls, event: Any) -> "Campaign":
        details = event.details
        return cls(
            name=event.campaign,
            lead=event.inspector,
            inspectors=tuple(details["inspectors"]),
            views=details["views"],
            hide_score=details["hide_score"],
            design=Design(**details["design"]),
            size=details["size"],
            created=details.get("created", event.time),
            id=event.id,
            blind=details.get("blind", True),
            dealt=details.get("dealt"),
            scheme=details.get("scheme", DEFAULT_SCHEME),
        )

    @property
    def imported(self) -> bool:
        return self.dealt is not None

    def assignments(self) -> dict[str, np.ndarray]:
        """Each inspector's positions in the sample, in order, dealt like cards."""
        cards = np.arange(0 if self.imported else self.size * self.views) // self.views
        shares = {name: cards[n :: len(self.inspectors)] for n, name in enumerate(self.inspectors)}
        shares |= {name: np.array(share, int) for name, share in (self.dealt or {}).items()}
        for giver, taker, positions in self.handovers:
            shares[giver] = np.setdiff1d(shares[giver], positions)
            shares[taker] = np.union1d(shares.get(taker, positions), positions)
        return shares

    @cached_property
    def given_away(self) -> dict[str, set[int]]:
        """By name in lower case, the positions that have left an inspector's share."""
        gone: dict[str, set[int]] = {}
        for giver, taker, positions in self.handovers:
            gone.setdefault(giver.casefold(), set()).update(positions)
            gone.get(taker.casefold(), set()).difference_update(positions)
        return gone

    @property
    def team(self) -> list[str]:
        """The inspectors, and those who have since taken work over."""
        return list(dict.fromkeys([*self.inspectors, *(taker for _, taker, _ in self.handovers)]))

    def member(self, person: str) -> str | None:
        """The person's name as this campaign spells it, or None if they do not inspect in it."""
        return self._spellings.get(person.casefold())

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {name.casefold(): name for name in reversed(self.team)}

    def require_member(self, person: str) -> str:
        if (name := self.member(person)) is None:
            team = ", ".join(self.team)
            raise InputError(f"{person} is not an inspector of {self.name}, whose team is {team}")
        return name

    def is_lead(self, person: str) -> bool:
        return same_person(person, self.lead)

    def open_to(self, person: str | None) -> bool:
        """Whether the person may see others' labels. None is whoever holds the database."""
        return person is None or not self.blind or self.is_lead(person)

    def require_lead(self, person: str, deed: str) -> None:
        if not self.is_lead(person):
            raise InputError(f"Only {self.lead}, the lead of {self.name}, can {deed}")
