"""What absorbs a quasar's light: the Lyα forest, damped systems, outflows and metal doublets."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import voigt_profile

from fiberscope.spectra import LIGHT_SPEED
from fiberscope.transitions import DOUBLETS, LYA, LYB, LYMAN_LIMIT

# Wavelength (Å) and oscillator strength.
_LYMAN = [(LYA, 0.4164), (LYB, 0.0791), (972.54, 0.029), (949.74, 0.0139), (937.8, 0.0078)]
_LYMAN += [(930.75, 0.0048), (926.23, 0.0032), (923.15, 0.0022)]
# The lines of an outflow, each with its usual optical depth relative to C IV's.
_OUTFLOW = [
    (DOUBLETS["CIV"], 1.0), (DOUBLETS["SiIV"], 0.3), ((1238.82, 1242.80), 1.0),
    ((LYA,), 0.45), ((1031.93, 1037.62), 1.2), ((LYB,), 0.12), ((1117.98, 1128.01), 0.06),
    ((1062.66, 1072.97), 0.06), ((1175.7,), 0.04), ((977.02,), 0.3),
]  # fmt: skip
# What a LoBAL adds: Al III, Mg II, C II and Al II.
_LOW_IONS = [
    ((1854.72, 1862.79), 0.4), (DOUBLETS["MgII"], 0.45), ((1334.53, 1335.71), 0.25),
    ((1670.79,), 0.08),
]  # fmt: skip
# What a FeLoBAL adds to that: Fe II's multiplets UV1, 2, 3, 62-63, 8 and 38-46, Fe III's UV34 and
# UV48, and Si II, Ni II, Cr II and Zn II.
_IRON = [
    ((2586.65, 2599.15, 2600.17, 2607.87, 2612.65, 2626.45, 2632.11), 0.7),
    ((2374.46, 2382.76, 2389.36, 2396.36, 2405.62, 2411.25), 0.65),
    ((2328.11, 2333.52, 2344.21, 2349.02, 2365.55), 0.4),
    ((2715.22, 2728.35, 2740.36, 2747.79, 2750.13, 2756.55), 0.35),
    ((1608.45, 1621.69, 1629.16, 1636.33), 0.3), ((1563.79, 1570.24, 1580.63, 1702.05), 0.2),
    ((1895.46, 1914.06, 1926.30), 0.25), ((2062.21, 2068.90, 2079.65), 0.12),
    ((1260.42, 1264.74, 1304.37, 1526.71, 1533.43, 1808.01), 0.45),
    ((1709.60, 1741.55, 1751.91, 2026.14, 2056.26, 2217.17), 0.15),
]  # fmt: skip
# The share of each type among BALs. The last two are rarer in nature: these leave enough to study.
BAL_TYPES = {"HiBAL": 0.78, "LoBAL": 0.14, "FeLoBAL": 0.08}
_CELL = 25.0  # km/s
_CELLS = 8192
_SPREAD = 1.9  # of the log of the forest's optical depth
_OUTFLOW_SPEED = np.arange(-3000.0, 34000, 50)


class Outflow(NamedTuple):
    """C IV's troughs, in km/s: the span absorbed by over a tenth, mean speed, equivalent width."""

    span: float
    speed: float
    ew: float


def mean_optical_depth(z: np.ndarray) -> np.ndarray:
    """The forest's effective optical depth in Lyα (Becker et al. 2013)."""
    return np.maximum(0.751 * ((1 + z) / 4.5) ** 2.9 - 0.132, 0.01)


@cache
def _forest_tables() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The field's amplitude by mode; logs of effective depths, and of the scales that give them."""
    k = 2 * np.pi * np.fft.rfftfreq(_CELLS, _CELL)
    power = np.exp(-((k * 22) ** 2)) / (1 + (k / 0.006) ** 1.1)
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    scales = np.geomspace(1e-3, 30, 60)
    mean = np.exp(-np.outer(scales, np.exp(_SPREAD * nodes))) @ weights / weights.sum()
    return np.sqrt(power / power.mean()), np.log(-np.log(mean)), np.log(scales)


def forest(wave: np.ndarray, z: float, rng: np.random.Generator, opacity: float) -> np.ndarray:
    """Transmission of the Lyman series at observed `wave`, from a log-normal density field."""
    velocity = _CELL * np.arange(_CELLS)[::-1]  # from the quasar
    redshift = (1 + z) * np.exp(-velocity / LIGHT_SPEED) - 1
    amplitudes, effective, scales = _forest_tables()
    field = np.fft.irfft(np.fft.rfft(rng.standard_normal(_CELLS)) * amplitudes)

    # Scale the optical depth so that the mean transmission follows the law at each redshift.
    wanted = np.log(opacity * mean_optical_depth(redshift))
    depth = np.exp(np.interp(wanted, effective, scales) + _SPREAD * field)
    depth /= 1 + (rng.uniform(150, 600) / (velocity + 1)) ** 2  # the quasar ionises its vicinity

    total = depth.copy()
    for line, strength in _LYMAN[1:]:
        shift = round(np.log(LYA / line) * LIGHT_SPEED / _CELL)
        total[:-shift] += depth[shift:] * line * strength / (LYA * _LYMAN[0][1])
    transmission = gaussian_filter1d(np.exp(-total), 50 / _CELL)
    return np.interp(wave, LYA * (1 + redshift), transmission, right=1.0)


def thick_systems(
    wave: np.ndarray, z: float, rng: np.random.Generator
) -> tuple[np.ndarray, list[tuple[float, float]]]:
    """Transmission of damped and Lyman-limit systems, and each one's redshift and log N(H I)."""
    depth, systems = np.zeros(len(wave)), []
    nearest = max(1.8, (1 + z) * 800 / LYA - 1)
    path = max(z - nearest, 0) * ((1 + z) / 4) ** 1.3
    for rate, low, high in ((0.22, 20.3, 21.6), (0.45, 19.0, 20.3), (1.0, 17.2, 19.0)):
        for _ in range(rng.poisson(rate * path)):
            log_column = low + (high - low) * rng.beta(1, 2)
            systems.append((rng.uniform(nearest, z), log_column))
            rest = wave / (1 + systems[-1][0])
            column = 10**log_column
            depth += (rest < LYMAN_LIMIT) * column * 6.3e-18 * (rest / LYMAN_LIMIT) ** 3
            for (line, strength), damping in zip(_LYMAN, (6.06, 1.55), strict=False):
                near = np.abs(rest / line - 1) < 0.07
                profile = voigt_profile((rest[near] / line - 1) * LIGHT_SPEED, 18, damping / 1000)
                depth[near] += 2.654e-15 * column * strength * line * profile
    return np.exp(-depth), systems


def outflow(rest: np.ndarray, kind: str, rng: np.random.Generator) -> tuple[np.ndarray, Outflow]:
    """Transmission at `rest` Å of an outflow of one of the `BAL_TYPES`, and its C IV troughs."""
    speed, depth = _OUTFLOW_SPEED, np.zeros(len(_OUTFLOW_SPEED))
    for trough in range(1 + rng.poisson(0.8)):
        width = np.clip(rng.lognormal(np.log(1800 if trough else 3300), 0.55), 700, 14000)
        width = width if trough else max(width, 2100)
        centre = width / 2 + 21000 * rng.beta(1.1, 2.4)
        shape = np.exp(-(np.abs((speed - centre) / (width / 2)) ** rng.uniform(2, 5)))
        depth += np.clip(rng.lognormal(0, 0.7), 0.3, 6) * shape
    ripples = gaussian_filter1d(rng.standard_normal(len(speed)), rng.uniform(4, 14))
    depth *= np.exp(rng.uniform(0.1, 0.5) * ripples / ripples.std())
    covered = rng.uniform(0.65, 1)

    low_ions = (kind != "HiBAL") * _LOW_IONS + (kind == "FeLoBAL") * _IRON
    # Low ions need a thick, shielded flow: C IV is then deep, and they favour its slow side.
    depth *= 1.6 if low_ions else 1
    slowest = speed[np.argmax(depth > 0.2 * depth.max())]
    shielded = depth * np.exp(-(speed - slowest).clip(0) / rng.uniform(6000, 30000))
    shielded *= rng.lognormal(0, 0.35)

    total = np.zeros(len(rest))
    for species, profile in ((_OUTFLOW, depth), (low_ions, shielded)):
        for lines, ratio in species:
            ratio *= 1 if lines == DOUBLETS["CIV"] else rng.lognormal(0, 0.4)
            for line in lines:
                seen = np.log(line / rest) * LIGHT_SPEED
                total += ratio / len(lines) * np.interp(seen, speed, profile, left=0, right=0)

    absorbed, step = covered * -np.expm1(-depth), speed[1] - speed[0]
    mean_speed = np.average(-LIGHT_SPEED * np.expm1(-speed / LIGHT_SPEED), weights=absorbed)
    carbon = Outflow(step * np.sum(absorbed > 0.1), mean_speed, step * absorbed.sum())
    return 1 + covered * np.expm1(-total), carbon


def doublets(
    wave: np.ndarray, z: float, rng: np.random.Generator
) -> tuple[np.ndarray, list[tuple[str, float, float]]]:
    """Transmission of metal doublets, and each one's species, redshift and first line's rest EW."""
    systems = []
    for _ in range(rng.poisson(1.3 * max(z - max(1.4, 0.78 * (1 + z) - 1), 0))):
        systems.append(("CIV", rng.uniform(max(1.4, 0.78 * (1 + z) - 1), z), rng.exponential(0.45)))
    if rng.random() < 0.2:  # gas of the quasar's own
        systems.append(("CIV", z - (1 + z) * rng.normal(0.003, 0.003), rng.exponential(0.6)))
    systems += [("SiIV", at, 0.5 * width) for _, at, width in systems if rng.random() < 0.4]
    for _ in range(rng.poisson(0.55 * max(min(z, 2.5) - 0.3, 0))):
        systems.append(("MgII", rng.uniform(0.3, min(z, 2.5)), rng.exponential(0.75)))

    transmission, found = np.ones(len(wave)), []
    for species, redshift, width in systems:
        first, second = DOUBLETS[species]
        if width < 0.1 or not wave[0] < first * (1 + redshift) < wave[-1]:
            continue
        sigma = max(first * rng.uniform(55, 100) / LIGHT_SPEED, width / 2.3)  # never below zero
        for line, area in ((first, width), (second, width / rng.uniform(1.1, 2))):
            offset = (wave / (1 + redshift) - line) / sigma
            near = np.abs(offset) < 5
            transmission[near] *= 1 - area / sigma * np.exp(-0.5 * offset[near] ** 2) / 2.5066
        found.append((species, float(redshift), float(width)))
    return transmission, found
