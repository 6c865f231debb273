"""Schematic stellar spectra: a blackbody under hydrogen lines, metal lines and molecular bands."""

from functools import cache

import numpy as np

from fiberscope.simulate.instrument import WAVE
from fiberscope.spectra import LIGHT_SPEED

LOG_STEP = 1e-4
REST_WAVE = np.exp(np.arange(np.log(1200), np.log(10200), LOG_STEP))
RARE_STARS = ("white_dwarf", "brown_dwarf", "carbon_star", "cataclysmic_variable")

_BALMER = 3647.05 / (1 - 4 / np.arange(3, 13) ** 2)
_PASCHEN = 8205.9 / (1 - 9 / np.arange(8, 16) ** 2)
_HELIUM = [3889.8, 4027.3, 4389.2, 4472.7, 4714.5, 4923.3, 5017.1, 5877.3, 6680.0, 7067.1]
# (vacuum Å, optical depth, σ in Å) in a solar-type star: Mg II, Ca II, CH, Mg b, Na D, Ca triplet.
_METALS = [(2796.4, 1.0, 7.0), (2803.5, 0.9, 7), (3934.8, 1.7, 6), (3969.6, 1.4, 6)]
_METALS += [(4227.9, 0.5, 2), (4305.6, 0.5, 7), (5168.8, 0.3, 2), (5174.1, 0.4, 2.5)]
_METALS += [(5185.0, 0.4, 2.5), (5891.6, 0.5, 1.5), (5897.6, 0.4, 1.5), (8500.4, 0.3, 1.8)]
_METALS += [(8544.4, 0.55, 2.5), (8664.5, 0.5, 2.2)]
_TIO_HEADS = [4762, 4956, 5168, 5450, 5850, 6160, 6652, 7055, 7127, 7592, 7667, 8433, 8860]
_CARBON_HEADS = [4383, 4738, 5166, 5637, 6193]


def _lines(centres: np.ndarray, depths: np.ndarray, widths: np.ndarray) -> np.ndarray:
    total = np.zeros(len(REST_WAVE))
    for centre, depth, width in np.broadcast(centres, depths, widths):
        near = slice(*np.searchsorted(REST_WAVE, [centre - 6 * width, centre + 6 * width]))
        total[near] += depth * np.exp(-0.5 * ((REST_WAVE[near] - centre) / width) ** 2)
    return total


def _bands(heads: list[int], length: float) -> np.ndarray:
    """Molecular bands with sharp heads, fading over `length` Å (to the blue if negative)."""
    past = (REST_WAVE[:, None] - np.array(heads)) / length
    return (np.exp(-np.abs(past)) * (0.5 + 0.5 * np.tanh(past * abs(length) / 5))).sum(axis=1)


@cache
def _opacities() -> dict[str, np.ndarray]:
    rng = np.random.default_rng(5772)  # one fixed thicket of weak lines, crowded in the blue
    centres = 1500 + rng.gamma(4, 700, 2500)
    thicket = _lines(centres, rng.exponential(0.12, 2500) * (4000 / centres) ** 1.5, np.ones(1))
    blanket = 0.45 * (1 - np.tanh((REST_WAVE - 3990) / 35)) / 2 * (4000 / REST_WAVE) ** 2.5
    edge = (1 - np.tanh((REST_WAVE - 3740) / 50)) / 2 * (REST_WAVE / 3700) ** 2
    hydrogen = _lines(_BALMER, np.array(0.55), np.array(6.0))
    hydrogen += _lines(_BALMER, np.array(0.35), np.array(1.5))
    return {
        "hydrogen": hydrogen + 0.9 * edge + _lines(_PASCHEN, np.array(0.2), np.array(8.0)),
        "metals": _lines(*np.array(_METALS).T) + thicket + blanket,
        "oxides": _bands(_TIO_HEADS, 170),
        "carbon": _bands(_CARBON_HEADS, -130) + 0.4 * _bands([6930, 7880, 9150], 200),
    }


def _blackbody(temperature: float) -> np.ndarray:
    flux = REST_WAVE**-5 / np.expm1(1.4388e8 / (REST_WAVE * temperature))
    return flux / flux[np.searchsorted(REST_WAVE, 5500)]


def photosphere(temperature: float, metals: float = 1.0) -> np.ndarray:
    """A main-sequence star on `REST_WAVE`, about 1 at 5500 Å; `metals` is 1 for the Sun."""
    opacity = _opacities()
    depth = opacity["hydrogen"] * np.exp(-0.5 * (np.log(temperature / 9300) / 0.33) ** 2)
    depth += opacity["metals"] * metals * min((5800 / temperature) ** 3.5, 1.5)
    depth += opacity["oxides"] * np.clip((4100 - temperature) / 1300, 0, 1)
    return _blackbody(temperature) * np.exp(-depth)


def star_flux(kind: str, z: float, rng: np.random.Generator) -> np.ndarray:
    """(7781,) one star on `WAVE`, in arbitrary units; `kind` is "star" or of `RARE_STARS`."""
    if kind == "white_dwarf":
        centres = _BALMER[:6] if rng.random() < 0.7 else np.array(_HELIUM)
        depth = rng.uniform(0.15, 0.6, 1)
        wings = _lines(centres, depth, rng.uniform(10, 60) * centres / 4800)
        cores = _lines(centres, depth, np.array(6.0))
        rest = _blackbody(rng.uniform(7000, 40000)) * np.exp(-wings - cores)
    elif kind == "brown_dwarf":
        alkalis = _lines(
            np.array([5895, 7684, 8192]), np.array([2.5, 1.5, 0.4]), np.array([250, 130, 10])
        )
        hydrides = _bands([6750, 8613, 8694, 9300], 150) * rng.uniform(0.2, 0.6)
        rest = photosphere(rng.uniform(1700, 2500), 0.3) * np.exp(-alkalis - hydrides)
    elif kind == "carbon_star":
        bands = _opacities()["carbon"] * rng.uniform(0.4, 1.2)
        rest = photosphere(rng.uniform(4100, 4800), 0.5) * np.exp(-bands)
    elif kind == "cataclysmic_variable":
        centres = np.concatenate([_BALMER, _PASCHEN, _HELIUM, [4687.0, 8448.8, 8544.4]])
        heights = np.r_[4 * 0.8 ** np.arange(10), rng.uniform(0, 0.9, len(centres) - 10)]
        widths = centres * rng.uniform(200, 1000) / LIGHT_SPEED
        lines = _lines(centres, heights * rng.lognormal(-0.3, 0.8), widths)
        rest = _blackbody(rng.uniform(7000, 20000)) * (1 + lines)
        rest += rng.exponential(0.1) * photosphere(3200)  # the donor
    else:
        temperature = np.clip(rng.lognormal(np.log(5100), 0.25), 3000, 12000)
        rest = photosphere(temperature, rng.uniform(0.3, 1.2))
    return np.interp(WAVE / (1 + z), REST_WAVE, rest)
