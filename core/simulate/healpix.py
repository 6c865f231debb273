"""Mock quasars written as DESI healpix coadds, with the answers beside them."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from fiberscope.errors import InputError
from fiberscope.files import PathLike, atomic
from fiberscope.io.desi_writer import write_coadd, write_redrock
from fiberscope.simulate.instrument import WAVE, observe
from fiberscope.simulate.quasar_templates import Templates
from fiberscope.simulate.quasars import quasar_flux
from fiberscope.spectra import LIGHT_SPEED, Spectra

TRUTH_WAVE = np.r_[900.0:3000:2, 3000:6600:8]  # rest Å
FOREST_REDSHIFTS = 2.1, 3.5
_PER_FILE = 250
_FIRST_PIXEL = 9000
_FIRST_TARGETID = 39_627_000_000_000_000
_QSO_BIT = 4
_ABSORBER = [("row", "i8"), ("species", "U4"), ("z", "f8"), ("ew", "f8")]
_BY_QUASAR = "bal_width", "bal_type", "bal_speed", "bal_ew", "log_column"
_DAMPED = [("row", "i8"), ("z", "f8"), ("log_column", "f8")]


def _calibration_error(count: int, rng: np.random.Generator) -> np.ndarray:
    """(count, 7781) smooth factors: a fiber that is off its target loses more light at one end."""
    x = np.log(WAVE / 6000) / 0.5
    shapes = np.array([0.05 * x, 0.03 * x**2, 0.012 * (x**3 - x)])
    return np.exp(rng.standard_t(5, (count, 3)).clip(-6, 6) @ shapes).astype("f4")


def mock_quasars(
    count: int,
    rng: np.random.Generator,
    *,
    opacity: float = 1.0,
    brightness: float = 1.0,
    templates: Templates | None = None,
    redshifts: tuple[float, float] = FOREST_REDSHIFTS,
) -> tuple[Spectra, dict[str, np.ndarray]]:
    """Observed quasars, and the arrays that `simulate_quasars` describes."""
    low, high = redshifts
    # Their numbers peak near z = 2, and fall towards either end of the range.
    rise = 1 + 1.2 * max(2.1 - low, 0) / (high - low)
    z = low + (high - low) * rng.beta(rise, 2.2, count).clip(1e-4, 1 - 1e-4)
    error = 350 * rng.standard_t(4, count).clip(-8, 8) / LIGHT_SPEED
    true_z = (1 + z) * (1 + error) - 1
    flux, truth = quasar_flux(WAVE, true_z, rng, opacity=opacity, templates=templates)
    magnitude = 23 - rng.gamma(2.2, 0.6, count).clip(max=5.5)  # in r, counts rising to the limit
    scale = 2.9 * brightness * 10 ** (-0.4 * (magnitude - 21))
    scale = scale[:, None].astype("f4") * _calibration_error(count, rng)
    arms = observe(flux * scale, rng, depth=rng.lognormal(-0.6, 0.6, count))
    spectra = Spectra(arms, pd.DataFrame({"Z": z, "SPECTYPE": "QSO"}))

    merged = spectra.merged()
    continuum = [
        np.interp(TRUTH_WAVE * (1 + redshift), WAVE, each)
        for redshift, each in zip(z, truth.continuum * scale, strict=True)
    ]
    return spectra, {
        "z": z,
        "true_z": true_z,
        "snr": np.median(merged.flux * np.sqrt(merged.ivar), axis=1),
        "continuum": np.array(continuum, "f4"),
        **{name: getattr(truth, name) for name in _BY_QUASAR},
        "damped": np.array(truth.damped, _DAMPED),
        "absorbers": np.array(truth.absorbers, _ABSORBER),
    }


def simulate_quasars(
    out: PathLike,
    *,
    count: int,
    seed: int = 0,
    templates: PathLike | None = None,
    opacity: float = 1.0,
    brightness: float = 1.0,
    redshifts: tuple[float, float] = FOREST_REDSHIFTS,
    production: str = "mock",
    progress: Callable[[int, int], None] | None = None,
) -> None:
    """Write coadds and redshifts under `out/healpix`, and the answers to `out/truth.npz`.

    The answers are, by quasar, `targetid`, the catalogue's `z`, `true_z`, `snr`, the fields of
    `QuasarTruth`, and `continuum` (at `rest_wave` · (1 + `z`)); `absorbers`, with the quasar's
    `row`, `species`, `z` and the first line's rest `ew`; and `damped`: `row`, `z`, `log_column`.

    Args:
        out: A folder with no mock in it yet.
        count: The number of quasars.
        seed: The same seed gives the same files.
        templates: A folder with the published composites that `Templates` reads.
        opacity: Scales the forest's effective optical depth.
        brightness: Scales every quasar's flux; 1 is about DESI's main survey.
        redshifts: The lowest and the highest, within 0.3 to 5.
        production: The files' SPECPROD. Two mocks need two, to be read together.
        progress: Called with the quasars written and their total.
    """
    out = Path(out)
    if count < 1 or seed < 0 or not (opacity > 0 and brightness > 0):
        raise InputError("count, opacity and brightness must be above 0, and the seed at least 0")
    if not 0.3 <= redshifts[0] < redshifts[1] <= 5:
        raise InputError("the redshifts must be a lowest and a highest, within 0.3 to 5")
    if (out / "truth.npz").exists():
        raise InputError(f"{out} already holds simulated quasars: choose another folder")
    shapes = None if templates is None else Templates.read(templates)
    parts = []
    for number, first in enumerate(range(0, count, _PER_FILE)):
        rng, size = np.random.default_rng([seed, number]), min(_PER_FILE, count - first)
        spectra, truth = mock_quasars(
            size, rng, opacity=opacity, brightness=brightness, templates=shapes, redshifts=redshifts
        )
        truth["targetid"] = _FIRST_TARGETID + seed % 10**6 * 10**8 + first + np.arange(size)
        truth["absorbers"]["row"] += first
        truth["damped"]["row"] += first
        # Each file is a patch of sky two degrees across, at DESI's density of Lyα quasars.
        targets = spectra.targets.assign(
            TARGETID=truth["targetid"],
            RA=(150 + 2 * (number // 20 + rng.random(size))) % 360,
            DEC=2 * (number % 20 + rng.random(size)),
            OBJTYPE="TGT",
            FIBERSTATUS=0,
            TARGET_BITS=_QSO_BIT,
            ZWARN=0,
        )
        pixel = _FIRST_PIXEL + number
        folder, name = out / f"healpix/main/dark/{pixel // 100}/{pixel}", f"main-dark-{pixel}.fits"
        header = {"SPECPROD": production, "SIMULATE": True, "SURVEY": "main", "PROGRAM": "dark"}
        write_coadd(folder / f"coadd-{name}", Spectra(spectra.arms, targets), header)
        write_redrock(folder / f"redrock-{name}", targets)
        parts.append(truth)
        if progress:
            progress(first + size, count)
    answers = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    with atomic(out / "truth.npz") as partial:
        np.savez(partial, allow_pickle=False, rest_wave=TRUTH_WAVE, **answers)
