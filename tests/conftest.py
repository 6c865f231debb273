import os
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from hypothesis import HealthCheck, settings

from fiberscope.processes import collect_seldom
from tests.browsers import ADVICE, FLAGS, find_browser

pytest_plugins = ["tests.labels.fixtures", "tests.spenderq.fixtures"]

collect_seldom()

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A developer's own settings must not send test labels to their real database.
for name in ("DATABASE_URL", "FIBERSCOPE_WORKSPACE"):
    os.environ.pop(name, None)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real DESI and BOSS spectra."""
    folder = Path(os.environ.get("FIBERSCOPE_TEST_DATA", "unset"), "real").absolute()
    if not folder.is_dir():
        pytest.skip("set FIBERSCOPE_TEST_DATA to run the tests on real spectra")
    return folder


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import expect, sync_playwright

    program = find_browser()
    if program is None:
        pytest.skip(ADVICE)
    expect.set_options(timeout=60_000)  # for a loaded machine
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture
def page(browser):
    """A 1440 × 900 page. The test fails if it asks another host for anything, or throws."""
    context = browser.new_context(viewport={"width": 1440, "height": 900})
    context.set_default_timeout(120_000)  # for a loaded machine
    page, faults = context.new_page(), []

    def is_outside(url):
        return urlsplit(url).hostname not in (None, "localhost", "127.0.0.1")

    def refuse(route):
        faults.append(f"request to {route.request.url}")
        route.abort()

    context.route(is_outside, refuse)
    page.on("pageerror", lambda error: faults.append(f"page error: {error}"))
    yield page
    context.close()
    assert not faults
