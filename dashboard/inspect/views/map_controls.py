"""The map's tools, colours and axes, and its legend."""

import numpy as np
from markupsafe import Markup

from fiberscope.columns import COLUMNS, STORED_SCHEMA
from fiberscope.dashboard.inspect import options as url
from fiberscope.dashboard.inspect import queues, raster
from fiberscope.dashboard.inspect.raster import Colouring
from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.inspect.view import View, draws, paint
from fiberscope.dashboard.runtime.bridge import Update
from fiberscope.dashboard.runtime.markup import render
from fiberscope.dashboard.runtime.theme import Theme
from fiberscope.selecting.fields import Kind

_USUAL = ("SCORE", "KIND", "SPECTYPE", "Z", "SNR", "NOVELTY", "PETAL")
_USUAL_FOR_QUASARS = ("BAL_PROBABILITY", "Z", "QSO_SNR", "AI", "LATENT_OUTLIER", "CLUSTER")
_ALWAYS = {"LABEL": "My labels", "DENSITY": "Density"}
_COLUMNS = {name: COLUMNS[name].label for name in STORED_SCHEMA.names if COLUMNS[name].pool}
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
  <span class="grow"></span>
  {% if shows %}
  <select name="show" data-action="set" aria-label="Show" data-key="'"
    title="Candidates, or all spectra">
    {% for name, title in shows.items() %}
    <option value="{{ name }}" {{ "selected" if name == show }}>{{ title }}</option>
    {% endfor %}
  </select>
  {% endif %}
  <button class="quiet" popovertarget="view" title="The map's colours and axes">View ▾</button>
  <div id="view" class="menu" popover role="dialog" aria-label="Map view">
    <label>Colour <select name="colour" data-action="set" data-key="T" aria-label="Colour by">
      {% for name, title in colours.items() %}
      <option value="{{ name }}" {{ "selected" if name == colour }}>{{ title }}</option>
      {% endfor %}
      {% if listed %}
      <optgroup label="From your lists">
      {% for name in listed %}
      <option value="{{ name }}" {{ "selected" if name == colour }}>{{ name }}</option>
      {% endfor %}
      </optgroup>
      {% endif %}
      <optgroup label="Other columns">
      {% for name, title in columns | dictsort(by="value") if name not in colours %}
      <option value="{{ name }}" {{ "selected" if name == colour }}>{{ title }}</option>
      {% endfor %}
      </optgroup>
    </select></label>
    <label>Axes <select name="axes" data-action="axes" data-key="Y" aria-label="Map axes">
      {% for each in choices %}
      <option value="{{ each.name }}" {{ "selected" if each == axes }}>{{ each.title }}</option>
      {% endfor %}
      {% if axes not in choices %}
      <option value="{{ axes.name }}" selected>{{ axes.title }}</option>
      {% endif %}
    </select></label>
    {% for side, chosen in (("x", axes.x), ("y", axes.y)) %}
    <label>{{ side }} <select name="{{ side }}" data-action="axis" aria-label="Map {{ side }}">
      {% for name, title in numbers | dictsort(by="value") %}
      <option value="{{ name }}" {{ "selected" if name == chosen }}>{{ title }}</option>
      {% endfor %}
    </select></label>
    {% endfor %}
    <button role="menuitem" data-action="whole_map" data-key="X" title="Whole map">
      Whole map <small>or double-click it</small></button>
    <small>Drag to select, click to open, scroll to zoom.</small>
  </div>
</div>
"""

_LEGEND = """
<b>{{ title }}</b>
{% if colouring.classes %}
{% for name in colouring.legend %}
<span><i style="background: {{ colouring.palette[loop.index0] }}"></i>
  {{- name | truncate(24, true) }}</span>
{% endfor %}
{% elif colouring.legend %}
<span>{{ colouring.legend[0] }} <i class="ramp"
  style="background: linear-gradient(90deg, {{ colouring.palette[::9] | join(',') }})"></i>
{{ colouring.legend[1] }}</span>
{% else %}has no values here{% endif %}
{% if has_candidates %}<span class="candidate">candidate</span>{% endif %}
"""


def _usual_colours(state: State) -> dict[str, str]:
    names = _USUAL_FOR_QUASARS if state["map"] == queues.QUASAR_MAP else _USUAL
    return {name: COLUMNS[name].label for name in names} | _ALWAYS


def colour_name(state: State) -> str:
    usual, asked = _usual_colours(state), state.options.get("colour", "")
    if asked.upper() in usual | _COLUMNS:
        return asked.upper()
    is_listed = asked not in COLUMNS and state.points.has(asked)
    return asked if is_listed else next(iter(usual))


def colouring_of(state: State, theme: Theme) -> Colouring:
    name = colour_name(state)
    if name == "DENSITY" or not len(state.points):
        return raster.by_density(theme)
    if name != "LABEL":
        return raster.by_column(state.points, name, theme)
    verdicts = [each.name for each in reversed(state.labels.scheme.buttons)]
    shades = np.full(len(state.points), np.nan, "f4")
    for observation, row in state.points.rows_of(state.labels.of).items():
        if verdict := state.labels.verdict(observation):
            shades[row] = verdicts.index(verdict)
    palette = [paint(state.labels.scheme, theme, verdict) for verdict in verdicts]
    return Colouring(raster.coded(shades), palette, verdicts, classes=True)


def legend(state: State, colouring: Colouring, *, has_candidates: bool) -> Markup:
    title = (_COLUMNS | _usual_colours(state)).get(name := colour_name(state), name)
    return render(_LEGEND, title=title, colouring=colouring, has_candidates=has_candidates)


class MapControls(View):
    name = "map_controls"
    area = "map"

    def on_axes(self, state: State, axes: str) -> State:
        """The queue stays as it is, so a lasso or a path goes on meaning the old axes."""
        drawn_on = queues.selection_axes(state.points, state.options).name
        options = url.tidy({**state.options, "axes": axes, "drawn_on": drawn_on})
        return self.navigator.with_columns(state.but(options=options, window=None))

    def on_axis(self, state: State, x: str = "", y: str = "") -> State:
        axes = queues.axes_of(state.points, state.options)
        return self.on_axes(state, f"{x or axes.x},{y or axes.y}")

    @draws("points", "axes", "colour", "tool", "show")
    def controls(self, state: State) -> Update:
        tools = {
            n: key for n, key in _TOOLS.items() if n != "path" or self.navigator.kind == "quasars"
        }
        known = self.navigator.fields()
        fields, listed = (known.all(), known.listed) if state.basis else ([], [])
        return self.fill(
            _TEMPLATE,
            numbers={
                field.name: field.label
                for field in fields
                if field.kind in (Kind.NUMBER, Kind.WHOLE) and "," not in field.name
            },
            tools=tools,
            tool=state["tool"] if state["tool"] in tools else "lasso",
            colours=_usual_colours(state),
            colour=colour_name(state),
            listed=[field.name for field in listed if field.kind != Kind.LIST],
            columns=_COLUMNS,
            shows=url.SHOW if self.navigator.kind == "inspect" else {},
            show=state["show"],
            choices=[queues.AXES[name] for name in queues.axes_names(state.options)],
            axes=queues.axes_of(state.points, state.options),
        )
