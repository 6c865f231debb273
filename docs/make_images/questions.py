"""The pictures of the filter box and the gallery. From the repository's root:

PYTHONPATH=. python docs/make_images/questions.py [WORKSPACE of simulated quasars]
"""

import io
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from fiberscope.scanning.scanner import scan
from fiberscope.simulate.healpix import simulate_quasars
from tests.browsers import find_browser
from tests.dashboard.inspect.driver import PATIENCE, Screen
from tests.serving import serving


def save(page, name):
    page.wait_for_timeout(1000)
    picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    out = Path(__file__).parents[1] / f"images/{name}.png"
    picture.quantize(128, Image.Quantize.FASTOCTREE).save(out, optimize=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        workspace = Path(*sys.argv[1:] or [folder, "workspace"])
        if not workspace.exists():
            simulate_quasars(Path(folder, "data"), count=300, seed=0)
            scan(Path(folder, "data"), workspace, workers=1)
        browser = playwright.chromium.launch(executable_path=find_browser(), args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 1366, "height": 650})
        page.set_default_timeout(PATIENCE)
        with serving(workspace) as served:
            screen = Screen(page).sign("vera")
            screen.open(served.link("quasars", where="qso_snr > 2", beside="table"))
            screen.click("Close the tips")
            screen.click("Table", "tab")
            screen.places([])
            screen.press("j", ";", "End")
            page.keyboard.type(" and bal")
            save(screen.settle().page, "filter")
            screen.press("Escape", "Escape", "%")
            screen.click("Rest frame")
            for place in (8, 21):
                page.locator("#gallery-window .thumbnail").nth(place).click()
            save(page, "gallery")
