"""The dashboard's response times in Chromium, from the input to the finished drawing.

python -m benchmarks.dashboard WORKDIR [--only labels|team|tiles|first|maps|actions] [--runs N]

With `--command PATH`, another version's `fiberscope` scans and serves the tiles for `labels`.
"""

import argparse
import asyncio
import html
import json
import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from playwright.sync_api import sync_playwright

from fiberscope.simulate.tiles import simulate_tiles
from fiberscope.spectra import KEY
from fiberscope.workspace import Workspace
from fiberscope.workspace.results import write_result
from tests.browsers import find_browser
from tests.dashboard.client import Channel, connect, visitor
from tests.dashboard.inspect.driver import Screen
from tests.serving import FIBERSCOPE, named, serving

TIMER = Path(__file__).with_suffix(".js")
MAPS = {"million": 1_000_000, "ten-million": 10_000_000}
PAUSE = 400  # ms between one inspector's labels
ACTIONS = {
    "next": ("step", {"by": "1"}),
    "label": ("label", {"verdict": "Anomaly"}),
    "colour": ("set", {"colour": "Z"}),
    "axes": ("axes", {"axes": "Z,SNR"}),
    "table": ("set", {"beside": "table"}),
    "sort": ("sort", {"by": "-SNR"}),
    "last_rows": ("row", {"row": "99999999"}),
    "filter": ("filter", {"where": "z > 2 and not labelled"}),
    "gallery": ("set", {"gallery": "48"}),
    "close_gallery": ("set", {"gallery": "", "beside": ""}),
    "rerank": ("rerank", {"by": "Anomaly"}),
    "export_labels": ("export", {"what": "labels", "suffix": "csv"}),
    "undo": ("undo", {}),
    "more_like_this": ("alike", {}),
}
# Milliseconds until all that an action changes is drawn, or what the page says instead.
_ACT = """async ([action, values]) => {
    const began = performance.now();
    const busy = "body:not([data-pending='0']), .view:not([hidden]) [aria-busy=true]";
    fiberscope.send(action, values);
    do await new Promise(requestAnimationFrame); while (document.querySelector(busy));
    return document.querySelector(".problem")?.innerText ?? Math.round(performance.now() - began);
}"""


def scanned_tiles(folder, command=FIBERSCOPE):
    if not (folder / "data").exists():
        simulate_tiles(folder / "data", count=2, seed=11)
    path = folder / ("tiles" if command == FIBERSCOPE else "tiles-other")
    if not path.exists():
        subprocess.run(
            [command, "scan", folder / "data", "-w", path], check=True, stdout=sys.stderr
        )
    return path


def copy_tiles(source, target, spectra):
    """Store the scanned tiles again and again under new names and IDs; return the keys."""
    originals = [
        (pq.read_table(source.result_path(*name)), source.record(*name))
        for name in source.batches()[KEY[:2]].to_numpy().tolist()
    ]
    shutil.copytree(source.path / "models", target.path / "models")
    keys, total, rng = [], 0, np.random.default_rng(0)
    while total < spectra:
        table, record = originals[len(keys) % len(originals)]
        tile = 2000 + len(keys)
        ids = table["TARGETID"].to_numpy() + tile * 10**9
        new = {"BATCH": f"{tile}-thru{record.summary['NIGHT']}", "TILEID": tile}
        columns = {name: pa.repeat(value, len(table)) for name, value in new.items()}
        # Random scores, so that the worst spectra lie all over the map and in every batch.
        columns |= {"TARGETID": pa.array(ids), "SCORE": pa.array(rng.random(len(table), "f4"))}
        for name, column in columns.items():
            table = table.set_column(table.schema.get_field_index(name), name, column)
        new |= {"TARGETID_MIN": int(ids.min()), "TARGETID_MAX": int(ids.max())}
        path = target.result_path(record.summary["PRODUCTION"], new["BATCH"])
        write_result(path, table, replace(record, summary=record.summary | new))
        keys.append(table.select([*KEY, "UMAP_X", "UMAP_Y"]).to_pandas())
        total += len(table)
    return pd.concat(keys, ignore_index=True)


def survey(folder):
    """Ten million spectra, with maps whose points are blurred so that none coincide."""
    workspace = Workspace(folder / "survey", create=True)
    if not workspace.maps():
        keys = copy_tiles(Workspace(scanned_tiles(folder)), workspace, max(MAPS.values()))
        blur = np.random.default_rng(0).normal(0, 0.3, (len(keys), 2))
        keys[["UMAP_X", "UMAP_Y"]] += blur.astype("f4")
        for name, count in MAPS.items():
            workspace.save_map(name, keys[:count], {})
    workspace.update_index()  # as a scan does
    return workspace.path


def open_page(context, url):
    """The page, and the milliseconds until its spectrum, map and thumbnails were drawn."""
    page = context.new_page()
    page.add_init_script(path=TIMER)
    page.goto(url, wait_until="commit")
    page.wait_for_function("window.elapsed && true")
    return page, page.evaluate("elapsed")


def timed(page, slots, act, pause=PAUSE):
    page.wait_for_timeout(pause)
    page.evaluate("slots => watch(slots)", slots)
    act()
    return page.evaluate("elapsed")


def summary(times):
    median, worst = np.percentile(times, [50, 95]).round().tolist()
    return {"runs": len(times), "median_ms": median, "p95_ms": worst}


async def colleague(served, number, ready, stop):
    """Label once a second over the page's websocket, as a browser elsewhere would."""
    client, petal = visitor(cookies=named(f"p{number}")), number + 1
    query = {"tile": 1000 + number % 2, "show": "all", "petal": petal}
    page = client.get(served.link("inspect", **query))
    channel = Channel(await connect(page, client.cookies), page)
    reply = await channel.ask("hello", {})
    await channel.ask("window", {"pixels": [400, 360, 1]})
    await asyncio.to_thread(ready.wait, 120)
    rng, count = np.random.default_rng(number), 0
    while not stop.is_set():
        await asyncio.sleep(rng.uniform(0.5, 1.5))
        spectrum = html.unescape(re.search(r'<form[^>]*data-spectrum=\\"(.*?)\\"', reply)[1])
        shown = {"spectrum": spectrum, "fields": []}
        reply = await channel.ask("label", {"verdict": "Anomaly"}, shown)
        count += 1
    return count


def labels(context, served, folder, runs):
    page, _ = open_page(context, served.link("inspect", tile=1000, show="all"))
    press = partial(page.keyboard.press, "s")
    return {"label": summary([timed(page, ["heading"], press) for _ in range(runs or 100)])}


def team(context, served, folder, runs):
    with ThreadPoolExecutor(9) as pool:
        ready, stop = threading.Barrier(10), threading.Event()
        others = [pool.submit(asyncio.run, colleague(served, n, ready, stop)) for n in range(9)]
        ready.wait(120)
        try:
            results = {"label_with_ten_inspectors": labels(context, served, folder, runs)["label"]}
        finally:
            stop.set()
        return results | {"labels_by_the_nine_others": sum(other.result() for other in others)}


def tiles(context, served, folder, runs):
    """Each tile is one that the server has not read before."""
    runs, loads = runs or 20, []
    for tile in range(2000, 2001 + runs):
        page, elapsed = open_page(context, served.link("inspect", tile=tile))
        loads.append(elapsed)
        page.close()
    page, _ = open_page(context, served.link("inspect", tile=2100))
    slots = ["heading", "map", "queue"]
    switches = [timed(page, slots, lambda: page.keyboard.press("}")) for _ in range(runs)]
    return {
        "first_page_after_start_ms": round(loads[0]),
        "tile_by_url": summary(loads[1:]),
        "tile_in_the_page": summary(switches),
    }


def first(context, served, folder, runs):
    """Maps that the server has not read: a stored one, and the sky of all batches."""
    results = {}
    for name, query in {
        "stored_map": {"map": "ten-million"},
        "all_batches": {"show": "all"},
    }.items():
        page, opened = open_page(context, served.link("inspect", **query))
        results[f"open_ten_million_{name}_ms"] = round(opened)
        page.close()
    return results


def actions(context, served, folder, runs):
    """Each once, so with nothing cached, and in this order."""
    results = {}
    for name, query in {"tile": {"tile": 2000}, **{name: {"map": name} for name in MAPS}}.items():
        page, _ = open_page(context, served.link("inspect", show="all", **query))
        times = {title: page.evaluate(_ACT, action) for title, action in ACTIONS.items()}
        memory = psutil.Process(served.process.pid).memory_info().rss
        results[f"actions_ms_{name}"] = times | {"server_mb": memory >> 20}
        print(name, times, file=sys.stderr)
        page.close()
    return results


def maps(context, served, folder, runs):
    runs, rng = runs or 20, np.random.default_rng(1)

    def drag(start, *rest):
        page.mouse.move(*start)
        page.mouse.down()
        for place in rest:
            page.mouse.move(*place)
        page.mouse.up()

    def lasso():
        """Around some spectrum near the middle."""
        turn = np.linspace(0, 2 * np.pi, 40)[:, None]
        [centre] = Screen(page).places([inner[rng.integers(len(inner))]])
        drag(*(centre + rng.uniform(40, 70) * np.hstack([np.cos(turn), np.sin(turn)])).tolist())

    places = Workspace(folder).map("million")[["UMAP_X", "UMAP_Y"]]
    inner = places[(places.rank(pct=True) - 0.5).abs().max(axis=1) < 0.35].to_numpy()
    page, opened = open_page(context, served.link("inspect", map="million"))
    results = {"open_a_million_ms": round(opened)}
    lassos = []
    for _ in range(runs):
        lassos.append(timed(page, ["place", "queue"], lasso))
        Screen(page).press("x")
    results["lasso"] = summary(lassos)
    page.close()

    page, _ = open_page(context, served.link("inspect", map="ten-million", tool="pan"))
    pans, zooms = [], []
    for step in range(runs):
        way = 1 if step % 2 else -1
        there = [(180 + 20 * way * move, 300 + move) for move in range(3)]
        pans.append(timed(page, ["map"], lambda there=there: drag(*there)))
        zooms.append(timed(page, ["map"], lambda way=way: page.mouse.wheel(0, 100 * way)))
    page.close()
    return results | {"pan": summary(pans), "zoom": summary(zooms)}


def main():
    measures = {each.__name__: each for each in (labels, team, tiles, first, maps, actions)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--only", choices=measures)
    parser.add_argument("--runs", type=int)
    parser.add_argument("--command", default=FIBERSCOPE)
    options = parser.parse_known_args()[0]
    results, command = {}, options.command
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_browser(), args=["--disable-gpu"])
        for name in [options.only] if options.only else measures:
            small = name in ("labels", "team")
            folder = scanned_tiles(options.workdir, command) if small else survey(options.workdir)
            (folder / "labels.sqlite").unlink(missing_ok=True)
            serve = [command, "serve", "-w", folder, "--port", "0", "--no-browser"]
            with redirect_stdout(sys.stderr), serving(folder, command=serve) as served:
                context = browser.new_context(viewport={"width": 1440, "height": 900})
                context.new_page()  # a new window takes the browser a second of its own
                while psutil.Process(served.process.pid).cpu_percent(2.5) > 2:
                    pass  # the server loads its other screens once it has started
                results |= measures[name](context, served, folder, options.runs)
                context.close()
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
