"""The Campaigns screen, in Chromium. Between them the tests work every control."""

import re
from base64 import b64encode

import pandas as pd
import pytest
from playwright.sync_api import expect

from fiberscope.campaigns import campaigns, samples
from fiberscope.labels.label import Label, observations_of
from fiberscope.labels.store import LabelStore
from tests.samples import quick_workspace, write_tile
from tests.serving import PATIENCE, give_name, serving

NAME = "<img src=x onerror=alert(1)> & 50%"
# Visible elements that reach past the window or are cut by a sideways scroll, shadow DOM and all.
_CUT = """() => {
  const all = (root) => [...root.querySelectorAll("*")]
    .flatMap((el) => [el, ...(el.shadowRoot ? all(el.shadowRoot) : [])]);
  return all(document.querySelector("main"))
    .filter((el) => el.checkVisibility() && !el.closest("nav"))
    .filter((el) => el.getBoundingClientRect().right > innerWidth + 1
      || (el.matches(".scroll") && el.scrollWidth > el.clientWidth + 1))
    .map((el) => el.outerHTML.slice(0, 80));
}"""
_READ = "(content) => [...Bokeh.documents[0].all_models].some((model) => model.value === content)"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("screen")
    for tile, program in enumerate(["dark", "dark", "bright", "bright"], 1000):
        write_tile(folder / "data", tile, program=program)
    workspace = quick_workspace(folder / "workspace", folder / "data")
    with serving(workspace) as server:
        yield server, LabelStore(workspace)


@pytest.fixture
def page(page, site):
    page.set_default_timeout(PATIENCE * 1000)
    page.on("dialog", lambda dialog: pytest.fail("text ran as a script"))
    give_name(page, "lea")
    yield page
    assert not re.search("Traceback|ERROR", site[0].log.read_text())


def shows(locator, text):
    expect(locator).to_contain_text(text, timeout=PATIENCE * 1000)


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def fill(page, label, text):
    field = page.get_by_label(label, exact=True)
    field.fill(text)
    field.blur()


def decide(page, deed, fields=()):
    click(page, f"{deed}…")
    for label, text in dict(fields).items():
        fill(page, label, text)
    click(page, deed)


def download(page, item):
    click(page, "Export…")
    page.get_by_label(item).check()
    with page.expect_download() as saved:
        click(page, "Export")
    return saved.value.path()


def open_form(page, server):
    page.goto(server.link("campaigns", new=1))
    page.get_by_role("link", name="New campaign").wait_for()  # drawn once the page is live


def test_a_blind_campaign_from_its_form_to_its_table(site, page):
    server, store = site
    open_form(page, server)
    fill(page, "Name", NAME)
    fill(page, "Inspectors, separated by commas", "ana, <b>ben")
    page.get_by_label("Hide the score").check()
    fill(page, "Spectra", "999")
    click(page, "Start campaign")
    shows(page.get_by_role("alert"), "Cannot draw 999")
    fill(page, "Spectra", "4")
    click(page, "Start campaign")
    shows(page.locator("#progress"), "0 of 8")
    shows(page.locator(".title h1"), NAME)
    shows(page.locator(".fractions"), "invite the team")
    assert store.campaign(NAME).hide_score

    keys = observations_of(campaigns.queue(store, NAME, "ana"))
    for key, verdict in zip(keys, ["Anomaly", "Average", "Unsure", "Anomaly"], strict=True):
        store.add(key, "Anomaly", inspector="ana", campaign=NAME)
        store.add(key, verdict, inspector="<b>ben", campaign=NAME)
    shows(page.locator("#conflicts"), re.compile(rf"{keys[1].targetid}.*<b>ben: Average", re.S))
    expect(page.get_by_role("link", name="Settle")).to_have_attribute(
        "href", re.compile("conflicts=1")
    )
    campaigns.settle(store, NAME, keys[1], "Average", lead="lea")
    shows(page.locator("#fraction"), "75.0% 19.4–99.4")  # with no reload
    shows(page.locator(".catalogue"), "Estimate")
    assert "$75.0^{+24.4}_{-55.6}$" in download(page, "LaTeX").read_text()
    assert len(pd.read_csv(download(page, "Labels as CSV"))) == 9
    for item in ("paper, CSV", "as FITS", "Parquet", "Excel", "prospect", "Labelled spectra"):
        assert download(page, item).stat().st_size > 100

    fill(page, "Wanted ±%", "80")
    shows(page.get_by_role("alert"), "between 0.1% and 50%")
    fill(page, "Wanted ±%", "20")
    shows(page.locator(".precision"), "±20% needs")
    decide(page, "Draw more", {"More spectra": "1"})
    shows(page.locator("#progress"), "8 of 10")
    decide(page, "Hand over", {"To": "<b>ben"})
    shows(page.get_by_role("alert"), "nothing left to label that is not in <b>ben's share")
    fill(page, "To", "chen")
    click(page, "Hand over")
    shows(page.get_by_role("status"), "Moved 1 spectrum from ana to chen")
    shows(page.locator("#team"), "chen")

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    click(page, "Copy link")
    page.get_by_role("button", name="Copied").wait_for()
    link = page.evaluate("navigator.clipboard.readText()")
    assert re.fullmatch(rf"{server.base}inspect\?campaign=[^&]+", link)

    his = page.context.new_page()
    give_name(his, "<b>ben")
    his.goto(server.link("campaigns"))
    shows(his.locator(".waiting"), "1 left for you")
    expect(his.locator("#fraction, #conflicts")).to_have_count(0)
    expect(his.get_by_role("button", name=re.compile("Unblind|Hand over"))).to_have_count(0)
    labels = pd.read_csv(download(his, "Labels as CSV"))
    assert (set(labels["INSPECTOR"]), labels["SCORE"].count()) == ({"<b>ben"}, 0)
    decide(page, "Unblind")
    shows(his.locator("#fraction"), "75.0%")


def test_whole_tiles_fit_a_laptop_and_a_phone_and_discard_asks(site, page):
    server, store = site
    open_form(page, server)
    fill(page, "Name", "tiles")
    page.get_by_role("button", name="Named tiles").click()
    fill(page, "Tiles", "1000, 1001 1002,1003")
    page.get_by_label("From", exact=True).select_option(index=2)
    click(page, "Start campaign")
    shows(page.locator(".title"), "All spectra of tiles 1000, 1001, 1002, 1003")
    click(page, "Discard…")
    click(page, "Cancel")

    for number, key in enumerate(store.members(store.campaign("tiles").id)):
        store.add(key, ["Anomaly", "Average"][number % 2], inspector="lea", campaign="tiles")
    fill(page, "A larger catalogue", "dark=191411, bright=463543")
    shows(page.locator(".catalogue"), re.compile("654,954 spectra.*Pooled", re.S))
    shows(page.locator("#fractions"), "All weighted")
    for width in (1366, 1331, 1024, 390):
        page.set_viewport_size({"width": width, "height": 650})
        assert page.evaluate(_CUT) == [], width

    campaigns.create_campaign(store, "oops", samples.random_sample(store.workspace, 2), lead="lea")
    page.get_by_role("link", name="oops").click()
    decide(page, "Discard")
    shows(page.locator(".title h1"), "New campaign")
    assert store.find_campaign("oops") is None
    assert page.evaluate(_CUT) == []


def test_the_other_draws_and_an_uploaded_list(site, page, tmp_path):
    server, store = site
    open_form(page, server)
    page.route(
        re.compile(r"campaign="), lambda route: route.fulfill(status=204)
    )  # stay on the form

    def started(name):
        fill(page, "Name", name)
        with page.expect_request(re.compile(f"campaign={name}")):
            click(page, "Start campaign")
        return store.campaign(name)

    page.get_by_label("Program", exact=True).select_option("dark")
    page.get_by_role("button", name="Stratified draw").click()
    for label, text in {"Spectra": "4", "Seed": "3", "Inspectors per spectrum": "1"}.items():
        fill(page, label, text)
    design = started("strata").design
    assert (design.method, design.by, design.seed, design.program) == (
        "stratified",
        "program",
        3,
        "dark",
    )
    page.get_by_role("button", name="Random tiles").click()
    fill(page, "Tiles per program", "1")
    assert "up to 1 from each program" in started("drawn").design.description

    wanted = observations_of(store.workspace.table().iloc[[3, 30]])
    page.get_by_role("button", name="Uploaded list").click()
    chooser = page.locator("[type=file]")

    def upload(text):
        chooser.set_input_files(
            {"name": "../mine.csv", "mimeType": "text/csv", "buffer": text.encode()}
        )
        page.wait_for_function(_READ, arg=b64encode(text.encode()).decode())

    (large := tmp_path / "large.csv").write_bytes(bytes(20 * 2**20 + 1))
    chooser.set_input_files(large)
    assert chooser.evaluate("input => input.validationMessage") == "An upload may have 20 MB"
    upload("TARGETID\n3.96E+16\n")
    fill(page, "Name", "rounded")
    click(page, "Start campaign")
    shows(page.get_by_role("alert"), "../mine.csv, line 2: TARGETID '3.96E+16' has been rounded")
    upload("\n".join(["targetid", *(str(key.targetid) for key in wanted)]))
    assert store.members(started("listed").id).keys() == set(wanted)


def test_a_filtered_campaign_in_classes_of_its_own(site, page):
    server, store = site
    open_form(page, server)
    page.set_viewport_size({"width": 1366, "height": 650})
    page.get_by_label("Classes", exact=True).select_option(label="Your own…")
    fill(page, "Your classes, separated by commas", "HiBAL, LoBAL, FeLoBAL, No BAL")
    page.get_by_label("From", exact=True).select_option(index=2)
    for label, text in {"Name": "types", "Spectra": "6", "Only where": "petl == 1"}.items():
        fill(page, label, text)
    click(page, "Start campaign")
    shows(page.get_by_role("alert"), "petl")
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
    fill(page, "Only where", "petal == 1")
    click(page, "Start campaign")
    shows(page.locator(".title"), re.compile("Scheme: types.*spectra with petal == 1", re.S))

    keys = observations_of(campaigns.queue(store, "types", "lea"))
    for key, verdict in zip(keys, ["HiBAL"] * 3 + ["LoBAL"] * 2 + ["No BAL"], strict=True):
        store.add(key, Label(verdict, ("faint",)), inspector="lea", campaign="types")
    shows(page.locator("#fraction"), re.compile("HiBAL fraction.*50.0%.*3 of 6", re.S))
    page.get_by_role("combobox").first.select_option("LoBAL")
    shows(page.locator("#fraction"), re.compile("LoBAL fraction.*33.3%", re.S))
    shows(page.locator(".tags"), "faint")
    page.get_by_role("combobox").nth(1).select_option("PETAL")
    shows(page.locator("#confusion"), re.compile(r"HiBAL\s*3\s*LoBAL\s*2\s*FeLoBAL\s*0"))
    page.set_viewport_size({"width": 390, "height": 650})
    assert page.evaluate(_CUT) == []
