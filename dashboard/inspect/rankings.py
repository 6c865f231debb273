"""Queues re-ranked by labels. The order is kept, so that a reload or a link finds it again."""

import re

import numpy as np
import pandas as pd

from fiberscope.dashboard.inspect.queues import Queue
from fiberscope.dashboard.inspect.state import State
from fiberscope.labels.label import ANOMALY, observations_of
from fiberscope.viewing.ranking import class_likeness
from fiberscope.workspace import Workspace

_FOLDER = "cache/rankings"
_KEPT = 20_000  # of the best; nobody labels further in one sitting


def ranked(workspace: Workspace, state: State) -> State:
    """The queue in the order that its `ranking` option names; without one, in a new order."""
    name, blinding, points = state.options.get("ranking", ""), state.labels.blinding, state.points
    if not (re.fullmatch("[0-9a-f]+", name) and (workspace.path / _FOLDER / name).exists()):
        name = workspace.keep(_FOLDER, _rerank(workspace, state).to_parquet())
    keys = pd.read_parquet(workspace.path / _FOLDER / name)
    # A place in the ranking would tell of a hidden score, so those spectra come last.
    keys = keys[~blinding.hidden(keys["TARGETID"])]
    head = np.fromiter(points.rows_of(observations_of(keys)).values(), int)
    rows = state.queue.rows
    order = np.concatenate([head[np.isin(head, rows)], rows[~np.isin(rows, head)]])
    return state.but(queue=Queue(order), options={**state.options, "ranking": name})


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
    return keys.iloc[order[: done.sum() + _KEPT]].reset_index(drop=True)
