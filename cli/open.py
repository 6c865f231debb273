"""`fiberscope open`."""

import inspect
from typing import Any
from urllib.parse import urlencode

from fiberscope.cli import scan, serve
from fiberscope.cli.common import console
from fiberscope.processes import use_small_pages


def open_paths(**given: Any) -> None:
    """Show spectra at once, and scan them behind the page. Takes scan's and serve's options."""
    from fiberscope.scanning.behind import ScanBehind

    serving = {name: given.pop(name) for name in _OF_SERVE if name != "workspace"}
    paths, folder = given.pop("paths"), given.pop("workspace")
    behind = ScanBehind(paths, folder, previews=True, **scan.options_of(given))
    use_small_pages()  # only now, as the scan is not to inherit it

    from fiberscope.dashboard import app, server
    from fiberscope.workspace import Workspace

    app.screen("inspect")  # the slow imports, while the other process reads
    page = f"?{urlencode(behind.first_view())}"
    server.serve(
        Workspace(folder),
        open_browser=serving.pop("browser"),
        page=page,
        on_ready=behind.start,
        announce=console.print,
        **serving,
    )


_OF_SCAN, _OF_SERVE = (
    inspect.signature(command).parameters for command in (scan.scan, serve.serve)
)
_OPTIONS = {**_OF_SCAN, **_OF_SERVE}
open_paths.__signature__ = inspect.Signature(list(_OPTIONS.values()))  # type: ignore[attr-defined]
open_paths.__annotations__ = {name: option.annotation for name, option in _OPTIONS.items()}
