"""Time and peak memory of each command, on a tiny input, a usual one and ten times that.

usage: python -m benchmarks.commands WORKDIR
"""

import argparse
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

from tests.serving import FIBERSCOPE

SIZES = {"tiny": (1, 30), "usual": (2, 500), "large": (20, 500)}  # tiles, fibers a petal
COMMANDS = [
    "--help",
    "simulate data --tiles {tiles} --fibers-per-petal {fibers} --seed 77",
    "scan data",
    "scan data --workers 2",  # all done by now
    "embed quasars-only --spectype QSO",
    "export spectra out.csv",
    "export spectra out.fits",
    "export candidates out.xlsx",
    "export quasars out.parquet",
    "export absorbers out.parquet",
    "export continua out.h5",
    "export deltas deltas",
    "export tiles out.h5",
    "report",
    "compare fiberscope-workspace fiberscope-workspace",
    "relocate data",
]


def run(command: str, folder: Path) -> tuple[float, int]:
    """Seconds, and the peak resident memory of the largest process in MB."""
    started = time.perf_counter()
    process = subprocess.Popen(
        [FIBERSCOPE, *command.split()], cwd=folder, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"fiberscope {command} failed")
    return round(time.perf_counter() - started, 1), usage.ru_maxrss // 1000


def measure(workdir: Path) -> dict:
    figures: dict[str, dict] = {command: {} for command in COMMANDS}
    for size, (tiles, fibers) in SIZES.items():
        folder = workdir / f"commands-{size}"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for command in COMMANDS:
            figures[command][size] = run(command.format(tiles=tiles, fibers=fibers), folder)
        shutil.rmtree(folder)
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workdir", type=Path)
    print(json.dumps(measure(parser.parse_args().workdir)))
