"""Survey, a click on it, and a campaign's sample, on a generated workspace of DR2's size.

usage: python -m benchmarks.survey WORKDIR [--tiles 14199] [--only PART...] [--command FIBERSCOPE]
"""

import argparse
import json
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
from playwright.sync_api import Page, sync_playwright

from benchmarks.generated import generate
from fiberscope import Survey
from tests.browsers import find_browser
from tests.serving import FIBERSCOPE, PATIENCE, Served, give_name, serving

PARTS = ["visits", "clicks", "samples"]
VISITS = {"first": {}, "again": {}, "other_selection": {"selection": "fof"}}
CLICKS = {"fiber": {"fiber": 1234}, "petal": {"petal": 3, "program": "bright"}}
SAMPLES = {"random": "--random 400", "stratified": "--random 400 --stratify program"}
# A locator would be polled too seldom, and a plain selector does not look into Panel's components.
_DRAWN = """most => {
    const within = (root) => [...root.querySelectorAll("*")].flatMap((each) =>
        each.matches(".plot") ? [each] : each.shadowRoot ? within(each.shadowRoot) : [])
    const plots = within(document).slice(0, most)
    return plots.length >= Math.min(most, 11) && plots.every((plot) => "drawn" in plot.dataset)
}"""
_QUEUED = r"""[...document.querySelectorAll("[data-slot]")]
    .some((slot) => /\b1\s+of\s+[\d,]{3,}/.test(slot.textContent))"""


@contextmanager
def timing(figures: dict, name: str, server: psutil.Process) -> Iterator[None]:
    """Seconds on the clock and of the server's CPU, which is idle beforehand."""
    while server.cpu_percent(0.3) > 20:
        pass
    spent, started = sum(server.cpu_times()[:2]), time.perf_counter()
    yield
    figures[f"{name}_s"] = round(time.perf_counter() - started, 2)
    figures[f"{name}_server_cpu_s"] = round(sum(server.cpu_times()[:2]) - spent, 2)


def visits(page: Page, served: Served, server: psutil.Process, figures: dict) -> None:
    for visit, query in VISITS.items():
        with timing(figures, f"{visit}_all_plots", server):
            started = time.perf_counter()
            page.goto(served.link("survey", **query))
            page.wait_for_function(_DRAWN, arg=4, polling=50)
            figures[f"{visit}_four_plots_s"] = round(time.perf_counter() - started, 2)
            page.wait_for_function(_DRAWN, arg=99, polling=50)


def clicks(page: Page, served: Served, server: psutil.Process, figures: dict) -> None:
    """From following a point's link until Inspect has its queue."""
    for name, query in CLICKS.items():
        with timing(figures, f"click_{name}", server):
            page.goto(served.link("inspect", show="candidates", **query))
            page.wait_for_function(_QUEUED)


def measure(folder: Path, tiles: int, parts: list[str], command: str) -> dict:
    """Another installation's `command` needs the workspace there already, in its own format."""
    workspace, figures = folder / f"survey-{tiles}", {}
    if command == FIBERSCOPE:
        Survey(generate(workspace, tiles)).prepare()  # as a scan does
    serve = [command, "serve", "-w", str(workspace), "--port", "0", "--no-browser"]
    if walks := [walk for walk in (visits, clicks) if walk.__name__ in parts]:
        with serving(workspace, command=serve) as served, sync_playwright() as playwright:
            browser = playwright.chromium.launch(
                executable_path=find_browser(), args=["--disable-gpu"]
            )
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            page.set_default_timeout(PATIENCE * 1000)
            give_name(page, "ana")  # asked for once an earlier run has left a campaign
            time.sleep(2.5)  # a server waits so long for a visitor before it warms up
            for walk in walks:
                walk(page, served, psutil.Process(served.process.pid), figures)
            status = Path(f"/proc/{served.process.pid}/status").read_text()
        figures["server_peak_gb"] = round(int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1e6, 2)
    for name, options in SAMPLES.items() if "samples" in parts else ():
        create = f"campaign create {name}-{time.time_ns()} {options}".split()
        started = time.perf_counter()
        subprocess.run([command, *create, "-w", workspace], check=True, stdout=subprocess.DEVNULL)
        figures[f"campaign_create_{name}_s"] = round(time.perf_counter() - started, 2)
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--tiles", type=int, default=14199)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--command", default=FIBERSCOPE)
    print(json.dumps(measure(*vars(parser.parse_args()).values())))
