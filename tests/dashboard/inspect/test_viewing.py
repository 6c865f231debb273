"""Looking at spectra and at quasars in Chromium."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from fiberscope.exports.quasars import export_quasars
from fiberscope.quasars.continua import continua
from fiberscope.spectra import KEY
from tests.serving import wait_until


def test_it_opens_on_a_candidate_with_its_reason_and_every_pixel(screen, served, scanned):
    page, asked = screen.page, []
    page.route("**/jpeg-cutout*", lambda route: (asked.append(route.request.url), route.fulfill()))
    screen.open(served.link(cutout=1))
    rows = scanned.find([screen.targetid])
    [row] = rows.to_dict("records")
    assert row["CANDIDATE"]
    viewer = page.get_by_role("region", name="Viewer")
    expect(viewer).to_contain_text(row["REASON"])
    expect(viewer).to_contain_text(f"{row['WAVE_MIN']:.0f}–{row['WAVE_MAX']:.0f} Å")
    expect(page.get_by_text("Simulated data")).to_be_visible()
    for arm, (wave, flux) in zip(scanned.load(rows).arms.values(), screen.curves(), strict=False):
        np.testing.assert_allclose(wave, arm.wave, rtol=1e-6)
        np.testing.assert_array_equal(flux, np.where(arm.ivar[0] > 0, arm.flux[0], np.nan))

    keys = page.evaluate("[...document.querySelectorAll('[data-key]')].map((e) => e.dataset.key)")
    assert Counter(" ".join(keys).split()).most_common(1)[0][1] == 1
    screen.press("?")
    expect(page.get_by_role("dialog", name="Keys").get_by_role("definition")).to_have_count(
        len(keys)
    )

    screen.press("?", "j")
    assert not asked  # no link can ask another host for the sky image
    with page.expect_response("**/jpeg-cutout*"):
        screen.press("Shift+G")
    assert len(asked) == 1 and "cutout" not in page.url


def test_redshift_frame_and_comparisons_and_a_url_that_restores_them(screen, served, scanned):
    table = scanned.table(scanned.batches(tile=1000))
    row = table[table["Z"].between(0.1, 0.4)].to_dict("records")[0]
    page = screen.open(served.link("inspect", tile=1001)).page
    screen.press("/")
    page.keyboard.type(f" {row['TARGETID']} ")
    screen.press("Enter")
    assert screen.targetid == row["TARGETID"]
    assert screen.names()["Hβ"] == pytest.approx(4862.68 * (1 + row["Z"]))

    page.get_by_label("Trial redshift", exact=True).fill("0.5")
    screen.press("Enter")
    assert screen.names()["Hβ"] == pytest.approx(4862.68 * 1.5)
    screen.press("Shift+R", "Shift+A", "]")
    assert screen.names()["Hβ"] == pytest.approx(4862.68)
    assert screen.curves()[0][0][[0, -1]] == pytest.approx([3600 / 1.5, 9824 / 1.5])

    count = len(screen.curves())
    screen.click("Exposures", "tab")
    expect(page.get_by_role("list", name="Exposures").get_by_role("button")).to_have_count(2)
    screen.press("Shift+O")
    before = screen.curves()
    assert len(before) == count + 1
    page.reload()
    assert screen.settle().targetid == row["TARGETID"]
    np.testing.assert_equal(screen.curves(), before)

    screen.click("Most similar", "tab")
    screen.click("Open TARGETID")
    assert screen.targetid == table["TARGETID"][row["SIMILAR"][0]]
    page.wait_for_url(f"**targetid={screen.targetid}*")
    assert "z=" not in page.url and "overlay" not in page.url


def test_tap_box_filter_and_zoom_on_the_map(screen, served, scanned):
    table = scanned.table(scanned.batches(tile=1000))
    page = screen.open(served.link("inspect", tile=1000, axes="focal", show="all")).page
    outermost = table.loc[table["FIBER_X"].idxmax(), ["FIBER_X", "FIBER_Y"]]
    page.mouse.click(*screen.places([outermost])[0])
    expect(page.locator("#targetid")).to_have_text(
        str(table["TARGETID"][table["FIBER_X"].idxmax()])
    )

    slipped = table["FIBER_X"].idxmin()  # a click that moves a little is no lasso
    [(x, y)] = screen.places([table.loc[slipped, ["FIBER_X", "FIBER_Y"]]])
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 7, y + 2, steps=3)
    page.mouse.up()
    expect(page.locator("#targetid")).to_have_text(str(table["TARGETID"][slipped]))
    place = screen.settle().text("Place in the queue")
    assert place.endswith(f"of {len(table)}")
    screen.drag([(-400, 400), (-400, 330), (-330, 400)])  # off the round focal plane
    assert screen.text("Place in the queue") == place

    screen.click("Box")
    screen.drag([(-5, -5), (100, 100), (300, 300)])
    chosen = int(screen.text("Place in the queue").rpartition(" ")[2])
    within = [
        (
            table["FIBER_X"].between(-5 - slack, 300 + slack)
            & table["FIBER_Y"].between(-5 - slack, 300 + slack)
        ).sum()
        for slack in (-4, 4)  # mm: about a pixel
    ]
    assert 0 < within[0] <= chosen <= within[1]

    screen.press("x", ";")
    page.get_by_label("Petal", exact=True).fill("2-3")
    screen.click("Apply")
    page.get_by_label("Show", exact=True).select_option("all")
    assert screen.settle().text("Place in the queue") == f"1 of {table['PETAL'].isin([2, 3]).sum()}"

    [wide] = screen.column("map", "dw", "image")
    page.mouse.move(*screen.places([(0, 0)])[0])
    page.mouse.wheel(0, -150)
    wait_until(lambda: screen.column("map", "dw", "image")[0] < wide, "the zoomed image")


def test_quasars_cluster_stack_bulk_tag_export_and_path(screen, served, scanned, store, tmp_path):
    latent = scanned.map("quasars")
    rows = scanned.lookup(latent).assign(CLUSTER=latent["CLUSTER"])
    shares = (rows["BAL_PROBABILITY"] > 0.5).groupby(rows["CLUSTER"]).mean()
    members = rows[rows["CLUSTER"] == shares.idxmax()]
    page = screen.open(served.link("quasars")).page
    fit = continua(scanned, rows[rows["TARGETID"] == screen.targetid])
    wave, drawn = screen.curves()[screen.column("spectrum", "width", "values").index(2)]
    np.testing.assert_allclose(drawn, fit.observed(wave)[0][0], rtol=1e-3)

    screen.click("Clusters")
    screen.point(f"[role=menuitem][data-cluster='{shares.idxmax()}']")
    assert screen.text("Place in the queue") == f"1 of {len(members)}"
    wave = np.array(screen.column("stack", "xs", "xs")[0])
    selection, others = np.array(screen.column("stack", "ys", "xs"), float)
    trough = (wave > 1490) & (wave < 1540)
    assert selection[trough].mean() < 0.92 * others[trough].mean()

    screen.press("+")
    page.keyboard.type("outflow")
    screen.press("Enter")
    tagged = store.labels(bulk=True)
    assert set(tagged["TARGETID"]) == set(members["TARGETID"])
    assert tagged["LABEL"].isna().all() and set(tagged["TAGS"]) == {"outflow"}
    screen.press("+")
    export = pd.read_parquet(screen.download("Selection as Parquet"))
    assert sorted(export[KEY[2]]) == sorted(members["TARGETID"])
    export_quasars(scanned, tmp_path / "quasars.parquet")
    assert list(export) == list(pd.read_parquet(tmp_path / "quasars.parquet"))
    assert set(export["CLUSTER"]) == {shares.idxmax()}

    screen.click("Path")
    places = latent[["UMAP_X", "UMAP_Y"]]
    ends = [places[rows["CLUSTER"] == c].median() for c in (shares.idxmin(), shares.idxmax())]
    screen.drag(ends)
    layer = "plot.model.renderers[argument].data_source.data.ys.map((ys) => Array.from(ys))"
    fluxes, fits = (np.array(screen.on_plot("stack", layer, number), float) for number in (0, 1))
    assert len(fluxes) == len(fits) == 6  # stops
    first, *_, last = (fluxes / fits)[:, trough].mean(axis=1)
    assert last < 0.92 * first
    expect(page.get_by_role("region", name="Results")).to_be_visible()
    tall = screen.box("[data-area=beside]")[3]
    screen.press("*")
    assert screen.box("[data-area=beside]")[3] < 0.7 * tall

    screen.press("/")
    page.keyboard.type("1001")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert screen.settle().read("#heading .place").startswith("Tile 1001")


def test_the_zoom_outlasts_a_redshift_and_the_next_is_framed_as_it_is_smoothed(screen, served):
    page = screen.open(served.link("inspect", tile=1001)).page
    screen.press("f")
    observed = np.array(screen.span())
    screen.press("Shift+R")
    assert screen.span() == pytest.approx(
        observed / (1 + float(screen.read("#trial-z", "value"))), rel=1e-4
    )
    screen.press("z", "1", "Enter", "Shift+I")
    assert screen.span() == pytest.approx(observed / 2)
    middle = screen.on_plot("inset", "(plot.model.x_range.start + plot.model.x_range.end) / 2")
    assert middle == pytest.approx(observed.mean() / 2)
    np.testing.assert_equal(screen.curves("inset"), screen.curves())

    screen.await_twin().press("Shift+I", "Shift+R", "]", "]", "]", "j")
    limits = "[plot.model.y_range.start, plot.model.y_range.end]"
    framed = screen.on_plot("spectrum", limits)
    page.wait_for_url(f"**targetid={screen.targetid}*")
    page.reload()
    assert screen.settle().on_plot("spectrum", limits) == framed


def test_the_spectrum_drawn_ahead_is_the_one_that_follows_pixel_for_pixel(screen, served):
    page = screen.open(served.link("inspect", tile=1001, layers="rest,arms,emission,masks")).page
    pixels = "plot.canvas_view.primary.canvas.toDataURL()"
    page.evaluate(
        """document.addEventListener("fiberscope:update", ({ detail }) => {
            if (detail.html.heading) window.uncovered = Boolean(document.querySelector(".turning"));
        })"""
    )
    page.add_style_tag(content="#heading, #label { height: 90px }")  # however their text wraps
    screen.await_twin().press("j")  # by then the twin has its size
    first = screen.await_twin().settle().on_plot("spectrum", pixels)
    ahead = screen.on_plot("twin", pixels)
    screen.press("j")
    assert page.evaluate("uncovered")
    assert first != ahead == screen.on_plot("spectrum", pixels)


def test_spectra_without_redshift_or_coordinates_say_so(screen, serve, bare):
    page = screen.open(serve(bare).link("inspect", axes="sky", layers="rest")).page
    expect(page.get_by_text("These spectra have no RA (°) and Dec (°)")).to_be_visible()
    expect(page.get_by_text("There is no redshift")).to_be_visible()
    assert screen.on_plot("spectrum", "plot.model.below[0].axis_label").startswith("Observed")
    screen.press("z", "1", "Enter")
    assert screen.on_plot("spectrum", "plot.model.below[0].axis_label").startswith("Rest")


def test_a_bad_link_says_what_is_wrong_and_the_page_still_works(screen, served):
    page = screen.open(served.link("inspect", batch="<script>alert(1)</script>")).page
    expect(page.get_by_text("No batch <script>alert(1)</script>")).to_be_visible()
    page.get_by_label("Tile or map").select_option(index=4)
    assert screen.settle().text("Place in the queue").startswith("1 of")


def test_the_theme_and_the_name_follow_from_page_to_page(screen, served):
    page = screen.sign("Zoë; <b>").open(served.link("inspect")).page
    shown = screen.targetid
    with page.expect_navigation():
        page.get_by_role("button", name="light and dark").click()
    assert screen.settle().targetid == shown
    page.get_by_role("link", name="Quasars").click()
    expect(page.get_by_text("Latent map")).to_be_visible()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    expect(page.get_by_role("textbox", name="Inspector")).to_have_value("Zoë; <b>")


def test_a_selection_becomes_a_campaigns_sample(screen, served, scanned, store):
    page = screen.open(served.link("inspect", tile=1001)).page
    screen.press("+")
    page.get_by_role("menuitem", name="Start a campaign").click()
    page.get_by_role("textbox", name="Name", exact=True).fill("from the map")
    page.get_by_role("button", name="Start campaign").click()
    [campaign] = wait_until(store.campaigns, "the campaign")
    candidates = scanned.table(scanned.batches(tile=1001), where="CANDIDATE")
    assert {key.targetid for key in store.members(campaign.id)} == set(candidates["TARGETID"])
