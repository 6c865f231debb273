"""The live tally, with its 95% Clopper–Pearson interval."""

import time

from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.inspect.view import View, draws
from fiberscope.dashboard.runtime.bridge import Update
from fiberscope.labels.tally import tally

_GROUPS = {"program": "program", "tile": "tile", "zwarn": "ZWARN"}
_ROWS = 50
_PATIENCE = 0.12  # seconds: long enough for the next spectrum to be drawn first

_TEMPLATE = """
{% macro interval(count) %}
<span class="interval" aria-hidden="true">{% if count.n %}
  <i style="left: {{ count.low | percent }}; right: {{ (1 - count.high) | percent }}"></i>
  <b style="left: {{ count.fraction | percent }}"></b>{% endif %}</span>
{% endmacro %}
{% if not total.inspected %}
<div class="bar title"><h2>Tally</h2><span class="muted">No labels yet</span></div>
{% else %}
<div class="bar title"><h2>Tally</h2>
  <select name="group" data-action="set" aria-label="Tally by">
    {% for name, title in groups.items() %}
    <option value="{{ name }}" {{ "selected" if name == group }}>by {{ title }}</option>
    {% endfor %}
  </select>
</div>
<p class="total" role="status" aria-label="Tally" title="{{ total.describes }}">
  Anomaly {{ total.anomaly }}/{{ total.n }}
  {%- if total.n %} = <strong>{{ total.fraction | percent }}</strong>
  <span class="muted">{{ "(%.1f–%.1f, 95%%)" % (100 * total.low, 100 * total.high) }}</span>
  {% endif %}
  {% if total.unsure %}<span class="muted"> · {{ total.unsure }} Unsure</span>{% endif %}
  {% if total.tied %}<span class="muted"> · {{ total.tied }} tied</span>{% endif %}</p>
<div class="scrolls">
{{ interval(total) }}
<small>{{ total.describes }}</small>
<table aria-label="Tally by {{ groups[group] }}">
  {% for value, count in rows[:limit] %}
  <tr><td>{{ value }}</td><td class="number">{{ count.anomaly }}/{{ count.n }}</td>
    <td class="number">{{ count.share if count.n else "–" }}</td></tr>
  {% endfor %}
</table>
{% if rows | length > limit %}
<small>The command fiberscope tally lists all {{ rows | length }}.</small>
{% endif %}
</div>
{% endif %}
"""


class TallyView(View):
    name = "tally"
    area = "tally"
    patience = _PATIENCE

    @draws("labels", "group", slow=True)
    def tally(self, state: State) -> Update:
        navigator, inspector = self.navigator, self.navigator.session.inspector
        campaign = navigator.campaign.name if navigator.campaign else None
        whose = inspector if campaign and not navigator.settling else None
        began = time.thread_time()
        total = tally(navigator.session.store, campaign, inspector=whose, seen_by=inspector)
        # Tens of thousands of labels are slow to count, and the server is shared.
        self.patience = min(max(_PATIENCE, 10 * (time.thread_time() - began)), 3.0)
        group = state.options["group"] if state["group"] in _GROUPS else "program"
        rows = list(total.groups[group].items())
        return self.fill(
            _TEMPLATE, total=total, groups=_GROUPS, group=group, rows=rows, limit=_ROWS
        )
