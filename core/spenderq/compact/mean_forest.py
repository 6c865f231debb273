"""The forest's mean absorption and scatter: a smooth law of redshift, learned in training."""

import numpy as np

from fiberscope.spectra import LIGHT_SPEED
from fiberscope.spenderq.compact.parts import Part
from fiberscope.spenderq.inputs import Residuals
from fiberscope.spenderq.rest_frame import FOREST_BINS, WAVE, WIDTH
from fiberscope.transitions import LYA, LYB

_PIVOT = 3.4  # 1 + z
_POWER = 3.5  # only a change of variable: the law is a parabola in (1 + z) to this power
# Lines of the Lyman series, and their share of Lyα's effective depth on the curve of growth.
_SERIES = ((LYB, 0.32), (972.54, 0.13), (949.74, 0.06), (937.8, 0.035), (926.0, 0.03))
_REST = WAVE[:FOREST_BINS]


def _terms(line: float) -> np.ndarray:
    """(3, FOREST_BINS) the factors of 1, u and u², for u = ((1 + z) / pivot) ** power."""
    blueward = 1 / (1 + np.exp((LIGHT_SPEED * np.log(_REST / line) / 250).clip(-30, 30)))
    return blueward * ((_REST / line) ** _POWER) ** np.arange(3)[:, None]


_ALPHA = _terms(LYA).astype("f4")
_HIGHER = np.sum([share * _terms(line) for line, share in _SERIES], axis=0).astype("f4")
_WIDTH = WIDTH[:FOREST_BINS].astype("f4")


class MeanForest(Part):
    """Effective optical depth in the rest-frame bins of a quasar.

    Attributes:
        law: (3,) the depth of Lyα at the absorber's redshift is law · (1, u, u²).
        series: The depth of the higher Lyman lines, as a multiple of the curve of growth's.
        offset: Added to Lyα's depth before that. The lines' ratio changes as Lyα saturates, so
            their growth with redshift does not give their level.
        grain: The fractional variance of a bin is grain · depth / width, both in km/s, as for
            independent absorbers.
    """

    def __init__(self) -> None:
        self.law = np.zeros(3, "f4")
        self.series, self.offset, self.grain = (np.array(start, "f4") for start in (1, 0, 200))

    @staticmethod
    def _powers(z: np.ndarray) -> np.ndarray:
        return (((1 + z[:, None]) / _PIVOT) ** _POWER) ** np.arange(3, dtype="f4")

    def lya_depth(self, z: np.ndarray) -> np.ndarray:
        """The effective optical depth in Lyα at the absorbers' redshifts (N,)."""
        return self._powers(z) @ self.law

    def __call__(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Depth and fractional variance, each (N, FOREST_BINS), for quasars at `z`."""
        depth = (self._powers(z) * self.law) @ (_ALPHA + self.series * _HIGHER)
        depth = depth + self.offset * _HIGHER[0]
        return depth, self.grain * depth.clip(min=0) / _WIDTH

    def fit_trend(self, residuals: Residuals, z: np.ndarray) -> None:
        """Correct how the depth grows with redshift, which quasars' own light does not.

        Each rest-frame bin has a free level here, so this says nothing of the law's constant.

        Args:
            residuals: Against continua that were fitted without the forest.
            z: (N,) the quasars' redshifts.
        """
        # No one spectrum may count for much: its continuum is wrong by several percent.
        weight = residuals.weight[:, :FOREST_BINS] * (_REST < 1195)
        weight = weight / (1 + weight * 0.3**2)
        powers = self._powers(z)
        lines = _ALPHA + self.series * _HIGHER
        columns = [powers[:, k, None] * lines[k] for k in (1, 2)]
        columns += [(powers * self.law) @ _HIGHER, 1 + residuals.excess[:, :FOREST_BINS]]
        table = np.stack(columns)
        level = (table * weight).sum(axis=1, keepdims=True) / weight.sum(axis=0).clip(min=1e-9)
        table = table - level
        table[3] /= level[3].clip(min=0.2)
        table = table.reshape(len(table), -1).astype("f8")
        moments = (table * weight.flatten()) @ table.T
        # Weak priors hold the law together when the quasars are few or all at one redshift.
        prior = 1 / np.array([0.3, 0.01, 0.2]) ** 2
        offset = np.append(self.law[1:], self.series - 1)
        step = np.linalg.solve(moments[:3, :3] + np.diag(prior), -moments[:3, 3] - prior * offset)
        self.law[1:] += step[:2]
        self.series[...] = np.clip(self.series + step[2], 0, 3)

    def raise_level(self, region: str, log_factor: float) -> None:
        """Deepen the forest by Lyα's level in region A, or by the higher lines' in region B."""
        if region == "A":
            self.law[0] += log_factor
        else:
            self.offset += log_factor / _HIGHER[0, np.searchsorted(_REST, 1000)]

    def fit_grain(self, residuals: Residuals, z: np.ndarray) -> None:
        """Match the scatter of region A in blocks of bins, which takes in its correlations."""
        first, block = int(np.searchsorted(_REST, 1045)), 4
        bins = slice(first, first + 9 * block)
        variance = self(z)[1][:, bins].reshape(len(z), -1, block)
        weight, excess = (each[:, bins].reshape(len(z), -1, block) for each in residuals[1::-1])
        total = weight.sum(axis=2).clip(min=1e-9)
        squared = ((weight * excess).sum(axis=2) ** 2 / total).clip(max=16)
        share = (weight**2 * variance).sum(axis=2) / total  # the forest's, of a block's variance
        step = (share * (squared - 1)).sum() / ((share**2).sum() + 5)
        self.grain *= 1 + step.clip(-0.6, 1.5)
