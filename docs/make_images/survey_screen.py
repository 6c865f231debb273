"""The pictures of guides/quality.md, from that guide's simulated night.

usage: PYTHONPATH=. python docs/make_images/survey_screen.py WORKDIR
"""

import io
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect, sync_playwright

import fiberscope
from fiberscope.dashboard.report import write_report
from tests.browsers import find_browser
from tests.serving import PATIENCE, give_name, serving

IMAGES = Path(__file__).parent.parent / "images"


def save(page, name, **options):
    page.wait_for_function("window.Bokeh && Bokeh.documents[0]?.is_idle")
    page.wait_for_timeout(3000)
    picture = Image.open(io.BytesIO(page.screenshot(**options))).convert("RGB")
    picture.quantize(128, Image.Quantize.FASTOCTREE).save(IMAGES / f"{name}.png", optimize=True)


def main(folder):
    night, workspace, report = folder / "night", folder / "qa", folder / "night.html"
    if not workspace.exists():
        fiberscope.simulate_tiles(night, count=4, fibers_per_petal=60, bad_petal=3)
        fiberscope.scan(night, workspace, workers=1)
        fiberscope.audit(workspace, workers=1)
    write_report(fiberscope.Survey(workspace), report)
    with serving(workspace) as server, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_browser(), args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 1200, "height": 800})
        page.set_default_timeout(PATIENCE * 1000)
        give_name(page, "ana")
        page.goto(server.link("survey"))
        last = page.locator(".box", has_text="What the selections miss")
        expect(page.locator(".plot[data-drawn]")).to_have_count(13, timeout=PATIENCE * 1000)
        last.scroll_into_view_if_needed()
        page.wait_for_timeout(3000)
        box = last.bounding_box()
        row = {"x": 0, "y": box["y"] - 8, "width": 1200, "height": box["height"] + 16}
        save(page, "survey_audit", clip=row)
        page.get_by_role("heading", name="Survey: ").scroll_into_view_if_needed()
        save(page, "survey")
        page.set_viewport_size({"width": 375, "height": 760})
        page.goto(report.absolute().as_uri())
        save(page, "report_phone")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
