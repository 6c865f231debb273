"""The dashboard's pages, by URL."""

import gc
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from fiberscope.dashboard.campaigns import page as campaigns_page
from fiberscope.dashboard.inspect import page as inspect_page
from fiberscope.dashboard.inspect import quasars_page, raster
from fiberscope.dashboard.runtime.markup import html, notice
from fiberscope.dashboard.runtime.session import Session
from fiberscope.dashboard.runtime.shell import PAGES, show
from fiberscope.dashboard.survey import page as survey_page
from fiberscope.errors import InputError
from fiberscope.labels.store import LabelStore
from fiberscope.viewing.geometry import inside
from fiberscope.workspace import Workspace

_BUILDERS: dict[str, Callable[[Session], Any]] = {
    "survey": survey_page.page,
    "inspect": inspect_page.page,
    "quasars": quasars_page.page,
    "campaigns": campaigns_page.page,
}


def routes(store: LabelStore) -> dict[str, Callable[[], Any]]:
    """What `panel.serve` needs to serve a store's labels and its workspace."""
    workspace = store.workspace

    def route(name: str) -> Callable[[], None]:
        def build() -> None:
            session = Session.of_request(workspace, store)
            try:
                content = _BUILDERS[name](session)
            except InputError as error:
                content = html("{{ text }}", text=notice("This page cannot open", str(error)))
            show(session, name, content)

        return build

    pages = {"/": route("inspect")} | {f"/{name}": route(name) for name in PAGES}
    # Each frame of a reply waits this long for a busy thread to yield; the default is 5 ms.
    sys.setswitchinterval(0.0005)
    threading.Thread(target=_warm_up, args=[workspace], daemon=True).start()
    return pages


def _warm_up(workspace: Workspace) -> None:
    """Do the slow imports and compiling while the user is still opening the browser."""
    raster.warm_up()
    inside(np.zeros(1), np.zeros(1), np.zeros((3, 2)))
    if len(batch := workspace.batches().query("QUASARS > 0")[:1]):
        from fiberscope.quasars.continua import continua

        with suppress(InputError):  # the page that needs the model will say what is wrong
            continua(workspace, workspace.table(batch, where="MODEL IS NOT NULL")[:1])
    gc.freeze()  # or every full collection, which stops all pages, walks these libraries
