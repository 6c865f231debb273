"""Real DESI spectra, set among mock ones."""

import numpy as np
import pandas as pd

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
