"""The gallery: a window full of the queue's spectra, to be labelled together."""

from markupsafe import Markup

from fiberscope.dashboard.inspect.labelling import Labelling
from fiberscope.dashboard.inspect.navigator import from_token, token
from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.inspect.view import View, draws
from fiberscope.dashboard.inspect.views.thumbnail import thumbnail
from fiberscope.dashboard.runtime.bridge import Update
from fiberscope.dashboard.runtime.markup import render
from fiberscope.dashboard.runtime.spectrum_cache import LoadedSpectrum
from fiberscope.errors import InputError
from fiberscope.spectral_lines import lines

COLUMNS = {12: 3, 24: 4, 48: 6, 100: 10}  # by the number of spectra
_MARKED = "Lyα", "C IV", "Mg II", "[O II]", "Hβ", "Hα"

_FRAME = """
<span data-keys="Move"><button hidden data-gallery data-key="%"
  title="Gallery: see and label many at once"></button></span>
<dialog id="gallery-window" aria-label="Gallery" tabindex="-1">
  <div data-slot="gallery_bar"></div><div data-slot="gallery"></div>
</dialog>
"""
_BAR = """
<div class="bar">
  <strong>{{ ([first + 1, count] | min) | thousands }}–
    {{- ([first + size, count] | min) | thousands }} of {{ count | thousands }}</strong>
  <button class="quiet icon" data-action="gallery_page" data-by="-1" aria-label="Previous page"
    {{ "disabled" if not first }}>‹</button>
  <button class="quiet icon" data-action="gallery_page" data-by="1" aria-label="Next page"
    {{ "disabled" if first + size >= count }}>›</button>
  <select name="gallery" data-action="set" aria-label="Spectra on a page">
    {% for each in sizes %}
    <option value="{{ each }}" {{ "selected" if each == size }}>{{ each }} a page</option>
    {% endfor %}
  </select>
  <button class="quiet" data-action="set" data-gallery_frame="{{ '' if rest else 'rest' }}"
    aria-pressed="{{ rest | lower }}">Rest frame</button>
  <span class="grow {{ 'problem' if problem else 'muted' }}" role="status" aria-label="Status">
    {{ problem or status or "Click the exceptions, then label the rest." }}</span>
  <button class="quiet" data-action="undo">Undo</button>
  <button class="primary" popovertarget="label-rest">Label the rest…</button>
  <form id="label-rest" class="menu" popover aria-label="Label the rest">
    <label><span>The <output name="unmarked"></output> unmarked</span>
      <select name="verdict" required><option value="">Choose a class</option>
      {% for each in classes %}<option>{{ each.name }}</option>{% endfor %}</select></label>
    <label><span>The <output name="marked"></output> marked</span>
      <select name="exception"><option value="">No label yet</option>
      {% for each in classes %}<option>{{ each.name }}</option>{% endfor %}</select></label>
    <small>They count as inspected. Those that you have labelled already stay as they are.</small>
    <button class="primary">Confirm</button>
  </form>
  <button class="quiet icon" data-close aria-label="Close the gallery" title="Esc">✕</button>
</div>
"""
_GRID = """
<ul class="thumbnails" aria-label="Gallery" style="--columns: {{ columns }}; --rows: {{ rows }}">
{% for spectrum, id, drawing, caption, verdict, open in cards %}
<li><button class="thumbnail" data-spectrum="{{ spectrum }}" aria-label="TARGETID {{ id }}"
  title="{{ id }}" aria-pressed="false" {{ "disabled" if not open }}>{{ drawing }}
  <span>{{ caption }}</span>
  <b style="--verdict: {{ paint(verdict) }}">{{ verdict }}</b></button></li>
{% endfor %}
</ul>
<small>{{ axis }}</small>
"""
_AT_REST = """
<div class="at-rest">{% for place in marks %}<i style="left: {{ place }}%"></i>{% endfor %}
<div style="left: {{ left }}%; right: {{ right }}%">{{ drawing }}</div></div>
"""


class Gallery(View):
    name = "gallery"
    area = "list"
    frame = _FRAME

    def on_gallery(self, state: State, size: str) -> State:
        return self.navigator.change(state.but(status=""), gallery=size)

    def on_gallery_page(self, state: State, by: str) -> State:
        first, size = _page(state)
        return self.navigator.at(state.but(status=""), first + int(by) * size)

    def on_label_seen(self, state: State, verdicts: list[list[str]]) -> State:
        """Label the spectra that the page says were on it, and turn the page."""
        if state.unsaved:
            raise InputError(f"Not saved: {state.unsaved}. Mend or clear the notes to go on")
        navigator, seen = self.navigator, {from_token(each): name for each, name in verdicts}
        count = navigator.session.store.save_many(
            {each: name for each, name in seen.items() if not state.labels.verdict(each)},
            inspector=navigator.session.inspector,
            campaign=navigator.campaign.name if navigator.campaign else None,
            scheme=navigator.scheme.name,
        )
        state = state.but(labels=Labelling(navigator).read())
        if sum(_page(state)) < len(state.queue):
            state = self.on_gallery_page(state, "1")
        return state.but(status=f"Labelled {count} in the gallery")

    def is_ready(self, state: State) -> bool:
        return not state["gallery"]

    @draws("gallery", "gallery_frame", "queue", "position", "status", "problem", "outage")
    def bar(self, state: State) -> Update:
        first, size = _page(state)
        text = render(
            _BAR if state["gallery"] else "",
            first=first,
            size=size,
            sizes=COLUMNS,
            count=len(state.queue),
            rest=bool(state["gallery_frame"]),
            classes=self.navigator.scheme.buttons,
            status=state.status,
            problem=state.problem or state.outage,
        )
        return Update(html={"gallery_bar": text})

    @draws("gallery", "gallery_frame", "queue", "position", "labels", slow=True)
    def grid(self, state: State) -> Update:
        if not state["gallery"]:
            return self.fill("")
        first, size = _page(state)
        shown = state.points.observations(state.queue.rows[first : first + size])
        spectra = self.navigator.spectra.get_many(shown)
        drawings, axis = (_at_rest if state["gallery_frame"] else _as_observed)(spectra)
        cards = [
            (
                token(each.observation),
                each.observation.targetid,
                drawing,
                _caption(each),
                (verdict := state.labels.verdict(each.observation) or ""),
                each.spectra is not None and not verdict,  # what was not seen gets no label
            )
            for each, drawing in zip(spectra, drawings, strict=True)
        ]
        shape = {"columns": COLUMNS[size], "rows": size // COLUMNS[size]}
        return self.fill(_GRID, cards=cards, axis=axis, paint=self.paint, **shape)


def _page(state: State) -> tuple[int, int]:
    """The first position shown, and how many are."""
    asked = state.options.get("gallery", "")
    size = int(asked) if asked in map(str, COLUMNS) else 48
    return state.position - state.position % size, size


def _caption(spectrum: LoadedSpectrum) -> str:
    z = spectrum.get("Z")
    return f"{spectrum.get('SPECTYPE') or ''} {'no redshift' if z is None else f'z {z:z.2f}'}"


def _as_observed(spectra: list[LoadedSpectrum]) -> tuple[list[Markup], str]:
    return list(map(thumbnail, spectra)), "Observed wavelength, over each spectrum's whole range."


def _at_rest(spectra: list[LoadedSpectrum]) -> tuple[list[Markup], str]:
    """All on one axis, so that the same line is at the same place in each."""
    spans = {
        each: each.merged.wave[[0, -1]] / (1 + each.redshift()) for each in spectra if each.spectra
    }
    if not spans:
        return _as_observed(spectra)
    low, high = min(span[0] for span in spans.values()), max(span[1] for span in spans.values())

    def percent(wave: float) -> float:
        return round(100 * (wave - low) / (high - low), 2)

    marked = [line for line in lines("emission") if line.name in _MARKED and low < line.wave < high]
    drawings = [
        Markup(
            render(
                _AT_REST,
                drawing=thumbnail(each),
                marks=[percent(line.wave) for line in marked],
                left=percent(spans[each][0]),
                right=100 - percent(spans[each][1]),
            )
        )
        if each in spans
        else thumbnail(each)
        for each in spectra
    ]
    names = ", ".join(dict.fromkeys(line.name for line in marked))
    return drawings, f"Rest wavelength, {low:,.0f} to {high:,.0f} Å in each. Lines: {names}."
