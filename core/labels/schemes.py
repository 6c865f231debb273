"""Label schemes: the question that a label answers, as classes with their keys and colours."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, repeat
from typing import Any, NamedTuple

from fiberscope.errors import InputError
from fiberscope.labels.label import (
    ANOMALY,
    AVERAGE,
    DEFAULT_SCHEME,
    TIED,
    UNSURE,
    Label,
    clean_name,
)

MAX_CLASSES = 10
MAX_SCHEME_TAGS = 20
EVERY = "*"  # in place of a scheme's name: all of them

COLOURS = "blue", "orange", "green", "purple", "sky", "red", "yellow"  # each theme has its own
_MORE_COLOURS = "#8c6d4f", "#7b6fd0", "#5f9ea0"
_CLASS_KEYS, _TAG_KEYS, _RESERVED_KEYS = "1234567890", "qweblro", "du"


class LabelClass(NamedTuple):
    """`colour` is the name of a theme's colour, or #rrggbb."""

    name: str
    key: str
    colour: str
    meaning: str = ""

    @property
    def css(self) -> str:
        return self.colour if self.colour.startswith("#") else f"var(--{self.colour})"


class Tag(NamedTuple):
    name: str
    key: str = ""


@dataclass(frozen=True)
class Scheme:
    """Classes, of which a label has one, and the tags on offer. Unsure is always there too."""

    name: str
    classes: tuple[LabelClass, ...]
    tags: tuple[Tag, ...] = ()

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Of the classes, without Unsure."""
        return tuple(each.name for each in self.classes)

    @property
    def buttons(self) -> tuple[LabelClass, ...]:
        """The classes, then Unsure."""
        return *self.classes, LabelClass(UNSURE, "d", "unsure")

    @property
    def quoted(self) -> tuple[str, ...]:
        """The classes whose fractions are worth quoting: of two, the second is just the rest."""
        return self.names[:1] if len(self.names) == 2 else self.names

    @cached_property
    def columns(self) -> dict[str, str]:
        """For each class, a word that is its alone and fits in a column's name."""
        words = [re.sub(r"[^A-Z0-9]+", "_", name.upper()).strip("_") for name in self.names]
        distinct = len({*words, "", "OUT", "UNDECIDED", "ZWARN"}) == len(words) + 4
        numbered = (f"{number}_{word}".strip("_") for number, word in enumerate(words, 1))
        return dict(zip(self.names, words if distinct else numbered, strict=True))

    def checked(self, label: Label) -> Label:
        """`Label.checked`, with the class and tags as this scheme spells them."""
        label = label.checked((*self.names, UNSURE))
        if label.tags:
            own = {tag.name.casefold(): tag.name for tag in self.tags}
            label = replace(label, tags=tuple(sorted(own.get(t.casefold(), t) for t in label.tags)))
        return label

    def to_dict(self) -> dict[str, Any]:
        """The arguments with which `make_scheme` makes it again."""
        names, keys, colours, _ = map(list, zip(*self.classes, strict=True))
        tags = [tag.name for tag in self.tags]
        return {"name": self.name, "classes": names, "keys": keys, "colours": colours, "tags": tags}


def make_scheme(
    name: str,
    classes: str | Iterable[str],
    *,
    keys: str | Iterable[str] = "",
    colours: str | Iterable[str] = "",
    tags: str | Iterable[str] = "",
) -> Scheme:
    """A scheme for `LabelStore.add_scheme`. Each list may be text, separated by commas.

    Args:
        name: For `--scheme`.
        classes: Two to ten. Unsure is added, and abstains.
        keys: A letter or digit for each class. By default 1, 2, 3, ...
        colours: For each class, one of `COLOURS` or #rrggbb.
        tags: To offer beside the classes. The first seven get keys.
    """
    name = clean_name(name, "scheme's name")
    if not name[0].isalnum():
        raise InputError(f"Begin the scheme's name with a letter or digit, not {name[0]!r}")
    given = _words(classes, "class")
    names = [each for each in given if each.casefold() != UNSURE.casefold()]
    if not 2 <= len(names) <= MAX_CLASSES:
        raise InputError(f"A scheme has 2 to {MAX_CLASSES} classes beside Unsure, not {len(names)}")
    _refuse_repeats([*names, TIED], "class")

    def for_each_class(values: str | Iterable[str], what: str, usual: Sequence[str]) -> list[str]:
        found = [word.lower() for word in _words(values, what)]
        if len(found) == len(given):
            return [word for word, each in zip(found, given, strict=True) if each in names]
        if found and len(found) != len(names):
            raise InputError(f"Give a {what} for each of the {len(names)} classes, or none")
        return found or list(usual[: len(names)])

    keys = for_each_class(keys, "key", _CLASS_KEYS)
    _refuse_repeats(keys, "key")
    for key in keys:
        if not re.fullmatch("[a-z0-9]", key) or key in _RESERVED_KEYS:
            raise InputError(
                f"A key is a digit or a letter but D (Unsure) and U (Undo), not {key!r}"
            )
    colours = for_each_class(colours, "colour", COLOURS + _MORE_COLOURS)
    for colour in colours:
        if colour not in COLOURS and not re.fullmatch("#[0-9a-f]{6}", colour):
            raise InputError(f"The colour {colour!r} is none of {', '.join(COLOURS)} or #rrggbb")
    tags = _words(tags, "tag")
    _refuse_repeats(tags, "tag")
    if len(tags) > MAX_SCHEME_TAGS:
        raise InputError(f"A scheme offers up to {MAX_SCHEME_TAGS} tags, not {len(tags):,}")
    free = chain((key for key in _TAG_KEYS if key not in keys), repeat(""))
    return Scheme(name, tuple(map(LabelClass, names, keys, colours)), tuple(map(Tag, tags, free)))


def _words(values: str | Iterable[str], what: str) -> list[str]:
    parts = re.split("[,;]", values if isinstance(values, str) else ",".join(values))
    return [clean_name(part, what) for part in parts if part.strip()]


def _refuse_repeats(words: list[str], what: str) -> None:
    seen = set()
    for word in words:
        if word.casefold() in seen:
            raise InputError(
                f"The {what} {word!r} is taken: each must differ by more than its case"
            )
        seen.add(word.casefold())


def _classes(keys: str, colours: Sequence[str], meanings: dict[str, str]) -> tuple[LabelClass, ...]:
    return tuple(map(LabelClass, meanings, keys, colours, meanings.values()))


_FAULTS = "arm_step", "z_emission", "negative_blue", "BAL", "DLA", "wrong redshift", "rare object"
_BAL_TYPES = {
    "HiBAL": "broad absorption in C IV, Si IV or N V only",
    "LoBAL": "also in Mg II or Al III",
    "FeLoBAL": "also in Fe II or Fe III",
    "No BAL": "no broad absorption",
}
_GRADES = {"0": "no signal", "1": "unlikely", "2": "possible", "3": "probable", "4": "confident"}

DEFAULT = Scheme(
    DEFAULT_SCHEME,
    _classes("as", ("anomaly", "average"), {ANOMALY: "a fault that you can see", AVERAGE: "none"}),
    tuple(map(Tag, _FAULTS, _TAG_KEYS)),
)
BAL_TYPE = Scheme("bal-type", _classes("1234", COLOURS, _BAL_TYPES), (Tag("DLA", "l"),))
REDSHIFT = Scheme(
    "redshift",
    _classes("01234", ("red", "orange", "yellow", "sky", "blue"), _GRADES),
    tuple(map(Tag, ("wrong redshift", "wrong class", "bad spectrum"), "rwb")),
)
READY_MADE = DEFAULT, BAL_TYPE, REDSHIFT
