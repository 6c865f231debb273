"""The live tally, with its 95% Clopper–Pearson intervals."""

import time

from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.inspect.view import View, draws
from fiberscope.dashboard.runtime.bridge import Update
from fiberscope.dashboard.runtime.markup import render
from fiberscope.labels.confusion import confusion
from fiberscope.labels.tally import tally
from fiberscope.selecting.fields import Kind

_GROUPS = {"program": "program", "tile": "tile", "zwarn": "ZWARN"}
_AGAINST = "against:"  # before a column's name, in the option `group`
_ROWS = 50
_PATIENCE = 0.12  # seconds: long enough for the next spectrum to be drawn first

_GROUPING = """
<select name="group" data-action="set" aria-label="Tally by">
  {% for name, title in groups.items() %}
  <option value="{{ name }}" {{ "selected" if name == group }}>by {{ title }}</option>
  {% endfor %}
  <optgroup label="Against a column" {{ "hidden" if not columns }}>
  {% for name in columns %}
  <option value="{{ against }}{{ name }}" {{ "selected" if against ~ name == group }}>
    against {{ name }}</option>
  {% endfor %}
  </optgroup>
</select>
"""

_TEMPLATE = """
{% macro row(name, share) %}
<tr><td>{{ name }}</td><td class="number">{{ share.k }}/{{ share.n }}</td>
  <td class="number">{{ share if share.n else "–" }}</td></tr>
{% endmacro %}
{% set quoted = total.scheme.quoted %}
{% if not total.labelled %}<p class="none muted">No labels yet</p>
{% else %}
<p class="total" role="status" aria-label="Tally" title="{{ total.describes }}">
  {% if not total.inspected %}<span class="muted">No verdict yet</span>
  {% elif quoted | length == 1 %}
  {{ quoted[0] }} {{ total.share.k }}/{{ total.n }}
  {%- if total.n %} = <strong>{{ total.fraction | percent }}</strong>
  <span class="muted">{{ "(%.1f–%.1f, 95%%)" % (100 * total.low, 100 * total.high) }}</span>
  {% endif %}
  {% else %}
  {% for name, share in total.classes.items() %}
  {{ "· " if not loop.first }}{{ name }}&nbsp;<b style="color: {{ paint(name) }}">{{ share.k }}</b>
  {% endfor %}
  {% endif %}
  {% if total.unsure %}<span class="muted"> · {{ total.unsure }} Unsure</span>{% endif %}
  {% if total.tied %}<span class="muted"> · {{ total.tied }} tied</span>{% endif %}</p>
<div class="scrolls">
{% if quoted | length > 1 %}
<table aria-label="Classes, with 95% intervals">
  {% for name, share in total.classes.items() %}{{ row(name, share) }}{% endfor %}
</table>
{% elif total.n %}
<span class="interval" aria-hidden="true" style="--verdict: {{ paint(quoted[0]) }}">
  <i style="left: {{ total.low | percent }}; right: {{ (1 - total.high) | percent }}"></i>
  <b style="left: {{ total.fraction | percent }}"></b></span>
{% endif %}
<small>{{ total.describes }}</small>
{% if crossed is not none %}
<table aria-label="Labels against {{ crossed.columns.name }}">
  <tr><th>{{ crossed.columns.name }}</th>
    {% for head in crossed.columns %}<th class="number">{{ head }}</th>{% endfor %}</tr>
  {% for name, counts in crossed.iterrows() %}
  <tr><td>{{ name }}</td>{% for n in counts %}<td class="number">{{ n }}</td>{% endfor %}</tr>
  {% endfor %}
</table>
{% elif rows | length > 1 or quoted | length == 1 %}
<table aria-label="Tally by {{ groups[group] }}">
  {% for value, count in rows[:limit] %}{% for name in quoted %}
  {{ row(value if quoted | length == 1 else value ~ ": " ~ name, count.classes[name]) }}
  {% endfor %}{% endfor %}
</table>
{% if rows | length > limit %}
<small>The command fiberscope tally lists all {{ rows | length }}.</small>
{% endif %}
{% endif %}
{% if total.tags %}
<table aria-label="Tags">
  {% for name, share in (total.tags.items() | list)[:limit] %}
  {{ row("tag " ~ name, share) }}
  {% endfor %}
</table>
{% endif %}
</div>
{% endif %}
"""


class TallyView(View):
    name = "tally"
    area = "tally"
    patience = _PATIENCE
    frame = """
    <div class="bar title"><h2>Tally</h2><span data-slot="grouping"></span></div>
    <div data-slot="tally"></div>
    """

    @draws("group", "revision")
    def grouping(self, state: State) -> Update:
        many = Kind.LIST, Kind.WORDS, Kind.ID
        # A lead who inspects would see everyone's labels in that table, and hidden scores.
        own_share = self.navigator.campaign and not self.navigator.settling
        fields = [] if own_share or state.basis is None else self.navigator.fields().all()
        columns = [field.name for field in fields if field.kind not in many]
        options = {
            "groups": _GROUPS,
            "against": _AGAINST,
            "columns": sorted(columns, key=str.upper),
        }
        return Update(html={"grouping": render(_GROUPING, group=state["group"], **options)})

    @draws("labels", "group", slow=True)
    def tally(self, state: State) -> Update:
        navigator, store = self.navigator, self.navigator.session.store
        inspector, group = navigator.session.inspector, state.options.get("group", "")
        campaign = navigator.campaign.name if navigator.campaign else None
        whose = inspector if campaign and not navigator.settling else None
        which = {"scheme": navigator.scheme.name, "seen_by": inspector}
        began, crossed = time.thread_time(), None
        total = tally(store, campaign, inspector=whose, **which)
        if group.startswith(_AGAINST) and total.inspected and not whose:
            crossed = confusion(store, group.removeprefix(_AGAINST), campaign=campaign, **which)
        # Tens of thousands of labels are slow to count, and the server is shared.
        self.patience = min(max(_PATIENCE, 10 * (time.thread_time() - began)), 3.0)
        group = group if group in _GROUPS else "program"
        return self.fill(
            _TEMPLATE,
            total=total,
            crossed=crossed,
            groups=_GROUPS,
            group=group,
            rows=list(total.groups[group].items()),
            limit=_ROWS,
            paint=self.paint,
        )
