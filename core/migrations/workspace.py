"""The workspace's format. A step takes the record in one result file's metadata.

A new column needs no step: files without it read as null.
"""

from typing import Any

from fiberscope.migrations import Format

WORKSPACE: Format[dict[str, Any]] = Format()
