"""Runs a screen of views: takes the page's actions in order, and has what they change redrawn.

The server's event loop only passes messages. Each page has one thread that acts.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import panel as pn

from fiberscope.dashboard.inspect.drawing import Drawing, explain
from fiberscope.dashboard.inspect.labelling import Labelling, Shown
from fiberscope.dashboard.inspect.navigator import Elsewhere, Navigator
from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.inspect.view import View, lightened
from fiberscope.dashboard.runtime.bridge import Bridge, Update
from fiberscope.dashboard.runtime.markup import asset, render
from fiberscope.dashboard.runtime.shell import Layout
from fiberscope.errors import InputError

_ASSETS = (
    "inspect/inspect.css",
    "inspect/views.css",
    "inspect/morph.js",
    "inspect/bridge.js",
    "inspect/ahead.js",
    "inspect/actions.js",
    "inspect/plots.js",
    "inspect/notes.js",
    "inspect/panels.js",
    "inspect/opening.js",
    "inspect/asking.css",
    "inspect/filter_box.js",
    "inspect/table.js",
    "inspect/gallery.js",
)

WATCHERS: list[Callable[[State], None]] = []  # told of each state that an action leads to


class Screen:
    """One open Inspect or Quasars page."""

    def __init__(self, navigator: Navigator, views: Sequence[type[View]]) -> None:
        self._navigator = navigator
        self._labelling = Labelling(navigator)
        self._state = navigator.blank()
        self._actor = ThreadPoolExecutor(1, "screen")
        self._actor.submit(self._open)  # while the page is built, and the browser loads it
        self._views = [view(navigator) for view in views]
        assert pn.state.curdoc is not None
        self._bridge = Bridge(pn.state.curdoc, lambda sent: self._actor.submit(self._handle, sent))
        self._drawing = Drawing(self._views, self._bridge)
        pn.state.on_session_destroyed(self._close)
        self._actor.submit(lambda: self._drawing.prepare(self._state))

    def layout(self) -> Layout:
        frames = {view: render(view.frame, name=view.name) for view in self._views}
        parts = {"frames": frames, "tabs": self._drawing.tabs, "navigator": self._navigator}
        body = render(asset("inspect/inspect.html"), **parts)
        roots: dict[str, Any] = {"bridge": self._bridge.model}
        for view in self._views:
            roots |= {name: lightened(plot) for name, plot in view.figures.items()}
        return Layout(body, roots, _ASSETS)

    def _close(self, _context: Any) -> None:
        self._actor.shutdown(wait=False)
        self._drawing.close()

    def _open(self) -> None:
        try:
            self._state = self._labelling.on_poll(self._state, None)
        except Exception as error:
            self._state = self._state.but(obstacle=explain(error))

    def _handle(self, message: dict[str, Any]) -> None:
        before, reply = self._state, Update(answers=message["number"])
        result: State | Update
        try:
            shown = Shown.of(message)
            self._state = self._labelling.keep_notes(self._state, shown)
            reply.notes_saved = not self._state.unsaved
            result = self._act(message["action"], dict(message["values"]), shown)
        except Elsewhere as elsewhere:
            result = Update(visit=str(elsewhere))
        except Exception as error:
            result = self._state.but(problem=explain(error), status="")
        if isinstance(result, Update):
            reply = replace(result, answers=reply.answers, notes_saved=reply.notes_saved)
        else:
            self._state = result
        if message["action"] != "poll":
            for watch in WATCHERS:
                watch(self._state)
        try:
            self._drawing.redraw(self._state, reply)
        except Exception as error:  # the executor would keep it from the log
            explain(error)
        if (self._state.current, self._state.queue) != (before.current, before.queue) or (
            message["action"] == "hello"
        ):
            self._drawing.prepare(self._navigator.step(self._state, 1))

    def _act(self, action: str, values: dict[str, Any], shown: Shown | None) -> State | Update:
        state = self._state
        if action in ("hello", "note"):
            return state
        if action not in ("poll", "window"):
            state = state.but(problem="")
        if handler := getattr(self._labelling, f"on_{action}", None):
            return handler(state, shown, **values)
        owner = next(o for o in [self._navigator, *self._views] if hasattr(o, f"on_{action}"))
        result = getattr(owner, f"on_{action}")(state, **values)
        leaves = isinstance(result, State) and result.current != state.current
        if leaves and state.unsaved:
            raise InputError(f"Not saved: {state.unsaved}. Mend or clear the notes to go on")
        return result
