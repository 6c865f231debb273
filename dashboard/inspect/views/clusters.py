"""The latent map's clusters, each described and a click away."""

from functools import lru_cache
from typing import Any

import pandas as pd

from fiberscope.dashboard.inspect import options as url
from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.inspect.view import View, draws
from fiberscope.dashboard.runtime.bridge import Update
from fiberscope.viewing.points import Points

_LISTED = 200

_TEMPLATE = """
<div class="bar" data-keys="Map">
  <button class="quiet" popovertarget="cluster-list" title="Select a cluster">Clusters ▾</button>
  <span class="muted line grow" role="status" aria-label="Cluster" title="{{ about }}">
    {{ about }}</span>
  <div id="cluster-list" class="menu" popover role="menu" aria-label="Clusters">
    {% for each in clusters %}
    <button role="menuitem" data-action="cluster" data-cluster="{{ each.CLUSTER }}"
      aria-current="{{ (each.CLUSTER | string == chosen) | lower }}"
      title="BAL: a probability over 50%" {{ "autofocus" if loop.first }}>
      {{ each.NAME }} <small>{{ each.SIZE | thousands }} · {{ each.BAL_SHARE | percent(0) }} BAL
      </small></button>
    {% endfor %}
  </div>
  <button hidden data-action="cluster" data-cluster="{{ following }}" data-key="i"
    title="Select the next cluster"></button>
</div>
"""


@lru_cache(maxsize=4)
def _described(points: Points) -> list[dict[str, Any]]:
    """From what the visitor may see of the members. The BALs come first, then the largest."""
    from fiberscope.quasars import clusters  # numba is slow to import

    points.fetch(*clusters.COLUMNS)
    members = pd.DataFrame({name: points.column(name) for name in ("CLUSTER", *clusters.COLUMNS)})
    table = clusters.summarise_clusters(members.dropna(subset="CLUSTER").astype({"CLUSTER": int}))
    table["NAME"] = [
        "In no cluster" if number < 0 else f"{number}: {words}"
        for number, words in zip(table["CLUSTER"], table["DESCRIPTION"], strict=True)
    ]
    table = table.assign(BALS=table["BAL_SHARE"] > 0.5)
    return table.sort_values(["BALS", "SIZE"], ascending=False)[:_LISTED].to_dict("records")


def cluster_names(points: Points) -> dict[str, str]:
    """By its number as in a URL, each cluster's number and description, in the menu's order."""
    return {str(each["CLUSTER"]): each["NAME"] for each in _described(points)}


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
        if not state.points.has("CLUSTER"):
            return self.fill("")
        clusters, chosen = _described(state.points), state.options.get("cluster", "")
        names = cluster_names(state.points)
        order = [*names, ""]
        following = order[order.index(chosen) + 1 if chosen in names else 0]
        about = names.get(chosen, f"{len(names.keys() - {'-1'})} found")
        return self.fill(
            _TEMPLATE, clusters=clusters, chosen=chosen, following=following, about=about
        )
