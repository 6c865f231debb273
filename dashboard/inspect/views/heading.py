"""Which spectrum this is, what the pipeline and the scan say of it, and links to the archives."""

import math

from fiberscope.columns import COLUMNS, withhold
from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.inspect.view import View, draws
from fiberscope.dashboard.runtime.bridge import Update
from fiberscope.dashboard.runtime.spectrum_cache import LoadedSpectrum
from fiberscope.spectra import KEY
from fiberscope.viewing.bits import bit_names, magnitude, target_classes
from fiberscope.workspace.lists import Lists

_TEMPLATE = """
{% if spectrum %}
{% set id = spectrum.observation.targetid %}
<div class="bar names {{ 'quasar' if spectrum.get('MODEL') }}" data-keys="Spectrum">
  <h1 id="targetid" aria-label="TARGETID {{ id }}" title="TARGETID"
    class="{{ 'invented' if spectrum.called != id }}">{{ id }}</h1>
  {% if spectrum.get("NAME") %}<strong class="name">{{ spectrum.get("NAME") }}</strong>{% endif %}
  <strong>{{ fit }}</strong>
  <span class="muted place">{{ place }}</span>
  <span class="grow"></span>
  <span class="muted">{{ scores }}</span>
  <button class="quiet" popovertarget="details" data-key="#"
    title="Details of this spectrum, and links to the archives">Details ▾</button>
  <div id="details" class="menu" popover role="dialog" aria-label="Details">
    <dl>
      {% for title, text in facts.items() %}<dt>{{ title }}</dt><dd>{{ text }}</dd>{% endfor %}
    </dl>
    {% for title, address, key in links %}
    <a href="{{ address }}" target="_blank" rel="noopener noreferrer" title="Open in {{ title }}"
      {% if key %}data-key="{{ key }}"{% endif %}>{{ title }} ↗</a>
    {% endfor %}
    {% if position %}
    <button role="menuitem" data-action="cutout" data-key="G" aria-pressed="{{ cutout | lower }}"
      title="Sky image, loaded from legacysurvey.org">Sky image</button>
    {% endif %}
  </div>
</div>
<div class="finding" data-keys="Spectrum">
  <button hidden data-action="zoom" data-to="suspect" data-key="f"
    title="Zoom to the suspect region"></button>
  {% if spectrum.get("CANDIDATE") %}
  <button class="kind" data-action="zoom" data-to="suspect"
    title="Zoom to it (F)">{{ (spectrum.get("KIND") or "candidate") | replace("_", " ") }}
    {% if spectrum.get("WAVE_MIN") is not none %}
    <span>{{ "%.0f–%.0f Å" % (spectrum.get("WAVE_MIN"), spectrum.get("WAVE_MAX")) }}</span>
    {% endif %}</button>
  <span>{{ spectrum.get("REASON") or "" }}</span>
  {% elif spectrum.hidden %}
  <span class="muted">What the scan made of it is hidden until the campaign is unblinded.</span>
  {% elif spectrum.get("CANDIDATE") is not none %}<span class="muted">Not a candidate</span>
  {% endif %}
  {% for text in warnings %}<span class="chip warning">{{ text }}</span> {% endfor %}
  {% for title, text in own %}
  <span class="chip own">{{ title }} <b>{{ text | truncate(60) }}</b></span>
  {% endfor %}
</div>
{% if cutout and position %}
<img class="cutout" alt="Legacy Survey image, 34″ wide; it needs the internet"
  id="cutout{{ id }}" src="{{ cutouts }}?{{ position }}&amp;{{ scale }}">
{% endif %}
{% endif %}
"""
_LEGACY = "https://www.legacysurvey.org/viewer/"
_OWN = 3  # of a list's columns stand above the spectrum; Details has all
_FACTS = {
    **dict.fromkeys(["PRODUCTION", "BATCH", "NIGHT", "EXPID", "TILEID", "PETAL", "FIBER"], "{}"),
    **dict.fromkeys(["SURVEY", "PROGRAM", "ZWARN", "FIBERSTATUS"], "{}"),
    **{"SNR": "{:.1f}", "DELTACHI2": "{:,.0f}", "RA": "{:.6f}", "DEC": "{:.6f}"},
}


class Heading(View):
    name = "heading"
    area = "spectrum"

    def on_cutout(self, state: State) -> State:
        return state.but(cutout=not state.cutout)

    @draws("current", "cutout", "list")
    def heading(self, state: State) -> Update:
        if (spectrum := self.navigator.spectrum(state)) is None:
            return self.fill(_TEMPLATE, spectrum=None)
        own = _own_columns(spectrum, Lists(self.navigator.workspace), state.options.get("list"))
        ra, dec = spectrum.get("RA"), spectrum.get("DEC")
        position = None if None in (ra, dec) else f"ra={ra:.6f}&dec={dec:.6f}"
        archives = spectrum.instrument.links(spectrum.row)
        links = [(*link, "" if number else "U") for number, link in enumerate(archives)]
        if position:
            viewer = f"{_LEGACY}?{position}&zoom=14&layer=ls-dr9&mark={ra:.6f},{dec:.6f}"
            links.append(("Legacy Survey", viewer, "V"))
        return self.fill(
            _TEMPLATE,
            spectrum=spectrum,
            fit=_join(_each(spectrum, SPECTYPE="{}", SUBTYPE="{}", Z="z = {:z.4f}"), " ")
            or "No redshift",
            warnings=_warnings(spectrum),
            place=_place(spectrum),
            facts=_facts(spectrum) | own,
            own=list(own.items())[:_OWN] if state["list"] else [],
            scores=_scores(spectrum),
            links=links,
            position=position,
            cutout=state.cutout,
            cutouts=f"{_LEGACY}jpeg-cutout",
            scale="layer=ls-dr10&pixscale=0.262&size=128",
        )


def _each(spectrum: LoadedSpectrum, **formats: str) -> list[str]:
    """The columns that have a value, formatted."""
    values = {name: spectrum.get(name) for name in formats}
    return [formats[name].format(v) for name, v in values.items() if v not in (None, "")]


def _join(parts: list[str], between: str = " · ") -> str:
    return between.join(filter(None, parts))


def _warnings(spectrum: LoadedSpectrum) -> list[str]:
    warnings = [
        f"{title} {value}: {', '.join(bit_names(value, meanings))}"
        for title, value, meanings in (
            ("ZWARN", spectrum.get("ZWARN"), spectrum.instrument.zwarn_bits),
            ("Fiber status", spectrum.get("FIBERSTATUS"), spectrum.instrument.status_bits),
        )
        if value
    ]
    flags = {
        "Continuum not fitted": spectrum.get("FIT_OK") is False,
        "Fails the quality cuts: in no rate": spectrum.get("CUT"),
        "Noise estimated from the flux": spectrum.get("NOISE_ESTIMATED"),
    }
    return warnings + [text for text, raised in flags.items() if raised]


def _own_columns(spectrum: LoadedSpectrum, lists: Lists, name: str | None) -> dict[str, str]:
    """What the list of that name, or else any list, says of a target."""
    if not lists.names():
        return {}
    table = lists.rows(name) if name else lists.columns()
    rows = table[table["TARGETID"] == spectrum.observation.targetid][:1]
    # A list made from an export has the scores too.
    rows = withhold(rows, [spectrum.observation.targetid] * spectrum.hidden).dropna(axis=1)
    return {
        str(title): f"{value:.6g}" if isinstance(value, float) else str(value)
        for row in rows.drop(columns=KEY, errors="ignore").to_dict("records")
        for title, value in row.items()
    }


def _place(spectrum: LoadedSpectrum) -> str:
    tile = _each(spectrum, TILEID="Tile {}") or [spectrum.observation.batch]
    return _join([*tile, *_each(spectrum, PETAL="petal {}", FIBER="fiber {}", SNR="S/N {:.1f}")])


def _facts(spectrum: LoadedSpectrum) -> dict[str, str]:
    facts = {COLUMNS[n].label: _join(_each(spectrum, **{n: form})) for n, form in _FACTS.items()}
    bands = {band: spectrum.get(f"FLUX_{band.upper()}") for band in ("g", "r", "z", "W1", "W2")}
    magnitudes = {band: magnitude(flux or 0) for band, flux in bands.items()}
    known = [f"{band} {value:.1f}" for band, value in magnitudes.items() if not math.isnan(value)]
    classes = target_classes(spectrum.get("TARGET_BITS") or 0, spectrum.instrument)
    facts |= {"Targeted as": _join(classes, ", "), "Magnitudes": _join(known, ", ")}
    return {title: text for title, text in facts.items() if text}


def _scores(spectrum: LoadedSpectrum) -> str:
    quasar = _each(spectrum, BAL_PROBABILITY=f"{spectrum.get('BAL_TYPE') or 'BAL'} {{:.0%}}")
    if quasar:
        indices = _each(spectrum, BI="BI {:,.0f}", AI="AI {:,.0f}")
        missing = " and ".join(name for name in ("BI", "AI") if spectrum.get(name) is None)
        quasar += [f"{_join(indices)} {COLUMNS['AI'].unit}"] if indices else []
        quasar += [f"{missing} not measurable"] if missing else []
    group = _each(spectrum, FOF_SIZE="FoF group of {}") if spectrum.get("FOF_CANDIDATE") else []
    return _join([*quasar, *group, *_each(spectrum, SCORE="score {:.2f}")])
