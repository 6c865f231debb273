"""The speed of filters and more-like-this among a million, and how well they find FeLoBALs.

python -m benchmarks.questions WORKDIR [--yardstick DIR] [--zoo COUNT] [--model FILE]
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

import fiberscope
from fiberscope.dashboard.inspect.asking import answered
from fiberscope.dashboard.inspect.queues import Queue
from fiberscope.dashboard.inspect.state import State
from fiberscope.labels.label import observations_of
from fiberscope.selecting.fields import Fields
from fiberscope.selecting.vectors import prepare_vectors
from fiberscope.spectra import KEY
from fiberscope.viewing.points import Points
from fiberscope.viewing.ranking import class_likeness
from tests.samples import FIRST_ID, store_rows

TILES, SPECTRA, LATENTS = 245, 4100, 84
ROUND = 10  # labels between one re-rank and the next


def generate(path: Path) -> fiberscope.Workspace:
    """A million rows of random vectors, each with a place in all three spaces."""
    workspace = fiberscope.Workspace(path, create=True)
    for tile in range(len(workspace.batches()), TILES):
        rng = np.random.default_rng(tile)
        values = rng.standard_normal(SPECTRA * LATENTS, "f4")
        latents = pa.ListArray.from_arrays(LATENTS * np.arange(SPECTRA + 1), values)
        rows = {
            "TARGETID": FIRST_ID + tile * SPECTRA + np.arange(SPECTRA),
            "SPECTYPE": rng.choice(["GALAXY", "QSO", "STAR"], SPECTRA),
            "MODEL": "random",
            "LATENT": pd.arrays.ArrowExtensionArray(latents),
        }
        rows |= {name: rng.uniform(0, 4, SPECTRA) for name in ("Z", "SNR", "SCORE")}
        for name, length in (("DESCRIPTION", 30), ("RESIDUAL", 24)):
            rows[name] = (
                rng.integers(1, 32, (SPECTRA, length), "i1").view(f"S{length}")[:, 0].tolist()
            )
        store_rows(workspace, f"{tile}-thru20220101", pd.DataFrame(rows))
    return workspace


def seconds(work, repeats: int = 3) -> dict[str, float]:
    """The first time, and the median of the rest; each by the clock and in CPU time."""
    times = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    figures = *times[0], *np.median(times[1:], axis=0)
    return dict(
        zip(
            ["first", "first_cpu", "again", "again_cpu"], np.round(figures, 3).tolist(), strict=True
        )
    )


def speed(folder: Path) -> dict:
    workspace, figures = generate(folder / "million"), {}
    shutil.rmtree(workspace.path / "cache/vectors", ignore_errors=True)
    workspace.update_index()
    figures["what a scan prepares"] = seconds(lambda: prepare_vectors(workspace), 2)
    for by in ("quasar", "object", "fault"):
        figures[by] = seconds(lambda by=by: fiberscope.similar(workspace.path, FIRST_ID, by=by))

    def with_scikit_learn():
        from sklearn.neighbors import NearestNeighbors

        latents = np.stack(workspace.table(columns=[*KEY, "LATENT"])["LATENT"])
        NearestNeighbors(algorithm="brute").fit(latents).kneighbors(latents[:1], 21)

    figures["quasar, by reading the table into scikit-learn"] = seconds(with_scikit_learn, 2)

    keys = workspace.table(columns=KEY)
    points, queue = Points(workspace, keys), Queue(np.arange(len(keys)))
    for options in ({"where": "z > 2.5 and snr >= 2 and not labelled"}, {"sort": "-score"}):
        state = State(options, points, queue)
        figures[min(options)] = seconds(lambda state=state: answered(state, Fields(workspace)))
    verdicts = dict(zip(observations_of(keys[::10_000]), ["one", "other"] * 60, strict=False))
    figures["re-rank"] = seconds(lambda: class_likeness(workspace, keys, verdicts, "one"), 2)
    return figures


def zoo(folder: Path, yardstick: Path, count: int, model: Path | None) -> dict:
    if not (folder / "zoo/truth.npz").exists():
        command = [sys.executable, yardstick / "make_zoo.py", folder / "zoo", "--count", str(count)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    fiberscope.scan(folder / "zoo/healpix", folder / "scanned", model=model, quasars_only=True)
    return felobals(fiberscope.Workspace(folder / "scanned"), np.load(folder / "zoo/truth.npz"))


def felobals(workspace: fiberscope.Workspace, truth, starts: int = 5) -> dict:
    """A clear quasar has S/N above 2. The searches are over all, clear or not."""
    keys = workspace.table(columns=KEY, uncut=True)
    family = pd.Series(truth["family"].astype(str), truth["targetid"].astype("int64"))
    clear = family.index[(family == "FeLoBAL") & (truth["snr"] > 2)]
    examples = clear[clear.isin(keys["TARGETID"])]

    shares = [
        (family[fiberscope.similar(workspace, each)["TARGETID"]] == "FeLoBAL").sum() / 20
        for each in examples
    ]
    spectra, found = observations_of(keys), []
    for start in np.random.default_rng(0).choice(examples, starts, replace=False):
        seen = np.flatnonzero(keys["TARGETID"] == start)
        while len(seen) < 2 * len(clear):
            verdicts = {spectra[row]: family[spectra[row].targetid] for row in seen}
            order = np.argsort(-class_likeness(workspace, keys, verdicts, "FeLoBAL"))
            seen = np.append(seen, order[~np.isin(order, seen)][:ROUND])[: 2 * len(clear)]
        found.append(round(float(clear.isin(keys["TARGETID"][seen]).mean()), 3))
    return {
        "quasars": len(keys),
        "FeLoBALs": int((family == "FeLoBAL").sum()),
        "clear FeLoBALs": len(clear),
        "FeLoBALs among the 20 nearest": round(sum(shares) / len(clear), 3),
        "clear ones found by re-ranking, from each start": found,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--yardstick", type=Path, help="Measure on the zoo, in place of speed.")
    parser.add_argument("--zoo", type=int, default=12_000, help="How many quasars it has.")
    parser.add_argument("--model", type=Path, help="In place of the bundled one.")
    asked = parser.parse_args()
    if asked.yardstick:
        print(json.dumps(zoo(asked.workdir, asked.yardstick, asked.zoo, asked.model), indent=1))
    else:
        print(json.dumps(speed(asked.workdir), indent=1))
