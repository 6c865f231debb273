"""SpenderQ's accuracy, speed and memory, through the commands that users run.

usage: python -m benchmarks.continua WORKDIR [--yardstick DIR] [--data DIR] [--parts NAME...]
Parts: real, real_trained and hand (need both folders); bundled, trained, zoo, zoo_trained, opacity
and memory (need the independent mocks); faults and speed. By default real, bundled, trained and
speed, where they can run.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from benchmarks.continua_faults import false_bals
from fiberscope.transitions import DOUBLETS

_SAME_ABSORBER = 200 / 299_792.458


def fiberscope(*arguments) -> dict:
    """Run a command; its wall time, CPU time and peak memory."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "fiberscope.cli", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    return {
        "wall_s": round(time.perf_counter() - started),
        "cpu_s": round(usage.ru_utime + usage.ru_stime),
        "peak_gb": round(usage.ru_maxrss / 1e6, 2),
    }


class Bench:
    def __init__(self, workdir: Path, yardstick: Path | None, data: Path | None):
        self.workdir, self.yardstick, self.data = workdir, yardstick, data

    def _script(self, name: str, *arguments) -> str:
        command = [sys.executable, self.yardstick / name, *map(str, arguments)]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def _quasars(self, opacity: float = 1.0) -> Path:
        folder = self.workdir / f"quasars-{opacity}"
        if not (folder / "truth.npz").exists():
            self._script("make_quasars.py", folder, "--count", 20000, "--opacity", opacity)
        return folder

    def _continua(self, name: str, spectra: Path, *options) -> tuple[Path, dict]:
        workspace = self.workdir / f"workspace-{name}"
        shutil.rmtree(workspace, ignore_errors=True)
        cost = fiberscope("scan", spectra, "--quasars-only", "-w", workspace, *options)
        fiberscope("export", "continua", workspace / "continua.h5", "-w", workspace)
        return workspace / "continua.h5", cost

    def _score(self, name: str, quasars: Path, *options) -> dict:
        found, cost = self._continua(name, quasars / "healpix", *options)
        figures = json.loads(self._script("score_continua.py", quasars / "truth.npz", found))
        return figures | {"scan": cost}

    def _train_and_score(self, opacity: float) -> dict:
        quasars, model = self._quasars(opacity), self.workdir / f"model-{opacity}"
        cost = fiberscope("train", quasars / "healpix", "--out", model)
        return self._score(str(opacity), quasars, "--model", model) | {"train": cost}

    def real(self, *options) -> dict:
        boss = self.data / "real/boss"
        found, _ = self._continua("real", boss, "--redshifts", boss / "quasars.csv", *options)
        return json.loads(self._script("score_real.py", boss, found))

    def real_trained(self) -> dict:
        boss, model = self.data / "real/boss", self.workdir / "model-real"
        fiberscope("train", boss, "--redshifts", boss / "quasars.csv", "--out", model)
        return self.real("--model", model)

    def bundled(self) -> dict:
        return self._score("bundled", self._quasars())

    def trained(self) -> dict:
        figures = self._train_and_score(1.0)
        workspace, truth = self.workdir / "workspace-1.0", np.load(self._quasars() / "truth.npz")
        fiberscope("export", "absorbers", workspace / "absorbers.parquet", "-w", workspace)
        figures["doublets"] = doublets(truth, pd.read_parquet(workspace / "absorbers.parquet"))
        return figures | {"r2": leakage(truth, workspace / "continua.h5")}

    def hand(self) -> dict:
        """On the hand-fitted continua that the bundled model never saw, 60 forests each."""
        folder, shapes = self.workdir / "hand", self.workdir / "held-out.npz"
        with np.load(self.data / "real/continua/paris2011_hand_fitted.npz") as fitted:
            np.savez(
                shapes, rest=fitted["rest"], continuum=np.tile(fitted["continuum"][1::3], (3, 1))
            )
        shutil.rmtree(folder, ignore_errors=True)
        self._script("hand_fitted.py", "make", folder, shapes)
        found, _ = self._continua("hand", folder / "healpix")
        return json.loads(self._script("hand_fitted.py", "score", folder, found))

    def _zoo(self) -> Path:
        if not (self.workdir / "zoo/truth.npz").exists():
            self._script("make_zoo.py", self.workdir / "zoo")
        return self.workdir / "zoo"

    def zoo(self, *options) -> dict:
        found, cost = self._continua("zoo", self._zoo() / "healpix", *options)
        tables = [found.with_name(f"{what}.parquet") for what in ("quasars", "dlas")]
        for table in tables:
            fiberscope("export", table.stem, table, "-w", found.parent)
        figures = self._script("score_zoo.py", self._zoo() / "truth.npz", found, *tables)
        return json.loads(figures) | {"scan": cost}

    def zoo_trained(self) -> dict:
        cost = fiberscope("train", self._zoo() / "healpix", "--out", self.workdir / "model-zoo")
        return self.zoo("--model", self.workdir / "model-zoo") | {"train": cost}

    def opacity(self) -> dict:
        return {opacity: self._train_and_score(opacity) for opacity in (0.75, 1.25)}

    def memory(self) -> dict:
        """One member's training on the quasars, and on ten links to each of their files."""
        once, tenfold = self._quasars() / "healpix", self.workdir / "tenfold"
        shutil.rmtree(tenfold, ignore_errors=True)
        tenfold.mkdir()
        for file in once.rglob("*.fits"):
            for copy in range(10):
                (tenfold / f"{file.stem}{copy}.fits").symlink_to(file.resolve())
        options = "--out", self.workdir / "model-memory", "--members", 1
        runs = {"20000": once, "200000": tenfold}
        return {count: fiberscope("train", folder, *options) for count, folder in runs.items()}

    def faults(self) -> dict:
        return false_bals(600)

    def speed(self) -> dict:
        from benchmarks.continua_networks import inference_speed, mocks

        own = self.yardstick is None
        return inference_speed(
            mocks(self.workdir / "own-5000", 5000, 1) if own else self._quasars()
        )


def doublets(truth, found: pd.DataFrame) -> dict:
    """Purity, and completeness among the doublets that lie redward of Lyα and within the arms."""
    true = pd.DataFrame(truth["absorber"], columns=["row", "line", "z", "ew"])
    rows = true["row"].astype(int)
    true = true.assign(TARGETID=truth["targetid"][rows], snr=truth["snr"][rows])
    observed = true["line"] * (1 + true["z"])
    true["visible"] = (observed > 1225 * (1 + truth["z"][rows])) & (observed < 9790)
    figures = {}
    for species, (line, _) in DOUBLETS.items():
        ours, theirs = found[found["SPECIES"] == species], true[(true["line"] - line).abs() < 1]
        pairs = ours.reset_index().merge(theirs.reset_index(), on="TARGETID")
        pairs = pairs[((1 + pairs["Z_ABS"]) / (1 + pairs["z"]) - 1).abs() < _SAME_ABSORBER]
        figures[species] = {"found": len(ours), "true": int(theirs["visible"].sum())}
        if len(pairs):
            theirs = theirs.assign(hit=theirs.index.isin(pairs["index_y"])).query("visible")
            figures[species] |= {
                "purity": round(pairs["index_x"].nunique() / len(ours), 3),
                "completeness": round(theirs["hit"].mean(), 3),
                "completeness_snr_2_ew_1": round(
                    theirs.query("snr > 2 and ew > 1")["hit"].mean(), 3
                ),
            }
    return figures


def leakage(truth, continua: Path) -> dict:
    """The cross-validated share of the variance of z and of log S/N that the latents explain.

    Fainter quasars do have other lines, so the true continua's own components are given beside.
    """
    from sklearn.decomposition import PCA
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.model_selection import cross_val_score

    with h5py.File(continua) as found:
        rows = pd.Index(truth["targetid"]).get_indexer(found["targetid"][:])
        latent = found["latent"][:]
    targets = {"z": truth["z"][rows], "log_snr": np.log(truth["snr"][rows].clip(0.05))}
    shapes = np.log(truth["continuum"][rows, ::4])
    shapes = PCA(10, random_state=0).fit_transform(shapes - shapes.mean(axis=1, keepdims=True))
    fit = HistGradientBoostingRegressor(random_state=0)
    return {
        f"{name}_from_{source}": round(cross_val_score(fit, table, target, cv=3).mean(), 3)
        for name, target in targets.items()
        for source, table in {"latents": latent, "true_continua": shapes}.items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--yardstick", type=Path)
    parser.add_argument("--data", type=Path)
    choices = [name for name in vars(Bench) if not name.startswith("_")]
    parser.add_argument("--parts", nargs="+", choices=choices)
    given = parser.parse_args()
    given.workdir.mkdir(parents=True, exist_ok=True)
    usual = ["real"] * bool(given.data) + ["bundled", "trained"] if given.yardstick else []
    bench = Bench(given.workdir, given.yardstick, given.data)
    print(json.dumps({part: getattr(bench, part)() for part in given.parts or [*usual, "speed"]}))
