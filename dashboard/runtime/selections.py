"""Selections on their way from a map to the form for a new campaign."""

import secrets
from collections import OrderedDict

import pandas as pd

KEPT = 20

_held: OrderedDict[str, pd.DataFrame] = OrderedDict()


def hold(spectra: pd.DataFrame) -> str:
    """Keep a table with the `KEY` columns for a while, under the key returned."""
    key = secrets.token_urlsafe(12)
    _held[key] = spectra
    while len(_held) > KEPT:
        _held.popitem(last=False)
    return key


def held(key: str) -> pd.DataFrame | None:
    return _held.get(key)
