"""Latents for whatever the continuum and the outflow leave unexplained, of any kind.

The residuals are averaged in windows of several widths. What stands out from the noise, and from
what training found usual there, is gathered by its sign, its place and its width.
"""

import numpy as np

from fiberscope.spectra import LIGHT_SPEED
from fiberscope.spenderq.compact.parts import Part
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


_SHARES = _shares().astype("f4")
LEFTOVERS = 2 * _SHARES.shape[1]


class Leftovers(Part):
    """Attributes: `usual` (2, WINDOWS), how far a window's mean strays up and down, noise aside."""

    def __init__(self) -> None:
        self.usual = np.full((2, WINDOWS), 0.02, "f4")

    @staticmethod
    def _means(excess: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each window's mean excess and its weight, (N, WINDOWS)."""
        # With the bins along the first axis, sums and picks run over whole rows.
        sums = np.zeros((excess.shape[1] + 1, 2, len(excess)))
        sums[1:, 0], sums[1:, 1] = (weight * excess).T, weight.T
        np.cumsum(sums, axis=0, out=sums)
        first, last = _WINDOWS.clip(max=excess.shape[1]).T
        moment, total = (sums[last] - sums[first]).astype("f4").transpose(1, 2, 0)
        return moment / total.clip(min=1e-6), total

    def __call__(self, excess: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """(N, LEFTOVERS) emission, then absorption, by place; all 0 if nothing stands out.

        The direction says what is left over. The length soon levels off near 1, so that a feature
        lies in one place whatever the spectrum's S/N, but keeps growing a little to rank them.
        """
        mean, total = self._means(excess, weight)
        places = []
        for signed, usual in zip((mean, -mean), self.usual, strict=True):
            sigmas = np.sqrt(total / (1 + total * usual**2)) * signed
            places.append(np.maximum(sigmas - _THRESHOLD, 0) @ _SHARES)
        found = np.sqrt(np.hstack(places))
        length = np.linalg.norm(found, axis=1, keepdims=True)
        wanted = np.tanh(length**2 / _PLAIN) * (1 + 0.1 * np.log1p(length))
        return found * wanted / length.clip(1e-6)

    def learn(self, excess: np.ndarray, weight: np.ndarray) -> None:
        """Find the least `usual` that keeps most of the clearer spectra below the threshold.

        In each window, 95% are to stay below 2σ. Intervening absorbers are rarer than that, but
        fall anywhere; so in the typical window of its neighbourhood, 99.8% are to stay below the
        threshold. A family's feature has a place of its own, and raises neither.
        """
        from scipy.ndimage import median_filter

        needed = np.full((2, 2, WINDOWS), 0.1**2)  # the variance, by criterion and sign
        for window, (mean, total) in enumerate(
            np.transpose(self._means(excess, weight), (2, 0, 1))
        ):
            if total.any():
                clear = total >= np.quantile(total[total > 0], 0.3)
                signed, noise = np.outer([1, -1], mean[clear]).clip(0), 1 / total[clear]
                for criterion, (sigmas, share) in enumerate([(2, 0.95), (_THRESHOLD, 0.998)]):
                    variance = (signed / sigmas) ** 2 - noise
                    needed[criterion, :, window] = np.quantile(variance, share, axis=1)
        rare = np.split(needed[1], np.cumsum(_COUNTS)[:-1], axis=1)
        rare = [median_filter(part, (1, part.shape[1] // 6), mode="mirror") for part in rare]
        self.usual[:] = np.sqrt(np.maximum(needed[0], np.hstack(rare)).clip(0.01**2))
