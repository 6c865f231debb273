"""The level of the continuum over the forest, from the distribution of the flux beneath it.

Mean flux alone cannot tell a deeper forest from a fainter quasar. But transmission cannot exceed
1, and piles up just below it, so the place of that edge gives the level even through the noise.
"""

import numpy as np
import torch
from scipy.optimize import minimize

_FLUX_EDGES = np.linspace(-0.6, 1.8, 81)
_NOISIEST = 0.35  # as a share of the continuum
_FIELD = np.linspace(-4, 4, 65)


def _groups(values: np.ndarray, count: int) -> np.ndarray:
    return np.searchsorted(np.quantile(values, np.arange(1, count) / count), values)


def continuum_level(ratio: np.ndarray, noise: np.ndarray, z: np.ndarray) -> float | None:
    """By what factor the true continuum lies above the one that `ratio` was taken against.

    The optical depth of a pixel is modelled as log-normal, with a mean and a width that change
    smoothly with redshift. All of these are fitted along with the level.

    Args:
        ratio: (n,) flux over continuum in forest pixels.
        noise: (n,) its standard deviation.
        z: (n,) the redshift of the absorbing gas.

    Returns:
        None if too few pixels are clear enough to tell.
    """
    clear = noise < _NOISIEST
    if clear.sum() < 2000:
        return None
    ratio, noise, epoch = ratio[clear], noise[clear], np.log1p(z[clear])
    group = np.unique(_groups(epoch, 6) * 8 + _groups(noise, 8), return_inverse=True)[1]
    size = np.bincount(group)
    counts = np.zeros((len(size), len(_FLUX_EDGES) + 1))
    np.add.at(counts, (group, np.searchsorted(_FLUX_EDGES, ratio)), 1)
    epoch = np.bincount(group, epoch - epoch.mean()) / size / 0.1
    variance = np.bincount(group, noise**2) / size

    counts_, epoch_, variance_, edges, field = (
        torch.tensor(each, dtype=torch.float64)
        for each in (counts, epoch[:, None], variance[:, None], _FLUX_EDGES, _FIELD)
    )
    density = torch.softmax(-(field**2) / 2, dim=0)

    def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
        guess = torch.tensor(values, requires_grad=True)
        level, middle, drift, bend, width, widening, blur, noisier = guess
        log_depth = middle + drift * epoch_ + bend * epoch_**2 + (width + widening * epoch_) * field
        flux = level * torch.exp(-log_depth.exp())  # (groups, field)
        # Each quasar's continuum has its own error, and pipelines misjudge the noise a little.
        sigma = torch.sqrt(variance_ * noisier**2 + (blur * flux) ** 2)
        below = density @ torch.special.ndtr((edges - flux[..., None]) / sigma[..., None])
        chance = torch.diff(below, prepend=0 * below[:, :1], append=1 + 0 * below[:, :1])
        total = -(counts_ * torch.log(chance + 1e-5)).sum() / counts_.sum()
        total = 100 * (total + ((noisier - 1) / 0.02) ** 2 / counts_.sum())
        return total.item(), torch.autograd.grad(total, guess)[0].numpy()

    start = [1, -2.2, 0.4, 0, 1.5, 0, 0.03, 1]
    bounds = [
        (0.6, 1.6),
        (-6, 1),
        (-1, 2),
        (-1, 1),
        (0.3, 4),
        (-0.5, 0.5),
        (0.005, 0.2),
        (0.7, 1.4),
    ]
    with torch.enable_grad():
        fit = minimize(cost, start, jac=True, bounds=bounds, options={"maxfun": 80, "ftol": 1e-8})
    return float(fit.x[0])
