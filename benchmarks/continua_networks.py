"""The two SpenderQ networks side by side on our own mocks, on a GPU if there is one.

usage: python -m benchmarks.continua_networks WORKDIR [--quasars 10000] [--paper-epochs 20]
           [--calibrate]
Trains the default ensemble in full and one of the paper's networks briefly, and scores both on
other quasars. Without a GPU the paper's network takes hours, even so.
"""

import argparse
import json
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from pathlib import Path

import numpy as np
import torch

from fiberscope.assets import BUNDLED_MODEL
from fiberscope.io.reading import read_quasars
from fiberscope.simulate.healpix import simulate_quasars
from fiberscope.spenderq.inference import decode, reconstruct
from fiberscope.spenderq.model import Model, load_model
from fiberscope.spenderq.paper.spender import SpenderNetwork
from fiberscope.spenderq.training.training import ARCHITECTURES, train
from fiberscope.threads import one_thread

_SAMPLES = {"paper_bare": 128, "paper_network": 32}


def mocks(folder: Path, count: int, seed: int) -> Path:
    if not (folder / "truth.npz").exists():
        simulate_quasars(folder, count=count, seed=seed)
    return folder


@one_thread()
def _infer(files: list[Path], which: str) -> tuple[int, float, float]:
    """Spectra, seconds and CPU seconds to their continua, on one thread.

    The default ensemble reads all the files as it goes. The paper's network is so much slower that
    it gets a sample, which is read beforehand.
    """
    network = SpenderNetwork().eval()  # its speed does not depend on its weights
    model = load_model(BUNDLED_MODEL) if which == "default_ensemble" else Model([network])

    def run(spectra):
        if not (inside := spectra.targets["Z"].between(*network.redshifts)).all():
            spectra = spectra.take(inside.to_numpy())
        if which == "paper_bare":  # only the layers: no BAL search, fit quality or uncertainty
            inputs = network.prepare(spectra.merged(), spectra.targets["Z"].to_numpy())
            return len(network.decode(network.encode(inputs)))
        return len(decode(model, reconstruct(model, spectra), std=False).z)

    first = next(read_quasars(files[0]))
    run(first.take(slice(8)))  # compiled code is loaded once per process
    whole = which == "default_ensemble" or torch.cuda.is_available()
    batches = read_quasars(files) if whole else [first.take(slice(_SAMPLES[which]))]
    wall, cpu = time.perf_counter(), time.process_time()
    count = sum(map(run, batches))
    return count, time.perf_counter() - wall, time.process_time() - cpu


def inference_speed(folder: Path) -> dict:
    """Spectra a second: a process on each core, or one that drives the GPU."""
    files = sorted(folder.rglob("coadd-*.fits"))
    on_gpu = torch.cuda.is_available()
    workers = 1 if on_gpu else min(os.cpu_count(), len(files))
    figures = {"device": torch.cuda.get_device_name() if on_gpu else f"{workers} cores"}
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        for name in ("default_ensemble", *_SAMPLES):
            shares = [files[k::workers] for k in range(workers)]
            count, wall, cpu = np.array(list(pool.map(_infer, shares, repeat(name)))).T
            figures[f"{name}_per_s"] = round(count.sum() / wall.max(), 1)
            figures[f"{name}_cpu_ms"] = round(1000 * cpu.sum() / count.sum(), 3)
    for name in _SAMPLES:
        ratio = figures["default_ensemble_per_s"] / figures[f"{name}_per_s"]
        figures[f"times_{name}"] = round(ratio, 1)
    return figures


def accuracy(model: Model, folder: Path) -> dict:
    """Against the simulator's continua, over rest 1040-1200 Å and 1250-2800 Å."""
    truth = dict(np.load(folder / "truth.npz"))
    rest, found, spread = truth["rest_wave"], [], []
    for spectra in read_quasars(folder):
        continua = decode(model, reconstruct(model, spectra))
        found += [np.interp(rest, continua.rest_wave, row) for row in continua.continuum]
        spread += [np.interp(rest, continua.rest_wave, row) for row in continua.std]
    error = np.array(found) / truth["continuum"] - 1
    error[np.abs(rest * (1 + truth["z"][:, None]) - 6712) > 3112] = np.nan
    forest, red = error[:, (rest >= 1040) & (rest <= 1200)], error[:, np.abs(rest - 2025) <= 775]
    band = (spread / truth["continuum"])[:, (rest >= 1040) & (rest <= 1200)]
    figures = {
        "affe": np.median(np.nanmean(np.abs(forest), axis=1)),
        "bias_region_a": np.nanmean(forest),
        "error_redward": np.median(np.nanmean(np.abs(red), axis=1)),
        "within_1_sigma": (np.abs(forest) < band)[np.isfinite(forest)].mean(),
    }
    return {name: round(float(value), 4) for name, value in figures.items()}


def compare(workdir: Path, count: int, paper_epochs: int, calibrate: bool) -> dict:
    known, unseen = mocks(workdir / f"own-{count}", count, 1), mocks(workdir / "unseen", 2000, 2)
    figures = {"inference": inference_speed(known)}
    paper = {"members": 1, "epochs": paper_epochs, "calibrate": calibrate}
    for name, options in (("default", {}), ("paper", paper)):
        steps, started = [], time.perf_counter()

        def progress(done, total, steps=steps):
            steps.extend([time.perf_counter()] if total else [])

        model = train(known, workdir / name, architecture=name, progress=progress, **options)
        batch = ARCHITECTURES[name]().schedule().batch
        figures[name] = accuracy(model, unseen) | {
            "training_s": round(steps[-1] - started),
            "training_spectra_per_s": round(batch / np.median(np.diff(steps))),
            "thresholds": model.info.get("thresholds"),
        }
        print(figures, file=sys.stderr)  # in case the rest is cut short
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--quasars", type=int, default=10000)
    parser.add_argument("--paper-epochs", type=int, default=20)
    parser.add_argument("--calibrate", action="store_true")
    given, _ = parser.parse_known_args()
    print(json.dumps(compare(given.workdir, given.quasars, given.paper_epochs, given.calibrate)))
