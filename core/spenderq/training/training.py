"""Training a model on a user's own quasars, with no labels."""

import errno
import hashlib
import json
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from fiberscope.errors import InputError
from fiberscope.files import PathLike, path_list
from fiberscope.io.batches import Problem, find_batches, reader_of
from fiberscope.io.outputs import check_output
from fiberscope.io.reading import read_quasars
from fiberscope.migrations.model import MODEL
from fiberscope.spenderq.compact.learning import CompactLearner
from fiberscope.spenderq.model import Model, load_model, save_model
from fiberscope.spenderq.network import Network
from fiberscope.spenderq.paper.spender import SpenderNetwork
from fiberscope.spenderq.paper.thresholds import CANDIDATES, calibrate_thresholds
from fiberscope.spenderq.trainable import Trainable
from fiberscope.spenderq.training.trainer import Trainer
from fiberscope.spenderq.training.training_set import DiskSet
from fiberscope.threads import one_thread

MIN_QUASARS = 50
ARCHITECTURES: dict[str, type[Trainable]] = {"default": CompactLearner, "paper": SpenderNetwork}


def train(
    paths: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    redshifts: PathLike | None = None,
    architecture: str = "default",
    seed: int = 0,
    members: int | None = None,
    epochs: int | None = None,
    calibrate: bool = False,
    forest_error: float = 0.0,
    progress: Callable[[int, int], None] | None = None,
    problems: list[Problem] | None = None,
) -> Model:
    """Train an ensemble on the quasars under `paths`, and write it to `out`.

    The work so far is kept in a hidden folder beside `out`. After an interruption the same call
    goes on from there, and gives the model that an unbroken run would have.

    Args:
        paths: Files, folders or productions, as for a scan.
        out: The model file to write.
        redshifts: A catalogue whose redshifts overrule the files' own.
        architecture: "default", or "paper" for the Spender network, which wants a GPU.
        seed: Of the weights and the batches.
        members: Networks in the ensemble; by default 3, or the paper's 5 for its network.
        epochs: In the longest round of training; by default 8 (more for a small set), or the
            paper's 800 for its network.
        calibrate: Choose the paper's mask thresholds for these data first, as its appendix does.
        forest_error: A fractional error to add to continua over the forest, for a model that is to
            be used on quasars unlike those that it learns from.
        progress: Called with the steps done and their total, which is 0 while spectra are read.
        problems: If given, an unreadable file is noted here and training goes on without it.

    Raises:
        InputError: Too few quasars, a bad option, or a full disk.
    """
    out, paths = Path(out), path_list(paths)
    kind = ARCHITECTURES.get(architecture.lower())
    if kind is None:
        raise InputError(f"the architecture must be default or paper, not {architecture!r}")
    if calibrate and kind is not SpenderNetwork:
        raise InputError("only the paper architecture has mask thresholds to calibrate")
    members = kind.members if members is None else members
    if members < 1 or seed < 0 or (epochs is not None and epochs < 1):
        raise InputError("members and epochs must be at least 1, and the seed at least 0")
    if not 0 <= forest_error < 1 or (forest_error and kind is SpenderNetwork):
        raise InputError("the forest's error is a fraction below 1, for the default network")
    check_output(out, [] if redshifts is None else [redshifts])
    _check_replaceable(out)
    report = progress or (lambda done, total: None)
    info: dict[str, Any] = {"seed": seed, "epochs": epochs, "version": version("fiberscope")}
    settings = [MODEL.version, kind.name, calibrate, info, _identity(paths, redshifts)]

    threads = nullcontext() if kind is SpenderNetwork else one_thread()
    with threads, _work_folder(out, settings) as folder:

        def batches() -> Iterator:
            count = 0
            for spectra in read_quasars(paths, redshifts=redshifts, problems=problems):
                report(count := count + len(spectra), 0)
                yield spectra

        data = DiskSet.build(folder, batches(), kind)
        if len(data) < MIN_QUASARS:
            shutil.rmtree(folder)
            cause = problems[0] if problems else "give --redshifts if the files have no redshifts"
            raise InputError(
                f"training needs at least {MIN_QUASARS} usable quasars with "
                f"{kind.redshifts[0]} < z < {kind.redshifts[1]}, and thousands to do well, "
                f"but found {len(data)} ({cause})"
            )
        runs, begun = members + calibrate * len(CANDIDATES), 0

        def run(build: Callable[[], Trainable], lead: bool = False) -> Trainable:
            nonlocal begun
            trainer = Trainer(build, data, folder / str(begun), (seed, begun), epochs)
            earlier, begun = begun * trainer.steps, begun + 1
            return trainer.run(lambda step: report(earlier + step, runs * trainer.steps), lead)

        build: Callable[[], Trainable] = partial(kind.suited_to, data)
        if calibrate:
            info["thresholds"] = calibrate_thresholds(run, data)
            build = partial(SpenderNetwork, info["thresholds"])
        networks: list[Network] = [run(build, lead=number == 0) for number in range(members)]
        if forest_error:
            networks[0].state()["forest_error"].fill(forest_error)
        moments = _latent_moments(networks[0], data)
        save_model(Model(networks, *moments, info | {"quasars": len(data)}), out)
    return load_model(out)


def _check_replaceable(out: Path) -> None:
    """A slip in `out` must not cost a file of spectra."""
    if out.is_dir():
        raise InputError(f"{out} is a folder; a model is one file, such as {out / 'model'}")
    if out.exists() and out.stat().st_size:
        try:
            load_model(out)
        except InputError as error:
            raise InputError(f"{out} exists and is not a model: choose another name") from error


def _identity(paths: list, redshifts: PathLike | None) -> list[tuple[str, int, int]]:
    """The name, size and time of every file that training reads."""
    files = [file for batch in find_batches(paths, ignore=redshifts)[0] for file in batch.files]
    files += [other for file in files for other in reader_of(file).companions(file)]
    files += [] if redshifts is None else [Path(redshifts)]
    stats = ((file.name, file.stat()) for file in files if file.exists())
    return [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats]


@contextmanager
def _work_folder(out: Path, settings: list) -> Iterator[Path]:
    """A folder for the run with these settings, which is removed once the run has succeeded."""
    root = out.with_name(f".{out.name}.training")
    folder = root / hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:16]
    try:
        root.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(root / "lock", timeout=0):
            for other in root.iterdir():  # left by a run on other data or settings
                if other.is_dir() and other != folder:
                    shutil.rmtree(other)
            for torn in folder.rglob(".partial-*"):
                torn.unlink()
            try:
                yield folder
                shutil.rmtree(folder)
            finally:
                if not folder.exists():
                    shutil.rmtree(root, ignore_errors=True)
    except filelock.Timeout as error:
        raise InputError(f"another run is training {out}: wait for it, or stop it") from error
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise InputError(
                f"no room on the disk beside {out}: free some and train again, which will go on "
                "where it stopped"
            ) from error
        raise


def _latent_moments(network: Network, data: DiskSet) -> tuple[np.ndarray, np.ndarray]:
    # Of the clearest spectra, as noise draws the others' latents towards the mean.
    rows, latents = data.clearest, []
    for first in range(0, len(rows), network.chunk):
        inputs = data.read(rows[first : first + network.chunk])
        latents.append(network.latents(network.fit(inputs)))
    latent = np.concatenate(latents).astype("f8")
    covariance = np.cov(latent.T)
    # A latent that never varied in training, such as absorption without BALs, still needs a width.
    return latent.mean(axis=0), covariance + np.eye(len(covariance)) * (
        1e-2 * covariance.diagonal().mean() + 1e-12
    )
