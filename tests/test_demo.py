"""`fiberscope demo`. FIBERSCOPE_TEST_COMMAND names another installation's command to try."""

import os

import pytest
from playwright.sync_api import expect

from fiberscope import InputError, Survey, describe_clusters, prepare_demo
from fiberscope.demo import BAD_PETAL, FAILING_FIBER
from tests.samples import quick_workspace, write_tile
from tests.serving import FIBERSCOPE, serving


def test_the_demo_has_something_to_find_on_every_screen(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = [os.environ.get("FIBERSCOPE_TEST_COMMAND", FIBERSCOPE), "demo", "--no-browser"]
    with serving("fiberscope-demo", command=[*command, "--port", "0"]) as server:
        survey, clusters = Survey("fiberscope-demo"), describe_clusters("fiberscope-demo")
        assert survey.findings["PETAL"].tolist() == [BAD_PETAL]
        assert survey.failing_fibers["FIBER"].tolist() == [FAILING_FIBER]
        assert (clusters["BAL_SHARE"] > 0.9).sum() >= 2
        page.goto(server.url)
        body = page.locator("body")
        expect(body).to_contain_text("Simulated data")
        expect(body).to_contain_text("1 of ")
        expect(page.locator("[data-layer=model]:not(.absent)")).to_be_attached()
        page.keyboard.press("a")
        expect(body).to_contain_text("2 of ")
        for screen, text in [("Quasars", "BAL"), ("Survey", "By petal"), ("Campaigns", "sample")]:
            page.get_by_role("navigation").get_by_role("link", name=screen).click()
            expect(body).to_contain_text(text)


def test_the_demo_keeps_out_of_a_real_workspace(tmp_path):
    workspace = quick_workspace(tmp_path / "w", write_tile(tmp_path))
    with pytest.raises(InputError, match="holds real spectra"):
        prepare_demo(workspace.path)
