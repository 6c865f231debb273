"""Time and peak memory of each command, on a tiny input, a usual one and ten times that.

usage: python -m benchmarks.commands WORKDIR [--beside COMMAND] [--sizes NAME...]
"""

import argparse
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

from tests.serving import FIBERSCOPE

SIZES = {"tiny": (1, 30), "usual": (1, 500), "large": (10, 500)}  # tiles, fibers a petal
COMMANDS = [
    "--help",
    "scan ../data",
    "scan ../data --workers 2",  # all done by now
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
    "relocate ../data",
]
NEW_COMMANDS = [  # which version 0.1.0 lacks
    "export dlas out.parquet",
    "export spectra out.parquet --where z>1",
    "similar {targetid} --out alike.csv",
    "selection save far --where z>1",
    "audit",
    "scan ../data --targets ../list.csv -w listed",
]


def run(program: str, command: str, folder: Path) -> tuple[float, int]:
    """Seconds, and the peak resident memory of the largest process in MB."""
    started = time.perf_counter()
    process = subprocess.Popen([program, *command.split()], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{program} {command} failed")
    return round(time.perf_counter() - started, 1), usage.ru_maxrss // 1000


def measure(folder: Path, size: str, beside: str | None) -> dict:
    """By command, our figures and then those of `beside`."""
    if not (folder / "data/truth.csv").exists():
        tiles, fibers = SIZES[size]
        folder.mkdir(parents=True, exist_ok=True)
        run(FIBERSCOPE, f"simulate data --tiles {tiles} --fibers-per-petal {fibers}", folder)
    # No pandas here: a command's peak memory is never reported as less than this process's.
    header, *rows = (folder / "data/truth.csv").read_text().splitlines()
    (folder / "list.csv").write_text("\n".join([header, *rows[::20]]))
    for name in ("ours", "beside"):
        shutil.rmtree(folder / name, ignore_errors=True)
        (folder / name).mkdir()
    figures = {}
    for command in COMMANDS + NEW_COMMANDS:
        typed = command.format(targetid=rows[0].split(",")[0])
        figures[command] = [run(FIBERSCOPE, typed, folder / "ours")]
        if beside and command in COMMANDS:
            figures[command].append(run(beside, typed, folder / "beside"))
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--beside", help="the `fiberscope` of another installation, to time too")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    given = parser.parse_args()
    sizes = {n: measure(given.workdir / f"commands-{n}", n, given.beside) for n in given.sizes}
    print(json.dumps(sizes))
