"""The forest's mean absorption and scatter: a smooth law of redshift, learned in training."""

import numpy as np
import torch
from torch import Tensor, nn

from fiberscope.spectra import LIGHT_SPEED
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


class MeanForest(nn.Module):
    """Effective optical depth in the rest-frame bins of a quasar.

    Attributes:
        law: (3,) the depth of Lyα at the absorber's redshift is law · (1, u, u²).
        series: The depth of the higher Lyman lines, as a multiple of the curve of growth's.
        offset: Added to Lyα's depth before that. The lines' ratio changes as Lyα saturates, so
            their growth with redshift does not give their level.
        grain: The fractional variance of a bin is grain · depth / width, both in km/s, as for
            independent absorbers.
    """

    law: Tensor
    series: Tensor
    offset: Tensor
    grain: Tensor
    _alpha: Tensor
    _higher: Tensor
    _width: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("law", torch.zeros(3))
        self.register_buffer("series", torch.ones(()))
        self.register_buffer("offset", torch.zeros(()))
        self.register_buffer("grain", torch.tensor(200.0))
        higher = np.sum([share * _terms(line) for line, share in _SERIES], axis=0)
        for name, value in (("_alpha", _terms(LYA)), ("_higher", higher), ("_width", WIDTH)):
            value = torch.tensor(value[..., :FOREST_BINS], dtype=torch.float32)
            self.register_buffer(name, value, persistent=False)

    @staticmethod
    def _powers(z: Tensor) -> Tensor:
        return (((1 + z[:, None]) / _PIVOT) ** _POWER) ** torch.arange(3, device=z.device)

    def lya_depth(self, z: Tensor) -> Tensor:
        """The effective optical depth in Lyα at the absorbers' redshifts (N,)."""
        return self._powers(z) @ self.law

    def forward(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """Depth and fractional variance, each (N, FOREST_BINS), for quasars at `z`."""
        depth = (self._powers(z) * self.law) @ (self._alpha + self.series * self._higher)
        depth = depth + self.offset * self._higher[0]
        return depth, self.grain * depth.clamp(min=0) / self._width

    def fit_trend(self, residuals: Residuals, z: Tensor) -> None:
        """Correct how the depth grows with redshift, which quasars' own light does not.

        Each rest-frame bin has a free level here, so this says nothing of the law's constant.

        Args:
            residuals: Against continua that were fitted without the forest.
            z: (N,) the quasars' redshifts.
        """
        # No one spectrum may count for much: its continuum is wrong by several percent.
        weight = residuals.weight[:, :FOREST_BINS] * torch.as_tensor(_REST < 1195).to(z)
        weight = weight / (1 + weight * 0.3**2)
        powers = self._powers(z)
        lines = self._alpha + self.series * self._higher
        columns = [powers[:, k, None] * lines[k] for k in (1, 2)]
        columns += [(powers * self.law) @ self._higher, 1 + residuals.excess[:, :FOREST_BINS]]
        table = torch.stack(columns)
        level = (table * weight).sum(dim=1, keepdim=True) / weight.sum(dim=0).clamp(min=1e-9)
        table = table - level
        table[3] /= level[3].clamp(min=0.2)
        table = table.flatten(1).double()
        moments = (table * weight.flatten()) @ table.T
        # Weak priors hold the law together when the quasars are few or all at one redshift.
        prior = 1 / moments.new_tensor([0.3, 0.01, 0.2]) ** 2
        offset = torch.stack([self.law[1], self.law[2], self.series - 1]).double()
        step = torch.linalg.solve(moments[:3, :3] + prior.diag(), -moments[:3, 3] - prior * offset)
        self.law[1:] += step[:2].float()
        self.series.add_(step[2].float()).clamp_(0, 3)

    def raise_level(self, region: str, log_factor: float) -> None:
        """Deepen the forest by Lyα's level in region A, or by the higher lines' in region B."""
        if region == "A":
            self.law[0] += log_factor
        else:
            self.offset += log_factor / self._higher[0, np.searchsorted(_REST, 1000)]

    def fit_grain(self, residuals: Residuals, z: Tensor) -> None:
        """Match the scatter of region A in blocks of bins, which takes in its correlations."""
        first, block = int(np.searchsorted(_REST, 1045)), 4
        bins = slice(first, first + 9 * block)
        variance = self(z)[1][:, bins].unflatten(1, (-1, block))
        weight, excess = (each[:, bins].unflatten(1, (-1, block)) for each in residuals[1::-1])
        total = weight.sum(dim=2).clamp(min=1e-9)
        squared = ((weight * excess).sum(dim=2) ** 2 / total).clamp(max=16)
        share = (weight**2 * variance).sum(dim=2) / total  # the forest's, of a block's variance
        step = (share * (squared - 1)).sum() / ((share**2).sum() + 5)
        self.grain.mul_(1 + step.clamp(-0.6, 1.5))
