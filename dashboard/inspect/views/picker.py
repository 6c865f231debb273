"""Choosing what is on the map, and filtering it."""

import json
from typing import Any

import pandas as pd

from fiberscope.columns import COLUMNS
from fiberscope.dashboard.inspect import queues
from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.inspect.view import View, draws
from fiberscope.dashboard.inspect.views.filter_box import filter_box
from fiberscope.dashboard.runtime.bridge import Update
from fiberscope.workspace.lists import Lists

_LISTED = 150  # batches on each side of this one; the search box reaches the rest

_EXAMPLES = {
    "kind": "arm_step",
    "spectype": "GALAXY, QSO or STAR",
    "zwarn": "0, flagged or a value",
    "petal": "3, or 0-4",
    "fiber": "250, or 10-40",
    "program": "dark or bright",
    "night": "20220101, or a range",
}
_FIELDS = {name: (COLUMNS[name.upper()].title, example) for name, example in _EXAMPLES.items()}

_TEMPLATE = """
<div class="bar" data-keys="Map">
  {% if sources %}
  <select class="grow source" name="source" data-action="source" aria-label="Tile or map">
    {% if here not in sources %}
    <option value="" selected>{{ "Your search" if state["search"] else
      "More like this" if state["like"] else "Choose a tile" }}</option>
    {% endif %}
    {% for value, title in sources.items() %}
    <option value="{{ value }}" {{ "selected" if value == here }}>{{ title }}</option>
    {% endfor %}
  </select>
  <button hidden data-action="batch" data-by="-1" data-key="{" title="Previous tile"></button>
  <button hidden data-action="batch" data-by="1" data-key="}" title="Next tile"></button>
  {% else %}
  <h2 class="grow">Latent map <small>{{ state.points | length | thousands }} quasars</small></h2>
  {% endif %}
  <button class="quiet icon" popovertarget="opening" aria-label="Open a file or a list"
    title="Open a file of spectra, or a list of targets">+</button>
  <button class="quiet" popovertarget="filters" data-key=";" title="Filter">Filter ▾</button>
  <form id="filters" class="menu" popover data-submit="filter" aria-label="Filters"
    autocomplete="off">
    {{ box }}
    {% for name, (title, example) in fields.items() %}
    <label>{{ title }}<input name="{{ name }}" value="{{ state[name] }}" placeholder="{{ example }}"
      list="{{ name }}-values" maxlength="60"></label>
    <datalist id="{{ name }}-values">
      {% for value in suggestions.get(name, []) %}<option>{{ value }}</option>{% endfor %}
    </datalist>
    {% endfor %}
    <button class="primary">Apply</button>
  </form>
</div>
<small role="note">
  {% if state.points.withheld %}
  A campaign hides the scores of {{ state.points.withheld | thousands }} of these from you.
  {% elif state.labels.blinding and wide and state["show"] != "all" %}
  Spectra whose scores a campaign hides from you are left out.
  {% endif %}
  {% if state.progress %}
  <span class="scanning">{{ state.progress.text }}
    <progress {% if state.progress.total %}value="{{ state.progress.done }}"
      max="{{ state.progress.total }}"{% endif %} aria-label="Scan"></progress></span>
  {% endif %}
  {% if state.scan_problems %}
  <button class="link failed" popovertarget="scan-problems">The scan met
    {{ state.scan_problems | length | thousands }} problem{{ "s" if state.scan_problems[1:] }} ▾
  </button>
  <div id="scan-problems" class="menu" popover role="dialog" aria-label="The scan's problems">
    {% for line in state.scan_problems[:50] %}<p>{{ line }}</p>{% endfor %}
  </div>
  {% endif %}
  {{ state.left_out }}
  {% if wide and state["everything"] %}Every batch is here, so a spectrum may be here twice.
  <button class="link" data-action="set" data-everything="">Count each once</button>
  {% elif wide and state.left_out %}
  <button class="link" data-action="set" data-everything="1">Show them too</button>
  {% endif %}
</small>
"""


def _value(**source: Any) -> str:
    return json.dumps(source)


def _title(batch: dict[Any, Any], with_production: bool) -> str:
    plain = (
        pd.notna(batch["TILEID"]) and batch["BATCH"] == f"{batch['TILEID']}-thru{batch['NIGHT']}"
    )
    parts = [f"Tile {batch['TILEID']}", str(batch["NIGHT"])] if plain else [batch["BATCH"]]
    parts += [batch["PROGRAM"], batch["PRODUCTION"] * with_production]
    return " · ".join(part for part in parts if isinstance(part, str) and part)


class Picker(View):
    name = "picker"
    area = "map"

    def on_source(self, state: State, source: str) -> State:
        return self.navigator.visit(state, **json.loads(source)) if source else state

    def on_batch(self, state: State, by: str) -> State:
        batches, place = self._batches(state)
        if batches.empty:
            return state
        batch = batches.iloc[0 if place is None else (place + int(by)) % len(batches)]
        return self.navigator.visit(state, batch=batch["BATCH"], production=batch["PRODUCTION"])

    @draws("choice", "points", "basis", "progress", "scan_problems")
    def picker(self, state: State) -> Update:
        suggestions = {"spectype": ["GALAXY", "QSO", "STAR"], "zwarn": ["0", "flagged"]}
        if "batch" in state.options and state.points.has("KIND"):
            suggestions["kind"] = sorted(state.points.column("KIND").dropna().unique())
        here = _value(batch=state["batch"], production=state["production"])
        if state["map"] or queues.is_wide(state.options):
            here = _value(map=state["map"])
        elif state["list"]:
            here = _value(list=state["list"])
        return self.fill(
            _TEMPLATE,
            state=state,
            box=filter_box(state),
            sources=self._sources(state) if self.navigator.kind == "inspect" else {},
            here=here,
            wide=queues.is_wide(state.options),
            fields=_FIELDS,
            suggestions=suggestions,
        )

    def _batches(self, state: State) -> tuple[pd.DataFrame, int | None]:
        """The batches in order, but for those that only lists have, and the place of this one."""
        batches = self.navigator.workspace.batches()
        batches = batches[(batches["BATCH"] == state["batch"]) | ~batches["PART"].isin(["listed"])]
        batches = batches.sort_values(["TILEID", "BATCH"], ignore_index=True)
        same = (batches["BATCH"] == state["batch"]) & (batches["PRODUCTION"] == state["production"])
        return batches, int(same.argmax()) if same.any() else None

    def _sources(self, state: State) -> dict[str, str]:
        batches, place = self._batches(state)
        within = queues.is_wide(state.options) and state["production"]
        sources = {_value(map=""): f"All of {within}" if within else "All batches"}
        lists = Lists(self.navigator.workspace).names()
        maps = set(self.navigator.workspace.maps()) - set(map(Lists.map_name, lists))
        sources |= {_value(list=name): f"List: {name}" for name in lists}
        sources |= {_value(map=name): f"Map: {name}" for name in sorted(maps)}
        several = batches["PRODUCTION"].nunique() > 1
        first = max((place or 0) - _LISTED, 0)
        for batch in batches.iloc[first : first + 2 * _LISTED].to_dict("records"):
            value = _value(batch=batch["BATCH"], production=batch["PRODUCTION"])
            sources[value] = _title(batch, several)
        return sources
