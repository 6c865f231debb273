"""The dashboard's pages, by URL."""

import gc
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np
import panel as pn

from fiberscope.dashboard.runtime.markup import html, notice
from fiberscope.dashboard.runtime.session import Session
from fiberscope.dashboard.runtime.shell import PAGES, show
from fiberscope.errors import InputError
from fiberscope.labels.store import LabelStore
from fiberscope.workspace import Workspace

# Imported when first needed, so that the first spectrum does not wait for HoloViews.
_SCREENS = {
    "inspect": "fiberscope.dashboard.inspect.page",
    "campaigns": "fiberscope.dashboard.campaigns.page",
    "survey": "fiberscope.dashboard.survey.page",
    "quasars": "fiberscope.dashboard.inspect.quasars_page",
}


def routes(store: LabelStore) -> dict[str, Callable[[], Any]]:
    """What `panel.serve` needs to serve a store's labels and its workspace."""
    workspace, asked, loaded = store.workspace, threading.Event(), threading.Event()

    def route(name: str) -> Callable[[], None]:
        def build() -> None:
            asked.set()
            pn.state.onload(loaded.set)
            session = Session.of_request(workspace, store)
            try:
                content = import_module(_SCREENS[name]).page(session)
            except InputError as error:
                content = html("{{ text }}", text=notice("This page cannot open", str(error)))
            show(session, name, content)

        return build

    pages = {"/": route("inspect")} | {f"/{name}": route(name) for name in PAGES}
    # Each frame of a reply waits this long for a busy thread to yield; the default is 5 ms.
    sys.setswitchinterval(0.0005)
    threading.Thread(target=_warm_up, args=[workspace, asked, loaded], daemon=True).start()
    return pages


def _warm_up(workspace: Workspace, asked: threading.Event, loaded: threading.Event) -> None:
    """Do the slow imports and compiling before they are needed.

    A page that is `asked` for at once gets `loaded` first, as this would halve its speed.
    """
    import_module(_SCREENS["inspect"])
    if asked.wait(2) and loaded.wait(15):
        time.sleep(0.3)  # for its first spectrum
    from fiberscope.dashboard.inspect import raster
    from fiberscope.viewing.geometry import inside

    raster.warm_up()
    inside(np.zeros(1), np.zeros(1), np.zeros((3, 2)))
    for module in _SCREENS.values():
        import_module(module)
    if len(batch := workspace.batches().query("QUASARS > 0")[:1]):
        from fiberscope.quasars.continua import continua

        with suppress(InputError):  # the page that needs the model will say what is wrong
            continua(workspace, workspace.table(batch, where="MODEL IS NOT NULL")[:1])
    gc.freeze()  # or every full collection, which stops all pages, walks these libraries
