"""The Survey screen and the report, in Chromium."""

import re
import shutil
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from fiberscope import InputError, LabelStore, Survey, Workspace, compare
from fiberscope.auditing.results import AUDIT_FILE, Audit, scan_stamp
from fiberscope.campaigns import campaigns, samples
from fiberscope.dashboard.plot.saving import figure_file
from fiberscope.dashboard.report import write_report
from fiberscope.dashboard.runtime.session import Session
from fiberscope.dashboard.runtime.theme import LIGHT
from fiberscope.dashboard.survey.overview import Overview
from fiberscope.qa.faults.findings import Finding
from tests.forked import serving
from tests.samples import quick_workspace, store_rows, write_tile
from tests.serving import PATIENCE

MARKUP = "</script><img src=x onerror=alert(1)>"
PLOTS = "[...Bokeh.index.all_views()].filter((view) => view.frame)"
DRAWN = f"count => window.Bokeh && {PLOTS}.filter((v) => v.has_finished()).length === count"
PLOT = f"const plot = {PLOTS}.find((view) => view.model.below[0].axis_label === label)"
# The place on the page of the first point in the plot with this x axis.
FIRST_POINT = f"""label => {{ {PLOT}
    plot.el.scrollIntoView({{block: "center"}})
    const marks = plot.model.renderers.find((r) => r.glyph.type === "Scatter")
    const at = (axis) => marks.data_source.data[marks.glyph[axis].field][0]
    const box = plot.el.getBoundingClientRect()
    return ["x", "y"].map((axis) => box[axis] + plot.frame[`${{axis}}_scale`].compute(at(axis)))
}}"""
X_RANGE = f"label => {{ {PLOT}; return plot.model.x_range.end - plot.model.x_range.start }}"
TICKS = f"""label => {{ {PLOT}
    const axis = plot.axis_views.find((view) => view.model === plot.model.below[0])
    return axis.model.formatter.doFormat(axis.tick_coords.major[0], axis)
}}"""
TOO_WIDE = """boxes => boxes.filter((box) => box.scrollWidth > box.clientWidth + 1
    || box.getBoundingClientRect().right > innerWidth).length"""


@pytest.fixture
def workspace(original, tmp_path):
    return Workspace(shutil.copytree(original.path, tmp_path / "w"))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Two tiles, of which the first was observed again; compared with a worse release; audited."""
    tmp_path = tmp_path_factory.mktemp("survey")
    write_tile(tmp_path / "first", 1000, count=20)
    quick_workspace(tmp_path / "w", tmp_path / "first")
    write_tile(tmp_path / "data", 1000, count=20, night=20220103)
    write_tile(tmp_path / "data", 1001, count=20, night=20220102, program="bright")
    workspace = quick_workspace(tmp_path / "w", tmp_path / "data")
    earlier = quick_workspace(tmp_path / "earlier", tmp_path / "data")
    rows = earlier.table(earlier.batches(night=20220103))
    store_rows(earlier, "1000-thru20220103", rows.assign(CANDIDATE=True))
    compare(earlier, workspace)
    sizes = np.tile([4, 16, 64, 256], 10)
    trials = rows.assign(FAULT="spike", SIZE=sizes, CANDIDATE=sizes > 16, FOF_CANDIDATE=sizes > 64)
    about = {"seed": 0, "time": "2026-01-01", "scan": scan_stamp(workspace)}
    Audit(trials.assign(SNR=2.0), about).save(workspace.path / AUDIT_FILE)
    return workspace


def test_every_control_of_the_screen(workspace, page):
    page.set_default_timeout(PATIENCE * 1000)
    page.set_viewport_size({"width": 1024, "height": 650})
    errors, totals = [], page.get_by_label("Totals")
    page.on("console", lambda line: line.type == "error" and errors.append(line.text))

    def shows(**choices):
        flagged, spectra = Survey(workspace, **choices).total[["FLAGGED", "SPECTRA"]].iloc[0]
        expect(totals).to_contain_text(re.compile(rf"Scanned\s*{spectra}\D.*\D{flagged} spe", re.S))

    with serving(workspace) as server:
        page.goto(server.link("survey"))
        page.wait_for_function(DRAWN, arg=12)  # no focal plane; one of the audit
        shows()
        expect(totals).to_contain_text("1 batch of an earlier night")
        fixed = 40 - workspace.batches(night=20220103)["CANDIDATES"].item()
        expect(page.get_by_label("Comparison")).to_contain_text(f"{fixed} fixed")
        assert all(
            re.fullmatch(r"\d\d (Dec|Jan)|Jan 2022", t) for t in page.evaluate(TICKS, "Night")
        )
        assert page.locator(".box, .list").evaluate_all(TOO_WIDE) == 0
        page.get_by_text("By class").click()
        expect(page.get_by_role("row", name="GALAXY")).to_contain_text(re.compile(r"30\s*67%"))

        page.get_by_label("Save a figure").select_option("By petal")
        page.get_by_label("Format").select_option("Its data (CSV)")
        with page.expect_download() as download:
            page.get_by_role("button", name="Download").click()
        assert download.value.suggested_filename == "by-petal.csv"
        saved = pd.read_csv(download.value.path(), comment="#").dropna(subset="FLAGGED")
        assert sorted(saved["FLAGGED"]) == sorted(Survey(workspace).petals["FLAGGED"])

        whole = page.evaluate(X_RANGE, "Fiber")
        x, y = page.evaluate(FIRST_POINT, "Fiber")
        page.mouse.move(x + 150, y)
        page.mouse.down()
        page.mouse.move(x + 250, y + (40 if y < 325 else -40), steps=4)
        page.mouse.up()
        page.wait_for_function(f"label => ({X_RANGE})(label) < {whole / 2}", arg="Fiber")
        page.get_by_title("Reset").first.click()
        page.wait_for_function(f"label => ({X_RANGE})(label) === {whole}", arg="Fiber")

        page.get_by_label("Count").select_option("Every batch")
        shows(everything=True)
        page.get_by_label("Selection", exact=True).select_option(index=1)
        shows(everything=True, selection="fof")
        page.get_by_label("Night").select_option("20220101")
        shows(everything=True, selection="fof", night=20220101)
        chosen = {"everything": "1", "selection": "fof", "night": "20220101"}
        assert dict(parse_qsl(urlsplit(page.url).query)) == chosen

        store_rows(workspace, "later", workspace.table()[:5], production="other")
        page.get_by_label("Production").select_option("other")  # the menu appears by itself
        shows(production="other", everything=True, selection="fof", night=20220101)
        page.wait_for_function(DRAWN, arg=7)  # one batch has no spread; nothing is flagged
        assert not re.search("Traceback|WARNING", server.log.read_text())
        assert not errors

        page.reload()
        shows(production="other", everything=True, selection="fof", night=20220101)
        page.goto(server.link("survey", night="19990101"))
        expect(page.get_by_text("Nothing of night 19990101")).to_contain_text("night is 20220103")
        page.get_by_label("Night").select_option("20220102")
        page.get_by_label("Worklist").get_by_role("link", name="1001-thru20220102").click()
        worst = workspace.table(workspace.batches(tile=1001)).nlargest(1, "SCORE")
        expect(page.locator("body")).to_contain_text(str(worst["TARGETID"].item()))
        clicks_open_what_was_counted_beside_another_instrument(workspace, page, server)


def clicks_open_what_was_counted_beside_another_instrument(workspace, page, server):
    page.goto("about:blank")
    shutil.rmtree(workspace.path / "batches")
    rows = pd.DataFrame(
        {"TARGETID": range(5), "FIBER": 7, "CANDIDATE": True, "RA": 1.0, "DEC": 1.0}
    )
    store_rows(workspace, "1-thru20220101", rows.assign(PETAL=0, TILEID=1, INSTRUMENT="DESI"))
    other = rows[:3].assign(PETAL=0, TILEID=2, FIBER=9, INSTRUMENT="DESI", PROGRAM="zenith")
    store_rows(workspace, "2-thru20220101", other)
    store_rows(workspace, "7102-56666", rows[:2].assign(PROGRAM="boss", INSTRUMENT="SDSS"))
    for axis in ("Fiber", "Petal"):
        page.goto(server.link("survey"))
        page.wait_for_function(DRAWN, arg=9)  # nor nights or warnings
        page.mouse.click(*page.evaluate(FIRST_POINT, axis))
        page.wait_for_url("**/inspect?*")
        expect(page.locator("body")).to_contain_text("1 of 5")


def test_a_blind_inspector_sees_nothing_of_single_spectra_and_purity_waits(workspace):
    rows = workspace.table(workspace.batches(tile=1001))
    finding = Finding("arm_step", 0, 0, 9, 10, 7400, 7700, "A step.")._asdict()
    rows["SCORE"] *= 10
    store_rows(workspace, "1001-thru20220102", rows, findings=[finding])
    store = LabelStore(workspace)
    sample = samples.random_sample(workspace, 80, samples.Population("all"))
    campaigns.create_campaign(store, "c", sample, lead="lea", inspectors=["ana"], hide_score=True)
    for key in sample.strata:
        store.add(key, "Anomaly", inspector="ana", campaign="c")

    def seen_by(name):
        session = name and Session(workspace, store, name, False, {}, LIGHT)
        overview = Overview(Survey(workspace), session)
        return overview.lists() + " ".join(card.title for card in overview.cards)

    lead, inspector, report = seen_by("lea"), seen_by("ana"), seen_by(None)
    target = str(workspace.table(workspace.batches(night=20220103))["TARGETID"].iloc[0])
    for text in (target, "By fiber", "By petal", "Faults shared", "from the campaign c"):
        assert (text in lead, text in inspector) == (True, False)
    assert "from the campaign c" not in report and "Left out for now" in inspector

    campaigns.unblind(store, "c", lead="lea")
    *_, found, _, purity, rate = Overview(Survey(workspace)).cards
    assert "of spectra have a fault" in rate.text
    for card in (found, purity):
        assert figure_file(card.draw, LIGHT, suffix="pdf").startswith(b"%PDF")


def test_the_report_stands_alone_keeps_text_as_text_and_fits_a_phone(workspace, page, tmp_path):
    finding = {"kind": "arm_step", "petal": 1, "fiber_min": 500, "fiber_max": 999, "count": 20}
    finding |= {"wave_min": 5700.0, "wave_max": 5900.0, "reason": MARKUP}
    rows = workspace.table(workspace.batches(night=20220101))[:9].assign(PROGRAM=MARKUP)
    store_rows(workspace, "odd", rows, findings=[finding])
    write_report(Survey(workspace, night=20220101), tmp_path / "night.html")
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto((tmp_path / "night.html").as_uri())
    page.wait_for_function(DRAWN, arg=12, timeout=PATIENCE * 1000)
    expect(page.get_by_label("Shared faults")).to_contain_text(MARKUP)
    expect(page.get_by_label("Totals")).to_contain_text("49")
    assert page.locator("img, a[href]").count() == 0
    assert page.evaluate(TICKS, "Night") == ["30 Dec", "31 Dec", "01 Jan", "02 Jan", "03 Jan"]
    assert page.locator("html, .box, .list").evaluate_all(TOO_WIDE) == 0
    assert min(page.evaluate(f"{PLOTS}.map((view) => view.frame.bbox.width)")) > 200


def test_the_report_replaces_no_input(workspace, tmp_path):
    (given := tmp_path / "list.html").write_text("TARGETID")
    workspace.note_input(given)
    with pytest.raises(InputError):
        write_report(Survey(workspace), given)
    assert given.read_text() == "TARGETID"
