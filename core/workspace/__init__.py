"""What a scan stores, which of its observations count, and queries over them."""

from fiberscope.workspace.workspace import Workspace

__all__ = ["Workspace"]
