"""The label store, its commands and campaigns at three sizes, and the coverage of the intervals.

usage: python -m benchmarks.labels WORKDIR
"""

import argparse
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np

import fiberscope as fs
from benchmarks.generated import generate
from fiberscope.labels.estimates import Share, Unit, weighted_share
from fiberscope.labels.label import observations_of
from tests.serving import FIBERSCOPE


def seconds(call, *arguments, **options) -> float:
    started = time.perf_counter()
    call(*arguments, **options)
    return round(time.perf_counter() - started, 4)


def measure(workspace: fs.Workspace, folder: Path, size: int) -> dict:
    """`size` labels in one campaign, brought in by an import."""

    def command(*words) -> dict:
        words, before = [FIBERSCOPE, *map(str, words), "-w", workspace.path], sum(os.times()[2:4])
        wall = seconds(subprocess.run, words, check=True, stdout=subprocess.DEVNULL)
        return {"wall": round(wall, 2), "cpu": round(sum(os.times()[2:4]) - before, 2)}

    (workspace.path / "labels.sqlite").unlink(missing_ok=True)
    figures = {"create_s": command("campaign", "create", "c", "--random", size, "--of", "all")}
    store = fs.LabelStore(workspace)
    who = store.campaign("c").lead
    queue = fs.queue(store, "c", who)
    verdicts = np.random.default_rng(0).choice(["Anomaly", "Average"], size)
    queue[["TARGETID"]].assign(LABEL=verdicts).to_csv(folder / "typed.csv", index=False)
    figures |= {
        "import_s": command("import-labels", folder / "typed.csv", "--campaign", "c"),
        "tally_s": command("tally"),
        "results_s": command("campaign", "results", "c"),
        "export_s": command("export", "labels", folder / "labels.csv"),
    }
    fs.tally(store)
    keys = observations_of(queue.head(100))
    adds = [seconds(store.add, key, "Unsure", inspector=who, campaign="c") for key in keys]
    figures["add_p95_ms"] = round(1000 * np.percentile(adds, 95), 1)
    figures["live_tally_ms"] = round(1000 * min(seconds(fs.tally, store) for _ in range(3)), 1)
    return figures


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
    folder = parser.parse_known_args()[0].workdir / "labels"
    os.environ.pop("DATABASE_URL", None)  # these labels must not reach a real database
    shutil.rmtree(folder, ignore_errors=True)
    workspace = generate(folder / "workspace", 100)
    figures = {f"{size}_labels": measure(workspace, folder, size) for size in (400, 4000, 40_000)}
    for shape in ((30, 15), (3, 1.7), (8, 1)):
        figures |= {f"coverage_{n}_tiles_beta{shape}": coverage(n, shape) for n in (2, 3, 6)}
    print(json.dumps(figures))
