"""The latent map's clusters, each a click away."""

import pandas as pd

from fiberscope.dashboard import options as url
from fiberscope.dashboard.bridge import Update
from fiberscope.dashboard.desk import State
from fiberscope.dashboard.markup import notice
from fiberscope.dashboard.view import View, draws

_LISTED = 200

_TEMPLATE = """
<table aria-label="Clusters">
<tr><th>Cluster</th><th class="number">Quasars</th>
  <th class="number" title="Those with a BAL probability over 50%">BAL share</th><th></th></tr>
{% for number, size, share in clusters %}
<tr><td><button class="quiet" data-action="cluster" data-cluster="{{ number }}"
  aria-pressed="{{ (number | string == chosen) | lower }}">
  {{ "In no cluster" if number < 0 else "Cluster %d" % number }}</button></td>
  <td class="number">{{ size | thousands }}</td><td class="number">{{ share | percent(0) }}</td>
  <td><span class="interval"><i style="left: 0; right: {{ (1 - share) | percent }}"></i></span></td>
</tr>
{% endfor %}
</table>
"""


class Clusters(View):
    name = "clusters"
    area = "list"
    tab = "Clusters"
    frame = '<div class="scrolls" data-slot="clusters"></div>'

    def on_cluster(self, state: State, cluster: str) -> State:
        chosen = {"cluster": "" if cluster == state["cluster"] else cluster}
        return self.desk.change(state, **dict.fromkeys(url.SELECTION, "") | chosen, beside="stack")

    @draws("points", "cluster", slow=True)
    def table(self, state: State) -> Update:
        points = state.points
        if not points.has("CLUSTER"):
            return Update(html={self.name: notice("No clusters", "Scan some quasars first.")})
        is_bal = pd.Series(points.numbers("BAL_PROBABILITY") > 0.5)
        table = is_bal.groupby(points.column("CLUSTER")).agg(["size", "mean"])
        table = table.sort_values(["mean", "size"], ascending=False).head(_LISTED)
        return self.fill(_TEMPLATE, clusters=table.itertuples(), chosen=state["cluster"])
