"""A campaign's design travels with its labels, so that they give the same result anywhere.

It goes in columns, as a CSV file has nowhere else: STRATUM on every row, and DESIGN, as JSON, on
the campaign's first row. A user's own scheme goes likewise, under CLASSES on the first row.
"""

import json
from collections import Counter, defaultdict
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.labels.campaign import METHODS, NO_DESIGN, POPULATIONS, Campaign, Design
from fiberscope.labels.frames import rows_in, sample_frame
from fiberscope.labels.label import Entry, clean_name
from fiberscope.labels.matching import values_of
from fiberscope.labels.rows import texts
from fiberscope.labels.schemes import READY_MADE, Scheme, make_scheme
from fiberscope.labels.store import LabelStore
from fiberscope.spectra import KEY, Observation

_ABOUT = {"lead": str, "created": str, "views": int, "hide_score": bool, "blind": bool, "size": int}


def travelling_columns(
    store: LabelStore, labels: pd.DataFrame, scheme: Scheme, seen_by: str | None
) -> pd.DataFrame:
    """STRATUM, DESIGN and CLASSES. A stratum can tell the score, so the blind get only CLASSES."""
    strata, designs, classes = np.full((3, len(labels)), None)
    for campaign in store.campaigns():
        rows = np.flatnonzero(labels["CAMPAIGN"] == campaign.name)
        if len(rows) and campaign.open_to(seen_by):
            sample = store.sample(campaign.id)
            found = sample["STRATUM"].reindex(rows_in(sample, labels[KEY].take(rows)))
            strata[rows], designs[rows[0]] = values_of(found), write_design(campaign)
    strata[store.blinding(seen_by).hidden(labels["TARGETID"])] = None
    classes[:1] = None if scheme in READY_MADE else json.dumps(scheme.to_dict())
    columns = {"STRATUM": strata, "DESIGN": designs, "CLASSES": classes}
    return pd.DataFrame(columns, labels.index, dtype="string")


def write_design(campaign: Campaign) -> str:
    about = {name: getattr(campaign, name) for name in _ABOUT}
    return json.dumps(about | {"design": asdict(campaign.design)})


def read_design(text: str) -> dict[str, Any]:
    """What `write_design` wrote, with a `Design` under "design"."""
    try:
        about = json.loads(text)
        design = Design(**about["design"])
        counts = [about["size"], about["views"], *design.sizes.values()]
        if (
            all(isinstance(about[name], kind) for name, kind in _ABOUT.items())
            and all(isinstance(count, int) and count > 0 for count in counts)
            and all(isinstance(words, str) for words in (design.description, design.by))
            and design.method in METHODS
            and design.population in POPULATIONS
        ):
            lead = clean_name(about["lead"], "lead's name")
            return {name: about[name] for name in _ABOUT} | {"design": design, "lead": lead}
    except (ValueError, TypeError, KeyError, AttributeError):
        pass
    raise InputError("DESIGN is not as fiberscope wrote it: export again, or delete that column")


def read_scheme(
    store: LabelStore, table: pd.DataFrame, path: PathLike, asked: str | None
) -> Scheme:
    """The scheme asked for, else the table's, which it may bring along; else the default."""
    names = {name.casefold(): name for name in set(texts(table, "SCHEME")) if name}
    if asked and asked.casefold() not in names:
        return store.scheme(asked)
    if len(names) > 1:
        raise InputError(
            f"{path} mixes the schemes {', '.join(sorted(names))}: import one at a time"
        )
    name = next(iter(names.values()), None)
    brought = next(filter(None, texts(table, "CLASSES")), None)
    if not (name and brought) or store.find_scheme(name):
        return store.scheme(name)
    try:
        return make_scheme(**json.loads(brought) | {"name": name})
    except (ValueError, TypeError):
        raise InputError(f"{path}: CLASSES is not as fiberscope wrote it: export again") from None


def receive(
    store: LabelStore, name: str, labels: list[tuple[Entry, str]], about: dict[str, Any] | None
) -> bool:
    """Make room for a campaign's labels, unless it was drawn here.

    Args:
        labels: Each with its stratum.
        about: From `read_design`, if the design came too.

    Returns:
        Whether the campaign is new here, or has changed.
    """
    known = store.find_campaign(name)
    scheme = labels[0][0].scheme
    if known and known.scheme != scheme:
        raise InputError(f"{known.name} is labelled in the scheme {known.scheme}: give --scheme")
    if known and known.design != NO_DESIGN:
        if about and _draw(about["design"]) != _draw(known.design):
            raise InputError(
                f"The campaign {known.name} here has another sample: rename it under CAMPAIGN"
            )
        if not (about and known.imported):
            return False
    strata = store.strata(known.id) if known else {}
    strata |= {entry.observation: stratum if about else "" for entry, stratum in labels}
    entries = [*(store.entries(name) if known else ()), *(entry for entry, _ in labels)]
    dealt = _shares(entries, strata)
    if about is None:
        about = _guess(entries, dealt, len(strata))
    elif known and known.design != NO_DESIGN:  # the file may be older than what is here
        if known.size > about["size"]:
            about = about | {"size": known.size, "design": known.design}
        about = about | {"blind": about["blind"] and known.blind}
    design = about["design"]
    strange = design.method != "list" and not design.sizes.keys() >= set(strata.values())
    if strange or len(strata) > about["size"]:
        raise InputError(
            f"The rows of {name} do not fit its DESIGN: export them again, with STRATUM"
        )
    if known and known.dealt == dealt and all(getattr(known, k) == v for k, v in about.items()):
        return False
    details = about | {"design": asdict(design), "inspectors": list(dealt), "dealt": dealt}
    name = known.name if known else name
    store.record(
        "campaign", about["lead"], name, details | {"scheme": scheme}, sample_frame(strata)
    )
    return True


def _draw(design: Design) -> Design:
    """What stays the same when a draw is extended."""
    return replace(design, description="", asked=0) if design.asked else design


def _shares(entries: list[Entry], sample: dict[Observation, str]) -> dict[str, list[int]]:
    """Each inspector's share is what they labelled."""
    positions = {key: position for position, key in enumerate(sample)}
    names: dict[str, str] = {}
    shares = defaultdict(set)
    for entry in (entry for entry in entries if entry.action == "label"):
        name = names.setdefault(entry.inspector.casefold(), entry.inspector)
        shares[name].add(positions[entry.observation])
    return {name: sorted(share) for name, share in shares.items()}


def _guess(entries: list[Entry], dealt: dict[str, list[int]], size: int) -> dict[str, Any]:
    """As much of a campaign as its labels show."""
    lead = next((entry for entry in entries if entry.action == "settle"), entries[0]).inspector
    views = max(Counter(p for share in dealt.values() for p in share).values(), default=1)
    about = {"lead": lead, "views": views, "size": size, "design": NO_DESIGN}
    return about | {"hide_score": False, "blind": False}
