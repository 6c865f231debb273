"""What the parts of the Campaigns screen share: their styles, and how an action is run."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any

import panel as pn

from fiberscope.dashboard.runtime.markup import asset, html, render
from fiberscope.errors import InputError

_log = logging.getLogger(__name__)
_STYLES = str(asset("campaigns/campaigns.css"))


def styled(*classes: str) -> dict[str, Any]:
    """The options that give a component these classes of campaigns.css."""
    return {"css_classes": list(classes), "stylesheets": [_STYLES], "margin": 0}


def group(classes: str, *parts: Any, visible: bool = True) -> pn.Column:
    """A container that the style sheet lays out."""
    return pn.Column(
        *parts, visible=visible, sizing_mode="stretch_width", **styled(*classes.split())
    )


def text(template: str = "", *classes: str, **values: Any) -> pn.pane.HTML:
    pane = html(template, **values)
    pane.param.update(**styled(*classes))
    return pane


def button(label: str, *classes: str, **options: Any) -> pn.widgets.Button:
    return pn.widgets.Button(label=label, **styled(*classes), **options)


def navigator() -> pn.widgets.TextInput:
    """Unseen. Setting its value sends the browser to that address."""
    address = pn.widgets.TextInput(visible=False)
    address.jscallback(value="location.assign(cb_obj.value)")
    return address


class Outcome:
    """A line that says what came of an action, which runs off the event loop."""

    def __init__(self) -> None:
        self.pane = text("", "outcome")
        self.say("")

    def say(self, words: str, role: str = "status") -> None:
        line = '<div class="banner {{ role }}" role="{{ role }}">{{ words }}</div>'
        self.pane.param.update(
            object=str(render(line, role=role, words=words)), visible=bool(words)
        )

    async def run(self, work: Callable[[], Any]) -> Any:
        """What `work` returns; None if it failed, and then the line says why."""
        try:
            return await asyncio.to_thread(work)
        except InputError as error:
            self.say(str(error), "alert")
        except Exception:
            _log.exception("The Campaigns screen failed")
            self.say("Something went wrong; the server's log has the details.", "alert")
        return None

    def on_click(
        self, control: pn.widgets.Button, work: Callable[[], Any], then: Callable[[Any], Awaitable]
    ) -> None:
        """Have a button do `work`, once however often it is clicked, and pass on its result."""

        async def clicked(_event: Any) -> None:
            if control.loading:
                return
            self.say("")
            with control.param.update(loading=True):
                result = await self.run(work)
            if result is not None:  # last, as it may send the browser elsewhere
                await then(result)

        control.on_click(clicked)
