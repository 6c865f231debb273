"""What a label holds, and the limits on it."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from fiberscope.columns import KEY_TYPES
from fiberscope.errors import InputError
from fiberscope.spectra import KEY, Observation, exact_ids

ANOMALY, AVERAGE, UNSURE = VERDICTS = ("Anomaly", "Average", "Unsure")
TIED = "Tied"
DEFAULT_SCHEME = "anomaly"
CLASSES = ("STAR", "GALAXY", "QSO")

MAX_COMMENT = 10_000
MAX_NAME = 100
MAX_TAGS = 50

# Control characters fit neither PostgreSQL nor a spreadsheet; lone surrogates fit no encoding.
_UNSTORABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")


def clean_name(text: str, what: str) -> str:
    """The name of a person, tag or campaign, on one line."""
    if len(text) > MAX_NAME:
        raise InputError(f"The {what} has {len(text):,} characters; the limit is {MAX_NAME}")
    name = " ".join(_UNSTORABLE.sub(" ", text).split())
    if not name:
        raise InputError(f"The {what} is empty: give one")
    return name


def clean_tags(tags: str | Iterable[str]) -> tuple[str, ...]:
    """Each tag once, whatever its case, sorted. Semicolons separate tags, as in exports."""
    parts = (tags if isinstance(tags, str) else ";".join(tags)).split(";")
    spelled = [clean_name(part, "tag") for part in parts if part.strip()]
    names = {name.casefold(): name for name in reversed(spelled)}.values()
    if len(names) > MAX_TAGS:
        raise InputError(f"A label has {len(names):,} tags; the limit is {MAX_TAGS}")
    return tuple(sorted(names))


def _choice(text: str | None, choices: tuple[str, ...], what: str) -> str | None:
    if not text:
        return None
    for choice in choices:
        if choice.casefold() == text.strip().casefold():
            return choice
    raise InputError(f"The {what} {text[:40]!r} is none of {', '.join(choices)}")


@dataclass(frozen=True)
class Label:
    """What one inspector says of one spectrum.

    Attributes:
        verdict: A class of its scheme, or Unsure. None, as from prospect, is never tallied.
        tags: The kinds of fault or object seen.
        comment: Free text.
        z: The corrected redshift.
        spectype: The corrected class: STAR, GALAXY or QSO.
        quality: prospect's grade of the redshift, from 0 (no signal) to 4 (confident).
    """

    verdict: str | None = None
    tags: tuple[str, ...] = ()
    comment: str = ""
    z: float | None = None
    spectype: str | None = None
    quality: int | None = None

    def checked(self, verdicts: tuple[str, ...] = VERDICTS) -> "Label":
        """This label in its stored spelling; InputError if a field is out of bounds."""
        if len(self.comment) > MAX_COMMENT:
            raise InputError(
                f"The comment has {len(self.comment):,} characters; the limit is {MAX_COMMENT:,}"
            )
        if self.z is not None and not (math.isfinite(self.z) and -0.1 <= self.z <= 20):
            raise InputError(f"The corrected redshift {self.z} is not between -0.1 and 20")
        if self.quality is not None and self.quality not in range(5):
            raise InputError(f"The quality grade {self.quality} is none of 0, 1, 2, 3, 4")
        return Label(
            _choice(self.verdict, verdicts, "label"),
            clean_tags(self.tags),
            _UNSTORABLE.sub("", self.comment).strip(),
            None if self.z is None else float(self.z),
            _choice(self.spectype, CLASSES, "class"),
            None if self.quality is None else int(self.quality),
        )


BLANK = Label()

_NOTES = {
    "comment": "the comment",
    "z": "the corrected redshift",
    "spectype": "the corrected class",
    "quality": "the quality grade",
}


class Entry(NamedTuple):
    """A label as the store records it: on what, by whom and when.

    `action` is "label", "settle" (a lead's ruling) or "bulk" (a tag put on a whole selection).
    `campaign` is empty outside a campaign. `time` is UTC, as 2025-06-30T21:04:05.123Z.
    `outside` marks a change to a campaign's label that was made outside its queue.
    `replaced` is the label that stood before. Entries that were saved together share a `group`.
    """

    observation: Observation
    label: Label
    inspector: str
    campaign: str = ""
    action: str = "label"
    time: str = ""
    imported: bool = False
    id: int = 0
    outside: bool = False
    scheme: str = DEFAULT_SCHEME
    group: int = 0
    replaced: Label = BLANK

    @property
    def changed(self) -> list[str]:
        """The names of the label's fields that this entry changed."""
        return [
            name for name, old in vars(self.replaced).items() if getattr(self.label, name) != old
        ]

    @property
    def change(self) -> str:
        """In words, to follow "Saved" or "Undid": `Anomaly`, `the tag BAL and the comment`."""
        old, new = self.replaced, self.label
        made = [new.verdict] if new.verdict and new.verdict != old.verdict else []
        gone = [old.verdict] if old.verdict and not new.verdict else []
        made += [f"the tag {tag}" for tag in new.tags if tag not in old.tags]
        gone += [f"the tag {tag}" for tag in old.tags if tag not in new.tags]
        for name in filter(_NOTES.__contains__, self.changed):
            (gone if getattr(new, name) in (None, "") else made).append(_NOTES[name])
        *first, last = made + [f"the removal of {words}" for words in gone] or [""]
        return f"{', '.join(first)} and {last}" if first else last


class Many(NamedTuple):
    """Verdicts that were saved together."""

    entries: tuple[Entry, ...]

    @property
    def change(self) -> str:
        """In words, as `Entry.change`."""
        counts = Counter(entry.label.verdict for entry in self.entries).most_common()
        words = " and ".join(f"{verdict} on {count}" for verdict, count in counts)
        return f"{words} {'spectrum' if counts[-1][1] == 1 else 'spectra'}"


def key_frame(observations: Iterable[Observation]) -> pd.DataFrame:
    """Observations as a table with the `KEY` columns."""
    return pd.DataFrame(list(observations), columns=KEY, dtype=object).astype(KEY_TYPES)


def observations_of(frame: pd.DataFrame) -> list[Observation]:
    """The observations in a table's `KEY` columns, read by column so that IDs stay exact."""
    columns = (exact_ids(frame[name]) if name in KEY[2:] else frame[name] for name in KEY)
    return list(map(Observation._make, zip(*(column.tolist() for column in columns), strict=True)))
