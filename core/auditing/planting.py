"""Faults of a known size, for the spectra of any instrument.

A fault's size is its own signal-to-noise ratio, √Σ(change² × ivar). That is how many σ it would
reach if its place, its shape and the true spectrum were all known, so one ladder serves all kinds.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fiberscope.spectra import Spectra
from fiberscope.spectral_lines import lines

SIZES = (2, 4, 8, 16, 32, 64, 128, 256)


class Site(NamedTuple):
    """One arm of one spectrum: wavelengths, noise and the σ of a narrow line (Å), each (n,)."""

    wave: np.ndarray
    noise: np.ndarray
    line_width: np.ndarray
    rng: np.random.Generator

    def between(self, low: float, high: float) -> float:
        """A draw that is uniform in its logarithm."""
        return float(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def sign(self) -> int:
        return int(self.rng.choice([-1, 1]))

    def offsets(self) -> np.ndarray:
        """(n,) Å from a random pixel."""
        return self.wave - self.rng.choice(self.wave)

    def stretch(self) -> np.ndarray:
        """(n,) true over a third or more of the arm."""
        length = int(len(self.wave) * self.rng.uniform(1 / 3, 1))
        pixel = np.arange(len(self.wave)) - self.rng.integers(len(self.wave) - length + 1)
        return (pixel >= 0) & (pixel < length)


def arm_step(site: Site) -> np.ndarray:
    """A whole arm is offset."""
    return np.full(len(site.wave), float(site.sign()))


def negative_blue(site: Site) -> np.ndarray:
    """Too much sky is taken from the bluest arm, most at its blue end."""
    return -(np.linspace(1, 0, len(site.wave)) ** site.between(0.5, 2))


def false_line(site: Site) -> np.ndarray:
    """A peak one to four times as wide as the narrowest line."""
    return np.exp(-0.5 * (site.offsets() / (site.line_width * site.between(1, 4))) ** 2)


def spike(site: Site) -> np.ndarray:
    """One hot pixel."""
    return (site.offsets() == 0).astype(float)


def bump(site: Site) -> np.ndarray:
    """Scattered light, 35 to 350 Å wide at half its height."""
    return np.exp(-0.5 * (site.offsets() / site.between(15, 150)) ** 2)


def dip(site: Site) -> np.ndarray:
    """The same, taken away."""
    return -bump(site)


def step(site: Site) -> np.ndarray:
    """An offset on one side of a place within an arm, as between two amplifiers."""
    beyond = np.linspace(0, 1, len(site.wave)) > site.rng.uniform(0.2, 0.8)
    return site.sign() * (beyond == site.rng.integers(2)).astype(float)


def ripple(site: Site) -> np.ndarray:
    """A wave with a period of 8 to 200 Å."""
    return site.stretch() * np.sin(2 * np.pi * site.offsets() / site.between(8, 200))


def excess_noise(site: Site) -> np.ndarray:
    """Noise that the inverse variance does not admit."""
    return site.stretch() * site.rng.normal(0, site.noise)


def sky_residual(site: Site) -> np.ndarray:
    """The bright sky lines, left in or oversubtracted."""
    distance = site.wave - np.array([[line.wave] for line in lines("sky")])
    near = np.abs(distance) < 4 * site.line_width
    return site.sign() * (near * np.exp(-0.5 * (distance / site.line_width) ** 2)).sum(axis=0)


KINDS: dict[str, Callable[[Site], np.ndarray]] = {
    shape.__name__: shape
    for shape in (
        *(arm_step, negative_blue, false_line, spike, bump),
        *(dip, step, ripple, excess_noise, sky_residual),
    )
}


def draw_shape(
    spectra: Spectra, row: int, kind: str, rng: np.random.Generator
) -> tuple[str, np.ndarray] | None:
    """An arm's name and a fault's shape (n,) in it, which is zero in masked pixels.

    Returns:
        None if the spectrum has no place for that kind, such as sky lines out of its range.
    """
    names = [name for name, arm in spectra.arms.items() if np.count_nonzero(arm.ivar[row]) > 1]
    for name in names[:1] if kind == "negative_blue" else rng.permutation(names).tolist():
        arm = spectra.arms[name]
        good = arm.ivar[row] > 0
        width = arm.wave / spectra.instrument.resolving_power(arm.wave) / np.sqrt(8 * np.log(2))
        shape = np.zeros(len(good))
        shape[good] = KINDS[kind](
            Site(arm.wave[good], arm.ivar[row, good] ** -0.5, width[good], rng)
        )
        if shape.any():
            return name, shape
    return None


def plant(spectra: Spectra, row: int, kind: str, size: float, rng: np.random.Generator) -> bool:
    """Add a fault to the flux of one spectrum, in place; False if it has no place for one."""
    if (drawn := draw_shape(spectra, row, kind, rng)) is None:
        return False
    arm, shape = spectra.arms[drawn[0]], drawn[1]
    arm.flux[row] += shape * size / np.sqrt(shape**2 @ arm.ivar[row])
    return True
