"""The map's tools, colours and axes, and its legend."""

import numpy as np
import pyarrow as pa
from markupsafe import Markup

from fiberscope.columns import STORED_SCHEMA
from fiberscope.dashboard.inspect import queues, raster
from fiberscope.dashboard.inspect.raster import Colouring
from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.inspect.view import View, draws
from fiberscope.dashboard.runtime.bridge import Update
from fiberscope.dashboard.runtime.markup import render
from fiberscope.dashboard.runtime.theme import Theme
from fiberscope.labels.label import VERDICTS

COLOURS = {
    "SCORE": "Score",
    "KIND": "Fault kind",
    "SPECTYPE": "Class",
    "Z": "Redshift",
    "SNR": "S/N",
    "NOVELTY": "Novelty",
    "PETAL": "Petal",
}
QUASAR_COLOURS = {
    "BAL_PROBABILITY": "BAL probability",
    "Z": "Redshift",
    "QSO_SNR": "S/N",
    "AI": "AI",
    "LATENT_OUTLIER": "Outlier score",
    "CLUSTER": "Cluster",
}
_ALWAYS = {"LABEL": "My labels", "DENSITY": "Density"}
_INTERNAL = {"TARGETID", "SLOT", "FILE", "ROW", "INDEX", "CHECKSUM", "MODEL", "REASON"}
_COLUMNS = sorted({f.name for f in STORED_SCHEMA if not pa.types.is_list(f.type)} - _INTERNAL)
_TOOLS = {"lasso": "Q", "box": "W", "pan": "H", "path": "J"}

_TEMPLATE = """
<div class="bar" role="toolbar" aria-label="Map tools" data-keys="Map"
  data-tool="{{ tool }}" id="tools">
  <span class="segments">
  {% for name, key in tools.items() %}
  <button data-action="set" data-tool="{{ name }}" data-key="{{ key }}"
    title="{{ name | title }} tool"
    aria-pressed="{{ (name == tool) | lower }}">{{ name | title }}</button>
  {% endfor %}
  </span>
  <select class="grow" name="colour" data-action="set" data-key="T" aria-label="Colour by">
    <optgroup label="Colour by">
    {% for name, title in colours.items() %}
    <option value="{{ name }}" {{ "selected" if name == colour }}>{{ title }}</option>
    {% endfor %}
    </optgroup><optgroup label="Other columns">
    {% for name in columns if name not in colours %}
    <option {{ "selected" if name == colour }}>{{ name }}</option>
    {% endfor %}
    </optgroup>
  </select>
  <select name="axes" data-action="axes" data-key="Y" aria-label="Map axes">
    {% for name in names %}
    <option value="{{ name }}" {{ "selected" if all[name] == axes }}>{{ all[name].title }}</option>
    {% endfor %}
  </select>
  <button class="quiet icon" data-action="whole_map" data-key="X" aria-label="Whole map"
    title="Whole map (scroll to zoom)">⤢</button>
</div>
"""

_LEGEND = """
{% if colouring.classes %}
{% for name in colouring.legend %}
<span><i style="background: {{ colouring.palette[loop.index0] }}"></i>{{ name }}</span>
{% endfor %}
{% elif colouring.legend %}
{{ colouring.legend[0] }}
<i class="ramp"
  style="background: linear-gradient(90deg, {{ colouring.palette[::9] | join(',') }})"></i>
{{ colouring.legend[1] }}
{% else %}No values in this column{% endif %}
{% if has_candidates %}<span class="candidate">candidate</span>{% endif %}
"""


def _usual_colours(state: State) -> dict[str, str]:
    return (QUASAR_COLOURS if state["map"] == queues.QUASAR_MAP else COLOURS) | _ALWAYS


def _colour(state: State) -> str:
    usual, asked = _usual_colours(state), state.options.get("colour", "").upper()
    return asked if asked in usual or asked in _COLUMNS else next(iter(usual))


def colouring_of(state: State, theme: Theme) -> Colouring:
    name = _colour(state)
    if name == "DENSITY" or not len(state.points):
        return raster.by_density(theme)
    if name != "LABEL":
        return raster.by_column(state.points, name, theme)
    verdicts, shades = list(VERDICTS[::-1]), np.full(len(state.points), np.nan, "f4")
    for observation, row in state.points.rows_of(state.labels.of).items():
        if verdict := state.labels.verdict(observation):
            shades[row] = verdicts.index(verdict)
    return Colouring(shades, [getattr(theme, v.lower()) for v in verdicts], verdicts, classes=True)


def legend(colouring: Colouring, *, has_candidates: bool) -> Markup:
    return render(_LEGEND, colouring=colouring, has_candidates=has_candidates)


class MapControls(View):
    name = "map_controls"
    area = "map"

    def on_axes(self, state: State, axes: str) -> State:
        """A shape drawn on other axes would mean nothing on these."""
        return self.navigator.change(state.but(window=None), axes=axes, lasso="", path="")

    @draws("points", "axes", "colour", "tool")
    def controls(self, state: State) -> Update:
        tools = {
            n: key for n, key in _TOOLS.items() if n != "path" or self.navigator.kind == "quasars"
        }
        return self.fill(
            _TEMPLATE,
            tools=tools,
            tool=state["tool"] if state["tool"] in tools else "lasso",
            colours=_usual_colours(state),
            colour=_colour(state),
            columns=_COLUMNS,
            names=queues.axes_names(state.options),
            all=queues.AXES,
            axes=queues.axes_of(state.points, state.options),
        )
