"""Which spectrum this is, what the pipeline and the scan say of it, and links to the archives."""

import math
from urllib.parse import quote

from fiberscope.dashboard.inspect.spectrum_cache import LoadedSpectrum
from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.inspect.view import View, draws
from fiberscope.dashboard.runtime.bridge import Update
from fiberscope.viewing.bits import FIBERSTATUS, ZWARN, bit_names, magnitude, target_classes

_TEMPLATE = """
{% if spectrum %}
<div class="bar" data-keys="Spectrum">
  <small>TARGETID</small>
  <h1 id="targetid" aria-label="TARGETID {{ spectrum.observation.targetid }}">
    {{- spectrum.observation.targetid }}</h1>
  <strong>{{ fit }}</strong>
  {% for text in warnings %}
  <span class="chip warning" title="{{ text }}">{{ text }}</span>
  {% endfor %}
  <span class="grow"></span>
  {% for title, key, address in links %}
  <a href="{{ address }}" target="_blank" rel="noopener noreferrer" data-key="{{ key }}"
    title="Open in {{ title }}">{{ title }} ↗</a>
  {% endfor %}
  {% if position %}
  <button class="quiet" data-action="cutout" data-key="G" aria-pressed="{{ cutout | lower }}"
    title="Sky image, loaded from legacysurvey.org">Image</button>
  {% endif %}
</div>
<p class="muted line" title="{{ facts }}">{{ facts }}</p>
<div class="bar finding" data-keys="Spectrum">
  <button hidden data-action="zoom" data-to="suspect" data-key="f"
    title="Zoom to the suspect region"></button>
  {% if spectrum.get("CANDIDATE") %}
  <button class="kind" data-action="zoom" data-to="suspect"
    title="Zoom to it (F)">{{ (spectrum.get("KIND") or "candidate") | replace("_", " ") }}
    {% if spectrum.get("WAVE_MIN") is not none %}
    <span>{{ "%.0f–%.0f Å" % (spectrum.get("WAVE_MIN"), spectrum.get("WAVE_MAX")) }}</span>
    {% endif %}</button>
  <span class="line" title="{{ spectrum.get('REASON') or '' }}">
    {{- spectrum.get("REASON") or "" }}</span>
  {% elif spectrum.get("CANDIDATE") is not none %}<span class="muted">Not a candidate</span>
  {% endif %}
  <span class="muted line scores" title="{{ scores }}">{{ scores }}</span>
</div>
{% if cutout and position %}
<img class="cutout" alt="Legacy Survey image, 34″ wide; it needs the internet"
  id="cutout{{ spectrum.observation.targetid }}" src="{{ cutouts }}?{{ position }}&amp;{{ scale }}">
{% endif %}
{% endif %}
"""
_LEGACY = "https://www.legacysurvey.org/viewer/"


class Heading(View):
    name = "heading"
    area = "spectrum"

    def on_cutout(self, state: State) -> State:
        return state.but(cutout=not state.cutout)

    @draws("current", "cutout")
    def heading(self, state: State) -> Update:
        if (spectrum := self.navigator.spectrum(state)) is None:
            return self.fill(_TEMPLATE, spectrum=None)
        ra, dec = spectrum.get("RA"), spectrum.get("DEC")
        position = None if None in (ra, dec) else f"ra={ra:.6f}&dec={dec:.6f}"
        links = _inspector_link(spectrum)
        if position:
            viewer = f"{_LEGACY}?{position}&zoom=14&layer=ls-dr9&mark={ra:.6f},{dec:.6f}"
            links.append(("Legacy Survey", "V", viewer))
        return self.fill(
            _TEMPLATE,
            spectrum=spectrum,
            fit=_join(_each(spectrum, SPECTYPE="{}", SUBTYPE="{}", Z="z = {:.4f}"), " ")
            or "No redshift",
            warnings=_warnings(spectrum),
            facts=_facts(spectrum),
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
            ("ZWARN", spectrum.get("ZWARN"), ZWARN),
            ("Fiber status", spectrum.get("FIBERSTATUS"), FIBERSTATUS),
        )
        if value
    ]
    return warnings + ["Continuum not fitted"] * (spectrum.get("FIT_OK") is False)


def _facts(spectrum: LoadedSpectrum) -> str:
    place = _each(spectrum, TILEID="Tile {}", NIGHT="night {}", EXPID="exposure {}")
    if spectrum.get("TILEID") is None:
        place.insert(0, spectrum.observation.batch)
    bands = {"g": "FLUX_G", "r": "FLUX_R", "z": "FLUX_Z", "W1": "FLUX_W1", "W2": "FLUX_W2"}
    magnitudes = {band: magnitude(spectrum.get(column) or 0) for band, column in bands.items()}
    classes = target_classes(spectrum.get("TARGET_BITS") or 0)
    return _join(
        [
            *place,
            *_each(spectrum, PETAL="petal {}", FIBER="fiber {}"),
            _join(_each(spectrum, SURVEY="{}", PROGRAM="{}"), " "),
            f"{', '.join(classes)} target" if classes else "",
            _join([f"{b} {m:.1f}" for b, m in magnitudes.items() if not math.isnan(m)], ", "),
            *_each(spectrum, SNR="S/N {:.1f}", DELTACHI2="Δχ² {:,.0f}"),
            "ZWARN 0" * (spectrum.get("ZWARN") == 0),
            "fiber good" * (spectrum.get("FIBERSTATUS") == 0),
        ]
    )


def _scores(spectrum: LoadedSpectrum) -> str:
    quasar = _each(spectrum, BAL_PROBABILITY="BAL {:.0%}", BI="BI {:,.0f}", AI="AI {:,.0f} km/s")
    group = _each(spectrum, FOF_SIZE="FoF group of {}") if spectrum.get("FOF_CANDIDATE") else []
    return _join([*quasar, *group, *_each(spectrum, SCORE="score {:.2f}")])


def _inspector_link(spectrum: LoadedSpectrum) -> list[tuple[str, str, str]]:
    if spectrum.observation.targetid < 0 or (spectrum.spectra and "SDSS" in spectrum.spectra.arms):
        return []
    production = quote(spectrum.observation.production or "dr1", safe="")
    tile, fiber = spectrum.get("TILEID"), spectrum.get("FIBER")
    what = spectrum.observation.targetid if None in (tile, fiber) else f"tiles/{tile}/{fiber}"
    return [("DESI Inspector", "U", f"https://inspector.desi.lbl.gov/{production}/spectra/{what}")]
