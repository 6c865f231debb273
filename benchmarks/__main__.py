"""Run every benchmark that needs no GPU, and write its figures to WORKDIR/NAME.json.

usage: python -m benchmarks WORKDIR [--yardstick DIR] [--data DIR] [--only NAME...]
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

# Each is a module here, with the options that it takes.
BENCHMARKS = {
    "scan_speed": ["yardstick"],
    "quality": ["yardstick", "data"],
    "continua": ["yardstick", "data"],
    "dashboard": [],
    "bridge": [],
    "opening": [],
    "inputs": [],
    "calls": [],
    "questions": ["yardstick"],
    "survey": [],
    "labels": [],
    "commands": [],
    "linking_length": [],
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--yardstick", help="the independent mocks' makers and scorers")
    parser.add_argument("--data", help="the folder that holds real/")
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=BENCHMARKS)
    arguments = parser.parse_args()
    arguments.workdir.mkdir(parents=True, exist_ok=True)
    # These two would hold OpenBLAS to an older processor's code.
    held = "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"
    env = {name: value for name, value in os.environ.items() if name not in held}
    for name in arguments.only:
        given = {option: getattr(arguments, option) for option in BENCHMARKS[name]}
        options = [f"--{option}={value}" for option, value in given.items() if value]
        command = [sys.executable, "-m", f"benchmarks.{name}", arguments.workdir, *options]
        result = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=True)
        (arguments.workdir / f"{name}.json").write_text(result.stdout)
        print(name, result.stdout, flush=True)
