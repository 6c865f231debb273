"""One verdict for each spectrum, however many inspectors saw it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import multimode

from fiberscope.labels.label import TIED, UNSURE, Entry
from fiberscope.spectra import Observation


@dataclass(slots=True)
class Votes:
    """Each inspector's latest verdict on one spectrum, and the lead's ruling if there is one."""

    by_inspector: dict[str, Entry] = field(default_factory=dict)
    ruling: Entry | None = None

    @property
    def verdicts(self) -> list[str]:
        return [str(entry.label.verdict) for entry in self.by_inspector.values()]

    @property
    def split(self) -> bool:
        """Whether they name different classes. Unsure contradicts none."""
        return len(set(self.verdicts) - {UNSURE}) > 1

    @property
    def consensus(self) -> str:
        """The ruling, else the class with the most votes, else Tied or Unsure."""
        if self.ruling:
            return str(self.ruling.label.verdict)
        if len(verdicts := self.verdicts) == 1:
            return verdicts[0]
        leading = multimode(verdict for verdict in verdicts if verdict != UNSURE) or [UNSURE]
        return leading[0] if len(leading) == 1 else TIED


def count_votes(entries: Iterable[Entry]) -> dict[Observation, Votes]:
    """The votes on each spectrum that has any, from entries of one scheme."""
    votes: defaultdict[Observation, Votes] = defaultdict(Votes)
    for entry in sorted(entries, key=lambda entry: (entry.time, entry.id)):
        if entry.label.verdict is None:
            continue
        if entry.action == "settle":
            votes[entry.observation].ruling = entry
        else:
            votes[entry.observation].by_inspector[entry.inspector.casefold()] = entry
    return dict(votes)
