"""The Campaigns screen: takes the page's actions, and redraws as the team's labels come in."""

import logging
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import panel as pn

from fiberscope.campaigns import campaigns
from fiberscope.campaigns.paper_table import write_paper_table
from fiberscope.campaigns.results import Results, campaign_results, parse_catalogue
from fiberscope.dashboard.campaigns import form as campaign_form
from fiberscope.dashboard.campaigns import report as campaign_report
from fiberscope.dashboard.runtime.bridge import Bridge, Update
from fiberscope.dashboard.runtime.markup import asset, render
from fiberscope.dashboard.runtime.session import Session
from fiberscope.dashboard.runtime.shell import Layout
from fiberscope.errors import InputError
from fiberscope.labels import exports
from fiberscope.labels.campaign import Campaign

_log = logging.getLogger(__name__)
_ASSETS = (
    "campaigns/campaigns.css",
    "inspect/morph.js",
    "inspect/bridge.js",
    "inspect/actions.js",
    "campaigns/campaigns.js",
)
_EXPORTS = {
    "labels": exports.export_labels,
    "prospect": exports.export_prospect,
    "spectra": exports.export_labelled_spectra,
}
_SUFFIXES = ("csv", "fits", "parquet", "xlsx", "tex")
_PROBLEM = '{% if problem %}<div class="banner" role="alert">{{ problem }}</div>{% endif %}'


def page(session: Session) -> Layout:
    screen = _Screen(session)
    return Layout(render(asset("campaigns/campaigns.html")), {"bridge": screen.bridge}, _ASSETS)


class _Screen:
    """One open page. Each `on_` method is an action; they run in order, off the event loop."""

    def __init__(self, session: Session) -> None:
        self.session, self.store, self.me = session, session.store, session.inspector
        self.name = session.arguments.get("campaign", "")
        self.is_new = bool({"new", "selection"} & session.arguments.keys())
        self.precision, self.catalogue = 5.0, ""
        self._problem = ""
        self._drawn_for: tuple | None = None
        self._sent: dict[str, str] = {}
        self._document = pn.state.curdoc
        worker = ThreadPoolExecutor(1, "campaigns")
        self.bridge = Bridge(width=0, height=0, margin=0)
        self.bridge.on_msg(lambda event: worker.submit(self._handle, event.data))
        pn.state.on_session_destroyed(lambda _context: worker.shutdown(wait=False))

    def on_goto(self, goto: str) -> Update:
        return Update(visit="inspect?" + urlencode({"goto": goto}))

    def on_create(self, **fields: str) -> Update:
        campaign = campaign_form.create(self.session, fields)
        return Update(visit="campaigns?" + urlencode({"campaign": campaign.name}))

    def on_unblind(self) -> None:
        campaigns.unblind(self.store, self.name, lead=self.me)

    def on_discard(self) -> Update:
        campaigns.discard(self.store, self.name, lead=self.me)
        self.is_new = True
        return Update(visit="campaigns?new=1")

    def on_handover(self, giver: str, taker: str) -> None:
        campaigns.hand_over(self.store, self.name, giver, taker, lead=self.me)

    def on_extend(self, more: str) -> None:
        campaigns.extend(
            self.store, self.name, campaign_form.number(more, "size", int), lead=self.me
        )

    def on_precision(self, precision: str) -> None:
        wanted = campaign_form.number(precision, "precision", float)
        self._results(wanted, self.catalogue)  # refuses a bad value before it is kept
        self.precision = wanted

    def on_catalogue(self, catalogue: str) -> None:
        self._results(self.precision, catalogue)
        self.catalogue = catalogue

    def on_export(self, what: str, suffix: str) -> Update:
        if what not in (*_EXPORTS, "table") or suffix not in _SUFFIXES:
            raise InputError("There is no such export")
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder, f"{what}.{suffix}")
            if what == "table":
                write_paper_table(self._results(self.precision, self.catalogue), out)
            else:
                workspace = self.session.workspace
                _EXPORTS[what](workspace, out, self.name, seen_by=self.me, store=self.store)
            return Update(download=(f"{self.name}-{out.name}", out.read_bytes()))

    def _results(self, precision: float, catalogue: str) -> Results:
        sizes = parse_catalogue(catalogue)
        return campaign_results(
            self.store, self.name, precision=precision / 100, catalogue=sizes, seen_by=self.me
        )

    def _handle(self, message: dict[str, Any]) -> None:
        update, action, outage = Update(), message["action"], ""
        if action not in ("hello", "poll"):
            try:
                update = getattr(self, f"on_{action}")(**dict(message["values"])) or update
                self._problem = ""
            except Exception as error:
                self._problem = _explain(error)
        try:
            slots = self._draw()
        except Exception as error:
            slots, outage = {}, _explain(error)
        slots["problem"] = render(_PROBLEM, problem=outage or self._problem)
        update.html = {slot: html for slot, html in slots.items() if html != self._sent.get(slot)}
        update.answers = message["number"]
        self._sent |= slots
        if self._document is not None and self._document.session_context is not None:
            self._document.add_next_tick_callback(partial(self.bridge.send, update))

    def _draw(self) -> dict[str, str]:
        """The slots' contents, or none if nothing that they show has changed."""
        state = self.store.version(), self.precision, self.catalogue
        if state == self._drawn_for:
            return {}
        campaign = self._chosen()
        slots = {"rail": campaign_report.rail(self.session, campaign)}
        if campaign is not None:
            is_open = campaign.open_to(self.me)
            results = self._results(self.precision, self.catalogue) if is_open else None
            slots |= campaign_report.report(
                self.session, campaign, results, self.precision, self.catalogue
            )
        elif self._drawn_for is None:  # a form is drawn once, so that nothing typed is lost
            slots["report"] = campaign_form.form(self.session)
        self._drawn_for = state
        return slots

    def _chosen(self) -> Campaign | None:
        """The campaign in the URL, else the visitor's latest; None for the form."""
        if self.name and not self.is_new:
            try:
                return self.store.campaign(self.name)
            except InputError as error:
                self._problem = str(error)
        known = self.store.campaigns()
        self.is_new = self.is_new or not known
        if self.is_new:
            return None
        mine = [c for c in known if c.is_lead(self.me) or c.member(self.me)]
        self.name = (mine or known)[-1].name
        return (mine or known)[-1]


def _explain(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    _log.error("An action on the Campaigns screen failed", exc_info=error)
    return "Something went wrong; the server's log has the details."
