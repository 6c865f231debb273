"""The latent map's clusters, each a click away."""

import pandas as pd

from fiberscope.dashboard.inspect import options as url
from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.inspect.view import View, draws
from fiberscope.dashboard.runtime.bridge import Update

_LISTED = 200

_TEMPLATE = """
<div class="bar wraps" role="group" aria-label="Clusters" data-keys="Map">
{% for number, size, share in clusters %}
<button data-action="cluster" data-cluster="{{ number }}" title="BAL: a probability over 50%"
  aria-pressed="{{ (number | string == chosen) | lower }}">
  <strong>{{ "No cluster" if number < 0 else "Cluster %d" % number }}</strong>
  {{ size | thousands }} · {{ share | percent(0) }} BAL</button>
{% endfor %}
<button hidden data-action="cluster" data-cluster="{{ following }}" data-key="i"
  title="Select the next cluster"></button>
</div>
"""


class Clusters(View):
    name = "clusters"
    area = "map"

    def on_cluster(self, state: State, cluster: str) -> State:
        chosen = {"cluster": "" if cluster == state["cluster"] else cluster}
        return self.navigator.change(
            state, **dict.fromkeys(url.SELECTION, "") | chosen, beside="stack"
        )

    @draws("points", "cluster", slow=True)
    def table(self, state: State) -> Update:
        points = state.points
        if not points.has("CLUSTER"):
            return self.fill("")
        is_bal = pd.Series(points.numbers("BAL_PROBABILITY") > 0.5)
        table = is_bal.groupby(points.column("CLUSTER")).agg(["size", "mean"])
        table = table.sort_values(["mean", "size"], ascending=False).head(_LISTED)
        names, chosen = [*map(str, table.index), ""], state.options.get("cluster")
        following = names[names.index(chosen) + 1 if chosen in names else 0]
        return self.fill(_TEMPLATE, clusters=table.itertuples(), chosen=chosen, following=following)
