"""What narrows the queue, and what can be done to all of it at once."""

from fiberscope.dashboard.inspect import options as url
from fiberscope.dashboard.inspect import queues
from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.inspect.view import View, draws
from fiberscope.dashboard.inspect.views.export import FORMATS, download
from fiberscope.dashboard.runtime import selections
from fiberscope.dashboard.runtime.bridge import Update

_SHAPES = {"lasso": "lasso", "path": "path", "nearest": "more like this"}

_TEMPLATE = """
<div class="bar wraps chips">
  {% for name, text in chips.items() %}
  <button class="chip" data-action="clear" data-only="{{ name }}" aria-label="Remove {{ text }}">
    {{ text }} ✕</button>
  {% endfor %}
</div>
<div class="whole" data-keys="Map">
  <button hidden data-action="clear" data-key="x" title="Clear the selection and filters"></button>
  <button class="quiet" popovertarget="whole" data-key="+" title="Tag or export the whole queue"
    {{ "disabled" if not count }}>All {{ count | thousands }} ▾</button>
  <div id="whole" class="menu" popover role="dialog" aria-label="The whole selection">
    <form class="bar" data-submit="tag_all" autocomplete="off">
      <input class="grow" name="tag" aria-label="Tag for the whole selection"
        placeholder="Tag, such as BAL" maxlength="100" required autofocus>
      <button class="primary">Tag all</button>
    </form>
    <small>A bulk tag never counts as inspected.</small>
    <form class="bar" data-submit="keep" autocomplete="off">
      <input class="grow" name="name" aria-label="Name for the selection"
        placeholder="Name, for filters" maxlength="60" required>
      <button>Keep</button>
    </form>
    <button role="menuitem" data-gallery>Gallery</button>
    <button role="menuitem" data-action="alike" data-of="queue">More like these</button>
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
        widened = any(name in names and state[name] for name in ("lasso", "where"))
        if widened and not queues.is_wide(state.options):
            names.append("show")
        return self.navigator.change(state, **dict.fromkeys(names, ""))

    def on_campaign(self, state: State) -> Update:
        return Update(visit=f"campaigns?selection={selections.hold(state.selected())}")

    def on_export_selection(self, state: State, suffix: str) -> Update:
        session = self.navigator.session
        what = "quasars" if state["map"] == queues.QUASAR_MAP else "spectra"
        hidden = session.store.blinding(session.inspector).scored
        return download(what, session.workspace, suffix, only=state.selected(), hidden=hidden)

    @draws("queue")
    def selection(self, state: State) -> Update:
        chips = {name: f"{name} {state[name]}" for name in (*url.FILTERS, "cluster") if state[name]}
        chips |= {name: title for name, title in _SHAPES.items() if state[name]}
        if where := state.options.get("where"):
            chips["where"] = where if len(where) <= 44 else f"{where[:42]}…"
        return self.fill(_TEMPLATE, chips=chips, count=len(state.queue), formats=FORMATS)
