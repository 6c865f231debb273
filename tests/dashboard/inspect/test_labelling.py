"""Labelling in Chromium."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
from playwright.sync_api import expect
from scipy.stats import binomtest

from fiberscope.dashboard.inspect.labelling import Shown
from fiberscope.labels.label import Label
from fiberscope.labels.store import LabelStore
from fiberscope.workspace import Workspace
from tests.dashboard.inspect.driver import Screen
from tests.forked import serving
from tests.samples import quick_workspace, write_tile
from tests.serving import wait_until

VERDICTS = {"a": "Anomaly", "s": "Average", "d": "Unsure"}


def test_lasso_label_reload_tally_and_download(screen, served, workspace):
    table = workspace.table(workspace.batches(tile=1000))
    x, y = table["UMAP_X"].to_numpy(float), table["UMAP_Y"].to_numpy(float)
    ordered = np.sort(x)[30:-30]
    gap = np.diff(ordered).argmax()
    cut = ordered[gap : gap + 2].mean()  # the widest gap, so that no point is on the edge
    left, low, high = (
        x.min() - 0.02 * np.ptp(x),
        *(y.min(), y.max()) + np.ptp(y) * np.r_[-0.02, 0.02],
    )
    caught = table[x < cut].sort_values("SCORE", ascending=False)["TARGETID"].tolist()
    assert any(float(targetid) != targetid for targetid in caught[:6])

    screen.open(served.link("inspect", tile=1000))
    screen.drag([(left, low), (cut, low), (cut, high), (left, high)])
    assert screen.text("Place in the queue") == f"1 of {len(caught)}"
    expected = {}
    for key, targetid in zip("aasads", caught, strict=False):
        assert screen.targetid == targetid
        screen.press(key)
        expected[targetid] = VERDICTS[key]

    screen.page.reload()
    assert screen.settle().targetid == caught[6]
    assert screen.text("Place in the queue") == f"7 of {len(caught)}"
    low, high = 100 * np.array(binomtest(3, 5).proportion_ci())
    assert screen.text("Tally") == f"Anomaly 3/5 = 60.0% ({low:.1f}–{high:.1f}, 95%) · 1 Unsure"
    screen.click("Export")
    export = pd.read_csv(screen.download("Labels as CSV"))
    assert dict(zip(export["TARGETID"], export["LABEL"], strict=True)) == expected


def test_notes_are_saved_as_they_are_made_and_outlast_the_page(screen, served, store):
    link = served.link("inspect", tile=1001, show="all")
    page = screen.open(link).page
    first = screen.targetid
    assert screen.text("Notes") == ""
    screen.press("b", "v")
    page.keyboard.type("1.5")
    screen.press("Escape", "c")
    page.keyboard.type("odd bump")
    expect(page.get_by_role("status", name="Notes")).to_have_text(
        "✓ Notes saved", use_inner_text=True
    )
    assert screen.labels(store) == {first: Label(None, ("BAL",), "odd bump", 1.5)}
    screen.click("Export")
    export = pd.read_csv(screen.download("Labels as CSV"))
    [row] = export.to_dict("records")
    assert (row["TAGS"], row["COMMENT"], row["CORRECTED_Z"]) == ("BAL", "odd bump", 1.5)

    screen.press("c")
    page.keyboard.type(" here")
    page.get_by_role("link", name="Quasars").click()
    wait_until(lambda: screen.labels(store)[first].comment == "odd bump here", "the comment")

    screen.open(link).press("t")
    page.keyboard.type("lens")
    page.close(run_before_unload=True)
    wait_until(lambda: screen.labels(store)[first].tags == ("BAL", "lens"), "the tag")


def test_notes_made_before_giving_a_name_go_to_that_name(page, serve, bare):
    screen = Screen(page).open(serve(bare).link("inspect", tile=1000))
    screen.press("l", "c")
    page.keyboard.type("mine")
    page.get_by_role("textbox", name="Inspector").fill("ann")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(page.get_by_label("Comment")).to_have_value("mine")
    screen.settle()
    [entry] = LabelStore(bare).entries()
    assert (entry.inspector, entry.label) == ("ann", Label(None, ("DLA",), "mine"))


def test_a_second_tab_does_not_overwrite_notes_that_it_did_not_edit(screen, served, store):
    link = served.link("inspect", tile=1001)
    other = Screen(screen.open(link).page.context.new_page()).open(link)
    first = screen.targetid
    other.press("b")
    screen.poll().press("3", "a")
    other.poll()
    assert screen.labels(store) == {first: Label("Anomaly", ("BAL",), quality=3)}
    assert other.read(".verdict[aria-pressed=true]", "title") == "Anomaly"


def test_ticking_a_tag_leaves_an_imported_one_with_a_comma_whole():
    edit = Shown(None, [("tag", "BAL"), ("own_tags", "lens, maybe, one,two")])
    label, _ = edit.edit(Label(tags=("lens, maybe",), comment="kept"))
    assert label.checked() == Label(None, ("BAL", "lens, maybe", "one", "two"), "kept")


def test_a_bulk_tag_shows_on_its_spectra_until_undone(screen, served):
    page = screen.open(served.link("inspect", tile=1001, petal=0, show="all")).page
    screen.press("+")
    page.keyboard.type("fringes")
    screen.press("Enter", "j")
    expect(
        page.get_by_role("region", name="Labelling").get_by_text("fringes", exact=True)
    ).to_be_visible()
    expect(page.get_by_role("list", name="Queue").get_by_text("tagged")).to_have_count(12)
    screen.press("u")
    assert screen.text("Last saved") == "Undid the bulk tag fringes"
    expect(page.get_by_text("fringes", exact=True)).to_have_count(0)


def test_a_lost_database_server_or_file_is_shown_and_recovered_from(screen, tmp_path):
    write_tile(tmp_path / "data")
    workspace, page = quick_workspace(tmp_path / "workspace", tmp_path / "data"), screen.page

    def rename_events(old, new):
        with closing(sqlite3.connect(workspace.path / "labels.sqlite", timeout=60)) as database:
            database.execute(f"ALTER TABLE {old} RENAME TO {new}")

    with serving(workspace) as served:
        screen.open(served.link("inspect", tile=1000, show="all"))
        first = screen.targetid
        screen.await_twin()  # having the next at hand must not move the page on
        rename_events("fiberscope_events", "away")
        screen.press("a")
        expect(page.get_by_role("alert")).to_contain_text("Not saved")
        assert (screen.targetid, screen.text("Last saved")) == (first, "")
        rename_events("away", "fiberscope_events")
        screen.press("a")
        assert screen.text("Last saved") == f"Saved Anomaly on {first}"
        expect(page.get_by_role("alert")).to_have_count(0)

        second = screen.targetid
        served.kill()
        expect(page.get_by_role("alert")).to_contain_text("Connection lost")
        page.get_by_label("Comment").fill("half a thought")
        page.keyboard.press("Escape")
        assert screen.text("Notes") == "Not saved yet"
        page.keyboard.press("d")
        assert screen.targetid == second

    with serving(workspace, port=served.port):
        page.get_by_text("Connection lost").wait_for(state="hidden")
        assert screen.settle().targetid == second
        screen.press("s")
        shutil.move(tmp_path / "data", tmp_path / "elsewhere")
        page.reload()
        expect(page.get_by_text("fiberscope relocate")).to_be_visible()
        screen.settle().press("a")
    assert screen.labels(LabelStore(Workspace(workspace))) == {
        first: Label("Anomaly"),
        second: Label("Average", comment="half a thought"),
    }
