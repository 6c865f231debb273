"""The channel between a screen's Python and its page.

Everything that one action changes travels as one message, so the page never shows one spectrum's
plot under another's name.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from bokeh.model import Model
from panel.custom import JSComponent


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


class Bridge(JSComponent):
    """Hands Panel's message channel to `bridge.js`."""

    _esm = "export function render({ model }) { fiberscope.connect(model) }"

    def send(self, update: Update) -> None:
        html = {slot: str(text) for slot, text in update.html.items()}
        self._send_msg(vars(update) | {"html": html})
