"""Queues re-ranked by labels."""

import numpy as np
import pandas as pd

from fiberscope.dashboard.inspect.kept_orders import is_kept, keep, kept
from fiberscope.dashboard.inspect.queues import Queue
from fiberscope.dashboard.inspect.state import State
from fiberscope.labels.label import observations_of
from fiberscope.viewing.ranking import class_likeness
from fiberscope.workspace import Workspace

_KEPT = 20_000  # of the best; nobody labels further in one sitting


def ranked(workspace: Workspace, state: State) -> State:
    """The queue in the order that its `ranking` option names; without one, in a new order."""
    if not is_kept(workspace, name := state.options.get("ranking", "")):
        name = keep(workspace, _rerank(workspace, state))
    keys, rows = kept(workspace, name, state.labels.blinding), state.queue.rows
    head = np.fromiter(state.points.rows_of(observations_of(keys)).values(), int)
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
    wanted = state.options.get("class", state.labels.scheme.quoted[0])
    likeness = class_likeness(workspace, keys, verdicts, wanted)
    order = np.argsort(np.where(done, -np.inf, -likeness), kind="stable")
    return keys.iloc[order[: done.sum() + _KEPT]]
