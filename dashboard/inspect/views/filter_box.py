"""The filter box, and the selections that it can name. `filter_box.js` completes the names."""

import json

from markupsafe import Markup

from fiberscope.columns import COLUMNS
from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.inspect.view import View
from fiberscope.dashboard.runtime.bridge import Update
from fiberscope.dashboard.runtime.markup import render
from fiberscope.selecting.fields import Field
from fiberscope.selecting.language import Filter
from fiberscope.selecting.selections import Selections
from fiberscope.selecting.syntax import MAX_LENGTH, FilterError, written

_BOX = """
<div class="filter-box">
  <input name="where" value="{{ where }}" placeholder="z > 2.5 and not labelled" role="combobox"
    aria-label="Filter on any column" aria-controls="completions" aria-autocomplete="list"
    aria-expanded="false" maxlength="{{ longest }}" spellcheck="false" autofocus>
  <ul id="completions" role="listbox" aria-label="Names"></ul>
  <small role="alert" data-slot="filter_mistake"></small>
</div>
"""
_MISTAKE = """<span data-start="{{ start }}" data-end="{{ end }}">{{ reason }}</span>"""


def filter_box(state: State) -> Markup:
    """For the form of filters, which is submitted as the action `filter`."""
    return Markup(render(_BOX, where=state["where"], longest=MAX_LENGTH))


class FilterBox(View):
    name = "filter_box"
    area = "map"
    frame = '<div data-slot="filter_names" hidden></div>'

    def on_names(self, state: State) -> Update:
        names = [_completion(field) for field in self.navigator.fields().all()]
        return Update(html={"filter_names": render("{{ names }}", names=json.dumps(names))})

    def on_filter(self, state: State, **asked: str) -> State | Update:
        text = asked.get("where", "")
        try:
            if text.strip():
                Filter(text, self.navigator.fields())
        except FilterError as error:
            return Update(html={"filter_mistake": render(_MISTAKE, **vars(error))})
        if text.strip() and not state["where"]:
            asked["show"] = "all"  # or it would quietly be asked of the candidates alone
        return self.navigator.change(state, **asked)

    def on_keep(self, state: State, name: str) -> State:
        kept = Selections(self.navigator.workspace).save(
            name, state.selected(), by=self.navigator.session.inspector, note=str(state["where"])
        )
        called = written(f"@{kept.name}")
        return state.but(status=f"Kept {kept.spectra:,} spectra: in a filter, they are {called}")


def _completion(field: Field) -> dict[str, object]:
    name = field.name.lower() if field.name.isupper() and field.name.isascii() else field.name
    meaning = "A kept selection" if name.startswith("@") else field.label
    plain = field.name in COLUMNS or meaning != field.name
    return {
        "name": written(name),
        "meaning": meaning if plain else "From a list",
        "choices": field.choices,
    }
