"""Simulated tiles, written as a DESI production with the answers beside it."""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fiberscope.errors import InputError
from fiberscope.files import PathLike, atomic
from fiberscope.io import fits
from fiberscope.io.desi_writer import write_coadd, write_redrock
from fiberscope.simulate.faults import FAULTS, HELD_OUT_FAULTS, OTHER_FAULTS, PAPER_FAULTS
from fiberscope.simulate.instrument import ARMS, LINE_SIGMA, WAVE
from fiberscope.simulate.petals import TRUTH_COLUMNS, Petal, Tile, passes_cuts, simulate_petal
from fiberscope.simulate.targets import PETAL_FIBERS
from fiberscope.spectra import Arm, Spectra

FAULT_SETS = {
    "paper": PAPER_FAULTS,
    "other": OTHER_FAULTS,
    "held_out": HELD_OUT_FAULTS,
    "all": FAULTS,
}
FIRST_NIGHT = date(2024, 3, 1)


def simulate_tiles(
    out: PathLike,
    *,
    count: int = 2,
    seed: int = 0,
    fibers_per_petal: int = PETAL_FIBERS,
    program: str | None = None,
    production: str = "mock",
    nights: int = 1,
    faults: str | Sequence[str] = "paper",
    fault_rate: float = 0.02,
    bad_petal: int | None = None,
    bad_fibers: tuple[int, int] | None = None,
    exposures: int = 0,
    resolution: bool = False,
    models: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> pd.DataFrame:
    """Write `tiles/cumulative/...`, `tiles-PRODUCTION.csv` and `truth.csv` under `out`.

    Args:
        out: A new folder, or one that holds no production yet.
        count: Tiles, numbered from 1000. A full one takes 480 MB.
        seed: Decides the targets, the noise and two thirds of the faults.
        fibers_per_petal: Up to 500.
        program: "dark" or "bright"; by default they alternate.
        production: Its name. It decides the last third of the faults, so two productions of one
            seed are two releases of the same tiles.
        nights: The tiles are spread over so many nights, from 2024-03-01.
        faults: Kinds of fault, or the sets "paper", "other", "held_out" and "all"; a list, or
            names separated by commas.
        fault_rate: The share of spectra with a fault.
        bad_petal: A petal of the first tile whose R arm is miscalibrated throughout.
        bad_fibers: First and last of a run of fibers with a negative B arm, in every tile.
        exposures: Also write so many files per petal under `tiles/perexp`. A spectrum's fault
            is in one of them.
        resolution: Write RESOLUTION HDUs, which make the files almost five times larger.
        models: Write `rrmodel` files, in which the true spectra stand for redrock's fits.
        progress: Called with (petals done, petals in all).

    Returns:
        The answers, as in `truth.csv`: a row for each spectrum that passes the cuts.
    """
    _check_range("the number of tiles", count, 1, 100_000)
    _check_range("the seed", seed, 0, 2**63)
    _check_range("fibers per petal", fibers_per_petal, 1, PETAL_FIBERS)
    _check_range("the number of nights", nights, 1, 10_000)
    _check_range("the fault rate", fault_rate, 0, 1)
    _check_range("the bad petal", bad_petal or 0, 0, 9)
    _check_range("the number of exposures", exposures, 0, 99)
    if bad_fibers:
        _check_range("the first bad fiber", bad_fibers[0], 0, 4999)
        _check_range("the last bad fiber", bad_fibers[1], bad_fibers[0], 4999)
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,39}", production):
        raise InputError(
            f"name the production with up to 40 letters and digits, not {production!r}"
        )
    kinds, out = _fault_kinds(faults), Path(out)
    if out.is_file() or (out / "tiles").exists() or (out / "truth.csv").exists():
        raise InputError(f"{out} already holds data: simulate into a new folder")

    answers, listing = [], []
    for index in range(count):
        tile = Tile(
            tileid=1000 + index,
            seed=seed,
            program=program.lower() if program else ("dark", "bright")[index % 2],
            production=production,
            fibers_per_petal=fibers_per_petal,
            faults=kinds,
            fault_rate=fault_rate,
            bad_petal=bad_petal if index == 0 else None,
            bad_fibers=bad_fibers,
        )
        night = int(f"{FIRST_NIGHT + timedelta(index * min(nights, count) // count):%Y%m%d}")
        for number in range(10):
            petal = simulate_petal(tile, number)
            _write_petal(out / "tiles", tile, night, petal, exposures, resolution, models)
            targets = petal.spectra.targets
            answers.append(targets.loc[passes_cuts(targets), TRUTH_COLUMNS])
            if progress:
                progress(10 * index + number + 1, 10 * count)
        listing.append((tile.tileid, "main", tile.program, night, *tile.centre))
    truth = pd.concat(answers, ignore_index=True)
    columns = ["TILEID", "SURVEY", "PROGRAM", "LASTNIGHT", "TILERA", "TILEDEC"]
    tables = {f"tiles-{production}.csv": pd.DataFrame(listing, columns=columns), "truth.csv": truth}
    for name, table in tables.items():
        with atomic(out / name) as partial:
            table.to_csv(partial, index=False)
    return truth


def _check_range(what: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(f"{what} must be from {low:,} to {high:,}, not {value}")


def _fault_kinds(faults: str | Sequence[str]) -> tuple[str, ...]:
    names = faults.split(",") if isinstance(faults, str) else faults
    kinds: list[str] = []
    for name in [name.strip().lower().replace("-", "_") for name in names] or [""]:
        if name not in FAULT_SETS and name not in FAULTS:
            raise InputError(
                f"no fault is called {name!r}: use {', '.join([*FAULT_SETS, *FAULTS])}"
            )
        kinds.extend(FAULT_SETS.get(name, [name]))
    return tuple(kinds)


def _write_petal(
    root: Path, tile: Tile, night: int, petal: Petal, exposures: int, resolution: bool, models: bool
) -> None:
    number = int(petal.spectra.targets["PETAL"].iloc[0])
    header: dict[str, Any] = {"SPGRP": "cumulative", "SPGRPVAL": night, "NIGHT": night}
    header |= {"TILEID": tile.tileid, "PETAL": number, "SPECTRO": number}
    header |= {"SPECPROD": tile.production, "SIMULATE": True}

    def write(folder: str, ending: str, spectra: Spectra, header: dict[str, Any]) -> None:
        name = f"{number}-{tile.tileid}-{ending}.fits"
        # Redshifts first, so that a scan that is watching never meets a coadd without them.
        write_redrock(root / folder / f"redrock-{name}", spectra.targets)
        if models:
            _write_models(root / folder / f"rrmodel-{name}", petal)
        matrices = _resolution(spectra) if resolution else None
        write_coadd(root / folder / f"coadd-{name}", spectra, header, matrices)

    write(f"cumulative/{tile.tileid}/{night}", f"thru{night}", petal.spectra, header)
    for index, spectra in enumerate(_exposures(petal, exposures, tile.rng(6, number))):
        expid = 100 * tile.tileid + index
        keywords = header | {"SPGRP": "perexp", "SPGRPVAL": expid, "EXPID": expid}
        write(f"perexp/{tile.tileid}/{expid:08d}", f"exp{expid:08d}", spectra, keywords)


def _write_models(path: Path, petal: Petal) -> None:
    fitted = petal.spectra.targets[["TARGETID", "Z"]].to_records(index=False)
    with atomic(path) as partial, fits.created(partial) as hdus:
        hdus.write(fitted, extname="REDSHIFTS")
        for name, pixels in ARMS.items():
            hdus.write(WAVE[pixels], extname=f"{name}_WAVELENGTH")
            hdus.write(petal.true_flux[:, pixels], extname=f"{name}_MODEL")


def _resolution(spectra: Spectra) -> dict[str, np.ndarray]:
    kernel = np.exp(-0.5 * (0.8 * np.arange(-5, 6) / LINE_SIGMA) ** 2)
    band = (kernel / kernel.sum()).astype("f4")[:, None]
    return {
        name: np.tile(band, (len(spectra), 1, len(arm.wave))) for name, arm in spectra.arms.items()
    }


def _exposures(petal: Petal, count: int, rng: np.random.Generator) -> Iterator[Spectra]:
    """Equal exposures whose mean is the coadd, each fault being all in one of them."""
    if not count:
        return
    scatter = {}
    for name, arm in petal.spectra.arms.items():
        sigma = np.sqrt(count / np.where(arm.ivar > 0, arm.ivar, np.inf))
        draws = rng.standard_normal((count, *arm.flux.shape), dtype="f4")
        scatter[name] = (draws - draws.mean(axis=0)) * sigma
        for row, added in petal.damage.items():
            scatter[name][:, row] -= added[name]
            scatter[name][row % count, row] += count * added[name]
    for index in range(count):
        arms = {
            name: Arm(arm.wave, arm.flux + scatter[name][index], arm.ivar / count, arm.mask)
            for name, arm in petal.spectra.arms.items()
        }
        yield Spectra(arms, petal.spectra.targets)
