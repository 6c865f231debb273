"""Runs a screen of views: takes the page's actions in order, and redraws what they change.

The event loop only passes messages. One thread acts and draws what must appear together; others
draw the slow views, and the next spectrum before it is asked for.
"""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import panel as pn

from fiberscope.dashboard.inspect.labelling import Labelling, Shown
from fiberscope.dashboard.inspect.navigator import Elsewhere, Navigator
from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.inspect.view import Part, View
from fiberscope.dashboard.runtime.bridge import Bridge, Update
from fiberscope.dashboard.runtime.markup import asset, notice, render
from fiberscope.dashboard.runtime.shell import Layout
from fiberscope.errors import InputError

_log = logging.getLogger(__name__)
_DRAWING = 0.04  # seconds left to a browser that shares the server's few cores
_TURNING = 0.025  # likewise, to show a spectrum that it has drawn ahead
_FOREMOST = "spectrum", "label"  # the areas that change together with the spectrum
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

_TABS = """
{% for view in views %}
<button role="tab" aria-selected="{{ (view is sameas(active)) | lower }}" data-action="set"
  data-{{ view.area }}="{{ view.name }}">{{ view.tab }}</button>
{% endfor %}
<button hidden data-action="set" data-{{ active.area }}="{{ following.name }}"
  data-key="m"
  title="Next tab: {{ views | map(attribute='tab') | join(', ') }}"></button>
<button class="quiet icon enlarge" data-action="set" data-enlarge="{{ '' if large else '1' }}"
  data-key="*" aria-label="Enlarge" aria-pressed="{{ large | lower }}"
  title="Enlarge this panel, or shrink it">⤢</button>
"""
_PROBLEM = """
{% if problem %}<div class="banner problem" role="alert">{{ problem }}
<button class="quiet" data-action="dismiss">Dismiss</button></div>{% endif %}
"""


def _explain(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    _log.error("A dashboard action failed", exc_info=error)
    return "Something went wrong; the server's log has the details. Reload to go on."


class Screen:
    """One open Inspect or Quasars page."""

    def __init__(self, navigator: Navigator, views: Sequence[type[View]]) -> None:
        self._navigator = navigator
        self._labelling = Labelling(navigator)
        self._views = [view(navigator) for view in views]
        self._parts = [part for view in self._views for part in view.parts]
        self._tabs: dict[str, list[View]] = {}
        for view in self._views:
            if view.tab:
                self._tabs.setdefault(view.area, []).append(view)
        self._state = navigator.blank()
        self._chrome: dict[str, str] = {}
        self._under_way: list[Future] = []
        self._sent_ahead: dict[Part, Update] = {}
        self._sending = threading.Lock()
        self._actor = ThreadPoolExecutor(1, "screen")
        self._helpers = ThreadPoolExecutor(3, "views")
        assert pn.state.curdoc is not None
        self._bridge = Bridge(pn.state.curdoc, partial(self._actor.submit, self._handle))
        pn.state.on_session_destroyed(self._close)
        self._actor.submit(self._open)  # while the browser loads its scripts

    def layout(self) -> Layout:
        frames = {view: render(view.frame, name=view.name) for view in self._views}
        body = render(
            asset("inspect/inspect.html"), frames=frames, tabs=self._tabs, navigator=self._navigator
        )
        roots: dict[str, Any] = {"bridge": self._bridge.model}
        for view in self._views:
            roots |= view.figures
            for plot in view.figures.values():
                for renderer in plot.renderers:  # never used, and half of the page's models
                    renderer.update(nonselection_glyph=None, muted_glyph=None)
        return Layout(body, roots, _ASSETS)

    def _close(self, _context: Any) -> None:
        self._actor.shutdown(wait=False)
        self._helpers.shutdown(wait=False, cancel_futures=True)

    def _open(self) -> None:
        try:
            self._state = self._labelling.on_poll(self._state, None)
        except Exception as error:
            self._state = self._state.but(obstacle=_explain(error))
        self._helpers.submit(self._prepare, self._state, self._state)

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
            result = self._state.but(problem=_explain(error), status="")
        if isinstance(result, Update):
            reply = replace(result, answers=reply.answers, notes_saved=reply.notes_saved)
        else:
            self._state = result
        if message["action"] != "poll":
            for watch in WATCHERS:
                watch(self._state)
        try:
            self._redraw(self._state, reply)
        except Exception as error:  # the executor would keep it from the log
            _explain(error)
        if (self._state.current, self._state.queue) != (before.current, before.queue) or (
            message["action"] == "hello"
        ):
            self._helpers.submit(self._prepare, self._state, self._navigator.step(self._state, 1))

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

    def _active(self, state: State) -> list[Part]:
        """The parts of the views that are not behind a tab."""
        front = [self._front(state, area) for area in self._tabs]
        return [part for part in self._parts if not part.view.tab or part.view in front]

    def _front(self, state: State, area: str) -> View:
        views = self._tabs[area]
        return next((view for view in views if view.name == state[area]), views[0])

    def _redraw(self, state: State, update: Update) -> None:
        update.query = state.query
        later = []
        with self._sending:
            self._turn(state)
            self._draw_chrome(state, update)
            for part in self._active(state):
                key = part.key(state)
                if key == part.wanted:
                    continue
                part.wanted = key
                if part.slow and not part.known(state) and not part.view.is_ready(state):
                    later.append(part)
                else:
                    update.add(self._drawn(part, state))
                if part.slow:
                    update.busy[part.view.name] = part in later
            self._bridge.send(update)
        self._under_way = []
        for part in later:
            if part.view.patience:
                threading.Timer(part.view.patience, self._finish, [part, state]).start()
            else:
                self._under_way.append(self._helpers.submit(self._finish, part, state))

    def _draw_chrome(self, state: State, update: Update) -> None:
        chrome = {"problem": render(_PROBLEM, problem=state.problem or state.outage)}
        for area, views in self._tabs.items():
            active = self._front(state, area)
            following = views[(views.index(active) + 1) % len(views)]
            chrome[f"{area}-tabs"] = render(
                _TABS, views=views, active=active, following=following, large=bool(state["enlarge"])
            )
            update.hidden |= {view.name: view is not active for view in views}
        update.html |= {k: text for k, text in chrome.items() if text != self._chrome.get(k)}
        self._chrome = dict(chrome)

    def _drawn(self, part: Part, state: State) -> Update:
        try:
            return part.result(state)
        except Exception as error:
            part.wanted = None  # so the next action, or poll, tries again
            return Update(html={part.view.name: notice("This cannot be shown", _explain(error))})

    def _finish(self, part: Part, state: State) -> None:
        key, update = part.key(state), Update(busy={part.view.name: False})
        with part.drawing:
            if part.wanted != key:
                return
            update.add(self._drawn(part, state))
        with self._sending:
            if part.wanted in (key, None):
                self._bridge.send(update)

    def _prepare(self, now: State, ahead: State) -> None:
        """Draw a state that is likely to come, unless the user gets there first."""
        wait(self._under_way, timeout=0.5)  # what is on screen comes first
        time.sleep(_DRAWING)
        parts = sorted(self._active(ahead), key=lambda part: part.slow)
        for view in dict.fromkeys(part.view for part in parts):
            if self._state.current != now.current:
                return
            with suppress(InputError):  # it will be shown if that state does come
                view.prepare(ahead)
                if ahead.current != now.current and (twin := view.twin(ahead)):
                    self._send_ahead({part: part.result(ahead) for part in view.parts}, twin)

    def _send_ahead(self, drawn: dict[Part, Update], twin: str) -> None:
        models = [change for update in drawn.values() for change in update.models]
        with self._sending:
            self._sent_ahead = drawn
            self._bridge.send(Update(models=models, ahead=twin))

    def _turn(self, state: State) -> None:
        """If the page has this spectrum already, show it and its label before all else."""
        sent = self._sent_ahead
        if not sent or not all(
            part.known(state) is drawn and part.key(state) != part.wanted
            for part, drawn in sent.items()
        ):
            return
        update, self._sent_ahead = Update(turn=True), {}
        for part in self._parts:
            if part.view.area in _FOREMOST and part.key(state) != part.wanted:
                part.wanted = part.key(state)
                update.add(
                    replace(sent[part], models=[]) if part in sent else self._drawn(part, state)
                )
        self._bridge.send(update)
        time.sleep(_TURNING)
