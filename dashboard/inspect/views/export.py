"""Downloading the labels."""

import tempfile
from pathlib import Path
from typing import Any

from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.inspect.view import View, draws
from fiberscope.dashboard.runtime.bridge import Update
from fiberscope.errors import InputError
from fiberscope.exports.kinds import export
from fiberscope.workspace import Workspace

FORMATS = {"csv": "CSV", "fits": "FITS", "parquet": "Parquet", "xlsx": "Excel"}
MAX_DOWNLOAD = 500 * 2**20  # bytes; a download passes through the memory of both ends

_TEMPLATE = """
<button class="quiet" popovertarget="exports" data-key="\\"
  title="Export the labels">Export ▾</button>
<div id="exports" class="menu" popover role="menu" aria-label="Export">
  {% for suffix, title in formats.items() %}
  <button role="menuitem" data-action="export" data-what="labels" data-suffix="{{ suffix }}"
    {{ "autofocus" if loop.first }}>Labels as {{ title }}
    {% if suffix == "xlsx" %}<small>keeps 17-digit IDs in a spreadsheet</small>{% endif %}</button>
  {% endfor %}
  <button role="menuitem" data-action="export" data-what="prospect" data-suffix="csv">
    Labels for prospect <small>its own table</small></button>
  <button role="menuitem" data-action="export" data-what="labelled-spectra" data-suffix="fits">
    Labelled spectra <small>a DESI coadd file</small></button>
</div>
"""


def download(what: str, workspace: Workspace, suffix: str, **choices: Any) -> Update:
    """The update that hands the browser the file of `fiberscope export WHAT`."""
    if suffix not in FORMATS:
        raise InputError(f"The format must be one of {', '.join(FORMATS)}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"fiberscope-{what}.{suffix}")
        export(what, workspace, path, **choices)
        if path.stat().st_size > MAX_DOWNLOAD:
            raise InputError("That is over 500 MB, too much for the page: use `fiberscope export`")
        return Update(download=(path.name, path.read_bytes()))


class Export(View):
    name = "export"
    area = "tally"
    frame = '<div data-slot="export" data-keys="Label"></div>'

    def on_export(self, state: State, what: str, suffix: str) -> Update:
        # These choices fit only the exports of labels, so no other can be asked for here.
        session, campaign = self.navigator.session, self.navigator.campaign
        whose = {"seen_by": session.inspector, "store": session.store}
        return download(
            what, session.workspace, suffix, campaign=campaign and campaign.name, **whose
        )

    @draws()
    def menu(self, state: State) -> Update:
        return self.fill(_TEMPLATE, formats=FORMATS)
