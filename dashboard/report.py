"""The Survey screen as one HTML file that needs neither a server nor the internet."""

from datetime import date
from importlib.metadata import version

from bokeh.resources import Resources
from markupsafe import Markup

from fiberscope.dashboard.plot.survey_plot import Plotter
from fiberscope.dashboard.runtime.markup import asset, render
from fiberscope.dashboard.runtime.theme import LIGHT
from fiberscope.dashboard.survey.overview import SELECTION_NAMES, draw_overview
from fiberscope.errors import InputError
from fiberscope.files import PathLike, atomic
from fiberscope.survey.rates import Survey


def write_report(survey: Survey, out: PathLike) -> None:
    """Write the figures and worklists of `survey` to the HTML file `out`."""
    if not str(out).lower().endswith((".html", ".htm")):
        raise InputError(f"{out}: end the report's name in .html")
    if survey.tiles.empty:
        raise InputError(f"Nothing was scanned for {survey.title}")
    # Not `render_js`, which would add links to the scripts of any Panel component in memory.
    library = Resources("inline", components=["bokeh"]).js_raw
    page = render(
        asset("survey/report.html"),
        title=survey.title,
        selection=SELECTION_NAMES[survey.selection],
        simulated=survey.batches["SIMULATED"].any(),
        version=version("fiberscope"),
        today=date.today(),
        styles=Markup(LIGHT.css_variables())
        + asset("shell/controls.css")
        + asset("survey/survey.css"),
        library=Markup("".join(f"<script>{code}</script>" for code in library)),
        overview=draw_overview(Plotter(survey, LIGHT, linked=False)),
        script=asset("survey/survey.js"),
    )
    with atomic(out) as partial:
        partial.write_text(page, encoding="utf-8")
