"""The picture of the Inspect screen. From the repository's root:

PYTHONPATH=. python docs/make_images/inspect_screen.py
"""

import io
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from fiberscope.scanning.scanner import scan
from fiberscope.simulate.tiles import simulate_tiles
from tests.browsers import find_browser
from tests.dashboard.inspect.driver import PATIENCE, Screen
from tests.serving import serving

OUT = Path(__file__).parents[1] / "images/inspect.png"

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        simulate_tiles(
            Path(folder, "data"), count=1, fibers_per_petal=100, fault_rate=0.06, models=True
        )
        scan(Path(folder, "data"), Path(folder, "workspace"), workers=1)
        browser = playwright.chromium.launch(executable_path=find_browser(), args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 1366, "height": 650})
        page.set_default_timeout(PATIENCE)
        with serving(Path(folder, "workspace")) as served:
            screen = Screen(page).sign("vera").open(served.link())
            screen.press("a", "a", "s", "a")
            screen.places([])
            page.wait_for_timeout(1000)
            picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    picture.quantize(255, Image.Quantize.FASTOCTREE).save(OUT, optimize=True)
