"""The user's own classes, axes, lists and files, in Chromium."""

import base64

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from scipy.stats import binomtest

from fiberscope.labels.label import Label
from fiberscope.scanning.opening import MAX_FILE_BYTES
from fiberscope.scanning.progress import Progress, announcing, read_progress
from tests.serving import wait_until


def test_a_scheme_made_on_the_page_is_followed_everywhere(screen, served, store):
    page = screen.open(served.link("quasars")).page
    first = screen.targetid
    screen.press("a", "k")
    screen.click("Classes ▾")
    form = page.get_by_role("form", name="New scheme")
    for name, text in {
        "Name": "troughs",
        "Classes": "narrow, <b>broad, none",
        "Keys": "n, 2, j",  # N and J are the page's too
        "Colours": "blue, #123456, green",
        "Tags": "Fe II",
    }.items():
        form.get_by_label(name).fill(text)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert screen.settle().targetid == first
    screen.press("q")
    assert screen.read("[data-slot=place] .muted") == "1 tagged"
    screen.press("n", "2", "2", "j", "a", "u")
    assert screen.text("Last saved").startswith("Undid none on")

    own = list(store.own(screen.inspector, scheme="troughs").values())
    assert own == [Label("narrow", ("Fe II",)), Label("<b>broad"), Label("<b>broad")]
    assert screen.labels(store) == {first: Label("Anomaly")}
    assert screen.column("map", "colour", "marker")[1:] == ["#123456"] * 2
    assert screen.text("Tally") == "narrow 1 · <b>broad 2 · none 0"
    low, high = 100 * np.array(binomtest(2, 3).proportion_ci())
    expect(page.get_by_role("table", name="Classes")).to_contain_text(f"({low:.1f}–{high:.1f})")
    expect(page.get_by_role("table", name="Tags")).to_contain_text("Fe II1/3")
    page.get_by_label("Tally by", exact=True).select_option("against:SPECTYPE")
    expect(page.get_by_role("table", name="against SPECTYPE")).to_contain_text("<b>broad2")
    screen.click("Export")
    export = pd.read_csv(screen.download("Labels as CSV"))
    assert sorted(export["LABEL"]) == ["<b>broad", "<b>broad", "narrow"]

    screen.click("Classes ▾")
    with page.expect_navigation():
        page.get_by_role("menuitem", name="bal-type").click()
    screen.settle().press("1")
    for width in (1024, 1366):
        page.set_viewport_size({"width": width, "height": 650})
        assert screen.settle().flaws() == []
    assert screen.on_plot("spectrum", "plot.frame.bbox.height") >= 340


def test_any_two_columns_are_axes_for_the_lasso(screen, served, scanned):
    table = scanned.table(scanned.batches(tile=1000))
    page = screen.open(served.link("inspect", tile=1000, tool="box")).page
    screen.click("View")
    page.get_by_label("Map x").select_option("FIBER")
    screen.settle().page.get_by_label("Map y").select_option("PETAL")
    screen.settle().press("Escape")
    screen.drag([(-100, 1.5), (2000, 2), (4900, 3.5)])
    page.wait_for_url("**lasso=*")
    page.reload()
    assert screen.settle().text("Place in the queue") == f"1 of {table['PETAL'].isin([2, 3]).sum()}"

    screen.open(served.link("inspect", map="quasars", axes="latent_x,z"))
    assert screen.on_plot("map", "plot.model.below[0].axis_label") == "Latent x"


def test_the_search_box_takes_several_ids_or_a_position(screen, served, scanned):
    one, other = (
        scanned.table(scanned.batches(tile=t)).to_dict("records")[5] for t in (1001, 1000)
    )
    page = screen.open(served.link("inspect")).page

    screen.search(f"{one['TARGETID']}, 12345 {other['TARGETID']}")
    assert (screen.targetid, screen.text("Place in the queue")) == (one["TARGETID"], "1 of 2")
    expect(page.get_by_role("note")).to_contain_text("1 not found: 12345")
    screen.search(f"{other['RA']:.5f} {other['DEC']:+.5f}")
    assert screen.targetid == other["TARGETID"]
    screen.search(f"{one['TARGETID']:,}")
    assert screen.targetid == one["TARGETID"]
    screen.search("10.0 -80.0")
    expect(page.get_by_role("alert")).to_contain_text("No scanned spectrum matches")


def test_a_pasted_list_and_dropped_files_open_at_once(screen, served, workspace):
    ids = workspace.table(workspace.batches(tile=1000))["TARGETID"].tolist()[8:2:-2]

    def drop(name, content, size=0):
        page.evaluate(
            """([name, text, size]) => {
                const dataTransfer = new DataTransfer();
                const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
                dataTransfer.items.add(new File([bytes, new Uint8Array(size)], name));
                dispatchEvent(new DragEvent("drop", { dataTransfer, cancelable: true }));
            }""",
            [name, base64.b64encode(content.encode()).decode(), size],
        )

    page = screen.open(served.link("inspect")).page
    with announcing(workspace, "Starting") as say:
        say(Progress("Scanning 3 of 8", 3, 8))
        expect(screen.poll().page.get_by_role("note")).to_contain_text("Scanning 3 of 8")
    drop("huge.fits", "", MAX_FILE_BYTES + 1)
    assert "over 20 MB" in screen.read("[type=file]", "validationMessage")

    rows = [f"{targetid},<i>odd {n}" for n, targetid in enumerate([*ids, 77])]
    page.get_by_label("List of targets").fill("\n".join(["TARGETID,WHY", *rows]))
    page.get_by_role("dialog", name="Open").get_by_label("Name").fill("from Ada")
    screen.click("Open the list")
    for number, targetid in enumerate(ids):
        assert screen.targetid == targetid
        expect(page.locator("#heading .own")).to_have_text(f"WHY <i>odd {number}")
        screen.press("s")
    expect(page.get_by_role("note")).to_contain_text("1 not found: 77")
    assert screen.read("[name=source]", "selectedOptions[0].text") == "List: from Ada"
    screen.click("View")
    page.get_by_label("Colour by").select_option("WHY")
    expect(page.locator("#map .legend")).to_contain_text("WHY <i>odd 0 <i>odd 1 <i>odd 2")
    screen.press("Escape")

    wait_until(lambda: not read_progress(workspace), "the list's scan")
    drop("notes.txt", "neither one thing\nnor the other")
    expect(page.get_by_role("alert")).to_contain_text("As a list of targets")
    wave = np.arange(4000.0, 9000.0, 2)
    flux = np.random.default_rng(0).normal(5, 1, len(wave))
    drop("my star.csv", pd.DataFrame({"wavelength": wave, "flux": flux}).to_csv(index=False))
    viewer = page.get_by_role("region", name="Viewer")
    expect(viewer).to_contain_text("Noise estimated")
    expect(viewer).to_contain_text("my star")
    assert screen.settle().curves()[0][1] == pytest.approx(flux, rel=1e-5)
    screen.press("a")
    assert screen.text("Last saved").startswith("Saved Anomaly")
    wait_until(lambda: not read_progress(workspace), "the file's scan")
    assert screen.poll().read(".verdict[aria-pressed=true]", "title") == "Anomaly"
