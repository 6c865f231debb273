"""The queue as a table. Only the rows around the current spectrum are ever read or sent."""

from functools import lru_cache
from typing import Any

import pandas as pd

from fiberscope.columns import FROM_LATENT_MAP, STORED_SCHEMA
from fiberscope.dashboard.inspect import options as url
from fiberscope.dashboard.inspect.navigator import Navigator, token
from fiberscope.dashboard.inspect.queues import Queue
from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.inspect.view import View, draws
from fiberscope.dashboard.runtime.bridge import Update
from fiberscope.errors import InputError
from fiberscope.selecting.fields import Field, Fields, Kind
from fiberscope.selecting.language import Filter
from fiberscope.viewing.points import Points

ROWS = 50
_USUAL = {
    "inspect": "TARGETID SPECTYPE Z SNR SCORE KIND TILEID FIBER",
    "quasars": "TARGETID QSO_Z QSO_SNR BAL_PROBABILITY BAL_TYPE CLUSTER",
}
_MOST_COLUMNS = 40
_STORED = {*STORED_SCHEMA.names, *(column.name for column in FROM_LATENT_MAP)}
_NUMBERS = Kind.NUMBER, Kind.WHOLE

_TEMPLATE = """
<div class="scrolls"><table aria-label="The queue">
<thead><tr><th class="number">#</th>
{% for field in columns %}
{% set way = {field.name: "ascending", "-" ~ field.name: "descending"}.get(sort) %}
<th class="{{ 'number' if field.kind in numbers }}" aria-sort="{{ way or 'none' }}">
  <button class="quiet" data-action="sort" data-by="{{ '-' if way == 'ascending' }}{{ field.name }}"
    title="Sort by {{ field.name | lower }}">{{ field.label }}</button></th>
{% endfor %}
<th>My label</th></tr></thead>
<tbody>
{% for spectrum, cells, verdict, current in rows %}
<tr data-spectrum="{{ spectrum }}" {% if current %}aria-current="true"{% endif %}>
<td class="number muted">{{ (first + loop.index) | thousands }}</td>
{%- for cell in cells %}<td{% if columns[loop.index0].kind in numbers %} class="number"{% endif %}>
{{- cell }}</td>{% endfor -%}
<td><b style="--verdict: {{ paint(verdict) }}">{{ verdict }}</b></td></tr>
{% endfor %}
</tbody></table></div>
<div class="bar">
  <select name="column" data-action="column" aria-label="Add or remove a column">
    <option value="" selected>Columns</option>
    {% for field in offered %}
    <option value="{{ field.name }}">
      {{ field.name | lower }}{{ " ✓" if field.name in names }}</option>
    {% endfor %}
  </select>
  <label class="muted">Row <input name="row" data-action="row" inputmode="numeric" size="8"
    value="{{ position + 1 }}"> of {{ count | thousands }}</label>
  <button class="quiet icon" data-action="row" data-row="{{ [first, 1] | max }}"
    aria-label="Earlier rows" {{ "disabled" if not first }}>‹</button>
  <button class="quiet icon" data-action="row" data-row="{{ first + (rows | length) + 1 }}"
    aria-label="Later rows" {{ "disabled" if first + (rows | length) >= count }}>›</button>
</div>
"""


class Table(View):
    name = "table"
    area = "beside"
    tab = "Table"

    def __init__(self, navigator: Navigator) -> None:
        super().__init__(navigator)
        self._cells = lru_cache(maxsize=2)(self._read_cells)

    def on_sort(self, state: State, by: str) -> State:
        state = self.navigator.change(state, sort=by, order="")
        return self.navigator.at(state, 0)

    def on_row(self, state: State, row: str) -> State:
        number = url.whole_number("".join(row.replace(",", " ").split()), "row")
        return self.navigator.at(state, number - 1)

    def on_column(self, state: State, column: str) -> State:
        if not column:
            return state
        fields = self.navigator.fields()
        names, name = [field.name for field in self._columns(state, fields)], fields[column].name
        if name not in names and len(names) >= _MOST_COLUMNS:
            raise InputError(f"The table can have {_MOST_COLUMNS} columns: remove one first")
        names = [each for each in names if each != name] if name in names else [*names, name]
        return self.navigator.change(state, columns="`".join(names))

    @draws("queue", "position", "current", "labels", "columns", using=("sort", "where"), slow=True)
    def table(self, state: State) -> Update:
        fields, first = self.navigator.fields(), state.position - state.position % ROWS
        columns = self._columns(state, fields)
        # What is stored is read once for a page; the rest changes as people label.
        stored = tuple(field.name for field in columns if field.name in _STORED)
        cells = self._cells(state.points, state.queue, first, stored, state.revision)
        shown = state.queue.rows[first : first + ROWS]
        if others := [field for field in columns if field.name not in stored]:
            cells = cells | _texts(others, fields.values(others, state.points.keys(shown)))
        rows = [
            (
                token(each),
                [cells[field.name][row] for field in columns],
                state.labels.verdict(each) or "",
                each == state.current,
            )
            for row, each in enumerate(state.points.observations(shown))
        ]
        return self.fill(
            _TEMPLATE,
            columns=columns,
            names=[field.name for field in columns],
            offered=sorted(fields.all(), key=lambda field: field.name.casefold()),
            numbers=_NUMBERS,
            rows=rows,
            first=first,
            position=state.position,
            count=len(state.queue),
            sort=state["sort"],
            paint=self.paint,
        )

    def _columns(self, state: State, fields: Fields) -> list[Field]:
        """Those chosen; else the usual ones, the lists', and those that the queue was made by."""
        if chosen := state.options.get("columns"):
            names = chosen.split("`")  # which no name can hold
        else:
            usual = _USUAL[self.navigator.kind].split()
            names = [*usual, *(field.name for field in fields.listed)]
            names += Filter(text, fields).used if (text := state.options.get("where")) else []
            names.append(state.options.get("sort", "").removeprefix("-"))
        found = {field.name: field for field in map(fields.find, names) if field}
        return list(found.values())[:_MOST_COLUMNS]

    def _read_cells(
        self, points: Points, queue: Queue, first: int, names: tuple[str, ...], revision: int
    ) -> dict[str, list[str]]:
        fields, rows = self.navigator.fields(), queue.rows[first : first + ROWS]
        values = {name: points.column(name).take(rows) for name in names if points.has(name)}
        if lacking := [fields[name] for name in names if name not in values]:
            values |= fields.values(lacking, points.keys(rows))
        return _texts([fields[name] for name in names], values)


def _texts(columns: list[Field], values: dict[str, pd.Series]) -> dict[str, list[str]]:
    return {
        field.name: [_text(value, field.kind) for value in values[field.name].tolist()]
        for field in columns
    }


def _text(value: Any, kind: Kind) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if kind == Kind.NUMBER:
        return f"{value:.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:#.5g}".rstrip(".")
    if kind == Kind.FLAG:
        return "yes" if value else "no"
    if kind in (Kind.WORDS, Kind.LIST):
        return ", ".join(value) if kind == Kind.WORDS else f"{len(value)} listed"
    return str(value)[:200]
