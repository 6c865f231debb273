"""The Survey screen on a generated workspace of DR2's size: time to open, and the server's memory.

usage: python -m benchmarks.survey WORKDIR [--tiles 14199]
"""

import argparse
import json
import re
import time
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright

from benchmarks.generated import generate
from fiberscope import Survey
from tests.browsers import find_browser
from tests.serving import PATIENCE, serving

_DRAWN = """count => window.Bokeh && [...Bokeh.index.all_views()]
    .filter((view) => view.frame && view.has_finished()).length >= count"""
_PLOTS = {"screen": 4, "all": 12}


def cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def wait_until_idle(server: psutil.Process) -> None:
    while server.cpu_percent(1) > 10:
        pass


def measure(folder: Path, tiles: int) -> dict:
    workspace = generate(folder / f"survey-{tiles}", tiles)
    figures = {"spectra": int(Survey(workspace).fibers["SPECTRA"].sum())}  # counts as a scan does
    with serving(workspace) as served, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_browser(), args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(PATIENCE * 1000)
        server = psutil.Process(served.process.pid)
        visits = {"at_start": {}, "again": {}, "other_selection": {"selection": "fof"}}
        for visit, query in visits.items():
            others = [each for each in psutil.Process().children(True) if each != server]
            spent = {"server": cpu_seconds([server]), "browser": cpu_seconds(others)}
            started = time.perf_counter()
            page.goto(served.link("survey", **query))
            for stage, count in _PLOTS.items():
                page.wait_for_function(_DRAWN, arg=count, polling=200)
                figures[f"{visit}_{stage}_s"] = round(time.perf_counter() - started, 2)
            others = [each for each in psutil.Process().children(True) if each != server]
            for name, processes in {"server": [server], "browser": others}.items():
                figures[f"{visit}_{name}_cpu_s"] = round(cpu_seconds(processes) - spent[name], 2)
            wait_until_idle(server)
        status = Path(f"/proc/{server.pid}/status").read_text()
        figures["server_peak_gb"] = round(int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1e6, 2)
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--tiles", type=int, default=14199)
    arguments = parser.parse_args()
    print(json.dumps(measure(arguments.workdir, arguments.tiles)))
