"""The dashboard's pages, by URL."""

import gc
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import panel as pn

from fiberscope.dashboard.runtime.markup import html, notice
from fiberscope.dashboard.runtime.session import Session
from fiberscope.dashboard.runtime.shell import PAGES, show
from fiberscope.errors import InputError
from fiberscope.labels.store import LabelStore
from fiberscope.viewing.geometry import inside

# Imported when first needed, so that the first spectrum does not wait for HoloViews.
_SCREENS = {
    "inspect": "fiberscope.dashboard.inspect.page",
    "campaigns": "fiberscope.dashboard.campaigns.page",
    "survey": "fiberscope.dashboard.survey.page",
    "quasars": "fiberscope.dashboard.inspect.quasars_page",
}


def screen(name: str) -> ModuleType:
    return import_module(_SCREENS[name])


def load_libraries() -> None:
    """Import and compile what any screen will need, the map's first."""
    from fiberscope.dashboard.inspect import raster

    raster.warm_up()
    inside(np.zeros(1), np.zeros(1), np.zeros((3, 2)))
    for name in _SCREENS:
        screen(name)


class Pages:
    """The pages of a store's labels and its workspace.

    Attributes:
        routes: What `panel.serve` needs.
    """

    def __init__(self, store: LabelStore) -> None:
        self._store, self._asked, self._loaded = store, threading.Event(), threading.Event()
        self.routes: dict[str, Any] = {"/": self._route("inspect")}
        self.routes |= {f"/{name}": self._route(name) for name in PAGES}

    def _route(self, name: str) -> Callable[[], None]:
        def build() -> None:
            self._asked.set()
            pn.state.onload(self._loaded.set)
            session = Session.of_request(self._store.workspace, self._store)
            try:
                content = screen(name).page(session)
            except InputError as error:
                content = html("{{ text }}", text=notice("This page cannot open", str(error)))
            show(session, name, content)

        return build

    def warm_up(self, on_ready: Callable[[], object]) -> None:
        """Call `on_ready`, then do the slow imports and compiling before they are needed.

        A page that is asked for at once is drawn first, as this would halve its speed.
        """
        screen("inspect")
        if self._asked.wait(2) and self._loaded.wait(15):
            time.sleep(0.3)  # for its first spectrum
        on_ready()
        load_libraries()
        workspace = self._store.workspace
        if len(batch := workspace.batches().query("QUASARS > 0")[:1]):
            from fiberscope.quasars.continua import continua

            with suppress(InputError):  # the page that needs the model will say what is wrong
                continua(workspace, workspace.table(batch, where="MODEL IS NOT NULL")[:1])
        gc.freeze()  # or every full collection, which stops all pages, walks these libraries
        workspace.update_index()  # for results of an earlier release, or a deleted cache
