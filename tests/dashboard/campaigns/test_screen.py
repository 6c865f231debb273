"""The Campaigns screen, in Chromium."""

import re

import pandas as pd
import pytest
from playwright.sync_api import expect

from fiberscope.campaigns import campaigns
from fiberscope.dashboard.inspect.navigator import token
from fiberscope.labels.label import observations_of
from fiberscope.labels.store import LabelStore
from tests.samples import quick_workspace, write_tile
from tests.serving import PATIENCE, serving

NAME = "<img src=x onerror=alert(1)> & 50%"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("screen")
    for tile, program in enumerate(["dark", "dark", "bright", "bright"], 1000):
        write_tile(folder / "data", tile, program=program)
    workspace = quick_workspace(folder / "workspace", folder / "data")
    with serving(workspace) as server:
        yield server, LabelStore(workspace)


@pytest.fixture
def page(page):
    page.set_default_timeout(PATIENCE * 1000)
    page.on("dialog", lambda dialog: pytest.fail("text ran as a script"))
    return page


def shows(locator, text):
    expect(locator).to_contain_text(text, timeout=PATIENCE * 1000)


def press_on(page, key, letter):
    form = page.locator("form[data-spectrum]")
    expect(form).to_have_attribute("data-spectrum", token(key), timeout=PATIENCE * 1000)
    page.keyboard.press(letter)
    shows(page.get_by_role("status", name="Last saved"), str(key.targetid))


def download(page, item):
    page.get_by_role("button", name="Export").click()
    with page.expect_download() as saved:
        page.get_by_role("menuitem", name=item, exact=True).click()
    return saved.value.path()


def test_a_blind_campaign_from_its_form_to_its_table(site, page):
    server, store = site
    page.goto(server.link("campaigns", new=1, inspector="lea"))
    page.get_by_label("Name", exact=True).fill(NAME)
    page.get_by_label("Inspectors, separated").fill("ana, <b>ben")
    page.get_by_label("Hide the score").check()
    page.get_by_label("Spectra", exact=True).fill("999")
    page.get_by_role("button", name="Start campaign").click()
    shows(page.get_by_role("alert"), "Cannot draw 999")
    page.get_by_label("Spectra", exact=True).fill("4")
    page.get_by_role("button", name="Start campaign").click()
    shows(page.locator("#progress"), "0 of 8")
    shows(page.locator(".title h1"), NAME)
    assert store.campaign(NAME).hide_score

    keys = observations_of(campaigns.queue(store, NAME, "ana"))
    for key in keys:
        store.add(key, "Anomaly", inspector="ana", campaign=NAME)
    shows(page.locator("#progress"), "4 of 8")  # with no reload

    page.goto(server.link("campaigns", inspector="<b>ben"))
    page.get_by_role("link", name="Inspect your 4").click()
    for key, letter in zip(keys, "asda", strict=True):
        press_on(page, key, letter)
    page.get_by_role("link", name="see the campaign").click()
    shows(page.locator(".sheet"), "You have labelled all your 4")
    expect(page.locator("#fraction, #conflicts, #unblind")).to_have_count(0)
    assert set(pd.read_csv(download(page, "CSV"))["INSPECTOR"]) == {"<b>ben"}

    page.goto(server.link("campaigns", inspector="lea"))
    shows(page.locator("#conflicts"), re.compile(rf"{keys[1].targetid}.*<b>ben: Average", re.S))
    page.get_by_role("link", name="Settle").click()
    press_on(page, keys[1], "s")
    page.get_by_role("link", name="see the campaign").click()
    shows(page.locator("#fraction"), "75.0% 19.4–99.4")
    shows(page.locator("#catalogue"), "Estimate")
    assert "$75.0^{+24.4}_{-55.6}$" in download(page, "LaTeX table").read_text()
    labels = pd.read_csv(download(page, "CSV"))
    assert (len(labels), set(labels["TARGETID"])) == (9, {key.targetid for key in keys})

    page.get_by_role("button", name="Draw more").click()
    page.get_by_label("More spectra").fill("1")
    page.keyboard.press("Enter")
    shows(page.locator("#progress"), "8 of 10")
    page.get_by_role("button", name="Hand over…").click()
    page.get_by_label("To", exact=True).fill("chen")
    page.keyboard.press("Enter")
    shows(page.locator("#team"), "chen")
    page.get_by_role("button", name="Unblind…").click()
    page.get_by_role("button", name="Unblind", exact=True).click()
    shows(page.locator(".title"), "Unblinded")
    page.goto(server.link("campaigns", inspector="<b>ben"))
    shows(page.locator("#fraction"), "75.0%")


def test_an_uploaded_list_is_checked_and_becomes_the_sample(site, page):
    server, store = site
    wanted = observations_of(store.workspace.table().iloc[[3, 30]])
    page.goto(server.link("campaigns", new=1))
    page.get_by_label("Name", exact=True).fill("listed")
    page.get_by_label("Uploaded list").check()
    chooser = page.locator("[type=file]")

    def upload(text):
        chooser.set_input_files(
            {"name": "../mine.csv", "mimeType": "text/csv", "buffer": text.encode()}
        )

    upload("1" * (20 * 2**20 + 1))
    assert chooser.evaluate("input => input.validationMessage") == "An upload may have 20 MB"
    upload("TARGETID\n3.96E+16\n")
    page.get_by_role("button", name="Start campaign").click()
    shows(page.get_by_role("alert"), "../mine.csv, line 2: TARGETID '3.96E+16' has been rounded")
    upload("\n".join(["targetid", *(str(key.targetid) for key in wanted)]))
    page.get_by_role("button", name="Start campaign").click()
    shows(page.locator(".title"), "A list of 2")
    assert store.members(store.campaign("listed").id).keys() == set(wanted)


def test_a_selection_on_the_inspect_screen_becomes_the_sample(site, page):
    server, store = site
    page.goto(server.link("inspect", tile=1001, petal=1, show="all"))
    page.get_by_role("button", name="All 6").click()
    page.get_by_role("menuitem", name="Start a campaign").click()
    page.get_by_label("Name", exact=True).fill("selected")
    page.get_by_role("button", name="Start campaign").click()
    shows(page.locator("#catalogue"), "not a random draw")
    wanted = observations_of(store.workspace.table(where="TILEID = 1001 AND PETAL = 1"))
    assert store.members(store.campaign("selected").id).keys() == set(wanted)
