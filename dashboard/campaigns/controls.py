"""A campaign's buttons and their dialog: the exports, and the lead's decisions."""

from collections.abc import Awaitable, Callable
from io import BytesIO
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import panel as pn
from panel.widgets import FileDownload, IntInput, RadioBoxGroup, Select, TextInput

from fiberscope.campaigns import campaigns
from fiberscope.campaigns.paper_table import write_paper_table
from fiberscope.campaigns.results import Results
from fiberscope.dashboard.campaigns.parts import Outcome, button, group, navigator, styled, text
from fiberscope.dashboard.runtime.downloads import written_by
from fiberscope.dashboard.runtime.markup import render
from fiberscope.dashboard.runtime.session import Session
from fiberscope.exports.kinds import export
from fiberscope.labels.campaign import Campaign

_TABLES = {"Table for a paper, LaTeX": "table.tex", "Table for a paper, CSV": "table.csv"}
_LABELS = {
    "Labels as CSV": "labels.csv",
    "Labels as FITS": "labels.fits",
    "Labels as Parquet": "labels.parquet",
    "Labels as Excel, which keeps IDs whole": "labels.xlsx",
    "Labels for prospect": "prospect.csv",
    "Labelled spectra, FITS": "labelled-spectra.fits",
}
_ADVICE = {
    "Export": "Until it is unblinded, only the lead gets the table and others' labels.",
    "Discard": "It has no labels yet. Its sample and team are dropped, and its name is free again.",
    "Unblind": "Everyone will see all labels and the results. Labels made after that are no longer "
    "independent, and it cannot be taken back.",
    "Hand over": "What one inspector has yet to label goes to another, who may be new to the team.",
    "Draw more": "The same random draw goes on, and the new spectra join the ends of the queues.",
}
_ABOUT = '<h1>{{ deed }}: {{ name }}</h1><p class="muted">{{ advice }}</p>'
# Browsers keep the clipboard from pages that are neither local nor encrypted.
_COPY = """
const link = new URL(address, location).href, ask = () => prompt("Copy this link", link)
if (!navigator.clipboard) ask()
else navigator.clipboard.writeText(link).then(() => {
  control.label = "Copied"
  setTimeout(() => (control.label = "Copy link"), 1500)
}, ask)
"""


class _Dialog:
    """One for every decision, as each component adds to the time that the page takes to open."""

    def __init__(self, *fields: Any) -> None:
        self._fields, self._about, self._problem = fields, text(), Outcome()
        cancel, self._confirm = button("Cancel"), button("", color="primary")
        footer = group("footer", cancel, self._confirm)
        parts = self._about, group("fields", *fields), self._problem.pane, footer
        self.modal = pn.Modal(group("dialog", *parts), show_close_button=False, **styled())
        cancel.on_click(lambda _: self.modal.hide())
        self._problem.on_click(self._confirm, lambda: self._work(), self._done)

    def open(
        self, deed: str, about: str, fields: tuple, work: Callable[[], Any], then: Callable
    ) -> None:
        self._work, self._then = work, then
        with pn.io.hold():
            self._about.object, self._confirm.label = str(about), deed
            self._problem.say("")
            for field in self._fields:
                field.visible = field in fields
        self.modal.show()

    async def _done(self, result: Any) -> None:
        self.modal.hide()
        await self._then(result)


class Controls:
    """`buttons`, by name, and the `unseen` dialog and helpers that must be on the page too.

    Args:
        results: Gives the results as they are shown.
        redraw: Shows what a decision has changed.
    """

    def __init__(
        self,
        session: Session,
        campaign: Campaign,
        outcome: Outcome,
        results: Callable[[], Results],
        redraw: Callable[[], Awaitable],
    ) -> None:
        self._session, self._name, self._outcome = session, campaign.name, outcome
        self._results, self._redraw = results, redraw
        self._file, self._address = FileDownload(visible=False), navigator()
        self._giver = Select(label="From", options=campaign.team, **styled())
        self._taker = TextInput(label="To", max_length=100, **styled("wide"))
        self._format = RadioBoxGroup(options=_LABELS, **styled("ticks", "wide"))
        more = "More tiles per program" if campaign.design.whole_tiles else "More spectra"
        self._more = IntInput(label=more, value=None, **styled())

        self._dialog = _Dialog(self._giver, self._taker, self._format, self._more)
        self.unseen: list[Any] = [self._file, self._address, self._dialog.modal]
        self.buttons: dict[str, Any] = {"Copy link": (copy := button("Copy link", "link"))}
        address = "inspect?" + urlencode({"campaign": campaign.name})
        copy.js_on_click({"address": address, "control": copy}, _COPY)
        self._ask("Export", self._export, self._format, then=self._download)
        if campaign.is_lead(session.inspector):
            self._ask("Discard", self._discard, then=self._leave)
            self._ask("Unblind", self._unblind)
            self._ask("Hand over", self._hand_over, self._giver, self._taker)
            self._ask("Draw more", self._extend, self._more)

    def update(self, campaign: Campaign, progress: list[campaigns.Progress]) -> None:
        """Offer what can be done with the campaign as it stands."""
        begun = any(row.done for row in progress)
        owing = [row.inspector for row in progress if row.done < row.total]
        possible = {
            "Discard": not begun,
            "Unblind": begun and campaign.blind,
            "Hand over": bool(owing),
            "Draw more": bool(campaign.design.asked) and not campaign.imported,
        }
        for name, control in self.buttons.items():
            control.visible = possible.get(name, True)
        self._giver.options = owing
        tables = _TABLES if campaign.open_to(self._session.inspector) else {}
        if (formats := tables | _LABELS) != self._format.options:  # the browser keeps only an index
            self._format.param.update(options=formats, value=next(iter(formats.values())))

    def _ask(self, deed: str, work: Callable[[], Any], *fields: Any, then: Any = None) -> None:
        """Add a button whose dialog, once confirmed, does `work` and passes on its result."""
        look = ["link"] * (deed in ("Hand over", "Draw more"))
        opener = self.buttons[deed] = button(f"{deed}…", *look, visible=False)
        about = render(_ABOUT, deed=deed, name=self._name, advice=_ADVICE[deed])
        opener.on_click(lambda _: self._dialog.open(deed, about, fields, work, then or self._tell))

    def _discard(self) -> str:
        campaigns.discard(self._session.store, self._name, lead=self._session.inspector)
        return f"Discarded {self._name}."

    def _unblind(self) -> str:
        campaigns.unblind(self._session.store, self._name, lead=self._session.inspector)
        return "The team now sees all labels and the results."

    def _hand_over(self) -> str:
        move = self._session.store, self._name, self._giver.value or "", self._taker.value or ""
        moved = campaigns.hand_over(*move, lead=self._session.inspector)
        return campaigns.describe_hand_over(*move, moved)

    def _extend(self) -> str:
        store, more = self._session.store, self._more.value or 0
        added = campaigns.extend(store, self._name, more, lead=self._session.inspector)
        return f"Added {added:,} to the sample."

    def _export(self) -> tuple[str, bytes]:
        session, name = self._session, self._format.value

        def write(out: Path) -> None:
            if name in _TABLES.values():
                write_paper_table(self._results(), out)
            else:
                choices = {"campaign": self._name, "seen_by": session.inspector}
                export(out.stem, session.workspace, out, store=session.store, **choices)

        return f"{self._name}-{name}", written_by(write, name)

    async def _tell(self, words: str) -> None:
        self._outcome.say(words)
        await self._redraw()

    async def _leave(self, words: str) -> None:
        self._outcome.say(words)
        self._address.value = "campaigns?new=1"

    async def _download(self, file: tuple[str, bytes]) -> None:
        self._file.param.update(filename=file[0], file=BytesIO(file[1]))
        self._file.param.trigger("_clicks")  # as if it were clicked
