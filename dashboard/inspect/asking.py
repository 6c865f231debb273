"""The user's own questions of the spectra on screen: `nearest`, `where` and `sort`."""

import numpy as np
import pandas as pd

from fiberscope.dashboard.inspect.kept_orders import kept
from fiberscope.dashboard.inspect.queues import Queue
from fiberscope.dashboard.inspect.state import State
from fiberscope.selecting.fields import Field, Fields, Kind
from fiberscope.selecting.language import Filter
from fiberscope.viewing.points import Points


def answered(state: State, fields: Fields) -> State:
    """The queue, narrowed to a kept search and by the filter, then sorted (`-name` falls)."""
    rows = state.queue.rows
    if name := state.options.get("nearest"):
        found = pd.Index(kept(fields.workspace, name, state.labels.blinding)["TARGETID"].unique())
        ranks = found.get_indexer(state.points.column("TARGETID").take(rows))
        rows = rows[ranks >= 0]
        rows = rows if state["order"] else rows[np.argsort(ranks[ranks >= 0], kind="stable")]
    if text := state.options.get("where"):
        test = Filter(text, fields)
        rows = rows[test(_values(state.points, rows, fields, [*test.used.values()]), len(rows))]
    if name := state.options.get("sort"):
        field = fields[name.removeprefix("-")]
        column = _values(state.points, rows, fields, [field])[field.name]
        if field.kind in (Kind.WORDS, Kind.LIST):
            column = column.map(len, na_action="ignore")
        elif field.kind == Kind.TEXT:
            column = column.astype("str").str.lower()
        rows = rows[column.sort_values(ascending=name[0] != "-", kind="stable").index]
    return state if rows is state.queue.rows else state.but(queue=Queue(rows))


def _values(
    points: Points, rows: np.ndarray, fields: Fields, wanted: list[Field]
) -> dict[str, pd.Series]:
    """Stored columns come through `points`, which keeps them for the next question."""
    stored = [field.name for field in wanted if not field.read]
    points.fetch(*stored)
    columns = {name: points.column(name).array.take(rows) for name in stored}
    return fields.values(wanted, points.compact_keys(rows).assign(**columns))
