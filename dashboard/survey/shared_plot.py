"""A card's plot needs no server, so it is drawn once and sent to every visitor as JSON."""

import json
from functools import lru_cache
from typing import ClassVar

import param
from bokeh.embed import json_item
from panel.reactive import ReactiveHTML

from fiberscope.dashboard.runtime.theme import Theme
from fiberscope.dashboard.survey.overview import Card

_DRAW = """
if (!data.item.length || state.views) return
state.views = new Promise((later) => setTimeout(later))  // the page paints between two plots
  .then(() => Bokeh.embed.embed_item(JSON.parse(data.item[0]), place))
  .then((views) => ((place.dataset.drawn = ""), [...views]))
  .catch((error) => (place.isConnected && console.error(error), []))
"""
_REMOVE = """
state.views?.then((views) => views.forEach((view) => {
  Bokeh.documents.splice(Bokeh.documents.indexOf(view.model.document), 1)
  Bokeh.index.delete(view)
  view.remove()
}))
"""


class SharedPlot(ReactiveHTML):
    """Empty until `item` is set, once, to `[plot_json(...)]`."""

    item = param.List()  # in a list, as Panel would clean bare text as if it were HTML
    _template = '<div id="place" class="plot" style="min-height: 230px"></div>'
    _scripts: ClassVar = {"render": _DRAW, "item": _DRAW, "remove": _REMOVE}


@lru_cache(maxsize=64)
def plot_json(card: Card, theme: Theme) -> str:
    return json.dumps(json_item(card.plot(theme)))
