"""The Survey screen on a generated workspace of DR2's size: time to open, and the server's memory.

usage: python -m benchmarks.survey WORKDIR [--tiles 14199]
"""

import argparse
import json
import re
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.generated import generate
from fiberscope import Survey
from tests.browsers import find_browser
from tests.serving import serving

_FIRST_SCREEN = "() => document.querySelectorAll('.plot[data-drawn]').length >= 4"
_EVERYTHING = "() => !document.querySelector('.plot:not([data-drawn])')"


def measure(folder: Path, tiles: int) -> dict:
    workspace = generate(folder / f"survey-{tiles}", tiles)
    figures = {"spectra": int(Survey(workspace).fibers["SPECTRA"].sum())}  # counts as a scan does
    with serving(workspace) as server, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_browser(), args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        visits = {"first": {}, "again": {}, "other_selection": {"selection": "fof"}}
        for visit, query in visits.items():
            started = time.perf_counter()
            page.goto(server.link("survey", **query))
            for stage, drawn in {"screen": _FIRST_SCREEN, "all": _EVERYTHING}.items():
                page.wait_for_function(drawn)
                figures[f"{visit}_{stage}_s"] = round(time.perf_counter() - started, 2)
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        figures["server_peak_gb"] = round(int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1e6, 2)
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--tiles", type=int, default=14199)
    arguments = parser.parse_args()
    print(json.dumps(measure(arguments.workdir, arguments.tiles)))
