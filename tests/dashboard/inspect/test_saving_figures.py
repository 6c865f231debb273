"""Saving what the screen shows."""

import io
import re
from pathlib import Path

import holoviews as hv
import numpy as np
import pandas as pd

import fiberscope
from fiberscope.campaigns.campaigns import create_campaign
from fiberscope.campaigns.samples import selection_sample


def saved(screen, figure, suffix):
    screen.click("Export")
    screen.page.get_by_label("Figure", exact=True).select_option(figure)
    screen.page.get_by_label("The figure's format").select_option(suffix)
    with screen.page.expect_download() as download:
        screen.click("Save figure")
    content = download.value.path().read_bytes()
    return (
        pd.read_csv(io.BytesIO(content), dtype={"TARGETID": "Int64"})
        if suffix == "csv"
        else content
    )


def test_each_figure_is_saved_as_it_is_shown(screen, served, store):
    screen.open(
        served.link("quasars", layers="rest,continuum,emission", colour="LABEL", theme="dark")
    )
    labelled = screen.targetid
    screen.press("a")
    wave, flux = screen.curves()[-1]
    data = saved(screen, "spectrum", "csv").query("LAYER == 'Flux'")
    np.testing.assert_allclose(data[["rest_wave", "flux"]].T, [wave, flux], rtol=1e-3, atol=1e-2)

    screen.on_plot("spectrum", "plot.model.x_range.setv({start: 1500, end: 1600})")
    picture = saved(screen, "spectrum", "svg").decode()
    assert "<!-- 1520 -->" in picture and "<!-- C IV -->" in picture
    assert "<!-- Lyα -->" not in picture and "#171b24" not in picture  # the dark theme's surface

    places = saved(screen, "map", "csv")
    assert len(places) == len(store.workspace.map("quasars"))
    assert places.query("LAYER == 'Anomaly'")["TARGETID"].tolist() == [labelled]
    screen.page.evaluate("fiberscope.send('set', { colour: 'Z' })")  # they are marks on any other
    assert saved(screen, "map", "csv").query("LAYER == 'Anomaly'")["TARGETID"].tolist() == [
        labelled
    ]
    assert saved(screen, "stack", "png").startswith(b"\x89PNG")


def test_a_blind_inspectors_figures_do_not_mark_the_fault(screen, served, store):
    faulty = store.workspace.table(where="CANDIDATE")[:2]
    screen.open(served.link("inspect", targetid=faulty["TARGETID"].iloc[0]))
    suspect = b"#c44b00"
    assert suspect in saved(screen, "spectrum", "svg")

    sample, me = selection_sample(faulty), screen.inspector
    create_campaign(store, "figures", sample, lead="lead", inspectors=[me], hide_score=True)
    screen.open(served.link("inspect", campaign="figures"))
    for figure in ("spectrum", "sheet"):
        picture = saved(screen, figure, "svg")
        assert str(screen.targetid).encode() in picture and suspect not in picture
    assert sorted(saved(screen, "sheet", "csv")["TARGETID"]) == sorted(faulty["TARGETID"])


def test_the_docs_recipes_for_both_papers_figures_run(scanned, tmp_path):
    fiberscope.export_deltas(scanned, tmp_path / "deltas", without_bals=True)
    others = {"truth": scanned.path.parent / "quasars", "picca": tmp_path / "deltas"}
    found, faulty = fiberscope.compare_continua(scanned, **others), scanned.table(where="CANDIDATE")
    names = {"w": scanned, "s": fiberscope.Survey(scanned, "fof"), "c": found, "q": found.quasars}
    names |= {"T": faulty["TILEID"].max(), "TARGETID": faulty["TARGETID"].max()}
    page = (Path(__file__).parents[3] / "docs/plots.md").read_text()
    recipes = re.findall(r"`(\w+\([^`]+\))`", page.partition("## The papers' figures")[2])
    assert len(recipes) > 20
    for recipe in recipes:
        figure = eval(recipe, vars(fiberscope.plot) | names)
        assert isinstance(figure, hv.core.Dimensioned), recipe
        assert sum(figure.traverse(len, [hv.Dataset])), recipe
