"""The picture of a list on the Inspect screen. From the repository's root:

PYTHONPATH=. python docs/make_images/lists.py
"""

import io
import tempfile
from pathlib import Path

import pandas as pd
from PIL import Image
from playwright.sync_api import sync_playwright

from fiberscope.scanning.scanner import scan
from fiberscope.simulate.tiles import simulate_tiles
from tests.browsers import FLAGS, find_browser
from tests.dashboard.inspect.driver import Screen
from tests.serving import serving

OUT = Path(__file__).parents[1] / "images/list.png"

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        data, listed, workspace = (Path(name, part) for part in ("data", "from-ana.csv", "odd"))
        simulate_tiles(data, count=1, fibers_per_petal=20)
        ids = [*pd.read_csv(data / "truth.csv")["TARGETID"][:80], 39627939372861215]
        pd.DataFrame({"TARGETID": ids, "priority": 1, "why": "odd colours"}).to_csv(
            listed, index=False
        )
        scan(data, workspace, targets=listed)
        browser = playwright.chromium.launch(executable_path=find_browser(), args=FLAGS)
        page = browser.new_page(viewport={"width": 1366, "height": 720})
        with serving(workspace) as served:
            screen = Screen(page).sign("vera").open(served.link(list="from-ana"))
            screen.press("s", "s")
            screen.places([])
            page.wait_for_timeout(1000)
            picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    picture.quantize(255, Image.Quantize.FASTOCTREE).save(OUT, optimize=True)
