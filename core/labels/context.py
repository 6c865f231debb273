"""What the workspace knows of labelled spectra, remembered so that a live tally stays quick."""

from collections.abc import Collection
from typing import NamedTuple
from weakref import WeakKeyDictionary

from fiberscope.labels.label import key_frame, observations_of
from fiberscope.spectra import KEY, Observation
from fiberscope.workspace import Workspace


class Context(NamedTuple):
    """All None for a spectrum that the workspace does not hold."""

    program: str | None = None
    tileid: int | None = None
    zwarn: int | None = None
    candidate: bool | None = None
    fof_candidate: bool | None = None


_REMEMBERED = 500_000
_COLUMNS = [name.upper() for name in Context._fields]
_known: WeakKeyDictionary[Workspace, tuple[list[str], dict[Observation, Context]]] = (
    WeakKeyDictionary()
)


def contexts(
    workspace: Workspace, observations: Collection[Observation]
) -> dict[Observation, Context]:
    """The context of each observation."""
    scans = workspace.batches()["STAMP"].tolist()
    remembered_for, known = _known.get(workspace, (None, {}))
    if remembered_for != scans or len(known) > max(_REMEMBERED, 2 * len(observations)):
        known = {}
        _known[workspace] = scans, known
    if missing := [observation for observation in observations if observation not in known]:
        keys, columns = key_frame(missing), [*KEY, *_COLUMNS]
        if len({observation[:2] for observation in missing}) == 1:
            # A page's next label is mostly in the same batch, and a query costs more than its rows.
            rows = workspace.table(keys, columns=columns, uncut=True)
        else:
            rows = workspace.lookup(keys, columns)
        values = (rows[name].to_numpy(object, na_value=None) for name in _COLUMNS)
        found = dict(zip(observations_of(rows), map(Context, *values), strict=True))
        known.update(dict.fromkeys(missing, Context()) | found)
    return {observation: known[observation] for observation in observations}
