"""What narrows the queue, and what can be done to all of it at once."""

import pandas as pd

from fiberscope.columns import SPECTRA_COLUMNS
from fiberscope.dashboard.inspect import options as url
from fiberscope.dashboard.inspect import queues
from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.inspect.view import View, draws
from fiberscope.dashboard.inspect.views.export import FORMATS, download
from fiberscope.dashboard.runtime import selections
from fiberscope.dashboard.runtime.bridge import Update
from fiberscope.errors import InputError
from fiberscope.exports.tables import provenance
from fiberscope.io.table_writer import write_table
from fiberscope.labels.store import MAX_SELECTION
from fiberscope.viewing.points import Points

_QUASAR_COLUMNS = ["QSO_Z", "QSO_SNR", "BI", "AI", "LATENT_OUTLIER"]
_MAP_COLUMNS = {"UMAP_X": "MAP_X", "UMAP_Y": "MAP_Y", "CLUSTER": "CLUSTER"}

_TEMPLATE = """
<div class="bar" data-keys="Map">
  <span class="bar grow chips">
  {% for name, text in chips.items() %}
  <button class="chip" data-action="clear" data-only="{{ name }}" aria-label="Remove {{ text }}">
    {{ text }} ✕</button>
  {% else %}<span class="muted line">{{ hint }}</span>
  {% endfor %}
  </span>
  <button hidden data-action="clear" data-key="x" title="Clear the selection and filters"></button>
  <button popovertarget="whole" data-key="+" title="Tag or export the whole queue"
    {{ "disabled" if not count }}>All {{ count | thousands }} ▾</button>
  <div id="whole" class="menu" popover role="dialog" aria-label="The whole selection">
    <form class="bar" data-submit="tag_all" autocomplete="off">
      <input class="grow" name="tag" aria-label="Tag for the whole selection"
        placeholder="Tag, such as BAL" maxlength="100" required autofocus>
      <button class="primary">Tag all</button>
    </form>
    <small>A bulk tag never counts as inspected.</small>
    {% for suffix, title in formats.items() %}
    <button role="menuitem" data-action="export_selection" data-suffix="{{ suffix }}">
      Selection as {{ title }}</button>
    {% endfor %}
    <button role="menuitem" data-action="campaign">Start a campaign on it…</button>
  </div>
</div>
"""


class Selection(View):
    name = "selection"
    area = "map"

    def on_clear(self, state: State, only: str = "") -> State:
        names = [only] if only else [*url.FILTERS, *url.SELECTION]
        if "lasso" in names and state["lasso"] and not queues.is_wide(state.options):
            names.append("show")  # which the lasso had widened
        return self.navigator.change(state, **dict.fromkeys(names, ""))

    def on_tag_all(self, state: State, tag: str) -> State:
        session = self.navigator.session
        session.store.tag(self._keys(state), tag, inspector=session.inspector)
        return state.but(status=f"Tagged {len(state.queue):,} spectra {tag.strip()}")

    def on_campaign(self, state: State) -> Update:
        return Update(visit=f"campaigns?selection={selections.hold(self._keys(state))}")

    def on_export_selection(self, state: State, suffix: str) -> Update:
        workspace, quasars = self.navigator.workspace, self.navigator.kind == "quasars"
        chosen = Points(workspace, self._keys(state))
        columns = SPECTRA_COLUMNS + _QUASAR_COLUMNS * quasars
        chosen.fetch(*columns)
        table = pd.DataFrame({name: chosen.column(name) for name in columns})
        for name, exported in _MAP_COLUMNS.items():
            if state["map"] and state.points.has(name):
                table[exported] = state.points.column(name).array[state.queue.rows]
        about = provenance(workspace, "selection", **dict(state.choice))
        return download("selection", suffix, lambda path: write_table(table, path, about))

    @draws("queue")
    def selection(self, state: State) -> Update:
        chips = {name: f"{name} {state[name]}" for name in (*url.FILTERS, "cluster") if state[name]}
        chips |= {name: name for name in ("lasso", "path") if state[name]}
        hint = "Drag to select, click to open, scroll to zoom"
        return self.fill(_TEMPLATE, chips=chips, hint=hint, count=len(state.queue), formats=FORMATS)

    def _keys(self, state: State) -> pd.DataFrame:
        if len(state.queue) > MAX_SELECTION:
            raise InputError(
                f"The selection has {len(state.queue):,} spectra; the limit is {MAX_SELECTION:,}"
            )
        return state.points.keys(state.queue.rows)
