"""Choosing the classes to label with, and making new ones."""

from fiberscope.dashboard.inspect import options as url
from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.inspect.view import View, draws
from fiberscope.dashboard.runtime.bridge import Update
from fiberscope.dashboard.runtime.markup import render
from fiberscope.labels.schemes import make_scheme

_FIELDS = {
    "name": ("Name", "troughs"),
    "classes": ("Classes", "narrow, broad, none"),
    "keys": ("Keys", "1, 2, 3 if left empty"),
    "colours": ("Colours", "blue, red, #808080; optional"),
    "tags": ("Tags", "optional"),
}

_TEMPLATE = """
<button class="quiet" popovertarget="scheme-list"
  title="Label with other classes, or make your own">Classes ▾</button>
<div id="scheme-list" class="menu" popover role="dialog" aria-label="Label schemes">
  {% for scheme in schemes %}
  <button role="menuitem" data-action="scheme" data-name="{{ scheme.name }}"
    aria-pressed="{{ (scheme.name == chosen) | lower }}">
    {{ scheme.name }} <small>{{ scheme.names | join(", ") | truncate(44) }}</small></button>
  {% endfor %}
  <form class="fields" data-submit="new_scheme" aria-label="New scheme" autocomplete="off">
    <h3>A new scheme</h3>
    {% for name, (title, example) in fields.items() %}
    <label>{{ title }}<input name="{{ name }}" placeholder="{{ example }}" maxlength="2000"
      {{ "required" if loop.index <= 2 }}></label>
    {% endfor %}
    <button class="primary">Make it</button>
  </form>
</div>
"""


class Schemes(View):
    name = "schemes"
    area = "label"
    frame = ""  # its slot is beside the verdicts

    def on_scheme(self, state: State, name: str) -> Update:
        """A page has one scheme, so that no key changes its meaning under the user's hand."""
        query = state.but(options=url.tidy({**state.options, "scheme": name, "class": ""})).query
        return Update(visit=f"{self.navigator.kind}?{query}")

    def on_new_scheme(self, state: State, name: str, classes: str, **more: str) -> Update:
        session = self.navigator.session
        made = make_scheme(name, classes, **more)
        return self.on_scheme(
            state, session.store.add_scheme(made, inspector=session.inspector).name
        )

    @draws("schemes")
    def menu(self, state: State) -> Update:
        if self.navigator.campaign or not state.schemes:  # a campaign has its own
            return Update()
        schemes, chosen = self.navigator.session.store.schemes(), self.navigator.scheme.name
        menu = render(_TEMPLATE, schemes=schemes, chosen=chosen, fields=_FIELDS)
        return Update(html={"scheme-menu": menu})
