"""Queues by likeness: more like this, from the whole workspace, and re-ranking for a class."""

from collections import Counter

from fiberscope.dashboard.inspect import options as url
from fiberscope.dashboard.inspect.kept_orders import keep
from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.inspect.view import View
from fiberscope.errors import InputError
from fiberscope.labels.label import key_frame
from fiberscope.selecting.similar import nearest

_COUNT = 200


class Alike(View):
    name = "alike"
    area = "list"
    frame = ""

    def on_alike(self, state: State, of: str = "spectrum") -> State:
        """Queue the most like this spectrum, or the most like any in the queue."""
        navigator, on_quasars = self.navigator, self.navigator.kind == "quasars"
        if state.current is None:
            raise InputError("Choose a spectrum first")
        examples = state.selected() if of == "queue" else key_frame([state.current])
        found, note = nearest(
            navigator.workspace,
            examples,
            _COUNT,
            by="quasar" if on_quasars else None,
            hidden=state.labels.blinding.scored,
        )
        if found.empty:
            raise InputError(f"There is nothing else to compare with. {note}")
        like = f"these {len(examples):,}" if of == "queue" else state.current.targetid
        name = keep(navigator.workspace, found)
        if on_quasars:  # whose map has every quasar already
            state = navigator.change(state, **dict.fromkeys(url.QUEUE, "") | {"nearest": name})
        else:
            state = navigator.visit(state, like=name)
        return state.but(status=f"The most like {like}, nearest first. {note}".strip())

    def on_rerank(self, state: State, by: str = "") -> State:
        """Order the queue by likeness to a class: by default the last asked for, or most given."""
        scheme = self.navigator.scheme
        given = Counter(label.verdict for label in state.labels.of.values())
        by = by or state.options.get("class") or max(scheme.quoted, key=given.__getitem__)
        if not any(given[name] for name in scheme.names):
            raise InputError(f"Label a few spectra first, {by} or not: they set the new order")
        asked = {"order": "labels", "class": by, "ranking": "", "sort": ""}
        return self.navigator.requeue(state.but(options=url.tidy({**state.options, **asked})))
