"""Downloading the labels."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.inspect.view import View, draws
from fiberscope.dashboard.runtime.bridge import Update
from fiberscope.errors import InputError
from fiberscope.labels.exports import export_labelled_spectra, export_labels, export_prospect

FORMATS = {"csv": "CSV", "fits": "FITS", "parquet": "Parquet", "xlsx": "Excel"}
MAX_DOWNLOAD = 500 * 2**20  # bytes; a download passes through the memory of both ends

_WRITERS = {
    "labels": export_labels,
    "prospect": export_prospect,
    "spectra": export_labelled_spectra,
}

_TEMPLATE = """
<button popovertarget="exports" data-key="\\" title="Export the labels">Export ▾</button>
<div id="exports" class="menu" popover role="menu" aria-label="Export">
  {% for suffix, title in formats.items() %}
  <button role="menuitem" data-action="export" data-what="labels" data-suffix="{{ suffix }}"
    {{ "autofocus" if loop.first }}>Labels as {{ title }}
    {% if suffix == "xlsx" %}<small>keeps 17-digit IDs in a spreadsheet</small>{% endif %}</button>
  {% endfor %}
  <button role="menuitem" data-action="export" data-what="prospect" data-suffix="csv">
    Labels for prospect <small>its own table</small></button>
  <button role="menuitem" data-action="export" data-what="spectra" data-suffix="fits">
    Labelled spectra <small>a DESI coadd file</small></button>
</div>
"""


def download(what: str, suffix: str, write: Callable[[Path], object]) -> Update:
    """The update that hands the browser the file that `write` makes."""
    if suffix not in FORMATS:
        raise InputError(f"The format must be one of {', '.join(FORMATS)}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"fiberscope-{what}.{suffix}")
        write(path)
        if path.stat().st_size > MAX_DOWNLOAD:
            raise InputError("That is over 500 MB, too much for the page: use `fiberscope export`")
        return Update(download=(path.name, path.read_bytes()))


class Export(View):
    name = "export"
    area = "tally"
    frame = '<div data-slot="export" data-keys="Label"></div>'

    def on_export(self, state: State, what: str, suffix: str) -> Update:
        session, write = self.navigator.session, _WRITERS[what]
        campaign = self.navigator.campaign.name if self.navigator.campaign else None
        options: dict[str, Any] = {"seen_by": session.inspector, "store": session.store}
        return download(
            what, suffix, lambda path: write(session.workspace, path, campaign, **options)
        )

    @draws()
    def menu(self, state: State) -> Update:
        return self.fill(_TEMPLATE, formats=FORMATS)
