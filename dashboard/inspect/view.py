"""What a piece of the Inspect and Quasars screens is made of."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import cycle
from typing import Any, ClassVar, TypeVar

from bokeh.model import Model
from bokeh.models import BoxZoomTool, ColumnDataSource, Plot, WheelZoomTool

from fiberscope.dashboard.inspect.navigator import Navigator
from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.runtime.bridge import Update
from fiberscope.dashboard.runtime.markup import render
from fiberscope.dashboard.runtime.theme import Theme
from fiberscope.labels.schemes import Scheme

_KEPT = 3  # the spectrum on screen, the next and the last
_MARKERS = "triangle", "square", "inverted_triangle", "star", "plus", "hex"  # for each class

Draw = TypeVar("Draw", bound=Callable[..., Update])


def draws(*inputs: str, using: tuple[str, ...] = (), slow: bool = False) -> Callable[[Draw], Draw]:
    """Mark a view's method as drawing a `State`. It runs again when one of `inputs` changes.

    Args:
        inputs: Attributes of the state, or options in its URL.
        using: Others that it reads, though a change in them alone should not redraw it.
        slow: Never keep the rest of the page waiting for this; dim the view until it is ready.
    """

    def mark(method: Draw) -> Draw:
        vars(method).update(inputs=inputs, using=using, slow=slow)
        return method

    return mark


class View:
    """A piece of the screen. Methods marked `draws` draw it; `on_NAME` handles the action NAME.

    An action's method takes the state and the action's arguments, and returns the next state.
    Both kinds run off the server's event loop, and neither changes a Bokeh model itself.

    Attributes:
        name: Of the view's slot in the page, and its element's id.
        area: The card that holds it; see `inspect.html`.
        tab: Its title, if it takes turns with the card's other views.
        frame: Its fixed HTML. `data-slot` takes an update's HTML and `data-root` a figure.
        patience: Seconds that its slow parts wait, in case the user moves on at once.
        figures: Its Bokeh figures, by `data-root`.
    """

    name: ClassVar[str]
    area: ClassVar[str]
    tab: ClassVar[str] = ""
    patience: float = 0.0
    frame: ClassVar[str] = '<div data-slot="{{ name }}"></div>'

    def __init__(self, navigator: Navigator) -> None:
        self.navigator = navigator
        self.theme = navigator.session.theme
        self.figures: dict[str, Plot] = {}

    def fill(self, template: str, /, **values: Any) -> Update:
        """The update that puts a filled-in template in this view's slot."""
        return Update(html={self.name: render(template, **values)})

    def paint(self, verdict: str | None) -> str:
        return paint(self.navigator.scheme, self.theme, verdict)

    def is_ready(self, state: State) -> bool:
        """Whether the slow parts would be quick this time."""
        return False

    def prepare(self, state: State) -> None:
        """Read ahead, in idle time, whatever a state that is likely to come will need."""
        for part in self.parts:
            if "current" in part.inputs and "labels" not in part.inputs:
                part.result(state)

    def twin(self, state: State) -> str:
        """A copy of its figure, if the page should draw that likely state in one ahead of time."""
        return ""

    @cached_property
    def parts(self) -> list["Part"]:
        methods = (getattr(self, name) for name in dir(type(self)) if name != "parts")
        return [Part(self, m, m.inputs, m.using, m.slow) for m in methods if hasattr(m, "inputs")]


@dataclass(eq=False)
class Part:
    """One `draws` method, with its last few results.

    Attributes:
        wanted: The inputs that the page shows, or is waiting for.
    """

    view: View
    draw: Callable[[State], Update]
    inputs: tuple[str, ...]
    using: tuple[str, ...]
    slow: bool
    wanted: Hashable = None
    results: dict[Hashable, Update] = field(default_factory=dict)
    drawing: threading.RLock = field(default_factory=threading.RLock)

    def key(self, state: State) -> Hashable:
        return state.revision, *(state[name] for name in self.inputs)

    def known(self, state: State) -> Update | None:
        """The result, if it is at hand."""
        return self.results.get(self._reads(state))

    def _reads(self, state: State) -> Hashable:
        return self.key(state), *(state[name] for name in self.using)

    def result(self, state: State) -> Update:
        if (known := self.known(state)) is not None:
            return known
        key = self._reads(state)
        with self.drawing:
            if key not in self.results:
                self.results = dict([*self.results.items(), (key, self.draw(state))][-_KEPT:])
            return self.results[key]


def paint(scheme: Scheme, theme: Theme, verdict: str | None) -> str:
    """The colour of a class."""
    colour = next((each.colour for each in scheme.buttons if each.name == verdict), "muted")
    return getattr(theme, colour, colour)


def marker(scheme: Scheme, verdict: str) -> str:
    """The shape of a class on the map."""
    return dict(zip(scheme.names, cycle(_MARKERS))).get(verdict, "diamond")


def source(*columns: str, name: str | None = None) -> ColumnDataSource:
    """An empty source, for updates to fill."""
    return ColumnDataSource({column: [] for column in columns}, syncable=False, name=name)


def add_zoom(plot: Plot) -> None:
    """Scrolling zooms along the wavelengths, and dragging zooms to a box."""
    wheel, box = WheelZoomTool(dimensions="width", maintain_focus=False), BoxZoomTool()
    plot.add_tools(wheel, box)
    plot.toolbar.update(active_scroll=wheel, active_drag=box)


def lightened(plot: Plot) -> Plot:
    """`plot` without its glyphs for selecting and muting, which would be half of its work."""
    for renderer in plot.renderers:
        renderer.update(selection_glyph=None, nonselection_glyph=None, muted_glyph=None)
    return plot


def limits(axis_range: Any, start: float, end: float) -> tuple[Model, dict[str, Any]]:
    """An entry of `Update.models` that sets a range."""
    return axis_range, {"start": float(start), "end": float(end)}
