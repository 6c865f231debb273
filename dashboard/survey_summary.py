"""The survey's headline figures and worklists, as HTML for the Survey screen and the report."""

from markupsafe import Markup

from fiberscope.comparison import STATUSES, last_comparison
from fiberscope.dashboard.markup import asset, render
from fiberscope.dashboard.survey_plot import Plotter
from fiberscope.intervals import clopper_pearson

ROWS = 100  # of each list
SELECTION_NAMES = {
    "candidates": "fiberscope's candidates",
    "fof": "The paper's friends-of-friends candidates",
}


def summary(draw: Plotter) -> Markup:
    survey = draw.survey
    spectra, flagged = (int(survey.programs[name].sum()) for name in ("SPECTRA", "FLAGGED"))
    low, high = clopper_pearson(flagged, spectra)
    total = {"SPECTRA": spectra, "FLAGGED": flagged, "RATE": flagged / spectra}
    changes = last_comparison(survey.workspace)
    if changes is not None:
        changes = changes[changes["TILEID"].isin(survey.batches["TILEID"])]
    warned = survey.zwarn.set_index("ZWARN")["FLAGGED"]
    return render(
        asset("survey.html"),
        draw=draw,
        survey=survey,
        rows=lambda table: table.head(ROWS).to_dict("records"),
        total=total | {"LOW": low, "HIGH": high},
        unwarned=warned.get(0, 0) / warned.sum() if warned.sum() else None,
        changes=changes,
        statuses=STATUSES,
        limit=ROWS,
    )
