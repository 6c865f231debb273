"""Which lines a BAL's outflow absorbs in, and how deeply: learned, with no list of lines.

Every line's trough has the shape of C IV's, so a BAL's absorption is that profile convolved with
a spectrum of line strengths. That spectrum is a mean plus a few factors, whose amounts are the
outflow's latents of ionisation.
"""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fiberscope.spectra import LIGHT_SPEED
from fiberscope.spenderq.absorption.outflows import SPEED, Outflows
from fiberscope.spenderq.compact.parts import Part
from fiberscope.spenderq.inputs import Residuals
from fiberscope.spenderq.rest_frame import FINE_STEP, FIRST_BINS, WAVE

_STEP = 2 * FINE_STEP  # km/s between the nodes of the strengths, and the cells of a profile
CELLS = len(SPEED) // 2
_BLUEST = 950.0  # Å
_POSITION = LIGHT_SPEED * np.log(WAVE[:FIRST_BINS] / _BLUEST) / _STEP  # of each bin, in nodes
_PIXELS = int(_POSITION[-1]) + 2
NODES = _PIXELS + CELLS - 1
LINE_WAVE = _BLUEST * np.exp((_STEP * np.arange(NODES) + SPEED[:2].mean()) / LIGHT_SPEED)
# The scatter of a bin about the model. Below N V, saturated troughs lie on top of the forest.
_SCATTER = np.interp(WAVE[:FIRST_BINS], [1240, 1270, 1550, 1600], [0.4, 0.1, 0.1, 0.04]).astype(
    "f4"
)
_DEEPEST = 0.9
# (pixels, bins) linear interpolation from the even pixels, on which the convolution is done.
_SPREAD = (1 - np.abs(np.arange(_PIXELS, dtype="f4")[:, None] - _POSITION.astype("f4"))).clip(0)


def profile_of(outflows: Outflows) -> np.ndarray:
    """(N, CELLS) the depth of C IV, taken as twice Mg II's where only that is seen."""
    depth = np.where(outflows.low[:, None], 2 * outflows.depth, outflows.depth).clip(max=1)
    return (depth[:, ::2] + depth[:, 1::2]) / 2


def on_pixels(residuals: Residuals) -> tuple[np.ndarray, np.ndarray]:
    """The absorbed share of the flux on the even pixels, and its weight."""
    excess, weight = (each[:, :FIRST_BINS] for each in residuals[:2])
    weight = weight / (1 + weight * _SCATTER**2)
    moment, total = np.split(np.vstack([weight * -excess.clip(-3, 3), weight]) @ _SPREAD.T, 2)
    return moment / total.clip(1e-9), total


def convolve(windows: Any, profile: Any) -> Any:
    """(N, k, pixels) from the strengths' sliding `windows` (k, pixels, CELLS) and profiles."""
    return (profile @ windows.reshape(-1, CELLS).T).reshape(len(profile), *windows.shape[:2])


def posterior(
    templates: np.ndarray, depth: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The factors' most probable amounts under a unit prior, and their precision."""
    factors = templates[:, 1:]
    weighted = factors * weight[:, None]
    precision = weighted @ factors.mT + np.eye(factors.shape[1], dtype="f4")
    pull = weighted @ (depth - templates[:, 0])[..., None]
    return np.linalg.solve(precision, pull)[..., 0], precision


class OutflowLines(Part):
    """Attributes: `strengths` (1 + factors, NODES), relative to C IV, at `LINE_WAVE`."""

    def __init__(self, factors: int) -> None:
        self.strengths = np.zeros((1 + factors, NODES), "f4")

    def templates(self, profile: np.ndarray) -> np.ndarray:
        """(N, 1 + factors, pixels) for spectra whose C IV is absorbed by `profile` (N, CELLS)."""
        return convolve(sliding_window_view(self.strengths, CELLS, axis=1), profile)

    def amounts(self, residuals: Residuals, templates: np.ndarray) -> np.ndarray:
        """(N, factors)."""
        return posterior(templates, *on_pixels(residuals))[0]

    def depth(self, templates: np.ndarray, amounts: np.ndarray, bins: int) -> np.ndarray:
        """(N, bins) the share of the continuum that is absorbed."""
        pixels = templates[:, 0] + (amounts[:, None] @ templates[:, 1:])[:, 0]
        depth = np.zeros((len(pixels), bins), "f4")
        depth[:, :FIRST_BINS] = (pixels @ _SPREAD).clip(0, _DEEPEST)
        return depth
