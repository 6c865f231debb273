"""Spectra to compare with the one on screen. A click lays one over it."""

from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from fiberscope.dashboard.inspect.navigator import Navigator, from_token, token
from fiberscope.dashboard.inspect.queues import batch_points
from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.inspect.view import View, draws
from fiberscope.dashboard.inspect.views.thumbnail import sketch, thumbnail
from fiberscope.dashboard.runtime.bridge import Update
from fiberscope.dashboard.runtime.markup import notice
from fiberscope.dashboard.runtime.spectrum_cache import LoadedSpectrum
from fiberscope.errors import InputError
from fiberscope.io.exposures import read_exposures
from fiberscope.labels.label import observations_of
from fiberscope.spectra import KEY, Arm, Observation, Spectra

_SHOWN = 10

_TEMPLATE = """
<ul class="thumbnails" aria-label="{{ title }}" data-keys="Compare">
{% for card in cards %}
<li><button class="thumbnail" data-action="overlay" data-overlay="{{ card.name }}"
  aria-pressed="{{ (card.name == overlay) | lower }}"
  title="Lay over the spectrum: {{ card.hint }}">
  {{ card.sketch }}<span>{{ card.caption }}</span></button>
  {% if card.opens %}<button class="quiet open" data-action="show" data-spectrum="{{ card.name }}"
    aria-label="Open {{ card.hint }}" title="Open this spectrum">↗</button>{% endif %}</li>
{% endfor %}
<li hidden><button data-action="overlay" data-overlay="{{ following }}" data-key="O"
  title="Lay the next of these over the spectrum"></button></li>
</ul>
"""


class Card(NamedTuple):
    """`name` is an observation's token, or an exposure's number."""

    name: str
    sketch: Markup
    caption: str
    hint: str
    opens: bool


def overlay_of(navigator: Navigator, spectrum: LoadedSpectrum, name: str) -> Arm | None:
    """The pixels of the card called `name`; None if there is no such spectrum."""
    try:
        if name.isdecimal():
            return _exposures(spectrum)[int(name)].merged()
        other = navigator.spectra.get(from_token(name))
    except (InputError, IndexError, TypeError, ValueError):
        return None
    return None if other.spectra is None else other.merged


def _exposures(spectrum: LoadedSpectrum) -> list[Spectra]:
    if "exposures" not in spectrum.extras:
        assert spectrum.workspace is not None
        coadd = spectrum.workspace.source(spectrum.row)
        spectrum.extras["exposures"] = read_exposures(coadd, spectrum.observation.targetid)
    return spectrum.extras["exposures"]


class _Comparison(View):
    area = "beside"
    nothing: str

    def cards(self, spectrum: LoadedSpectrum) -> list[Card]:
        raise NotImplementedError

    def on_overlay(self, state: State, overlay: str) -> State:
        return self.navigator.change(state, overlay="" if overlay == state["overlay"] else overlay)

    @draws("current", "overlay", slow=True)
    def thumbnails(self, state: State) -> Update:
        spectrum = self.navigator.spectrum(state)
        if spectrum is None or spectrum.spectra is None:
            return self.fill("")
        try:
            cards, why = self.cards(spectrum), self.nothing
        except InputError as error:
            cards, why = [], str(error)
        if not cards:
            return Update(html={self.name: notice("None to compare", why)})
        names = ["", *(card.name for card in cards), ""]
        following = names[
            names.index(str(state["overlay"])) + 1 if state["overlay"] in names else 1
        ]
        return self.fill(
            _TEMPLATE, title=self.tab, cards=cards, overlay=state["overlay"], following=following
        )

    def _cards(self, observations: list[Observation], caption: str) -> list[Card]:
        """`caption` is a format of stored columns."""
        return [
            Card(
                token(other.observation),
                thumbnail(other),
                caption.format_map({k: "" if v is None else v for k, v in other.row.items()})
                if other.row
                else "",
                f"TARGETID {other.observation.targetid} in {other.observation.batch}",
                opens=not self.navigator.campaign,
            )
            for other in self.navigator.spectra.get_many(observations)
        ]


class Neighbours(_Comparison):
    name = "neighbours"
    tab = "Neighbouring fibers"
    nothing = "The file names no fiber, or no other fiber of this petal was scanned."

    def cards(self, spectrum: LoadedSpectrum) -> list[Card]:
        if spectrum.get("FIBER") is None:
            return []
        batch = batch_points(self.navigator.workspace, *spectrum.observation[:2])
        offset = batch.numbers("FIBER") - spectrum.get("FIBER")
        beside = np.isfinite(offset) & (offset != 0)
        for name in ("PETAL", "TILEID", "EXPID"):
            if spectrum.get(name) is not None:
                beside &= (batch.column(name) == spectrum.get(name)).to_numpy(bool, na_value=False)
        rows = np.flatnonzero(beside)
        rows = rows[np.argsort(np.abs(offset[rows]), kind="stable")[:_SHOWN]]
        return self._cards(batch.observations(rows[np.argsort(offset[rows])]), "Fiber {FIBER}")


class Similar(_Comparison):
    name = "similar"
    tab = "Most similar"
    nothing = "This batch holds no other spectrum."

    def cards(self, spectrum: LoadedSpectrum) -> list[Card]:
        rows = spectrum.get("SIMILAR")
        batch = batch_points(self.navigator.workspace, *spectrum.observation[:2])
        return self._cards(
            batch.observations([] if rows is None else rows), "{SPECTYPE}, fiber {FIBER}"
        )


class Observations(_Comparison):
    name = "observations"
    tab = "Other observations"
    nothing = "No other scanned batch holds this target."

    def cards(self, spectrum: LoadedSpectrum) -> list[Card]:
        found = observations_of(self.navigator.workspace.find([spectrum.observation.targetid], KEY))
        others = [each for each in found if each != spectrum.observation]
        return self._cards(others[-4 * _SHOWN :], "{BATCH} {EXPID} {PRODUCTION}")


class Exposures(_Comparison):
    name = "exposures"
    tab = "Exposures"
    nothing = "The files of single exposures do not hold this target."

    def cards(self, spectrum: LoadedSpectrum) -> list[Card]:
        cards = []
        for number, exposure in enumerate(_exposures(spectrum)):
            [row] = exposure.targets.to_dict("records")
            caption = (
                f"{row.get('EXPID', number + 1)}{' flagged' if row.get('FIBERSTATUS') else ''}"
            )
            hint = f"exposure {caption}, night {row.get('NIGHT', 'unknown')}"
            drawing = sketch(exposure.merged())
            cards.append(Card(str(number), drawing, caption, hint, opens=False))
        return cards
