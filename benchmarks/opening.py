"""Seconds from `fiberscope open` to the first spectrum in Chromium, which is already running.

usage: python -m benchmarks.opening WORKDIR
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import pandas as pd
from playwright.sync_api import sync_playwright

from fiberscope.io.desi_writer import write_coadd, write_redrock
from fiberscope.simulate.tiles import simulate_tiles
from fiberscope.spectra import Spectra
from tests.browsers import FLAGS, find_browser
from tests.samples import make_spectra
from tests.serving import FIBERSCOPE, serving

FILES, REPEATS = 200, 3


def make_inputs(folder: Path) -> dict[str, list]:
    """By case, the command's arguments. The list has bare TARGETIDs, one in each healpix file."""
    if not (folder / "list.csv").exists():
        simulate_tiles(folder / "production", count=2)
        ids = []
        for pixel in range(FILES):
            made, place = make_spectra(20, tile=pixel), folder / f"healpix/{pixel // 100}/{pixel}"
            targets = made.targets.drop(columns=["TILEID", "PETAL", "FIBER"])
            write_coadd(place / f"coadd-main-dark-{pixel}.fits", Spectra(made.arms, targets), {})
            write_redrock(place / f"redrock-main-dark-{pixel}.fits", targets)
            ids.append(targets["TARGETID"][pixel % 20])
        pd.DataFrame({"TARGETID": ids}).to_csv(folder / "list.csv", index=False)
    return {
        "file": [min(folder.glob("production/tiles/cumulative/*/*/coadd-*"))],
        "production": [folder / "production"],
        "list": [folder / "healpix", "--targets", folder / "list.csv"],
    }


def first_spectrum(browser, arguments: list) -> float:
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as workspace,
        browser.new_page() as page,
    ):
        command = [FIBERSCOPE, "open", *arguments, "-w", workspace, "--no-browser", "--port", "0"]
        started = time.perf_counter()
        with serving(workspace, command=command) as server:
            page.goto(server.url, wait_until="commit")
            # The plot comes with its name. A locator would look only twice a second.
            page.wait_for_function("document.getElementById('targetid')", timeout=120_000)
            page.evaluate("new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)))")
            seconds = time.perf_counter() - started
            server.kill()  # or it would first finish the map
            return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workdir", type=Path)
    cases = make_inputs(parser.parse_args().workdir / "opening")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=find_browser(), args=FLAGS)
        for name, arguments in cases.items():
            seconds = [round(first_spectrum(chromium, arguments), 2) for _ in range(REPEATS)]
            print(json.dumps({name: sorted(seconds)}), flush=True)
