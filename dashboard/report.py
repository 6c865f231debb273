"""The Survey screen as one HTML file that needs neither a server nor the internet."""

from datetime import date
from importlib.metadata import version

from bokeh.document import Document
from bokeh.embed import components
from bokeh.resources import Resources
from markupsafe import Markup

from fiberscope.dashboard.runtime.markup import asset, render
from fiberscope.dashboard.runtime.theme import LIGHT
from fiberscope.dashboard.survey.overview import SELECTION_NAMES, Overview
from fiberscope.errors import InputError
from fiberscope.files import PathLike, atomic
from fiberscope.survey.rates import Survey


def write_report(survey: Survey, out: PathLike) -> None:
    """Write the figures and worklists of `survey` to the HTML file `out`."""
    survey.workspace.check_output(out)
    if not str(out).lower().endswith((".html", ".htm")):
        raise InputError(f"{out}: end the report's name in .html")
    if survey.tiles.empty:
        raise InputError(f"Nothing was scanned for {survey.title}")
    overview = Overview(survey)
    plots = {str(n): card.plot(LIGHT) for n, card in enumerate(overview.cards) if card.draw}
    with (document := Document()).models.freeze():  # or each plot has all the others walked again
        for plot in plots.values():
            plot.toolbar.active_drag = None  # on a phone, a drag must scroll the page
            document.add_root(plot)
    script, places = components(plots)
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
        lists=overview.lists(),
        cards=overview.cards,
        places=places,
        script=script,
    )
    with atomic(out) as partial:
        partial.write_text(page, encoding="utf-8")
