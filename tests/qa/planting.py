"""Real DESI spectra: set among mock ones, or given faults."""

from itertools import cycle

import numpy as np
import pandas as pd

from fiberscope.auditing.planting import draw_shape
from fiberscope.io.batches import find_batches
from fiberscope.io.catalogue import read_catalogue
from fiberscope.io.reading import read_batch
from fiberscope.spectra import Arm, Spectra


def plant(*parts):
    """Spectra on the same grids, one lot after another."""
    arms = {}
    for name, first in parts[0].arms.items():
        images = [(part.arms[name].flux, part.arms[name].ivar) for part in parts]
        flux, ivar = map(np.concatenate, zip(*images, strict=True))
        arms[name] = Arm(first.wave, flux, ivar, np.zeros(flux.shape, "u4"))
    return Spectra(arms, pd.concat([part.targets for part in parts], ignore_index=True))


def real_desi(real_data):
    """Every usable DESI coadd, with a redshift where a file or a catalogue has one."""
    desi, parts = real_data / "desi", []
    for folder, listed in (("tiles", "tile"), ("healpix", "healpix"), ("no_fibermap", "tile")):
        catalogue = read_catalogue(desi / f"catalogs/QSO_cat_fuji_dark_{listed}.fits.gz")
        batches = find_batches([desi / folder])[0]
        parts += [read_batch(batch, redshifts=catalogue) for batch in batches]
    real = plant(*parts)
    usable = real.take(real.arms["R"].ivar.any(axis=1))
    return Spectra(usable.arms, usable.targets.assign(PETAL=pd.NA, FIBER=pd.NA))


# How many times the usual size each kind gets, so that a narrow one is as plain as a broad one.
STAR_FAULTS = {"bump": 1, "dip": 1, "step": 1, "ripple": 1, "excess_noise": 1}
STAR_FAULTS |= {"false_line": 3, "spike": 5}


def spoil_stars(stars, rows, seed):
    """A copy with FAULT in `rows`: as high as 30% of the flux or 1.5 to 3 σ, whichever is more."""
    stars, rng = stars.take(np.arange(len(stars))), np.random.default_rng(seed)
    arm = stars.arms["B"]
    faults = dict(zip(rows[arm.ivar[rows].any(axis=1)], cycle(STAR_FAULTS)))
    for row, kind in faults.items():
        shape = draw_shape(stars, row, kind, rng)[1]
        shape /= shape[shape != 0].std() if kind == "excess_noise" else np.abs(shape).max()
        noise = np.median(arm.ivar[row][arm.ivar[row] > 0]) ** -0.5
        size = max(0.3 * np.median(arm.flux[row]), noise * rng.uniform(1.5, 3))
        arm.flux[row] += STAR_FAULTS[kind] * size * shape
    return Spectra(stars.arms, stars.targets.assign(FAULT=pd.Series(faults)))
