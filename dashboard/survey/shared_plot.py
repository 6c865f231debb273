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
const draw = async () => {
  // The page paints between two plots, and Panel renders a card before it attaches it.
  for (let tries = 0; !tries || (!place.isConnected && tries < 3000); tries++) {
    await new Promise((later) => setTimeout(later, tries && 20))
  }
  const views = await Bokeh.embed.embed_item(JSON.parse(data.item[0]), place)
  place.dataset.drawn = ""
  return [...views]
}
state.views = draw().catch((error) => (place.isConnected && console.error(error), []))
"""
_REMOVE = """
state.views?.then((views) => views.forEach((view) => {
  const at = Bokeh.documents.indexOf(view.model.document)
  if (at < 0) return // Panel can remove a card twice
  Bokeh.documents.splice(at, 1)
  Bokeh.index.delete(view)
  view.remove()
}))
"""


class SharedPlot(ReactiveHTML):
    """Shows the `item` that it was made with: `[plot_json(...)]`."""

    item = param.List()  # in a list, as Panel would clean bare text as if it were HTML
    _template = '<div id="place" class="plot" style="min-height: 230px"></div>'
    _scripts: ClassVar = {"render": _DRAW, "remove": _REMOVE}


@lru_cache(maxsize=64)
def plot_json(card: Card, theme: Theme) -> str:
    """Empty for a card of text."""
    return json.dumps(json_item(card.plot(theme))) if card.draw else ""
