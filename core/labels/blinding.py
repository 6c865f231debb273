"""What blind campaigns keep from one person. Every screen and download asks `store.blinding`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fiberscope.columns import withhold
from fiberscope.labels.campaign import same_person
from fiberscope.labels.label import Entry


@dataclass(frozen=True)
class Blinding:
    """False if no score is hidden. It can key a cache, and differs once a campaign changes.

    It goes by TARGETID, as another night's spectrum of a target would give the answer away.

    Attributes:
        scored: The targets whose `HIDDEN_COLUMNS` this person may not see.
        labelled: Those on which they may not see what others said outside a campaign.
        closed: The campaigns in which they see only their own labels.
    """

    person: str = ""
    scored: frozenset[int] = frozenset()
    labelled: frozenset[int] = frozenset()
    closed: frozenset[str] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.scored)

    def hides(self, targetid: int) -> bool:
        """Whether this target's score is hidden."""
        return targetid in self.scored

    def hidden(self, targetids: Any) -> np.ndarray:
        """`hides` for a column of TARGETIDs: (N,) bool."""
        scored = np.fromiter(self.scored, "int64", len(self.scored))
        return pd.Series(targetids).isin(scored).to_numpy(bool)

    def mask(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table with TARGETID, with nulls for what is hidden. Filter and sort after this."""
        return withhold(table, self.scored)

    def shown(self, labels: pd.DataFrame) -> pd.DataFrame:
        """The rows of a table of labels that this person may see."""
        if not self.closed:
            return labels
        about = (labels[name].tolist() for name in ("CAMPAIGN", "TARGETID", "INSPECTOR"))
        return labels[np.fromiter(map(self._shows, *about), bool)].reset_index(drop=True)

    def of_entries(self, entries: list[Entry]) -> list[Entry]:
        """`shown` for entries."""
        return [e for e in entries if self._shows(e.campaign, e.observation.targetid, e.inspector)]

    def _shows(self, campaign: str, targetid: int, inspector: str) -> bool:
        kept = campaign in self.closed if campaign else targetid in self.labelled
        return not kept or same_person(inspector, self.person)
