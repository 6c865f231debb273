"""Narrow peaks: which stand out from their surroundings, and which are lines of the object."""

from collections.abc import Sequence

import numpy as np

from fiberscope.qa.faults import lines
from fiberscope.qa.faults.binning import Binned
from fiberscope.qa.faults.constants import CONSTANTS
from fiberscope.qa.faults.model import GALAXY, QSO
from fiberscope.qa.faults.pixel_loops import BLOCK
from fiberscope.spectra import LIGHT_SPEED

_AROUND = np.r_[-7:0, 1:8]  # blocks


class Peaks(dict[str, np.ndarray]):
    """Columns (P,) by name. A data frame would take most of a small batch's time."""

    @classmethod
    def joined(cls, parts: Sequence["Peaks"]) -> "Peaks":
        return cls({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})

    def take(self, which: np.ndarray) -> "Peaks":
        return Peaks({name: column[which] for name, column in self.items()})

    def assign(self, **columns: np.ndarray) -> "Peaks":
        return Peaks(self | columns)

    def ranks(self) -> np.ndarray:
        """(P,) how many earlier peaks each one's spectrum has."""
        order = np.argsort(self["row"], kind="stable")
        rows = self["row"][order]
        return (np.arange(len(rows)) - np.searchsorted(rows, rows))[np.argsort(order)]


def find_peaks(arm: Binned) -> Peaks:
    """Each peak's row, block, pixel, box, wave, width (km/s), height, variance and snr.

    Absorption only takes light away, so the gaps in a forest or between a star's lines all reach
    about one height, their envelope. A peak is measured from there.
    """
    power, last = arm.height**2 / arm.variance, arm.height.shape[1] - 1
    rows, blocks = np.nonzero((power > CONSTANTS.peak**2) & (arm.box < BLOCK))
    around = last - np.abs(last - np.abs(blocks[:, None] + _AROUND))  # mirrored at the ends
    above_noise = np.abs(arm.height) - CONSTANTS.noise_peak * np.sqrt(arm.variance)
    heights = above_noise.ravel().take(rows[:, None] * (last + 1) + around.clip(0))
    envelope = np.sort(heights, axis=1)[:, len(_AROUND) // 2].clip(0)
    height = (np.abs(arm.height[rows, blocks]) - envelope).clip(0)
    variance = arm.variance[rows, blocks] + (CONSTANTS.envelope * envelope) ** 2
    clear = height**2 > CONSTANTS.peak**2 * variance
    rows, blocks, height, variance = rows[clear], blocks[clear], height[clear], variance[clear]

    pixel, box, grid = arm.pixel[rows, blocks], arm.box[rows, blocks], arm.arm.wave
    highest = np.ones(len(rows), bool)  # a peak on the border of two blocks is found in both
    for side in (-1, 1):
        beside = rows, (blocks + side).clip(0, last)
        touching = np.abs(arm.pixel[beside] - pixel) <= np.maximum(box, arm.box[beside]) + 2
        highest &= ~(touching & (power[beside] > power[rows, blocks]))
    wave = np.interp(pixel - (box > 1) / 2, np.arange(len(grid)), grid)
    columns = {
        "row": rows,
        "block": blocks,
        "pixel": pixel.astype(int).clip(0, len(grid) - 1),
        "box": box.astype(int),
        "wave": wave,
        "width": box * np.interp(wave, grid, np.gradient(grid)) / wave * LIGHT_SPEED,
        "height": height * np.sign(arm.height[rows, blocks]),
        "variance": variance,
        "snr": height / np.sqrt(variance),
    }
    return Peaks(columns).take(highest)


def on_lines(peaks: Peaks, kind: np.ndarray, z: np.ndarray, blur: float = 0) -> np.ndarray:
    """Which peaks are lines of an object of class `kind` (P,) at redshift `z` (P,).

    A leading line needs no more. Any other needs a second, and a minor line one nearly as strong.
    `blur` is the error of the redshifts, in km/s.
    """
    rows, snr, width = peaks["row"], peaks["snr"], peaks["width"]
    rest = peaks["wave"] / (1 + z)
    # A star may be listed at rest, and a quasar's redshift comes from broad lines that lie apart.
    reach = CONSTANTS.line_tolerance * np.where(kind == GALAXY, 1, 2) + width / 4 + blur
    broad = reach + np.minimum(4 * width, CONSTANTS.line_zone)
    leading = lines.speed_to(rest, lines.LEADING) < reach
    leading |= (kind == QSO) & (lines.speed_to(rest, np.r_[lines.QUASAR, lines.NEBULAR]) < broad)
    common = leading | (lines.speed_to(rest, lines.NEBULAR) < reach)
    common |= lines.speed_to(rest, lines.BALMER) < np.where(kind == GALAXY, reach, broad)
    listed = common | (lines.speed_to(rest, lines.EMISSION) < np.where(kind == QSO, 2, 1) * reach)
    snr = snr * (kind >= 0) * (peaks["height"] > 0)
    best = highest_by_row(rows, snr * listed)
    second = np.where(snr < best, best, highest_by_row(rows, snr * listed * (snr < best)))
    wing = (lines.speed_to(rest, lines.LEADING) < 3 * reach) & (snr < best / 2)
    return (snr > 0) & (leading | wing | listed & (second > CONSTANTS.companion * snr * ~common))


def highest_by_row(rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(P,) the highest of `values` (P,) among the peaks of each one's spectrum; at least 0."""
    highest = np.zeros(rows.max(initial=0) + 1, values.dtype)
    np.maximum.at(highest, rows, values)
    return highest[rows]
