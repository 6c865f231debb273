"""The workspace's format. A step takes the record in one result file's metadata.

A new column needs no step: files without it read as null.
"""

from typing import Any

from fiberscope.migrations import Format


def _add_account(record: dict[str, Any]) -> dict[str, Any]:
    """Version 1 kept no account of what was cut, and no digest of what was read."""
    return record | {"account": {}, "digest": None}


WORKSPACE: Format[dict[str, Any]] = Format([_add_account])
