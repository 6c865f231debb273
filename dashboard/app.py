"""The dashboard's pages, by URL."""

import importlib
from collections.abc import Callable

import panel as pn

from fiberscope.dashboard.markup import notice
from fiberscope.dashboard.shell import PAGES, shell
from fiberscope.dashboard.state import Session
from fiberscope.errors import InputError
from fiberscope.inspection.store import LabelStore
from fiberscope.workspace import Workspace


def routes(workspace: Workspace) -> dict[str, Callable[[], pn.Template]]:
    """What `panel.serve` needs to serve `workspace`."""
    store = LabelStore(workspace)

    def route(name: str) -> Callable[[], pn.Template]:
        def build() -> pn.Template:
            session = Session.of_request(workspace, store)
            try:
                module = importlib.import_module(f"fiberscope.dashboard.pages.{name}")
                content = module.page(session)
            except InputError as error:
                content = pn.pane.HTML(str(notice("This page cannot open", str(error))))
            return shell(session, name, content)

        return build

    return {"/": route("inspect")} | {f"/{name}": route(name) for name in PAGES}
