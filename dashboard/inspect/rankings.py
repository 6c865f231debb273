"""Queues re-ranked by labels. The order is kept, so that a reload or a link finds it again."""

import re

import numpy as np
import pandas as pd

from fiberscope.dashboard.inspect.queues import Queue
from fiberscope.dashboard.inspect.state import State
from fiberscope.labels.label import observations_of
from fiberscope.viewing.ranking import HEAD, rerank
from fiberscope.workspace import Workspace

_FOLDER = "cache/rankings"


def ranked(workspace: Workspace, state: State) -> State:
    """The queue in the order that its `ranking` option names; without one, in a new order."""
    name, blinding, points = state.options.get("ranking", ""), state.labels.blinding, state.points
    if not (re.fullmatch("[0-9a-f]+", name) and (workspace.path / _FOLDER / name).exists()):
        own = state.labels.of
        taught = {each: label for each, label in own.items() if not blinding.hides(each.targetid)}
        rows = rerank(workspace, points, state.queue.rows, taught)
        name = workspace.keep(_FOLDER, points.keys(rows[:HEAD]).to_parquet())
    keys = pd.read_parquet(workspace.path / _FOLDER / name)
    # A place in the ranking would tell of a hidden score, so those spectra come last.
    keys = keys[~blinding.hidden(keys["TARGETID"])]
    head = np.fromiter(points.rows_of(observations_of(keys)).values(), int)
    rows = state.queue.rows
    order = np.concatenate([head[np.isin(head, rows)], rows[~np.isin(rows, head)]])
    return state.but(queue=Queue(order), options={**state.options, "ranking": name})
