"""Downloading the labels, and figures."""

from typing import Any

from fiberscope.dashboard.inspect.state import State
from fiberscope.dashboard.inspect.view import View, draws
from fiberscope.dashboard.runtime.bridge import Update
from fiberscope.dashboard.runtime.downloads import FIGURE_FORMATS, written_by
from fiberscope.errors import InputError
from fiberscope.exports.kinds import export
from fiberscope.workspace import Workspace

FORMATS = {"csv": "CSV", "fits": "FITS", "parquet": "Parquet", "xlsx": "Excel"}

_TEMPLATE = """
<button class="quiet" popovertarget="exports" data-key="\\"
  title="Export the labels, or save a figure">Export ▾</button>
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
  <form class="bar" data-submit="save_figure" onformdata="
    const { x_range: x, y_range: y } = Bokeh.documents[0].get_model_by_name('spectrum');
    event.formData.set('limits', [x.start, x.end, y.start, y.end]);">
    <select class="grow" name="figure" aria-label="Figure">
      {% for name, title in figures.items() %}<option value="{{ name }}">{{ title }}</option>
      {% endfor %}
    </select>
    <select name="suffix" aria-label="The figure's format">
      {% for suffix, title in pictures.items() %}<option value="{{ suffix }}">{{ title }}</option>
      {% endfor %}
    </select>
    <button>Save figure</button>
  </form>
</div>
"""


def download(what: str, workspace: Workspace, suffix: str, **choices: Any) -> Update:
    """The update that hands the browser the file of `fiberscope export WHAT`."""
    if suffix not in FORMATS:
        raise InputError(f"The format must be one of {', '.join(FORMATS)}")
    name = f"fiberscope-{what}.{suffix}"
    content = written_by(lambda path: export(what, workspace, path, **choices), name)
    return Update(download=(name, content))


class Export(View):
    name = "export"
    area = "tally"
    frame = '<div data-slot="export" data-keys="Label"></div>'

    def on_export(self, state: State, what: str, suffix: str) -> Update:
        # These choices fit only the exports of labels, so no other can be asked for here.
        session, campaign = self.navigator.session, self.navigator.campaign
        scheme = self.navigator.scheme.name
        whose = {"seen_by": session.inspector, "store": session.store, "scheme": scheme}
        return download(
            what, session.workspace, suffix, campaign=campaign and campaign.name, **whose
        )

    def on_save_figure(self, state: State, figure: str, suffix: str, limits: str) -> Update:
        from fiberscope.dashboard.inspect import figures  # HoloViews is slow to import

        if figure not in self._figures() or suffix not in FIGURE_FORMATS:
            raise InputError("This screen has no such figure")
        return Update(download=figures.file_of(figure, suffix, self.navigator, state, limits))

    @draws()
    def menu(self, state: State) -> Update:
        figures = self._figures()
        return self.fill(_TEMPLATE, formats=FORMATS, figures=figures, pictures=FIGURE_FORMATS)

    def _figures(self) -> dict[str, str]:
        figures = {"spectrum": "Spectrum", "sheet": "Contact sheet of the queue"}
        figures |= {} if self.navigator.campaign else {"map": "Map"}
        return figures | ({"stack": "Stack"} if self.navigator.kind == "quasars" else {})
