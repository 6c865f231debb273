"""The state of the Inspect and Quasars screens at one moment."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fiberscope.dashboard.inspect import options as url
from fiberscope.dashboard.inspect.options import Options
from fiberscope.dashboard.inspect.queues import Queue
from fiberscope.dashboard.runtime.layers import USUAL_LAYERS, USUAL_SMOOTHING
from fiberscope.errors import InputError
from fiberscope.labels.blinding import Blinding
from fiberscope.labels.label import Label
from fiberscope.labels.schemes import DEFAULT, Scheme
from fiberscope.labels.store import MAX_SELECTION
from fiberscope.scanning.progress import Progress
from fiberscope.spectra import Observation
from fiberscope.viewing.points import Points

PAGE = 12  # thumbnails


@dataclass(frozen=True, eq=False)
class Labels:
    """What the label store has for one inspector, as of its `version`.

    Attributes:
        of: Their own labels, in `scheme`.
        schemes: The names of all schemes.
        blinding: What campaigns hide from them.
        bulk_tags: Gives the tags that a spectrum got with a whole selection.
    """

    of: Mapping[Observation, Label] = field(default_factory=dict)
    version: int = 0
    blinding: Blinding = field(default_factory=Blinding)
    bulk_tags: Callable[[Observation], tuple[str, ...]] = lambda observation: ()
    scheme: Scheme = DEFAULT
    schemes: tuple[str, ...] = ()

    def verdict(self, observation: Observation | None) -> str | None:
        return label.verdict if observation and (label := self.of.get(observation)) else None


@dataclass(frozen=True)
class State:
    """Everything that is on screen. It never changes, so views can draw it on any thread.

    Attributes:
        options: Those of the URL, apart from the spectrum's name.
        position: The place in the queue.
        current: The spectrum shown: the one at `position`, unless the user has stepped aside.
        window: The map's x and y limits, if the user has moved them.
        pixels: The map's width and height, and the screen's pixel ratio.
        zoom: The wavelengths asked for (None for all), and a count of such requests.
        cutout: Whether to load the sky image. No URL can ask for it, as it comes from outside.
        left_out: A sentence on the batches that do not count here.
        progress: Of a scan that is running.
        scan_problems: What the scans behind this server could not use.
        basis: What the points and the queue were made from, to tell when they are out of date.
        revision: Grows when all that was drawn of the spectra is out of date.
        status: What was last confirmed.
        unsaved: Why the notes in the form are not saved.
        problem: Why the last action failed.
        outage: Why the label database does not answer.
        obstacle: Why the page could not open.
    """

    options: Options
    points: Points
    queue: Queue
    position: int = 0
    current: Observation | None = None
    labels: Labels = field(default_factory=Labels)
    window: tuple[float, ...] | None = None
    pixels: tuple[int, int, float] | None = None
    zoom: tuple[tuple[float, float] | None, int] = (None, 0)
    cutout: bool = False
    left_out: str = ""
    progress: Progress | None = None
    scan_problems: tuple[str, ...] = ()
    basis: Any = None
    revision: int = 0
    status: str = ""
    unsaved: str = ""
    problem: str = ""
    outage: str = ""
    obstacle: str = ""

    def but(self, **changes: Any) -> "State":
        return replace(self, **changes)

    def __getitem__(self, name: str) -> Hashable:
        """An attribute, or else an option ("" if it is not set)."""
        return getattr(self, name, self.options.get(name, ""))

    @property
    def layers(self) -> frozenset[str]:
        return frozenset(self.options.get("layers", USUAL_LAYERS).split(","))

    @property
    def inset(self) -> bool:
        return "inset" in self.layers

    @property
    def smoothing(self) -> float:
        chosen = url.number(self.options, "smooth", 0, 100)
        return USUAL_SMOOTHING if chosen is None else chosen

    @property
    def unmoved(self) -> bool:
        return self.window is None

    @property
    def labels_shown(self) -> Labels | None:
        """The labels, if they colour the map."""
        return self.labels if self.options.get("colour", "").upper() == "LABEL" else None

    @property
    def label(self) -> Label | None:
        return self.labels.of.get(self.current) if self.current else None

    @property
    def bulk_tags(self) -> tuple[str, ...]:
        return self.labels.bulk_tags(self.current) if self.current else ()

    @property
    def schemes(self) -> tuple[str, ...]:
        return self.labels.schemes

    @cached_property
    def page(self) -> tuple[Observation, ...]:
        """The queue's spectra whose thumbnails are shown."""
        first = self.position - self.position % PAGE
        return tuple(self.points.observations(self.queue.rows[first : first + PAGE]))

    @cached_property
    def in_queue(self) -> bool:
        here = self.queue.rows[self.position : self.position + 1]
        return [self.current] == self.points.observations(here)

    @property
    def choice(self) -> tuple[tuple[str, str], ...]:
        """The options that choose the map and the queue."""
        return tuple(pair for pair in self.options.items() if pair[0] in url.SOURCE + url.QUEUE)

    @property
    def query(self) -> str:
        options = dict(self.options)
        if self.current:
            production, batch, targetid, slot = self.current
            options |= {"targetid": str(targetid), "slot": str(slot)}
            if (production, batch) != (self["production"], self["batch"]):
                options |= {"in_batch": batch, "in_production": production}
        return url.query(options)

    def selected(self) -> pd.DataFrame:
        """The `KEY` columns of the whole queue."""
        if len(self.queue) > MAX_SELECTION:
            raise InputError(
                f"The selection has {len(self.queue):,} spectra; the limit is {MAX_SELECTION:,}"
            )
        return self.points.keys(self.queue.rows)

    def done(self) -> np.ndarray:
        """For each place in the queue, whether its spectrum has a verdict."""
        return self._among(each for each, label in self.labels.of.items() if label.verdict)

    def only_tagged(self) -> np.ndarray:
        """Likewise, whether it has tags of its own and no verdict."""
        labels = self.labels.of.items()
        return self._among(each for each, label in labels if label.tags and not label.verdict)

    def _among(self, observations: Iterable[Observation]) -> np.ndarray:
        marks = np.zeros(len(self.points), bool)
        rows = list(self.points.rows_of(observations).values())
        marks[rows] = True
        return marks[self.queue.rows] if rows else np.zeros(len(self.queue), bool)
