"""Latents for whatever the continuum and the outflow leave unexplained, of any kind.

The residuals are averaged in windows of several widths. What stands out from the noise, and from
what training found usual there, is gathered by its sign, its place and its width.
"""

import numpy as np
import torch
from scipy.ndimage import median_filter
from torch import Tensor, nn

from fiberscope.spectra import LIGHT_SPEED
from fiberscope.spenderq.rest_frame import EDGES

_WIDTHS = (1200.0, 3600.0, 12000.0)  # km/s
_BLUEST = 1030.0
_THRESHOLD = 3.5  # σ
_PLAIN = 20.0  # σ beyond it, summed over windows, of a feature that is no chance
# Places are close together where quasars have many lines.
_PLACES = np.log([
    1060, 1140, 1210, 1245, 1300, 1350, 1400, 1450, 1490, 1545, 1595, 1650, 1750, 1850, 1920, 2070,
    2250, 2500, 2800, 3400, 4300, 5000, 6500,
])  # fmt: skip
_REGIONS = np.log([1100, 1400, 1800, 2600, 5000])  # so that features at like places are near too
_WIDTH_SHARES = np.array([0.5, 1.5, 3.0])  # a broad feature also fills several narrow windows


def _windows(width: float) -> np.ndarray:
    """(windows, 2) the first and last edge of each; they overlap by half."""
    speed = LIGHT_SPEED * np.log(EDGES / _BLUEST)
    first = np.searchsorted(speed, np.arange(0, speed[-1] - 2 * width, width / 2))
    ends = first, np.searchsorted(speed, speed[first] + 0.9 * width)
    return np.unique(np.column_stack(ends), axis=0)


_COUNTS = [len(_windows(width)) for width in _WIDTHS]
_WINDOWS = np.vstack([_windows(width) for width in _WIDTHS])
WINDOWS = len(_WINDOWS)


def _shares() -> np.ndarray:
    """(WINDOWS, k) what each window adds to each place, to each region, and to its own width."""
    middles, widths = np.log(EDGES)[_WINDOWS].mean(axis=1), np.eye(len(_WIDTHS))
    near = [[np.interp(middles, at, row) for row in np.eye(len(at))] for at in (_PLACES, _REGIONS)]
    return np.hstack([np.vstack(near).T, np.repeat(widths * _WIDTH_SHARES, _COUNTS, axis=0)])


_SHARES = _shares()
LEFTOVERS = 2 * _SHARES.shape[1]


class Leftovers(nn.Module):
    """Attributes: `usual` (2, WINDOWS), how far a window's mean strays up and down, noise aside."""

    usual: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("usual", torch.full((2, WINDOWS), 0.02))

    @staticmethod
    def _means(excess: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        """Each window's mean excess and its weight, (N, WINDOWS)."""
        first, last = torch.as_tensor(_WINDOWS.clip(max=excess.shape[1]).T, device=excess.device)
        sums = nn.functional.pad(torch.cat([weight * excess, weight]).cumsum(1), (1, 0))
        sums = sums.T.contiguous()  # rows are far quicker to pick than columns
        moment, total = (sums[last] - sums[first]).T.chunk(2)
        return moment / total.clamp(min=1e-6), total

    def forward(self, excess: Tensor, weight: Tensor) -> Tensor:
        """(N, LEFTOVERS) emission, then absorption, by place; all 0 if nothing stands out.

        The direction says what is left over. The length soon levels off near 1, so that a feature
        lies in one place whatever the spectrum's S/N, but keeps growing a little to rank them.
        """
        mean, total = self._means(excess, weight)
        shares, places = torch.as_tensor(_SHARES).to(excess), []
        for sign, usual in zip((1, -1), self.usual, strict=True):
            sigmas = (total / (1 + total * usual**2)).sqrt_().mul_(mean).mul_(sign)
            places.append(sigmas.sub_(_THRESHOLD).clamp_(min=0) @ shares)
        found = torch.cat(places, dim=1).sqrt()
        length = found.norm(dim=1, keepdim=True)
        return (
            found
            * (length**2 / _PLAIN).tanh()
            * (1 + 0.1 * length.log1p())
            / length.clamp(min=1e-6)
        )

    def learn(self, excess: Tensor, weight: Tensor) -> None:
        """Find the least `usual` that keeps most of the clearer spectra below the threshold.

        In each window, 95% are to stay below 2σ. Intervening absorbers are rarer than that, but
        fall anywhere; so in the typical window of its neighbourhood, 99.8% are to stay below the
        threshold. A family's feature has a place of its own, and raises neither.
        """
        mean, total = self._means(excess, weight)
        clear = total >= total.where(total > 0, torch.nan).nanquantile(0.3, dim=0)
        signed = torch.stack([mean, -mean]).clamp(min=0)

        def needed(sigmas: float, share: float) -> np.ndarray:
            variance = ((signed / sigmas) ** 2 - 1 / total).where(clear, torch.nan)
            return variance.nanquantile(share, dim=1).nan_to_num(0.1**2).cpu().numpy()

        rare = np.split(needed(_THRESHOLD, 0.998), np.cumsum(_COUNTS)[:-1], axis=1)
        rare = [median_filter(part, (1, part.shape[1] // 6), mode="mirror") for part in rare]
        variance = np.maximum(needed(2, 0.95), np.hstack(rare)).clip(0.01**2)
        self.usual = torch.from_numpy(variance).sqrt().to(excess)
