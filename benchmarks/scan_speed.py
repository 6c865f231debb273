"""`scan` of full tiles, of the first ever, and of small batches; and `audit` beside its scan.

usage: python -m benchmarks.scan_speed WORKDIR [--yardstick DIR] [--command PATH] [--only NAME...]

--command is another version's `fiberscope`, which is timed beside this one. With --yardstick the
tiles are its independent ones, and its baseline is timed too. The data stay in WORKDIR (5 GB).
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from fiberscope.io.desi_writer import write_coadd, write_redrock
from fiberscope.simulate.healpix import mock_quasars
from fiberscope.simulate.tiles import simulate_tiles
from fiberscope.spectra import Spectra

OURS = sys.executable, "-m", "fiberscope.cli"
TILES, SMALL_BATCHES, SMALL_BATCH = 8, 200, 10


def timed(*command: object, **environment: str) -> dict:
    """Its seconds, the CPU seconds of all its processes, and the largest's memory."""
    started, words = time.perf_counter(), list(map(str, command))
    process = subprocess.Popen(words, stdout=sys.stderr, env=os.environ | environment)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(words)}")
    return {
        "seconds": round(time.perf_counter() - started, 1),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "peak_gb": round(usage.ru_maxrss / 1e6, 2),
    }


def scan(command: tuple, *paths: Path, **environment: str) -> dict:
    with tempfile.TemporaryDirectory() as workspace:
        return timed(*command, "scan", *paths, "-w", workspace, "--workers=2", **environment)


def full_tiles(args: argparse.Namespace) -> Path:
    if not (folder := args.workdir / "tiles").exists():
        if args.yardstick:
            timed(sys.executable, args.yardstick / "make_tiles.py", folder, f"--count={TILES}")
        else:
            simulate_tiles(folder, count=TILES, seed=16)
        os.sync()  # so that no run pays for writing them out
    return folder


def small_batches(folder: Path, count: int) -> Path:
    """Healpix coadds of a few quasars each."""
    header = {"SPECPROD": "mock", "SURVEY": "main", "PROGRAM": "dark"}
    for pixel in range(0 if folder.exists() else count):
        spectra = mock_quasars(SMALL_BATCH, np.random.default_rng(pixel))[0]
        ids = SMALL_BATCH * pixel + np.arange(1, SMALL_BATCH + 1)
        targets = spectra.targets.assign(TARGETID=ids, OBJTYPE="TGT", FIBERSTATUS=0, ZWARN=0)
        place, name = folder / f"main/dark/{pixel // 100}/{pixel}", f"main-dark-{pixel}.fits"
        write_coadd(place / f"coadd-{name}", Spectra(spectra.arms, targets), header)
        write_redrock(place / f"redrock-{name}", targets)
    return folder


def tiles(args: argparse.Namespace) -> dict:
    return {name: scan(command, full_tiles(args)) for name, command in args.commands.items()}


def baseline(args: argparse.Namespace) -> dict:
    """The paper's recipe on stock umap-learn."""
    if not args.yardstick:
        return {}
    recipe = args.yardstick / "paper_recipe.py"
    return timed(sys.executable, recipe, full_tiles(args), args.workdir / "baseline.csv")


def first_scan(args: argparse.Namespace) -> dict:
    """Two tiles with no kernel compiled, and then again."""
    two, figures = sorted(full_tiles(args).glob("tiles/cumulative/*"))[:2], {}
    for name, command in args.commands.items():
        with tempfile.TemporaryDirectory() as cache:
            first, later = (scan(command, *two, NUMBA_CACHE_DIR=cache) for _ in range(2))
        figures[name] = {"extra_seconds": round(first["seconds"] - later["seconds"], 1)} | later
    return figures


def small(args: argparse.Namespace) -> dict:
    """What a batch adds: all of them, less half of them."""
    folder, figures = small_batches(args.workdir / "small", SMALL_BATCHES), {}
    for name, command in args.commands.items():
        half, whole = (scan(command, path) for path in (folder / "main/dark/0", folder))
        each = (whole["cpu_seconds"] - half["cpu_seconds"]) / (SMALL_BATCHES - 100)
        figures[name] = {"cpu_seconds_each": round(each, 3)} | whole
    return figures


def audit(args: argparse.Namespace) -> dict:
    """With three rounds to four tiles, as the default has for 16."""
    with tempfile.TemporaryDirectory() as folder:
        options = "-w", folder, "--workers=2"
        return {
            "scan": timed(*OURS, "scan", full_tiles(args), *options),
            "audit": timed(*OURS, "audit", f"--rounds={TILES * 3 // 4}", *options),
        }


def resolution(args: argparse.Namespace) -> dict:
    """Two tiles with and without the RESOLUTION HDUs, which real coadds have."""
    figures = {}
    for name in ("without", "with"):
        with tempfile.TemporaryDirectory(dir=args.workdir) as folder:
            simulate_tiles(place := Path(folder, name), count=2, resolution=name == "with")
            os.sync()
            figures[name] = scan(OURS, place)
    return figures


PARTS = {part.__name__: part for part in (tiles, baseline, first_scan, small, audit, resolution)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--yardstick", type=Path, help="the folder of the independent mocks' maker")
    parser.add_argument("--command", type=Path)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    args = parser.parse_args()
    args.workdir.mkdir(parents=True, exist_ok=True)
    args.commands = {"now": OURS} | ({"other": (args.command,)} if args.command else {})
    print(json.dumps({name: PARTS[name](args) for name in args.only}, indent=1))
