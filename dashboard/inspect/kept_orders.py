"""Computed orders of spectra, kept under a name so that a reload or a link finds them again."""

import re

import pandas as pd

from fiberscope.errors import InputError
from fiberscope.labels.blinding import Blinding
from fiberscope.spectra import KEY
from fiberscope.workspace import Workspace

_FOLDER = "cache/rankings"


def keep(workspace: Workspace, keys: pd.DataFrame) -> str:
    """Store an order, and return its name."""
    return workspace.keep(_FOLDER, keys[KEY].to_parquet(index=False))


def kept(workspace: Workspace, name: str, blinding: Blinding) -> pd.DataFrame:
    """A stored order, less the spectra whose place in it would tell of a hidden score."""
    if not is_kept(workspace, name):
        raise InputError("This search is no longer kept: choose a spectrum and search again")
    keys = pd.read_parquet(workspace.path / _FOLDER / name)
    return keys[~blinding.hidden(keys["TARGETID"])]


def is_kept(workspace: Workspace, name: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{16}", name)) and (workspace.path / _FOLDER / name).exists()
