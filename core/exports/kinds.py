"""Every kind of export by name, for the command and the dashboard's downloads alike."""

from collections.abc import Mapping
from typing import Any

import fiberscope
from fiberscope.errors import InputError
from fiberscope.files import PathLike

_BY_BATCH = "tile", "night", "production", "everything", "where", "scheme"
_BY_QUASAR = *_BY_BATCH, "only", "cluster", "without_cluster", "without_bals", "only_bals", "model"
_BY_CAMPAIGN = "campaign", "seen_by", "store", "where", "scheme"
# WHAT: the keywords that its function, fiberscope.export_WHAT, takes.
EXPORTS: Mapping[str, tuple[str, ...]] = {
    "spectra": (*_BY_BATCH, "only", "hidden"),
    **dict.fromkeys(["candidates", "findings", "tiles"], _BY_BATCH),
    "quasars": (*_BY_QUASAR, "hidden"),
    **dict.fromkeys(["absorbers", "dlas", "continua"], _BY_QUASAR),
    "deltas": (*_BY_QUASAR, "masks", "unmasked"),
    **dict.fromkeys(["labels", "prospect", "labelled-spectra"], _BY_CAMPAIGN),
}


def export(what: str, workspace: Any, out: PathLike, **choices: Any) -> int:
    """Write one of `EXPORTS`, and return its count. A choice that is None is not made.

    `list` names one of the workspace's lists, whose spectra become `only`.
    """
    chosen = {name: value for name, value in choices.items() if value is not None}
    if (what := what.lower()) not in EXPORTS:
        raise InputError(f"Cannot export {what[:40]!r}; there are: {', '.join(EXPORTS)}")
    if "list" in chosen and "only" in EXPORTS[what]:
        if both := chosen.keys() & {"tile", "night", "production"}:
            raise InputError(f"With --list, choose the {min(both)} by --where")
        from fiberscope.workspace.lists import Lists  # not before, so that help is instant

        chosen["only"] = Lists(workspace).rows(chosen.pop("list"))
    if stray := chosen.keys() - EXPORTS[what]:
        raise InputError(f"--{min(stray).replace('_', '-')} does not apply to {what}")
    return int(getattr(fiberscope, f"export_{what.replace('-', '_')}")(workspace, out, **chosen))
