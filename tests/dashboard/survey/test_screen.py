import pytest
from playwright.sync_api import expect

from fiberscope import Survey, compare
from fiberscope.dashboard.report import write_report
from tests.samples import quick_workspace, store_rows, write_tile
from tests.serving import serving

MARKUP = "</script><img src=x onerror=alert(1)>"
DRAWN = "document.querySelector('.plot') && !document.querySelector('.plot:not([data-drawn])')"
# The place on the page of the first point in the plot of the given section.
FIRST_POINT = """section => {
    const host = section.querySelector(".plot").firstElementChild
    const plot = [...Bokeh.index].find((view) => view.el === host)
    const marks = plot.model.renderers.find((r) => r.glyph.type === "Scatter")
    const at = (axis) => marks.data_source.data[marks.glyph[axis].field][0]
    const box = plot.el.getBoundingClientRect()
    return ["x", "y"].map((axis) => box[axis] + plot.frame[`${axis}_scale`].compute(at(axis)))
}"""


@pytest.fixture
def workspace(tmp_path):
    write_tile(tmp_path / "data", 1000, count=20)
    write_tile(tmp_path / "data", 1001, count=20, night=20220102, program="bright")
    return quick_workspace(tmp_path / "w", tmp_path / "data")


def test_the_screen_follows_a_scan_and_leads_to_the_spectra(workspace, page, tmp_path):
    expect.set_options(timeout=60_000)
    earlier = quick_workspace(tmp_path / "earlier", tmp_path / "data")
    rows = earlier.table(earlier.batches(tile=1000))
    store_rows(earlier, "1000-thru20220101", rows.assign(CANDIDATE=True))
    fixed = (compare(earlier, workspace)["STATUS"] == "fixed").sum()
    with serving(workspace) as server:
        page.goto(server.link("survey"))
        flagged = workspace.batches()["CANDIDATES"].sum()
        expect(page.get_by_label("Totals")).to_contain_text(f"{100 * flagged / 80:.2f}%")
        expect(page.get_by_label("Comparison")).to_contain_text(f"{fixed} fixed")

        store_rows(workspace, "later", rows[:5].assign(NIGHT=20220103))
        expect(page.get_by_label("Totals")).to_contain_text("in 3 batches")

        page.get_by_role("combobox", name="Night").select_option("20220102")
        expect(page.get_by_label("Totals")).to_contain_text("in 1 batch")
        page.wait_for_function(DRAWN)
        petals = page.get_by_label("By petal")
        petals.scroll_into_view_if_needed()
        page.mouse.click(*petals.evaluate(FIRST_POINT))
        chosen = workspace.table(where="TILEID = 1001 AND PETAL = 0 AND CANDIDATE")
        page.wait_for_url("**/inspect?*")
        expect(page.locator("body")).to_contain_text(f"1 of {len(chosen)}")

        page.goto(server.link("survey"))
        page.get_by_label("Worklist").get_by_role("link", name="1000-thru20220101").click()
        worst = workspace.table(workspace.batches(tile=1000, night=20220101)).nlargest(1, "SCORE")
        expect(page.locator("body")).to_contain_text(str(worst["TARGETID"].item()))


def test_the_report_stands_alone_and_keeps_text_as_text(workspace, page, tmp_path):
    finding = {"kind": "arm_step", "petal": 1, "fiber_min": 500, "fiber_max": 999, "count": 20}
    finding |= {"wave_min": 5700.0, "wave_max": 5900.0, "reason": MARKUP}
    rows = workspace.table()[:9].assign(PROGRAM=MARKUP)
    store_rows(workspace, "odd", rows, findings=[finding])
    write_report(Survey(workspace, night=20220101), tmp_path / "night.html")
    page.goto((tmp_path / "night.html").as_uri())
    page.wait_for_function(DRAWN)
    assert page.locator(".plot").count() == 10  # these files have no focal-plane positions
    expect(page.get_by_label("Shared faults")).to_contain_text(MARKUP)
    expect(page.get_by_label("Totals")).to_contain_text("49")
    assert page.locator("img, a").count() == 0
