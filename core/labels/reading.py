"""Reading labels: a few as entries, through the database's indexes, or all as a table."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa

from fiberscope.files import PathLike
from fiberscope.labels.blinding import Blinding
from fiberscope.labels.database import labels
from fiberscope.labels.frames import LABEL_TYPES, typed_frame
from fiberscope.labels.label import BLANK, Entry, Label
from fiberscope.labels.ledger import BulkTag
from fiberscope.labels.log import EventLog
from fiberscope.labels.schemes import EVERY
from fiberscope.labels.standing import (
    ENTRIES,
    OF_TARGETS,
    StandingLabels,
    in_parts,
    place,
    to_entry,
)
from fiberscope.spectra import KEY, Observation
from fiberscope.workspace import Workspace


class LabelReader(EventLog):
    """The part of `LabelStore` that only reads. Its calls share these arguments.

    Args:
        campaign: Only this campaign's labels.
        scheme: Only this scheme's; `EVERY` for all.
        seen_by: Leave out what a blind campaign keeps from this person.
    """

    def __init__(self, workspace: PathLike | Workspace, url: str | None = None) -> None:
        super().__init__(workspace, url)
        self._standing = StandingLabels(self.database)

    def blinding(self, person: str | None) -> Blinding:
        """What is kept from a person until campaigns are unblinded.

        A blind campaign keeps its labels from all but its lead. From its inspectors it also
        keeps what others said of its sample elsewhere and, if it hides the score, that too.

        Args:
            person: None is whoever holds the database. "" has given no name, so may be anyone.
        """
        closed = [campaign for campaign in self.campaigns() if not campaign.open_to(person)]
        own = [campaign for campaign in closed if not person or campaign.member(person)]
        return Blinding(
            person or "",
            self.targets(*(campaign.id for campaign in own if campaign.hide_score)),
            self.targets(*(campaign.id for campaign in own)),
            frozenset(campaign.name for campaign in closed),
        )

    def labels(
        self,
        campaign: str | None = None,
        *,
        scheme: str | None = None,
        seen_by: str | None = None,
        bulk: bool = False,
    ) -> pd.DataFrame:
        """The labels and rulings that stand, oldest first, and then `bulk_tags` if asked.

        The table has the `KEY` columns and `LABEL_COLUMNS`.
        """
        table = self._standing.read()
        for name, value in self._chosen(campaign, scheme).items():
            if not (kept := table[name.upper()] == value).all():
                table = table[kept]
        tagged = self._tagged() if bulk and not campaign else []
        return self.blinding(seen_by).shown(pd.concat([table, *tagged], ignore_index=True))

    def bulk_tags(self, *, seen_by: str | None = None) -> pd.DataFrame:
        """A row for each bulk tag on each spectrum, with the columns of `labels`."""
        table = pd.concat([typed_frame([], LABEL_TYPES), *self._tagged()])
        return self.blinding(seen_by).shown(table.reset_index(drop=True))

    def entries(
        self,
        campaign: str | None = None,
        *,
        scheme: str | None = None,
        seen_by: str | None = None,
        inspector: str | None = None,
        action: str | None = None,
        on: Collection[Observation] | None = None,
    ) -> list[Entry]:
        """`labels` one by one; or only one inspector's, one action's, or those on some spectra."""
        chosen = self._chosen(campaign, scheme)
        chosen |= {"action": action} if action else {}
        chosen |= {} if inspector is None else {"person": inspector.casefold()}
        found = self._select(labels.c.stands, on=on, **chosen)
        return found if seen_by is None else self.blinding(seen_by).of_entries(found)

    def own(
        self, inspector: str, campaign: str | None = None, *, scheme: str | None = None
    ) -> dict[Observation, Label]:
        """One inspector's labels in a campaign, or else their latest anywhere."""
        mine = self.entries(campaign, scheme=scheme, inspector=inspector, action="label")
        return {entry.observation: entry.label for entry in mine}

    def last_scheme(self, inspector: str) -> str | None:
        """The scheme of this person's latest label outside a campaign."""
        mine = {"person": inspector.casefold(), "campaign": "", "stands": True}
        query = sa.select(labels.c.scheme).filter_by(**mine).order_by(labels.c.id.desc()).limit(1)
        with self.database.read() as connection:
            return connection.scalar(query)

    def bulk_entries(self, observation: Observation, *, seen_by: str | None = None) -> list[Entry]:
        """An entry for each bulk tag on one spectrum."""
        entries = [
            Entry(observation, Label(tags=tag.tags), tag.inspector, "", "bulk", tag.time, id=tag.id)
            for tag in self._bulk()
            if _holds(self.sample(tag.id), observation)
        ]
        return entries and self.blinding(seen_by).of_entries(entries)

    def histories(self, entries: Collection[Entry]) -> list[list[Entry]]:
        """For each entry, all in its `place` that are not undone, oldest first."""
        found: defaultdict[tuple, list[Entry]] = defaultdict(list)
        for old in self._select(~labels.c.undone, on={entry.observation for entry in entries}):
            history = found[place(old)]
            history.append(old._replace(replaced=history[-1].label if history else BLANK))
        return [found.get(place(entry), []) for entry in entries]

    def _chosen(self, campaign: str | None, scheme: str | None) -> dict[str, str]:
        """The values that columns of the labels must have."""
        chosen = {} if scheme == EVERY else {"scheme": self.scheme(scheme, campaign).name}
        return chosen | {"campaign": self.campaign(campaign).name} if campaign else chosen

    def _select(
        self, condition: Any, on: Collection[Observation] | None = None, **values: str
    ) -> list[Entry]:
        """Rows of the database, oldest first."""
        query = ENTRIES.where(condition, *(labels.c[name] == values[name] for name in values))
        with self.database.read() as connection:
            if on is None:
                return list(map(to_entry, connection.execute(query.order_by("id")).all()))
            query, parts = query.where(OF_TARGETS), in_parts(key.targetid for key in on)
            found = [
                to_entry(row) for part in parts for row in connection.execute(query, part).all()
            ]
        wanted = set(on)
        return sorted((e for e in found if e.observation in wanted), key=lambda entry: entry.id)

    def _bulk(self) -> list[BulkTag]:
        with self._state() as ledger:
            return list(ledger.bulk.values())

    def _tagged(self) -> Iterator[pd.DataFrame]:
        for tag in self._bulk():
            said = dict.fromkeys(LABEL_TYPES.keys() - KEY) | {"COMMENT": "", "CAMPAIGN": ""}
            said |= {"TAGS": ";".join(tag.tags), "INSPECTOR": tag.inspector, "TIME": tag.time}
            rows = self.sample(tag.id).assign(**said | {"ACTION": "bulk"})
            yield rows[list(LABEL_TYPES)].astype(LABEL_TYPES)


def _holds(sample: pd.DataFrame, observation: Observation) -> bool:
    """A search of a million takes a millisecond; their `members` would take 200 MB."""
    rows = np.flatnonzero(sample["TARGETID"].to_numpy() == observation.targetid)
    return any(Observation.of(sample.iloc[row]) == observation for row in rows)
