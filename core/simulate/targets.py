"""What a tile's fibers point at: classes, redshifts, true spectra, and the catalogue of them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fiberscope.instruments import DESI
from fiberscope.simulate.galaxies import add_nebular_lines, starlight
from fiberscope.simulate.instrument import WAVE, check_program
from fiberscope.simulate.quasars import quasar_flux
from fiberscope.simulate.stars import RARE_STARS, star_flux

PETAL_FIBERS = int(DESI.fibers_per_petal or 0)


class TargetClass(NamedTuple):
    spectype: str
    bit: int  # in DESI_TARGET
    shares: dict[str, float]  # of the fibers, by program
    redshift: tuple[float, float, float]  # lowest, commonest, highest
    level: float  # median flux through the fiber at 7000-8000 Å, 1e-17 erg/s/cm²/Å
    spread: float  # of its logarithm


_AT_REST = (-0.0008, 0, 0.0008)
CLASSES = {
    "sky": TargetClass("GALAXY", 32, {"dark": 0.14, "bright": 0.14}, (0, 0.5, 1.6), 0, 0),
    "elg": TargetClass("GALAXY", 1, {"dark": 0.42, "bright": 0}, (0.55, 0.95, 1.62), 0.2, 0.4),
    "lrg": TargetClass("GALAXY", 0, {"dark": 0.2, "bright": 0}, (0.3, 0.8, 1.1), 0.9, 0.45),
    "bgs": TargetClass("GALAXY", 60, {"dark": 0.04, "bright": 0.6}, (0.01, 0.18, 0.55), 3.5, 0.6),
    "qso": TargetClass("QSO", 2, {"dark": 0.16, "bright": 0.006}, (0.4, 1.6, 3.9), 0.7, 0.8),
    "star": TargetClass("STAR", 61, {"dark": 0.037, "bright": 0.245}, _AT_REST, 15, 0.9),
} | {
    kind: TargetClass("STAR", 61, {"dark": 0.001, "bright": 0.003}, _AT_REST, 5, 0.8)
    for kind in RARE_STARS
}
WRONG_REDSHIFTS = 0.02
_BANDS = {"G": (4000, 5500), "R": (5600, 7100), "Z": (8400, 9800)}


def draw_targets(count: int, program: str, rng: np.random.Generator) -> pd.DataFrame:
    """A row a fiber: CLASS and TRUE_Z, which are answers, and what the pipeline would report."""
    check_program(program)
    shares = [kind.shares[program] for kind in CLASSES.values()]
    names = rng.choice(list(CLASSES), count, p=np.divide(shares, sum(shares)))
    kinds = [CLASSES[name] for name in names]
    true_z = np.array([rng.triangular(*kind.redshift) for kind in kinds])
    spectype = np.array([kind.spectype for kind in kinds], object)
    error = np.select([spectype == "QSO", spectype == "GALAXY"], [1e-3, 5e-5], 2e-5) * (1 + true_z)
    z = rng.normal(true_z, error)
    wrong = (rng.random(count) < WRONG_REDSHIFTS) & (spectype != "STAR")
    spectype[wrong & (rng.random(count) < 0.3)] = "GALAXY"
    z[wrong] = rng.uniform(0.05, np.where(spectype == "QSO", 3.5, 1.6))[wrong]
    doubtful = rng.random(count) < np.where(wrong, 0.5, 0.03)
    return pd.DataFrame(
        {
            "CLASS": names,
            "TRUE_Z": true_z,
            "Z": z,
            "ZERR": error,
            "ZWARN": 4 * doubtful + (names == "sky"),
            "DELTACHI2": np.where(
                doubtful, rng.uniform(0, 9, count), 9 + rng.lognormal(5, 1.5, count)
            ),
            "SPECTYPE": spectype,
            "OBJTYPE": np.where(names == "sky", "SKY", "TGT"),
            "FIBERSTATUS": np.where(rng.random(count) < 0.045, 1 << 9, 0),
            "TARGET_BITS": [1 << kind.bit for kind in kinds],
        }
    )


def true_flux(targets: pd.DataFrame, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The targets' noiseless flux (N, 7781) on `WAVE`, and (N,) which are rare but healthy."""
    names, redshifts = targets["CLASS"].to_numpy(), targets["TRUE_Z"].to_numpy()
    flux = np.zeros((len(targets), len(WAVE)), "f4")
    rare = np.isin(names, RARE_STARS)
    quasars = names == "qso"
    flux[quasars], answers = quasar_flux(WAVE, redshifts[quasars], rng)
    rare[quasars] = (answers.bal_width > 0) & (redshifts[quasars] > 1.6)
    red = slice(*np.searchsorted(WAVE, [7000, 8000]))
    for row in np.flatnonzero(names != "sky"):
        name, z, kind = names[row], redshifts[row], CLASSES[names[row]]
        youth = 0.0
        if kind.spectype == "STAR":
            flux[row] = star_flux(name, z, rng)
        elif kind.spectype == "GALAXY":
            youth = rng.beta(*{"elg": (6, 1), "lrg": (0.5, 12), "bgs": (0.5, 0.9)}[name])
            flux[row] = starlight(z, youth, rng)
        level = rng.lognormal(np.log(kind.level), kind.spread)
        flux[row] *= level / flux[row, red].mean()
        if youth > 0.05:
            equivalent_width = youth * rng.lognormal(np.log(55 if name == "elg" else 25), 0.55)
            add_nebular_lines(flux[row], z, level * equivalent_width, rng)
    return flux, rare


def photometry(flux: np.ndarray) -> dict[str, np.ndarray]:
    """FLUX_G, FLUX_R and FLUX_Z (N,) in nanomaggies, with half the light outside the fiber."""
    columns = {}
    for band, limits in _BANDS.items():
        mean = flux[:, slice(*np.searchsorted(WAVE, limits))].mean(axis=1)
        columns[f"FLUX_{band}"] = 2 * mean * np.mean(limits) ** 2 / 1.0885e7
    return columns


def fiber_positions(fibers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Focal-plane x and y in mm: ten wedges in DESI's order, filled evenly."""
    petal, place = np.divmod(fibers, PETAL_FIBERS)
    radius = np.sqrt(np.interp(place, [0, PETAL_FIBERS - 1], [29**2, 407**2]))
    angle = np.radians(36 * petal - 107 + 34 * (place * 0.6180339887 % 1))
    return radius * np.cos(angle), radius * np.sin(angle)
