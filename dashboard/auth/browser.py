"""Opening the dashboard in the user's browser without showing its token to other users."""

import os
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fiberscope.dashboard.runtime.markup import render

_REDIRECT = (
    '<meta http-equiv="refresh" content="0;url={{ url }}"><a href="{{ url }}">fiberscope</a>'
)


@contextmanager
def opened_in_browser(url: str, folder: Path) -> Iterator[None]:
    """Open `url` by way of a private file, because anyone can read a browser's command line.

    The file goes in `folder` if it can, since a sandboxed browser cannot see /tmp.
    """
    desktop = any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
    if sys.platform == "linux" and not desktop:  # a text browser would take over the terminal
        yield
        return
    place = folder if os.access(folder, os.W_OK) else None
    with tempfile.NamedTemporaryFile("w", prefix="open-", suffix=".html", dir=place) as page:
        page.write(render(_REDIRECT, url=url))
        page.flush()
        link = Path(page.name).resolve().as_uri()
        threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
        yield
