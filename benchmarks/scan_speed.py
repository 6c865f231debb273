"""A whole `scan` of 16 tiles beside the paper's recipe on stock umap-learn; and of full-size files.

usage: python -m benchmarks.scan_speed WORKDIR [--yardstick DIR] [--tiles 16]

Needs 8 GB of disk, which it frees. Without --yardstick, which has the baseline, only our own
tiles are timed.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from fiberscope.simulate.tiles import simulate_tiles

FULL_SIZE_TILES = 2


def timed(*arguments: object, **environment: str) -> dict:
    """Run Python: its seconds, the CPU seconds of all its processes, and the largest's memory."""
    started = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(command, stdout=sys.stderr, env=os.environ | environment)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    return {
        "seconds": round(time.perf_counter() - started, 1),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "peak_gb": round(usage.ru_maxrss / 1e6, 2),
    }


def scan(tiles: Path, **environment: str) -> dict:
    with tempfile.TemporaryDirectory(dir=tiles.parent) as workspace:
        command = ("-m", "fiberscope.cli", "scan", tiles, "-w", workspace, "--workers=2")
        return timed(*command, **environment)


def against_baseline(folder: Path, yardstick: Path, count: int) -> dict:
    tiles, cache = folder / "independent", str(folder / "numba")
    timed(yardstick / "make_tiles.py", tiles, f"--count={count}", "--seed=16")
    os.sync()  # so that no run pays for writing them out
    figures = {
        "first_scan_ever": scan(tiles, NUMBA_CACHE_DIR=cache),  # compiles the kernels
        "scan": scan(tiles, NUMBA_CACHE_DIR=cache),
        "baseline": timed(yardstick / "paper_recipe.py", tiles, folder / "baseline.csv"),
    }
    shutil.rmtree(tiles)
    ratios = {
        f"{name}_times_faster": round(figures["baseline"]["seconds"] / figures[name]["seconds"], 1)
        for name in ("first_scan_ever", "scan")
    }
    return {"tiles": count} | figures | ratios


def with_resolution(folder: Path) -> dict:
    figures = {}
    for name, resolution in (("without_resolution", False), ("with_resolution", True)):
        tiles = folder / name
        simulate_tiles(tiles, count=FULL_SIZE_TILES, seed=16, resolution=resolution)
        os.sync()
        size = sum(path.stat().st_size for path in tiles.rglob("*.fits"))
        best = min((scan(tiles) for _ in range(2)), key=lambda run: run["seconds"])
        figures[name] = {"files_gb": round(size / 1e9, 1)} | best
        shutil.rmtree(tiles)
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--yardstick", type=Path, help="the folder of the independent mocks' maker")
    parser.add_argument("--tiles", type=int, default=16)
    args, _ = parser.parse_known_args()
    args.workdir.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=args.workdir) as scratch:
        results = {}
        if args.yardstick:
            results = against_baseline(Path(scratch), args.yardstick, args.tiles)
        print(json.dumps(results | with_resolution(Path(scratch)), indent=1))
