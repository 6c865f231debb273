"""The level of the continuum over the forest, from the distribution of the flux beneath it.

Mean flux alone cannot tell a deeper forest from a fainter quasar. But transmission cannot exceed
1, and piles up just below it, so the place of that edge gives the level even through the noise.
"""

import numpy as np
import torch
from scipy.ndimage import maximum_filter1d
from scipy.optimize import minimize

_FLUX_EDGES = np.linspace(-0.6, 1.8, 81)
_NOISE_STEPS = np.geomspace(0.03, 0.36, 15)  # as a share of the continuum
_EPOCHS = 6
_FIELD = np.linspace(-4, 4, 65)
# The start and the bounds of each fitted number.
_UNKNOWNS = {
    "level": (1, 0.6, 1.6),
    "middle": (-2.2, -6, 1),  # of the log of the optical depth
    "drift": (0.4, -1, 2),
    "bend": (0, -1, 1),
    "width": (1.5, 0.3, 4),
    "widening": (0, -0.5, 0.5),
    "patchiness": (0.3, 0.01, 2),
    "blur": (0.03, 0.005, 0.2),
    "noisier": (1, 0.7, 1.4),
}


def _histograms(
    ratio: np.ndarray, noise: np.ndarray, z: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Counts of `ratio` in groups of equal noise and like redshift, and each group's two values."""
    # Absorbed pixels have less photon noise. Adding noise up to the neighbours' level keeps the
    # groups from sorting pixels by their flux.
    good = np.isfinite(noise)
    step = np.searchsorted(_NOISE_STEPS, maximum_filter1d(np.where(good, noise, 0), 15))
    good &= step < len(_NOISE_STEPS)
    step, epoch = step[good], np.log1p(z[good])
    if not good.any():
        return np.zeros(0), np.zeros(0), np.zeros(0)
    added = np.sqrt((_NOISE_STEPS[step] ** 2 - noise[good] ** 2).clip(0))
    ratio = ratio[good] + added * torch.randn(len(added)).numpy()

    age = np.searchsorted(np.quantile(epoch, np.arange(1, _EPOCHS) / _EPOCHS), epoch)
    names, group = np.unique(step * _EPOCHS + age, return_inverse=True)
    counts = np.zeros((len(names), len(_FLUX_EDGES) + 1))
    np.add.at(counts, (group, np.searchsorted(_FLUX_EDGES, ratio)), 1)
    epoch = np.bincount(group, epoch - epoch.mean()) / np.bincount(group) / 0.1
    return counts, _NOISE_STEPS[names // _EPOCHS], epoch


def continuum_level(ratio: np.ndarray, noise: np.ndarray, z: np.ndarray) -> float | None:
    """By what factor the true continuum lies above the one that `ratio` was taken against.

    A pixel's mean optical depth is modelled as log-normal, with a middle and a width that change
    smoothly with redshift, and as patchy within the pixel. All is fitted along with the level.

    Args:
        ratio: (N, n) flux over continuum in the pixels of N forests.
        noise: (N, n) its standard deviation; infinite in pixels to leave out.
        z: (N, n) the redshift of the absorbing gas.

    Returns:
        None if too few pixels are clear enough to tell.
    """
    counts, sigma, epoch = (torch.tensor(each) for each in _histograms(ratio, noise, z))
    if counts.sum() < 2000:
        return None
    sigma, epoch = sigma[:, None], epoch[:, None]
    edges, field = torch.tensor(_FLUX_EDGES), torch.tensor(_FIELD)
    density = torch.softmax(-(field**2) / 2, dim=0)

    def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
        guess = torch.tensor(values, requires_grad=True)
        level, middle, drift, bend, width, widening, patchiness, blur, noisier = guess
        depth = (
            middle + drift * epoch + bend * epoch**2 + (width + widening * epoch) * field
        ).exp()
        # The mean of exp(-depth) over a gamma distribution within the pixel: (groups, field).
        flux = level * (1 + patchiness * depth) ** (-1 / patchiness)
        # Each quasar's continuum has its own error, and pipelines misjudge the noise a little.
        scatter = torch.hypot(sigma * noisier, blur * flux)
        below = density @ torch.special.ndtr((edges - flux[..., None]) / scatter[..., None])
        chance = torch.diff(below, prepend=0 * below[:, :1], append=1 + 0 * below[:, :1])
        total = ((noisier - 1) / 0.02) ** 2 - (counts * torch.log(chance + 1e-5)).sum()
        total = 100 * total / counts.sum()
        return total.item(), torch.autograd.grad(total, guess)[0].numpy()

    start, *bounds = np.array(list(_UNKNOWNS.values()), "f8").T
    with torch.enable_grad():
        options = {"maxfun": 200, "ftol": 1e-10}
        fit = minimize(cost, start, jac=True, bounds=np.transpose(bounds), options=options)
    return float(fit.x[0])
