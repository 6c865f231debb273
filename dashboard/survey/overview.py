"""What the Survey screen and the report both show: headline figures, worklists and plots."""

import json
from typing import NamedTuple

from bokeh.embed import json_item
from markupsafe import Markup

from fiberscope.dashboard.plot.survey_figures import figures
from fiberscope.dashboard.plot.survey_plot import Plotter
from fiberscope.dashboard.runtime.markup import asset, render
from fiberscope.intervals import clopper_pearson
from fiberscope.survey.comparison import STATUSES, last_comparison

ROWS = 100  # of each list
SELECTION_NAMES = {
    "candidates": "fiberscope's candidates",
    "fof": "The paper's friends-of-friends candidates",
}


class Overview(NamedTuple):
    """HTML, and the JSON of the plots that `survey.js` draws into it."""

    html: Markup
    plots: str


def draw_overview(draw: Plotter) -> Overview:
    survey, drawn = draw.survey, list(figures(draw))
    spectra, flagged = (int(survey.programs[name].sum()) for name in ("SPECTRA", "FLAGGED"))
    low, high = clopper_pearson(flagged, spectra)
    total = {"SPECTRA": spectra, "FLAGGED": flagged, "RATE": flagged / spectra}
    changes = last_comparison(survey.workspace)
    if changes is not None:
        changes = changes[changes["TILEID"].isin(survey.batches["TILEID"])]
    warned = survey.zwarn.set_index("ZWARN")["FLAGGED"]
    html = render(
        asset("survey/survey.html"),
        draw=draw,
        survey=survey,
        rows=lambda table: table.head(ROWS).to_dict("records"),
        total=total | {"LOW": low, "HIGH": high},
        unwarned=warned.get(0, 0) / warned.sum() if warned.sum() else None,
        changes=changes,
        statuses=STATUSES,
        limit=ROWS,
        charts=drawn,
    )
    return Overview(html, json.dumps([json_item(plot) for _, plot in drawn]))
