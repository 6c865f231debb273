"""The channel between a screen's Python and its page.

A spectrum's plot, heading and form change in one message, so the page never shows one spectrum's
plot under another's name.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from bokeh.document import Document
from bokeh.document.events import MessageSentEvent
from bokeh.model import Model
from bokeh.models import Spacer


@dataclass
class Update:
    """Changes to the page.

    Attributes:
        html: New contents, by the name in an element's `data-slot`.
        models: New property values for Bokeh models. They are set in the browser only, so views
            can be drawn on any thread.
        hidden: Whether to hide the element of each id.
        busy: Slots whose contents are out of date until a later update names them.
        query: The URL's query string.
        download: A file's name and bytes, to save.
        visit: A page to go to.
        answers: The number of the message from the page that this update answers.
        notes_saved: Whether the edits that came with that message are on disk.
        ahead: If set, `models` are not for now. The page keeps them, and draws them out of sight
            in this figure: see `ahead.js`.
        turn: Show the last that was sent ahead.
    """

    html: dict[str, str] = field(default_factory=dict)
    models: list[tuple[Model, dict[str, Any]]] = field(default_factory=list)
    hidden: dict[str, bool] = field(default_factory=dict)
    busy: dict[str, bool] = field(default_factory=dict)
    query: str | None = None
    download: tuple[str, bytes] | None = None
    visit: str | None = None
    answers: int | None = None
    notes_saved: bool = False
    ahead: str = ""
    turn: bool = False

    def add(self, other: "Update") -> None:
        """Take in what `other` draws."""
        self.html |= other.html
        self.models += other.models
        self.hidden |= other.hidden
        self.busy |= other.busy


def packed(arrays: Sequence[np.ndarray]) -> dict[str, Any]:
    """A source's column of arrays as one buffer, since each buffer costs two websocket frames."""
    joined = np.concatenate(arrays, dtype="f4", casting="same_kind")
    return {"packed": joined, "ends": np.cumsum([len(array) for array in arrays]).tolist()}


class Bridge:
    """Messages to and from `bridge.js`, over Bokeh's websocket.

    Args:
        document: The page's. `model` must be put in it.
        receive: Takes each message from the page, on the server's event loop.
    """

    def __init__(self, document: Document, receive: Callable[[dict[str, Any]], object]) -> None:
        self._document, self._receive = document, receive
        self.model = Spacer(name="bridge", width=0, height=0)
        self.model.on_change("tags", self._arrived)

    def send(self, update: Update) -> None:
        """From any thread."""
        html = {slot: str(text) for slot, text in update.html.items()}
        event = MessageSentEvent(self._document, "fiberscope", vars(update) | {"html": html})
        if self._document.session_context is not None:
            trigger = self._document.callbacks.trigger_on_change
            self._document.add_next_tick_callback(lambda: trigger(event))

    def _arrived(self, attr: str, old: list[str], new: list[str]) -> None:
        # A message is several small frames, and TCP would hold each until the last is acknowledged.
        context: Any = self._document.session_context
        for connection in context.session._subscribed_connections:
            if connection._socket.ws_connection:
                connection._socket.set_nodelay(True)
        self._receive(json.loads(new[0]))
