"""One simulated petal: its targets observed, reduced imperfectly, and some of them spoiled."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from fiberscope.simulate import targets as sources
from fiberscope.simulate.faults import FAULTS, PAPER_FAULTS, Victim
from fiberscope.simulate.instrument import ARMS, WAVE, noise, observe, sky_lines
from fiberscope.simulate.targets import PETAL_FIBERS
from fiberscope.spectra import Arm, Spectra

TRUTH_COLUMNS = ["TARGETID", "TILEID", "FIBER", "CLASS", "TRUE_Z", "RARE"]
TRUTH_COLUMNS += ["FAULT", "WAVE_MIN", "WAVE_MAX"]
_COSMIC = 1 << 2  # in the pixel mask


@dataclass(frozen=True)
class Tile:
    """Everything that decides a simulated tile.

    Attributes:
        tileid: With `seed`, decides the targets and the noise.
        production: Decides a third of the faults, so that two productions are two releases.
        faults: The kinds to draw from, out of `faults.FAULTS`.
        fault_rate: The share of spectra with a fault of their own.
        bad_petal: A petal whose R arm is miscalibrated throughout.
        bad_fibers: First and last of a run of fibers with a negative B arm.
    """

    tileid: int = 1000
    seed: int = 0
    program: str = "dark"
    production: str = "mock"
    fibers_per_petal: int = PETAL_FIBERS
    faults: Sequence[str] = tuple(PAPER_FAULTS)
    fault_rate: float = 0.02
    bad_petal: int | None = None
    bad_fibers: tuple[int, int] | None = None

    def rng(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.tileid, len(stream), *stream])

    @property
    def centre(self) -> tuple[float, float]:
        """RA and declination, degrees."""
        return tuple(self.rng(0).uniform([120, -5], [260, 60]))


class Petal(NamedTuple):
    """A petal's coadd, with the answers among its targets' columns."""

    spectra: Spectra
    true_flux: np.ndarray  # (N, 7781) on `WAVE`, before noise and faults
    damage: dict[int, dict[str, np.ndarray]]  # what the faults added, by row and arm


def simulate_petal(tile: Tile, petal: int) -> Petal:
    """All the fibers of one petal, sky fibers and failed ones too."""
    rng = tile.rng(1, petal)
    targets = sources.draw_targets(tile.fibers_per_petal, tile.program, rng)
    flux, rare = sources.true_flux(targets, rng)
    targets = targets.assign(RARE=rare, **_placement(tile, petal), **sources.photometry(flux))
    depth = tile.rng(2).lognormal(-0.1, 0.2) * rng.lognormal(0, 0.1, len(targets))
    arms = observe(flux, rng, program=tile.program, depth=depth)
    for name, arm in arms.items():
        _roughen(arm, flux[:, ARMS[name]], noise(name, tile.program), sky_lines()[ARMS[name]], rng)
    damage, answers = _spoil(tile, arms, flux, targets)
    return Petal(Spectra(arms, targets.join(answers)), flux, damage)


def mock_tile(tile: Tile) -> Spectra:
    """A tile's spectra that pass the cuts, in memory, with the answers as extra columns."""
    petals = [simulate_petal(tile, petal).spectra for petal in range(10)]
    petals = [petal.take(passes_cuts(petal.targets)) for petal in petals]
    arms = {
        name: Arm(
            WAVE[pixels],
            *(
                np.concatenate([getattr(petal.arms[name], field) for petal in petals])
                for field in ("flux", "ivar", "mask")
            ),
        )
        for name, pixels in ARMS.items()
    }
    return Spectra(arms, pd.concat([petal.targets for petal in petals], ignore_index=True))


def passes_cuts(targets: pd.DataFrame) -> np.ndarray:
    """(N,) which rows a scan keeps."""
    return ((targets["FIBERSTATUS"] == 0) & (targets["OBJTYPE"] == "TGT")).to_numpy()


def _placement(tile: Tile, petal: int) -> dict[str, np.ndarray | int]:
    # A small petal keeps fibers from end to end of the slit.
    slit = np.linspace(0, PETAL_FIBERS - 1, tile.fibers_per_petal).round().astype(int)
    fibers = PETAL_FIBERS * petal + slit
    x, y = sources.fiber_positions(fibers)
    ra, dec = tile.centre
    return {
        "TARGETID": 39_627_000_000_000_001 + tile.tileid * 10_000 + fibers,
        "TILEID": tile.tileid,
        "PETAL": petal,
        "FIBER": fibers,
        "FIBER_X": x,
        "FIBER_Y": y,
        "RA": ra - x / 254 / np.cos(np.radians(dec)),
        "DEC": dec + y / 254,
    }


def _roughen(
    arm: Arm, true: np.ndarray, sigma: np.ndarray, sky: np.ndarray, rng: np.random.Generator
) -> None:
    """What a healthy reduction leaves: errors of calibration and of sky, and masked hits."""
    count, length = arm.flux.shape
    smooth = np.cos(np.pi * np.arange(4)[:, None] * np.linspace(0, 1, length))
    gain = rng.normal(0, [0.02, 0.012, 0.008, 0.005], (count, 4))
    arm.flux[:] += true * (gain.astype("f4") @ smooth.astype("f4"))
    floor = sigma / np.sqrt(1 + sky)
    patterns = np.vstack([smooth * floor, sky * np.median(floor), np.gradient(sky) * floor])
    leftover = rng.normal(0, [0.05, 0.03, 0.02, 0.02, 0.02, 0.02], (count, 6))
    arm.flux[:] += leftover.astype("f4") @ patterns.astype("f4")
    arm.ivar[:] *= rng.lognormal(0, 0.04, (count, 1)).astype("f4")
    rows = rng.integers(count, size=(count, 1))
    hits = rng.integers(length - 3, size=(count, 1)) + np.arange(3)
    arm.ivar[rows, hits], arm.mask[rows, hits] = 0, _COSMIC


def _choose_faults(tile: Tile, fibers: np.ndarray) -> dict[int, tuple[str, np.random.Generator]]:
    """Which rows get which fault. The ends of a slit fail most, as the DR2 paper found."""
    from_end = np.minimum(fibers % PETAL_FIBERS, PETAL_FIBERS - 1 - fibers % PETAL_FIBERS)
    proneness = 1 + 3 * np.exp(-from_end / 25)
    chance = tile.fault_rate * proneness / proneness.mean()
    chosen: dict[int, tuple[str, np.random.Generator]] = {}
    for release, share in ((0, 2 / 3), (zlib.crc32(tile.production.encode()), 1 / 3)):
        draws = tile.rng(3, release, fibers[0]).random(len(fibers))
        for row in np.flatnonzero(draws < chance * share):
            rng = tile.rng(4, release, fibers[row])
            chosen.setdefault(int(row), (str(rng.choice(tile.faults)), rng))
    if tile.bad_fibers:
        first, last = tile.bad_fibers
        for row in np.flatnonzero((fibers >= first) & (fibers <= last)):
            chosen[int(row)] = ("negative_blue", tile.rng(5, fibers[row]))
    return chosen


def _spoil(
    tile: Tile, arms: dict[str, Arm], flux: np.ndarray, targets: pd.DataFrame
) -> tuple[dict[int, dict[str, np.ndarray]], pd.DataFrame]:
    """Add the faults in place; return what each added, and FAULT, WAVE_MIN and WAVE_MAX by row."""
    damage, answers = {}, {}
    if targets["PETAL"].iloc[0] == tile.bad_petal:
        red = arms["R"]
        red.flux[:] += 0.25 * flux[:, ARMS["R"]] + 1.5 * np.median(noise("R", tile.program))
        answers = dict.fromkeys(range(len(targets)), ("arm_step", red.wave[0], red.wave[-1]))
    for row, (kind, rng) in _choose_faults(tile, targets["FIBER"].to_numpy()).items():
        before = {name: arm.flux[row].copy() for name, arm in arms.items()}
        victim = Victim(
            flux={name: arm.flux[row] for name, arm in arms.items()},
            sigma={name: _unmasked_sigma(arm.ivar[row]) for name, arm in arms.items()},
            true={name: flux[row, pixels] for name, pixels in ARMS.items()},
            rng=rng,
        )
        answers[row] = (kind, *FAULTS[kind](victim))
        damage[row] = {name: arm.flux[row] - before[name] for name, arm in arms.items()}
    types = {"FAULT": "str", "WAVE_MIN": float, "WAVE_MAX": float}
    table = pd.DataFrame(list(answers.values()), list(answers), list(types))
    return damage, table.astype(types)


def _unmasked_sigma(ivar: np.ndarray) -> np.ndarray:
    good = np.flatnonzero(ivar)
    return np.interp(np.arange(len(ivar)), good, ivar[good] ** -0.5)
