"""What a quasar emits: a disk's power law, broad lines and iron, behind its own dust."""

import numba
import numpy as np

from fiberscope.spectra import LIGHT_SPEED

REST = 600 * np.exp(np.arange(6600) * 120 / LIGHT_SPEED)  # 600-8400 Å in steps of 120 km/s

# Rest wavelength and equivalent width (Å) near those of the SDSS composite (Vanden Berk et al.
# 2001), then how the line follows the two main axes of quasar variety: the log of its strength
# per unit of `hardness` (strong, peaky lines), and the share of its flux in the blueshifted wind.
_BROAD = np.array([
    (938.0, 1.0, 0.2, 0.3), (949.7, 0.6, 0.2, 0.3), (976.0, 3.6, 0.25, 0.3),
    (990.5, 2.0, 0.1, 0.3), (1025.7, 4.0, 0.25, 0.3), (1034.0, 9.0, 0.3, 0.5),
    (1064.0, 2.2, 0.05, 0.3), (1073.5, 2.2, 0.05, 0.3), (1085.0, 1.2, 0.1, 0.3),
    (1117.0, 1.6, -0.1, 0.3), (1128.0, 1.6, -0.1, 0.3), (1175.7, 1.7, -0.05, 0.2),
    (1194.0, 1.0, 0.0, 0.2), (1215.67, 78.0, 0.36, 0.33), (1240.1, 19.0, 0.12, 0.45),
    (1262.6, 2.4, 0.05, 0.1), (1304.4, 3.4, 0.15, 0.1), (1335.3, 1.5, 0.0, 0.15),
    (1393.8, 3.6, 0.1, 0.45), (1402.4, 5.6, 0.15, 0.45), (1486.5, 0.7, 0.6, 0.1),
    (1549.1, 37.0, 0.45, 0.45), (1640.4, 4.0, 0.55, 0.45), (1664.7, 3.2, 0.4, 0.15),
    (1720.0, 0.7, -0.1, 0.1), (1750.3, 1.4, 0.2, 0.1), (1787.0, 0.5, -0.3, 0.0),
    (1815.0, 1.0, 0.0, 0.05), (1858.5, 3.2, -0.25, 0.2), (1892.0, 4.8, -0.1, 0.1),
    (1908.7, 16.0, 0.3, 0.08), (1926.3, 1.1, -0.4, 0.05), (2326.4, 1.3, 0.2, 0.0),
    (2799.1, 38.0, 0.2, 0.03), (3970.0, 2.0, 0.1, 0.0), (4102.9, 8.0, 0.1, 0.0),
    (4341.7, 22.0, 0.1, 0.0), (4687.0, 3.0, 0.4, 0.1), (4862.7, 62.0, 0.1, 0.0),
    (5877.3, 11.0, 0.1, 0.0), (6564.6, 240.0, 0.1, 0.0),
])  # fmt: skip
# The share of a line's flux in a core of about 1500 km/s, for the lines that have one.
_CORE = {1215.67: 0.16, 1549.1: 0.12, 1640.4: 0.16, 1664.7: 0.16, 1908.7: 0.12, 1034.0: 0.08}
_CORE |= {1025.7: 0.1, 1486.5: 0.3, 1750.3: 0.2, 1240.1: 0.05, 1402.4: 0.04, 2799.1: 0.08}
_NARROW = np.array([
    (2423.8, 0.25), (3426.8, 1.3), (3728.5, 2.2), (3869.9, 1.6), (4862.7, 1.5), (4960.3, 5.0),
    (5008.2, 15.0), (6564.6, 8.0), (6585.3, 6.0), (6718.3, 2.0), (6732.7, 2.0),
])  # fmt: skip
# Blends of Fe II and Fe III, and the Balmer continuum: centre, equivalent width and sigma in Å.
_IRON = np.array([
    (1450, 0.5, 18), (1598, 7.0, 24), (1705, 2.0, 28), (1810, 9.0, 60), (1955, 1.2, 16),
    (1993, 1.6, 14), (2040, 2.2, 14), (2076, 4.6, 15), (2112, 2.0, 16), (2220, 1.6, 30),
    (2335, 9.0, 42), (2420, 12.0, 35), (2495, 17.0, 38), (2565, 8.0, 30), (2618, 5.0, 18),
    (2672, 2.0, 10), (2715, 3.0, 16), (2750, 7.0, 16), (2840, 8.0, 17), (2880, 4.0, 18),
    (2940, 7.0, 18), (2975, 4.0, 14), (3130, 2.0, 14), (3200, 9.0, 32), (3285, 8.0, 25),
    (3490, 7.0, 40), (4570, 28.0, 75), (5190, 12.0, 45), (5300, 12.0, 50), (3250, 200.0, 430),
])  # fmt: skip


def _gaussians(centres: np.ndarray, areas: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """Sum of Gaussians on `REST`, from centres, areas and sigmas in Å."""
    total, ends = np.zeros(len(REST)), centres + np.outer([-4.5, 4.5], sigmas)
    heights = areas / (np.sqrt(2 * np.pi) * sigmas)
    _add_gaussians(REST, centres, heights, sigmas, np.searchsorted(REST, ends), total)
    return total


@numba.njit(cache=True, fastmath=True)
def _add_gaussians(
    rest: np.ndarray,
    centres: np.ndarray,
    heights: np.ndarray,
    sigmas: np.ndarray,
    ends: np.ndarray,
    total: np.ndarray,
) -> None:
    for k in range(len(centres)):
        for i in range(ends[0, k], ends[1, k]):
            offset = (rest[i] - centres[k]) / sigmas[k]
            total[i] += heights[k] * np.exp(-0.5 * offset * offset)


def emission_lines(rng: np.random.Generator) -> np.ndarray:
    """One quasar's lines and iron on `REST`, as a multiple of its power law."""
    hardness, breadth, metals, iron, wind = rng.standard_normal(5)
    wave, width, response, windy = _BROAD.T
    width = width * np.exp(
        response * hardness + rng.normal(0, 0.12) + rng.normal(-0.02, 0.17, len(wave))
    )
    width[np.isin(wave, (1240.1, 1393.8, 1402.4, 1486.5, 1750.3))] *= np.exp(0.2 * metals)
    width[np.isin(wave, (1262.6, 1304.4, 1335.3, 1815.0, 1858.5, 1926.3))] *= np.exp(0.25 * iron)
    if rng.random() < 0.015:  # a weak-line quasar
        width *= rng.uniform(0.15, 0.5)

    sigma = 1550 * np.exp(0.24 * breadth - 0.06 * hardness + rng.normal(0, 0.07, len(wave)))
    core = np.array([_CORE.get(line, 0.02) for line in wave])
    core *= np.exp(0.55 * hardness - 0.35 * breadth + rng.normal(-0.15, 0.45))
    core *= np.exp(rng.normal(0, 0.25, len(wave)))
    windy = windy * np.exp(0.35 * wind - 0.4 * hardness - 0.35)
    blueshift = 1500 * np.exp(0.3 * wind - 0.25 * hardness + rng.normal(0, 0.15, len(wave)))
    wings = 0.4 * np.exp(rng.normal(0, 0.3) + rng.normal(0, 0.15, len(wave)))
    wings *= np.where(width > 10, 1, 0.4)
    shares = np.array([core, np.full(len(wave), 0.45), windy, wings])
    shares /= shares.sum(axis=0)
    one = np.ones(len(wave))
    velocity = np.array([0 * one, rng.normal(0, 150) * one, -blueshift, rng.normal(0, 500) * one])
    velocity += rng.normal(0, 110, len(wave))
    sigmas = np.array([
        600 * np.exp(rng.normal(0, 0.25) + 0.12 * breadth) * one,
        sigma,
        1100 + 0.65 * blueshift,
        4500 * np.exp(rng.normal(0, 0.14) + 0.1 * breadth) * one,
    ])  # fmt: skip
    broad = _gaussians(
        (wave * (1 + velocity / LIGHT_SPEED)).ravel(),
        (width * shares).ravel(),
        (wave * sigmas / LIGHT_SPEED).ravel(),
    )

    wave, width = _NARROW.T
    strength = np.exp(0.4 * hardness + rng.normal(0, 0.5))
    narrow = _gaussians(wave.copy(), width * strength, wave * rng.uniform(170, 400) / LIGHT_SPEED)
    wave, width, blend = _IRON.T
    strength = np.exp(0.33 * iron + rng.normal(0, 0.15, len(wave)))
    strength[wave == 1598] = np.exp(0.4 * hardness + rng.normal(0, 0.25))  # follows He II
    strength[(wave > 1900) & (wave < 2150)] *= np.exp(-0.25 * hardness)
    return broad + narrow + _gaussians(wave.copy(), width * strength, blend * np.exp(0.1 * breadth))


def disk(rng: np.random.Generator, dusty: bool = False) -> np.ndarray:
    """One quasar's smooth continuum on `REST`, reddened (more if `dusty`), and 1 at 1700 Å."""
    log_wave = np.log(REST / 1700)
    slope = rng.normal(-1.58, 0.27)
    # The spectrum turns over towards the extreme ultraviolet (Telfer et al. 2002).
    turnover = np.log(rng.uniform(1000, 1200) / REST)
    log_flux = slope * log_wave + rng.normal(0, 0.1) * log_wave**2
    log_flux -= rng.normal(0.85, 0.4) * 0.04 * np.logaddexp(0, turnover / 0.04)
    log_flux += 0.9 * np.maximum(np.log(REST / 5000), 0)  # hot dust and the host
    reddening = rng.exponential(0.05 if rng.random() < 0.12 or dusty else 0.008)  # E(B-V)
    extinction = 1.39 * (REST / 1e4) ** -1.2  # the SMC's law (Prevot et al. 1984)
    log_flux -= 0.4 * np.log(10) * reddening * extinction
    return np.exp(log_flux - np.interp(1700, REST, log_flux))
