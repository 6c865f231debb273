"""In a campaign, what stands in for the map: the task, or the votes on a conflict."""

from fiberscope.campaigns.campaigns import votes_on
from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.inspect.view import View, draws
from fiberscope.dashboard.runtime.bridge import Update

_TEMPLATE = """
<div class="bar wraps"><h1>{{ campaign.name }}</h1><span class="grow"></span>
  <a href="campaigns?campaign={{ campaign.name | urlencode }}">Progress and results</a></div>
{% if navigator.settling %}
<p class="muted">You are settling conflicts. Your verdict overrules the inspectors'.</p>
<table aria-label="Votes">
  {% for vote in votes %}
  <tr><td>{{ "Your ruling" if vote.action == "settle" else vote.inspector }}</td>
    <td style="--verdict: {{ paint(vote.label.verdict) }}">
      <b>{{ vote.label.verdict or "No verdict" }}</b></td>
    <td class="muted">{{ (vote.label.tags + (vote.label.comment,)) | select | join("; ") }}</td>
  </tr>
  {% endfor %}
</table>
{% if ruled %}
<div class="bar wraps">
  {% if agreed %}<span class="chip warning">The inspectors agree on {{ agreed }}</span>{% endif %}
  <button data-action="withdraw">Withdraw the ruling</button></div>
{% endif %}
{% else %}
<p class="muted">Your share of its {{ campaign.size | thousands }} spectra, as
  <b>{{ navigator.session.inspector }}</b>. You see no one else's labels here
  {{- ", nor what the scan made of a spectrum" if navigator.blind }}.</p>
{% endif %}
"""


class Assignment(View):
    name = "assignment"
    area = "map"

    @draws("current", "points", "labels")
    def task(self, state: State) -> Update:
        navigator, votes = self.navigator, []
        assert navigator.campaign is not None
        if navigator.settling and state.current:
            session = navigator.session
            votes = votes_on(
                session.store, navigator.campaign.name, state.current, session.inspector
            )
        verdicts = {vote.label.verdict for vote in votes if vote.action == "label"} - {None}
        return self.fill(
            _TEMPLATE,
            navigator=navigator,
            campaign=navigator.campaign,
            votes=votes,
            paint=self.paint,
            ruled=any(vote.action == "settle" for vote in votes),
            agreed=verdicts.pop() if len(verdicts) == 1 else None,
        )
