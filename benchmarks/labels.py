"""The label store, its commands and campaigns at three sizes, and the coverage of the intervals.

usage: python -m benchmarks.labels WORKDIR [--sizes N ...] [--command PATH]

`--command` times another installation's commands, on a workspace that it can read.
"""

import argparse
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd

import fiberscope as fs
from benchmarks.generated import generate
from fiberscope.labels.estimates import Share, Unit, weighted_share
from fiberscope.labels.label import observations_of
from tests.serving import FIBERSCOPE

TILES = 100


def milliseconds(call, *arguments, **options) -> float:
    started = time.perf_counter()
    call(*arguments, **options)
    return round(1000 * (time.perf_counter() - started), 1)


def commands(program: Path, workspace: Path, targetids: np.ndarray) -> dict:
    """A campaign on these targets, whose labels come in by an import."""

    def run(*words) -> dict:
        words = [program, *map(str, words), "-w", workspace]
        with subprocess.Popen(words, cwd=workspace.parent, stdout=subprocess.DEVNULL) as process:
            _, status, used = os.wait4(process.pid, 0)
        assert status == 0, words
        return {"cpu_s": round(used.ru_utime + used.ru_stime, 2), "mb": used.ru_maxrss >> 10}

    verdicts = np.random.default_rng(0).choice(["Anomaly", "Average"], len(targetids))
    typed = pd.DataFrame({"TARGETID": targetids, "LABEL": verdicts})
    typed.to_csv(workspace.parent / "typed.csv", index=False)
    return {
        "create": run("campaign", "create", "c", "--targets", "typed.csv", "--lead", "ana"),
        "import": run("import-labels", "typed.csv", "--campaign", "c"),
        "tally": run("tally"),
        "results": run("campaign", "results", "c"),
        "export": run("export", "labels", "labels.csv"),
    }


def calls(workspace: Path) -> dict:
    """What a page asks of a store that is open already, in ms."""
    store = fs.LabelStore(workspace)
    fs.tally(store)
    keys, unsure = observations_of(fs.queue(store, "c", "ana").head(100)), fs.Label("Unsure")
    saves = [milliseconds(store.save, key, unsure, inspector="ana", campaign="c") for key in keys]
    return {
        "save_p95_ms": round(np.percentile(saves, 95), 1),
        "live_tally_ms": milliseconds(fs.tally, store),
        "undo_ms": milliseconds(store.undo, inspector="ana", campaign="c"),
        "poll_ms": milliseconds(store.version),
        "a_newcomers_labels_ms": milliseconds(store.own, "ben"),
    }


def coverage(drawn: int, shape: tuple[float, float], trials: int = 2000) -> dict:
    """How often each 95% interval holds the truth, when tiles' rates follow Beta(shape)."""
    rng, tiles, covered = np.random.default_rng(0), {}, []
    for program, mean in (("dark", 29), ("bright", 90)):  # candidates a tile, as in DR2
        sizes = 2 + rng.gamma(3.5, mean / 3.5, 5000).astype(int)
        tiles[program] = np.c_[sizes, rng.binomial(sizes, rng.beta(*shape, 5000))]
    total, hits = sum(rows.sum(axis=0) for rows in tiles.values())
    catalogue = {program: rows[:, 0].sum() for program, rows in tiles.items()}
    for _ in range(trials):
        units = [Unit(name, n, n, k) for name in tiles for n, k in rng.choice(tiles[name], drawn)]
        between = weighted_share(units, catalogue)
        covered.append([s.low <= hits / total <= s.high for s in (between, Share.of(*between[:2]))])
    return dict(zip(("between_tiles", "pooled"), np.mean(covered, 0).round(3), strict=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[400, 10_000, 100_000])
    parser.add_argument("--command", type=Path)
    asked = parser.parse_known_args()[0]
    folder = asked.workdir.resolve() / "labels"
    os.environ.pop("DATABASE_URL", None)  # these labels must not reach a real database
    if not (scanned := folder / "workspace").exists():
        generate(scanned, TILES)
    ids = pd.read_parquet(scanned / "batches", columns=["TARGETID"])["TARGETID"].to_numpy()
    figures: dict = {}
    for size in asked.sizes:
        shutil.rmtree(copy := folder / "labelled", ignore_errors=True)
        shutil.copytree(scanned, copy)
        drawn = np.random.default_rng(0).choice(ids, size, replace=False)
        figures[f"{size}_labels"] = commands(asked.command or FIBERSCOPE, copy, drawn)
        figures[f"{size}_labels"] |= {} if asked.command else calls(copy)
    for shape in () if asked.command else ((30, 15), (3, 1.7), (8, 1)):
        figures |= {f"coverage_{n}_tiles_beta{shape}": coverage(n, shape) for n in (2, 3, 6)}
    print(json.dumps(figures))
