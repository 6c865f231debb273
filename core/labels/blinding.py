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

    def shows(self, entry: Entry) -> bool:
        """Whether this person may see a label."""
        if entry.campaign:
            kept = entry.campaign in self.closed
        else:
            kept = entry.observation.targetid in self.labelled
        return not kept or same_person(entry.inspector, self.person)
