"""The pictures of notebooks.md and plots.md. From the repository's root:

PYTHONPATH=. python docs/make_images/notebooks.py
"""

import io
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import fiberscope
from fiberscope import plot
from tests.browsers import FLAGS, find_browser
from tests.dashboard.inspect.driver import Screen
from tests.dashboard.notebook.lab import Notebook, jupyterlab

OUT = Path(__file__).parents[1] / "images"


def keep(picture, name):
    image = Image.open(picture).convert("RGB")
    image.thumbnail((1366, 1366), Image.Resampling.LANCZOS)
    image.quantize(128, Image.Quantize.FASTOCTREE).save(OUT / name, optimize=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        folder = Path(name)
        fiberscope.simulate_quasars(folder / "mock", count=400)
        fiberscope.scan(folder / "mock/healpix", workspace := folder / "quasars", workers=1)
        bal = fiberscope.quasar_catalogue(workspace, only_bals=True).nlargest(1, "QSO_SNR")
        figures = {
            "saved_spectrum.png": plot.spectrum(workspace, bal, rest=True),
            "saved_residuals.png": plot.continua(
                fiberscope.compare_continua(workspace, truth=folder / "mock")
            ),
        }
        for name, figure in figures.items():
            keep(plot.save(figure, folder / name)[0], name)

        browser = playwright.chromium.launch(executable_path=find_browser(), args=FLAGS)
        page = browser.new_page(viewport={"width": 1366, "height": 900})
        with jupyterlab(folder) as lab:
            notebook = Notebook(page, lab, folder / "quasars.ipynb")
            output = notebook.run("import fiberscope\nfiberscope.show('quasars', screen='quasars')")
            screen = Screen(output.locator("iframe:visible").element_handle().content_frame())
            screen.settle().click("Close the tips")
            screen.places([])
            page.get_by_role("button", name="No", exact=True).click()  # Jupyter offers its news
            page.locator(".jp-CodeCell").first.evaluate("(cell) => cell.scrollIntoView()")
            keep(io.BytesIO(page.screenshot()), "notebook.png")
