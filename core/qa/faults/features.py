"""Where nature puts features, by class: rest vacuum wavelengths in Å."""

import numpy as np
import pandas as pd

from fiberscope.spectra import LIGHT_SPEED

CLASSES = ("GALAXY", "QSO", "STAR")
GALAXY, QSO, STAR = range(3)
MAX_REDSHIFT = (1.8, 6.0, 0.01)

OII = (3727.09, 3729.88)
OII_BLEND, HBETA, OIII_WEAK, OIII, HALPHA, NII = 3728.6, 4862.68, 4960.30, 5008.24, 6564.61, 6585.27
LYMAN_ALPHA = 1215.67
BALMER = (HALPHA, HBETA, 4341.68, 4102.89, 3971.20, 3890.15, 3836.47, 3798.98, 3771.70, 3751.22)
_PASCHEN = (9548.6, 9231.5, 9017.4, 8865.2, 8752.9, 8667.4, 8600.8, 8547.7, 8504.8)
_HELIUM = (3889.75, 4027.3, 4389.2, 4472.7, 4687.0, 4714.5, 4923.3, 5017.1, 5877.25, 6680.0, 7067.1)

# A galaxy's brightest line is one of the first group; the second may vouch for it.
LEADING_LINES = (OII_BLEND, OIII, HALPHA, NII)
STRONG_LINES = (*LEADING_LINES, HBETA, OIII_WEAK, 4341.68, 6549.86, 6718.29, 6732.67, 3869.86)
# Fainter: Mg II, [Ne V], [Ne III], [S II], [O III], [N I], [O I], [Ar III], [O II], [S III].
_METALS = (2796.35, 2803.53, 3346.8, 3426.85, 3968.6, 4069.7, 4364.44, 5200.5, 6302.05, 6313.8)
_RED_METALS = (6365.5, 7137.77, 7321.0, 7332.2, 7753.2, 9071.1, 9533.2)
FAINT_LINES = (*_METALS, *_RED_METALS, *BALMER[3:], *_HELIUM, *_PASCHEN[:4])
_ULTRAVIOLET = (1033.8, LYMAN_ALPHA, 1240.1, 1304.0, 1335.3, 1399.0, 1549.1, 1640.4, 1664.0, 1860.0)
_LESSER = (1263.0, 1486.5, 1750.3, 1816.9, 2471.0, 2837.0, 3133.7, 3204.0)
QUASAR_LINES = (
    *_LESSER,
    *_ULTRAVIOLET,
    1892.0,
    1908.7,
    2326.4,
    2423.8,
    2799.1,
    3426.85,
    *BALMER[2:5],
)
# Active stars and accreting binaries; Ca II H, K and the triplet, Na D, Fe II, O I.
STELLAR_LINES = (*BALMER, *_PASCHEN, *_HELIUM, 3934.8, 3969.6, 8500.4, 8544.4, 8664.5, 5894.6)
STELLAR_EMISSION = (*STELLAR_LINES, 5170.5, 7775.5, 8448.8)

# By class, the rest ranges where a healthy object may be far brighter or fainter than its model.
Zones = tuple[list[tuple[int, int]], ...]
_NEBULAR = [(3705, 3750), (4810, 5040), (6460, 6760)]
_BROAD = [(1010, 1060), (1180, 1270), (1375, 1425), (1510, 1675), (1850, 1945), (2750, 2850)]
_HYDROGEN = [(3700, 4170), (4270, 4420), (4740, 4990), (6460, 6670)]
_ACCRETION = [(4440, 4510), (4640, 4720), (5840, 5915), (8450, 9050), (9180, 9280), (9500, 9600)]
EMISSION_ZONES: Zones = (
    [*_NEBULAR, (2760, 2840), (4320, 4375)],
    [*_NEBULAR, *_BROAD, (4290, 4400)],
    [*_HYDROGEN, *_ACCRETION],
)
# These need no other sign of emission: a lone [O II], and a white dwarf's lack of a Balmer jump.
BRIGHT_ZONES: Zones = ([(3705, 3750)], [], [(0, 3900)])
ABSORPTION_ZONES: Zones = (
    [(3920, 3990), (5870, 5920)],
    [(0, 1570), (1740, 1870), (2650, 2820)],  # the forest, and broad absorption lines
    [*_HYDROGEN, (4420, 4740), (5000, 5200), (5480, 5650), (5840, 5940)],  # helium, Swan bands
)

# The scatter from pixel to pixel that crowded absorption lines can make, as (Å, share of flux).
_TEXTURE = (
    [(4300, 0.10), (5400, 0.04)],
    [(1200, 0.25), (1260, 0.08), (1600, 0.04)],
    [(4000, 0.5), (4500, 0.33), (5200, 0.2), (6200, 0.1)],
)


def texture(kind: np.ndarray, rest_wave: np.ndarray) -> np.ndarray:
    """That share, for each class index and wavelength; an unknown class counts as a star."""
    share = np.empty(rest_wave.shape, "f4")
    for index, knots in enumerate(_TEXTURE):
        own = kind % len(CLASSES) == index
        share[own] = np.interp(rest_wave[own], *np.transpose(knots))
    return share


def in_zones(rest_wave: np.ndarray, zones: list[tuple[int, int]]) -> np.ndarray:
    """Which of `rest_wave` lie in any of the ranges."""
    low, high = np.reshape(zones, (-1, 2)).T[..., None]
    return ((rest_wave >= low) & (rest_wave <= high)).any(axis=0)


def velocity_to(rest_wave: np.ndarray, lines: tuple[float, ...]) -> np.ndarray:
    """The distance in km/s from each of `rest_wave` to the nearest line; NaN stays NaN."""
    return LIGHT_SPEED * np.abs(rest_wave[..., None] / np.array(lines) - 1).min(axis=-1)


def at_galaxy_line(peaks: pd.DataFrame, z: np.ndarray, brightest: np.ndarray) -> np.ndarray:
    """Which peaks are lines of a galaxy at `z` whose leading line has significance `brightest`."""
    wave, box = peaks["wave"].to_numpy(), peaks["box"].to_numpy()
    reach = 130 + 0.25 * box * 0.8 / wave * LIGHT_SPEED
    rest = wave / (1 + z)
    strong = velocity_to(rest, (*STRONG_LINES, *OII)) < reach
    faint = velocity_to(rest, FAINT_LINES) < reach
    # The wings and outflows of a bright line.
    wing = velocity_to(rest, STRONG_LINES) < 900
    snr = peaks["snr"].to_numpy()
    return strong | (faint & (snr < np.maximum(brightest, 8))) | (wing & (snr < brightest / 2))
