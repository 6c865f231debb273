"""Queues in a computed order. The order is kept, so that a reload or a link finds it again."""

import re

import numpy as np
import pandas as pd

from fiberscope.dashboard.inspect.queues import Queue
from fiberscope.dashboard.inspect.state import State
from fiberscope.errors import InputError
from fiberscope.labels.blinding import Blinding
from fiberscope.labels.label import ANOMALY, observations_of
from fiberscope.spectra import KEY
from fiberscope.viewing.ranking import class_likeness
from fiberscope.workspace import Workspace

_FOLDER = "cache/rankings"
_KEPT = 20_000  # of the best; nobody labels further in one sitting


def keep(workspace: Workspace, keys: pd.DataFrame) -> str:
    """Store an order, and return its name."""
    return workspace.keep(_FOLDER, keys[KEY].to_parquet(index=False))


def kept(workspace: Workspace, name: str, blinding: Blinding) -> pd.DataFrame:
    """A stored order, less the spectra whose place in it would tell of a hidden score."""
    if not _exists(workspace, name):
        raise InputError("This search is no longer kept: choose a spectrum and search again")
    keys = pd.read_parquet(workspace.path / _FOLDER / name)
    return keys[~blinding.hidden(keys["TARGETID"])]


def ranked(workspace: Workspace, state: State) -> State:
    """The queue in the order that its `ranking` option names; without one, in a new order."""
    if not _exists(workspace, name := state.options.get("ranking", "")):
        name = keep(workspace, _rerank(workspace, state))
    keys, rows = kept(workspace, name, state.labels.blinding), state.queue.rows
    head = np.fromiter(state.points.rows_of(observations_of(keys)).values(), int)
    order = np.concatenate([head[np.isin(head, rows)], rows[~np.isin(rows, head)]])
    return state.but(queue=Queue(order), options={**state.options, "ranking": name})


def _exists(workspace: Workspace, name: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{16}", name)) and (workspace.path / _FOLDER / name).exists()


def _rerank(workspace: Workspace, state: State) -> pd.DataFrame:
    """Keys from the whole queue: those with a verdict, then the most like the class asked for."""
    blinding, keys = state.labels.blinding, state.points.keys(state.queue.rows)
    verdicts = {
        each: label.verdict
        for each, label in state.labels.of.items()
        if label.verdict and not blinding.hides(each.targetid)
    }
    seen = ~blinding.hidden(keys["TARGETID"])
    keys, done = keys[seen], state.done()[seen]
    likeness = class_likeness(workspace, keys, verdicts, state.options.get("class", ANOMALY))
    order = np.argsort(np.where(done, -np.inf, -likeness), kind="stable")
    return keys.iloc[order[: done.sum() + _KEPT]]
