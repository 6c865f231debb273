"""Keeps a page in step with its state.

What must appear together is drawn at once. Other threads draw the slow views, and the next
spectrum, which is sent to the page before it is asked for.
"""

import logging
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace

from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.inspect.view import Part, View
from fiberscope.dashboard.runtime.bridge import Bridge, Update
from fiberscope.dashboard.runtime.markup import notice, render
from fiberscope.errors import InputError
from fiberscope.spectra import Observation

_log = logging.getLogger(__name__)
_DRAWING = 0.04  # seconds left to a browser that shares the server's few cores
_TURNING = 0.025  # likewise, to show a spectrum that it has drawn ahead
_FOREMOST = "spectrum", "label"  # the areas that change together with the spectrum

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


def explain(error: Exception) -> str:
    """For the page. An error that is not the user's goes to the log instead."""
    if isinstance(error, InputError):
        return str(error)
    _log.error("A dashboard action failed", exc_info=error)
    return "Something went wrong; the server's log has the details. Reload to go on."


class Drawing:
    """The views of one page, and what it shows of each.

    Attributes:
        tabs: By area, the views that take turns in it.
    """

    def __init__(self, views: Sequence[View], bridge: Bridge) -> None:
        self._bridge = bridge
        self._parts = [part for view in views for part in view.parts]
        self.tabs: dict[str, list[View]] = {}
        for view in views:
            if view.tab:
                self.tabs.setdefault(view.area, []).append(view)
        self._shown: Observation | None = None
        self._chrome: dict[str, str] = {}
        self._under_way: list[Future] = []
        self._sent_ahead: dict[Part, Update] = {}
        self._sending = threading.Lock()
        self._helpers = ThreadPoolExecutor(3, "views")

    def close(self) -> None:
        self._helpers.shutdown(wait=False, cancel_futures=True)

    def _active(self, state: State) -> list[Part]:
        """The parts of the views that are not behind a tab."""
        front = [self._front(state, area) for area in self.tabs]
        return [part for part in self._parts if not part.view.tab or part.view in front]

    def _front(self, state: State, area: str) -> View:
        views = self.tabs[area]
        return next((view for view in views if view.name == state[area]), views[0])

    def redraw(self, state: State, update: Update) -> None:
        """Add what `state` changes to `update` and send it; slow parts follow by themselves."""
        update.query, self._shown = state.query, state.current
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
        for area, views in self.tabs.items():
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
            return Update(html={part.view.name: notice("This cannot be shown", explain(error))})

    def _finish(self, part: Part, state: State) -> None:
        key, update = part.key(state), Update(busy={part.view.name: False})
        with part.drawing:
            if part.wanted != key:
                return
            update.add(self._drawn(part, state))
        with self._sending:
            if part.wanted in (key, None):
                self._bridge.send(update)

    def prepare(self, ahead: State) -> None:
        """Draw a state that is likely to come, unless the user gets there first."""
        self._helpers.submit(self._prepare, self._shown, ahead)

    def _prepare(self, shown: Observation | None, ahead: State) -> None:
        wait(self._under_way, timeout=0.5)  # what is on screen comes first
        time.sleep(_DRAWING)
        parts = sorted(self._active(ahead), key=lambda part: part.slow)
        for view in dict.fromkeys(part.view for part in parts):
            if shown is not None and self._shown != shown:
                return
            with suppress(InputError):  # it will be shown if that state does come
                view.prepare(ahead)
                if shown not in (None, ahead.current) and (twin := view.twin(ahead)):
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
        update, self._sent_ahead = Update(turn=True, query=state.query), {}
        for part in self._parts:
            if part.view.area in _FOREMOST and part.key(state) != part.wanted:
                part.wanted = part.key(state)
                update.add(
                    replace(sent[part], models=[]) if part in sent else self._drawn(part, state)
                )
        self._bridge.send(update)
        time.sleep(_TURNING)
