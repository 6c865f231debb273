"""One verdict for each spectrum, however many inspectors saw it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from fiberscope.labels.label import ANOMALY, AVERAGE, UNSURE, Entry
from fiberscope.spectra import Observation

TIED = "Tied"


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
        """Whether some say Anomaly and some Average. Unsure contradicts neither."""
        return {ANOMALY, AVERAGE} <= set(self.verdicts)

    @property
    def consensus(self) -> str:
        """The ruling, else the majority of Anomaly and Average, else Tied or Unsure."""
        if self.ruling:
            return str(self.ruling.label.verdict)
        verdicts = self.verdicts
        anomaly, average = verdicts.count(ANOMALY), verdicts.count(AVERAGE)
        if anomaly == average:
            return TIED if anomaly else UNSURE
        return ANOMALY if anomaly > average else AVERAGE


def count_votes(entries: Iterable[Entry]) -> dict[Observation, Votes]:
    """The votes on each spectrum that has any."""
    votes: defaultdict[Observation, Votes] = defaultdict(Votes)
    for entry in sorted(entries, key=lambda entry: (entry.time, entry.id)):
        if entry.label.verdict is None:
            continue
        if entry.action == "settle":
            votes[entry.observation].ruling = entry
        else:
            votes[entry.observation].by_inspector[entry.inspector.casefold()] = entry
    return dict(votes)
