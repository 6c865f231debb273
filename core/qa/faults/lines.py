"""Where nature puts lines: rest vacuum wavelengths in Å."""

import numpy as np

from fiberscope.spectra import LIGHT_SPEED
from fiberscope.spectral_lines import lines

LYMAN_ALPHA, C_IV, MG_II, CA_H = 1215.67, 1549.48, 2799.1, 3969.59
OII_DOUBLET = (3727.09, 3729.88)
OII = sum(OII_DOUBLET) / 2
# A galaxy's common lines and their typical fluxes. Its brightest is one of the first five.
TYPICAL_FLUX = {OII: 1, 5008.24: 0.7, 6564.61: 1.3, 6585.27: 0.4, 4862.68: 0.3}
TYPICAL_FLUX |= {4960.29: 0.23, 6718.29: 0.25, 6732.68: 0.2, 4341.68: 0.13, 3869.86: 0.07}
NEBULAR = np.array(list(TYPICAL_FLUX))
LEADING = NEBULAR[:5]
BALMER = np.array([6564.61, 4862.68, 4341.68, 4102.89, 3971.20, 3890.15])
# Lyα runs on into N V. The last is [Ne V], which quasars have and galaxies seldom do.
QUASAR = np.array([LYMAN_ALPHA, 1228, 1241, 1305, 1399, C_IV, 1640, 1664, 1909, 2799, 3426.85])
EMISSION = np.array([OII, *(line.wave for line in lines("emission", minor=True))])
SKY = np.array([line.wave for line in lines("sky", minor=True)])


def speed_to(wave: np.ndarray, listed: np.ndarray) -> np.ndarray:
    """The distance in km/s from each of `wave` to the nearest line listed; NaN stays NaN."""
    listed = np.sort(listed)
    nearest = listed[np.searchsorted((listed[1:] + listed[:-1]) / 2, wave)]
    return LIGHT_SPEED * np.abs(wave / nearest - 1)
