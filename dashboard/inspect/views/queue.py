"""The queue: where the inspector is in it, and a page of thumbnails."""

import numpy as np

from fiberscope.dashboard.inspect import queues
from fiberscope.dashboard.inspect.navigator import token
from fiberscope.dashboard.inspect.state import PAGE, State
from fiberscope.dashboard.inspect.view import View, draws
from fiberscope.dashboard.inspect.views.thumbnail import thumbnail
from fiberscope.dashboard.runtime.bridge import Update
from fiberscope.dashboard.runtime.markup import render
from fiberscope.dashboard.runtime.spectrum_cache import LoadedSpectrum
from fiberscope.labels.label import BLANK

_PLACE = """
<strong role="status" aria-label="Place in the queue">
  {%- if not count %}Empty{% elif state.in_queue %}{{ (state.position + 1) | thousands }} of
  {{ count | thousands }}{% else %}Outside the queue of {{ count | thousands }}{% endif %}</strong>
{% if not count or done < count %}<span class="muted">
  {{- "%d labelled" % done if done or not tagged }}{{ ", " if done and tagged }}
  {{- "%d tagged" % tagged if tagged }}</span>
{% elif campaign %}
<a class="chip done" title="See the campaign"
  href="campaigns?campaign={{ campaign.name | urlencode }}">All done</a>
{% else %}<span class="chip done" title="The key } opens the next tile">All done</span>
{% endif %}
<progress value="{{ done }}" max="{{ count or 1 }}" aria-label="Labelled"></progress>
"""

_ORDER = """
<button class="quiet" popovertarget="orders" title="Sort or re-rank the queue">Order ▾</button>
<div id="orders" class="menu" popover role="menu" aria-label="Order">
  {% for name, (title, _, _) in orders.items() %}
  <button role="menuitem" data-action="set" data-order="{{ name }}" data-sort=""
    aria-pressed="{{ (name == order) | lower }}">{{ title }}</button>
  {% endfor %}
  {% for name in classes %}
  <button role="menuitem" data-action="rerank" data-by="{{ name }}"
    aria-pressed="{{ (order == 'labels' and name == wanted) | lower }}"
    title="Re-rank by your labels so far">
    Re-rank <small>like my {{ name }} labels</small></button>
  {% endfor %}
  <button hidden data-action="rerank" data-key="g" title="Re-rank by your labels so far"></button>
  <button role="menuitem" data-action="alike" data-key="~"
    title="More like this, from the whole workspace">More like this spectrum</button>
</div>
"""

_GALLERY = '<button class="quiet" data-gallery title="See and label many at once">Gallery</button>'

_THUMBNAILS = """
<ul class="thumbnails" aria-label="Queue">
{% for spectrum, id, drawing, caption, verdict, tags, current in cards %}
<li><button class="thumbnail" data-action="show" data-spectrum="{{ spectrum }}"
  aria-label="TARGETID {{ id }}" title="{{ id }} {{ verdict }} {{ tags | join(', ') }}"
  {% if current %}aria-current="true"{% endif %}>{{ drawing }}
  <span>{{ caption }}</span>
  <b style="--verdict: {{ paint(verdict) }}">{{ verdict or ("tagged" if tags) }}</b></button></li>
{% endfor %}
</ul>
"""


class QueueView(View):
    name = "queue"
    area = "list"
    frame = """
    <div class="bar" data-keys="Move">
      <span class="bar grow" data-slot="place"></span><span data-slot="order"></span>
      <button class="quiet icon" data-action="step" data-by="-1" data-key="k ArrowLeft"
        data-repeats aria-label="Previous" title="Previous spectrum">‹</button>
      <button class="quiet icon" data-action="step" data-by="1" data-key="j ArrowRight"
        data-repeats aria-label="Next" title="Next spectrum">›</button>
      <button hidden data-action="page" data-by="-1" data-key="PageUp"
        title="Previous page"></button>
      <button hidden data-action="page" data-by="1" data-key="PageDown" title="Next page"></button>
      <button hidden data-action="unlabelled" data-key="n" title="Next without a label"></button>
    </div>
    <div class="pages" data-slot="queue"></div>
    """

    def on_page(self, state: State, by: str) -> State:
        return self.navigator.at(state, (state.position // PAGE + int(by)) * PAGE)

    def on_unlabelled(self, state: State) -> State:
        waiting = np.flatnonzero(~state.done())
        if not len(waiting):
            return state.but(status="Every spectrum in the queue has a label")
        later = waiting[waiting > state.position]
        return self.navigator.at(state, int(later[0] if len(later) else waiting[0]))

    @draws("queue", "position", "current", "labels")
    def place(self, state: State) -> Update:
        values = {"count": len(state.queue), "done": int(state.done().sum())}
        values["tagged"] = int(state.only_tagged().sum())
        return Update(
            html={"place": render(_PLACE, state=state, campaign=self.navigator.campaign, **values)}
        )

    @draws("choice")
    def order(self, state: State) -> Update:
        if self.navigator.campaign:
            return Update(html={"order": "" if self.navigator.settling else _GALLERY})
        order = "labels" if state["order"] == "labels" else queues.order_name(state.options)
        if state["sort"] or (state["nearest"] and not state["order"]):
            order = ""
        classes = self.navigator.scheme.quoted
        wanted = state["class"] if state["class"] in classes else classes[0]
        orders = queues.orders(state.options)
        menu = render(_ORDER, order=order, orders=orders, classes=classes, wanted=wanted)
        return Update(html={"order": menu})

    def is_ready(self, state: State) -> bool:
        return self.navigator.spectra.known(state.page)

    def prepare(self, state: State) -> None:
        for spectrum in self.navigator.spectra.get_many(self.navigator.step(state, 2).page):
            thumbnail(spectrum)
            state.labels.bulk_tags(spectrum.observation)

    @draws("page", "current", "labels", slow=True)
    def thumbnails(self, state: State) -> Update:
        cards = [
            (
                token(spectrum.observation),
                spectrum.observation.targetid,
                thumbnail(spectrum),
                self._caption(spectrum),
                state.labels.verdict(spectrum.observation) or "",
                (
                    *state.labels.of.get(spectrum.observation, BLANK).tags,
                    *state.labels.bulk_tags(spectrum.observation),
                ),
                spectrum.observation == state.current,
            )
            for spectrum in self.navigator.spectra.get_many(state.page)
        ]
        return self.fill(_THUMBNAILS, cards=cards, paint=self.paint)

    def _caption(self, spectrum: LoadedSpectrum) -> str:
        """Never a bare number, which would be read as a redshift."""
        z, bal = spectrum.get("Z"), spectrum.get("BAL_PROBABILITY")
        redshift = "" if z is None else f"z {z:z.2f}"
        if self.navigator.kind == "quasars" and bal is not None:
            found = spectrum.get("BAL_TYPE") or f"BAL {bal:.0%}"
            return f"{redshift} {found if spectrum.get('FIT_OK') else 'not fitted'}"
        kind = spectrum.get("KIND")
        return kind.replace("_", " ") if kind else f"{spectrum.get('SPECTYPE') or ''} {redshift}"
