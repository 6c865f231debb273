"""Reduction and instrument faults, each added to one spectrum in place.

Sizes are drawn in units of the noise and of the source's own flux, from just visible in a
smoothed spectrum to glaring. Every function returns the wavelength range that it spoiled.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fiberscope.simulate.instrument import ARMS, WAVE, sky_lines

Range = tuple[float, float]


@dataclass(frozen=True)
class Victim:
    """One observed spectrum, by arm: its flux (changed in place), noise and noise-free flux."""

    flux: dict[str, np.ndarray]
    sigma: dict[str, np.ndarray]
    true: dict[str, np.ndarray]
    rng: np.random.Generator

    def between(self, low: float, high: float) -> float:
        """A draw that is uniform in its logarithm."""
        return float(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def sign(self) -> int:
        return int(self.rng.choice([-1, 1]))

    def any_arm(self) -> tuple[str, np.ndarray]:
        arm = str(self.rng.choice(list(ARMS)))
        return arm, WAVE[ARMS[arm]]

    def stretch(self, low: float, high: float) -> tuple[str, np.ndarray, np.ndarray]:
        """An arm, and the pixels and wavelengths of a random stretch of `low` to `high` Å in it."""
        arm, wave = self.any_arm()
        length = min(int(self.between(low, high) / 0.8), len(wave))
        pixels = self.rng.integers(len(wave) - length + 1) + np.arange(length)
        return arm, pixels, wave[pixels]

    def size(self, arm: str, pixels: np.ndarray | slice, noises: float, share: float) -> float:
        """The larger of so many times a pixel's noise and a share of the source's flux."""
        noise, level = np.median(self.sigma[arm][pixels]), np.median(self.true[arm][pixels])
        return float(max(noises * noise, share * level))


def arm_step(v: Victim) -> Range:
    """One arm is off by a gain, by a pedestal, or by an error that fades away from a join."""
    arm, wave = v.any_arm()
    at_red_end = arm == "B" or (arm == "R" and v.rng.random() < 0.5)
    near, join = (slice(-500, None), wave[-1]) if at_red_end else (slice(500), wave[0])
    step = v.sign() * v.size(arm, near, v.between(0.8, 4), v.rng.uniform(0.15, 0.5))
    level, style = np.median(v.true[arm][near]), v.rng.random()
    if abs(step) < 0.7 * level and style < 0.7:
        v.flux[arm] += step / level * v.true[arm]
    else:
        if arm == "B" and -step > np.median(v.true[arm][:1000]):
            step = -step  # a negative B arm is the other named fault
        fade = np.exp(-np.abs(wave - join) / 800) if style > 0.8 else 1
        v.flux[arm] += step * fade
    return wave[0], wave[-1]


def z_emission(v: Victim) -> Range:
    """One to three narrow peaks in the Z arm, often on a sky line."""
    wave, sky = WAVE[ARMS["Z"]][150:-10], np.sqrt(sky_lines()[ARMS["Z"]][150:-10])
    chance = sky / sky.sum() if v.rng.random() < 0.4 else None
    centres = v.rng.choice(wave, v.rng.choice([1, 1, 2, 3]), p=chance)
    for centre in centres:
        peak = np.exp(-0.5 * ((WAVE[ARMS["Z"]] - centre) / v.between(0.8, 5)) ** 2)
        height = v.between(9, 60) / np.linalg.norm(peak / v.sigma["Z"])
        v.flux["Z"] += max(height, 0.4 * np.median(v.true["Z"])) * peak
    return centres.min() - 10, centres.max() + 10


def negative_blue(v: Victim) -> Range:
    """Too much sky taken from the B arm, most at its blue end."""
    wave, end = WAVE[ARMS["B"]], v.rng.uniform(4900, 5800)
    shape = np.clip((end - wave) / (end - wave[0]), 0, 1) ** v.rng.uniform(0.3, 1.5)
    blue = slice(300, 1000)
    below_zero = v.between(0.5, 3) * np.median(v.sigma["B"][blue])
    v.flux["B"] -= shape / shape[blue].mean() * (v.true["B"][blue].mean() + below_zero)
    return wave[0], end


def ripple(v: Victim) -> Range:
    """Fringing or electronic pickup: a wave of fixed period."""
    arm, pixels, wave = v.stretch(700, 3000)
    phase = 2 * np.pi * (wave / v.between(15, 350) + v.rng.random())
    v.flux[arm][pixels] += v.size(arm, pixels, v.between(0.7, 3), 0.1) * np.sin(phase)
    return wave[0], wave[-1]


def dropout(v: Victim) -> Range:
    """A stretch with next to no flux and no noise, which the mask does not know of."""
    arm, pixels, wave = v.stretch(60, 600)
    v.flux[arm][pixels] *= v.rng.choice([0, 0.1])
    return wave[0], wave[-1]


def sky_residual(v: Victim) -> Range:
    """Sky lines subtracted at the wrong strength or the wrong wavelength."""
    pattern = np.gradient(sky_lines()) if v.rng.random() < 0.4 else sky_lines()
    scale = v.sign() * v.between(15, 80) / np.linalg.norm(pattern[ARMS["Z"]] / v.sigma["Z"])
    for arm, pixels in ARMS.items():
        v.flux[arm] += scale * pattern[pixels]
    return 7520, 9824


def bump(v: Victim) -> Range:
    """A broad patch of scattered light."""
    arm, pixels, wave = v.stretch(120, 900)
    shape = np.hanning(len(pixels))
    noises = v.between(14, 60) / np.linalg.norm(shape)
    v.flux[arm][pixels] += v.size(arm, pixels, noises, v.rng.uniform(0.3, 1)) * shape
    return wave[0], wave[-1]


def cosmic_rays(v: Victim) -> Range:
    """Unmasked hits of one or two pixels."""
    arm, wave = v.any_arm()
    hits = v.rng.integers(len(wave) - 1, size=v.rng.integers(1, 7))
    for hit in hits:
        pixels = slice(hit, hit + v.rng.integers(1, 3))
        v.flux[arm][pixels] += v.size(arm, pixels, v.between(12, 80), 1)
    return wave[hits.min()], wave[hits.max() + 1]


def excess_noise(v: Victim) -> Range:
    """An amplifier noisier than the inverse variance admits."""
    arm, pixels, wave = v.stretch(400, 3000)
    v.flux[arm][pixels] += v.rng.normal(0, v.between(1.2, 4) * v.sigma[arm][pixels])
    return wave[0], wave[-1]


def amplifier_offset(v: Victim) -> Range:
    """A bias error in one of the two amplifiers that read an arm."""
    arm, wave = v.any_arm()
    middle = int(len(wave) * v.rng.uniform(0.45, 0.55))
    half = slice(middle) if v.rng.random() < 0.5 else slice(middle, None)
    v.flux[arm][half] += v.sign() * v.size(arm, half, v.between(0.8, 3), 0.25)
    return wave[half][0], wave[half][-1]


def bad_columns(v: Victim) -> Range:
    """A few short runs of hot or cold pixels."""
    arm, pixels, wave = v.stretch(200, 1500)
    for start in v.rng.choice(pixels, v.rng.integers(2, 6)):
        run = slice(start, start + v.rng.integers(5, 30))
        v.flux[arm][run] += v.sign() * v.size(arm, run, v.between(3, 10), 0.5)
    return wave[0], wave[-1]


def wandering_bias(v: Victim) -> Range:
    """A baseline that drifts along an arm, as a random walk tied down at both ends."""
    arm, wave = v.any_arm()
    walk = np.cumsum(v.rng.standard_normal(len(wave)))
    walk -= np.linspace(walk[0], walk[-1], len(wave))
    v.flux[arm] += v.size(arm, slice(None), v.between(1, 4), 0.2) * walk / walk.std()
    return wave[0], wave[-1]


def flat_field_dip(v: Victim) -> Range:
    """A broad trough from a bad flat or an oversubtracted glow."""
    arm, pixels, wave = v.stretch(80, 600)
    shape = np.sqrt(np.hanning(len(pixels)))
    noises = v.between(14, 50) / np.linalg.norm(shape)
    v.flux[arm][pixels] -= v.size(arm, pixels, noises, v.rng.uniform(0.4, 0.9)) * shape
    return wave[0], wave[-1]


def interpolated_gap(v: Victim) -> Range:
    """A stretch replaced by a straight line, with its inverse variance left in place."""
    arm, pixels, wave = v.stretch(80, 700)
    first, last = v.flux[arm][pixels[[0, -1]]]
    v.flux[arm][pixels] = np.linspace(first, last, len(pixels))
    return wave[0], wave[-1]


def lamp_leak(v: Victim) -> Range:
    """Mercury lines from a lamp left on in the dome."""
    wave = WAVE[ARMS["B"]]
    lines = {4047.7: 0.4, 4359.6: 1.0, 5462.3: 1.0}
    glow = np.exp(-0.5 * ((wave[:, None] - list(lines)) / 1.0) ** 2) @ list(lines.values())
    v.flux["B"] += v.size("B", slice(None), v.between(8, 40), 0.7) * glow
    return 4040, 5470


def _by_name(*faults: Callable[[Victim], Range]) -> dict[str, Callable[[Victim], Range]]:
    return {fault.__name__: fault for fault in faults}


PAPER_FAULTS = _by_name(arm_step, z_emission, negative_blue)
OTHER_FAULTS = _by_name(ripple, dropout, sky_residual, bump, cosmic_rays, excess_noise)
# No check was made for these. Never tune on bad_columns, interpolated_gap or lamp_leak: only they
# measure how the detector does on faults that its development did not see.
HELD_OUT_FAULTS = _by_name(
    amplifier_offset, bad_columns, wandering_bias, flat_field_dip, interpolated_gap, lamp_leak
)
FAULTS = PAPER_FAULTS | OTHER_FAULTS | HELD_OUT_FAULTS
