"""A DESI-like spectrograph: three arms, a night sky, and the noise that they make."""

from functools import cache

import numpy as np

from fiberscope.errors import InputError
from fiberscope.spectra import Arm

WAVE = 3600.0 + 0.8 * np.arange(7781)
ARMS = {"B": slice(0, 2751), "R": slice(2700, 5026), "Z": slice(4900, 7781)}
LINE_SIGMA = 0.7  # Å, of the line-spread function

# Noise between sky lines in a dark-time coadd, as (Å, 1e-17 erg/s/cm²/Å per pixel). It rises
# where the atmosphere closes in the blue and where the dichroics hand over between arms.
_FLOOR = {
    "B": [(3600, 3.2), (3720, 1.8), (3900, 0.95), (4200, 0.62), (5600, 0.43), (5800, 0.72)],
    "R": [(5760, 0.75), (5880, 0.38), (6400, 0.26), (7450, 0.21), (7560, 0.33), (7620, 1.1)],
    "Z": [(7520, 0.6), (7680, 0.22), (8200, 0.16), (9250, 0.15), (9400, 0.24), (9824, 0.26)],
}
_ATOMIC_LINES = {4359.6: 1, 5578.9: 38, 5891.6: 4, 5897.6: 2.5, 6302.0: 9, 6365.5: 3.5}
# Origins of the OH Meinel bands, with the variance of a strong line in units of the floor's.
_OH_BANDS = {6257: 1, 6498: 1, 6865: 4, 7278: 12, 7524: 5, 7752: 13, 7916: 14, 8346: 40}
_OH_BANDS |= {8829: 70, 9378: 110, 9792: 60}
_MOON = {"dark": 1.0, "bright": 2.8}  # noise at 9000 Å relative to dark time


@cache
def sky_lines() -> np.ndarray:
    """(7781,) variance that the airglow lines add on `WAVE`, in units of the floor's."""
    lines = dict(_ATOMIC_LINES)
    for origin, strength in _OH_BANDS.items():
        for j in range(1, 8):
            height = strength * j * np.exp(1 - j / 2) / 2
            lines[origin * (1 + 0.0042 * j + 0.0003 * j**2)] = height  # P branch
            lines[origin * (1 + 0.0031 * j + 0.0003 * j**2)] = 0.35 * height
            lines[origin * (1 - 0.0035 * j + 0.0003 * j**2)] = 0.4 * height  # R branch
        lines[origin] = 1.3 * strength  # Q branch
    centre, height = np.array(list(lines.items())).T
    return np.exp(-0.5 * ((WAVE[:, None] - centre) / (1.3 * LINE_SIGMA)) ** 2) @ height


def sky_continuum() -> np.ndarray:
    """(7781,) dark sky between the lines through one fiber, in flux units."""
    return np.interp(WAVE, [3600, 4500, 5900, 7500, 9824], [22, 20, 19, 12, 11])


def check_program(program: str) -> None:
    if program not in _MOON:
        raise InputError(f"the program must be one of {', '.join(_MOON)}, not {program!r}")


def noise(arm: str, program: str = "dark") -> np.ndarray:
    """(n,) standard deviation per pixel of one arm for a faint source, in flux units."""
    check_program(program)
    wave = WAVE[ARMS[arm]]
    knots, sigma = np.array(_FLOOR[arm]).T
    floor = np.exp(np.interp(wave, knots, np.log(sigma)))
    moon = _MOON[program] ** ((9000 / wave) ** 0.35)  # scattered moonlight is blue
    return (floor * moon * np.sqrt(1 + sky_lines()[ARMS[arm]])).astype("f4")


def observe(
    flux: np.ndarray,
    rng: np.random.Generator,
    *,
    program: str = "dark",
    depth: float | np.ndarray = 1.0,
) -> dict[str, Arm]:
    """Split true spectra into the B, R and Z arms and add sky and photon noise.

    Args:
        flux: (N, 7781) on `WAVE`, 1e-17 erg/s/cm²/Å.
        rng: The source of the noise.
        program: "dark" or "bright".
        depth: Exposure time relative to the program's usual; a number or (N,).
    """
    sigma = {name: noise(name, program) for name in ARMS}
    exposure = np.asarray(depth, "f4").reshape(-1, 1)
    arms = {}
    for name, pixels in ARMS.items():
        true = flux[:, pixels].astype("f4", copy=False)
        # The source doubles the variance when it is as bright as the sky.
        sky = (sky_continuum() * _MOON[program] * (1 + sky_lines()))[pixels]
        variance = np.maximum(true, 0)
        variance *= (1 / sky).astype("f4")
        variance += 1
        variance *= sigma[name] ** 2
        variance /= exposure
        observed = rng.standard_normal(true.shape, dtype="f4")
        observed *= np.sqrt(variance)
        observed += true
        ivar = np.reciprocal(variance, out=variance)
        arms[name] = Arm(WAVE[pixels], observed, ivar, np.zeros(true.shape, "u4"))
    return arms
