"""The paper's Appendix A: choosing the mask's thresholds from the data, with a mixture model."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fiberscope.spenderq.absorption.masking import PAPER_THRESHOLDS, Thresholds, deficits
from fiberscope.spenderq.paper.spender import OBSERVED, SpenderNetwork
from fiberscope.spenderq.trainable import Trainable, TrainingSet

CANDIDATES = (0.5, 0.8, 1.1, 1.5, 2.0, 3.0)
_SAMPLE = 2000


def unabsorbed_centre(deficit: np.ndarray) -> float:
    """Where the bins that are free of absorption lie, among values of (continuum - flux) / sigma.

    That is the mean of the lowest of three Gaussian components, leaving out any too small to be
    more than outliers. It is 0 if the continuum is right, and NaN if there are too few values.
    """
    from sklearn.mixture import GaussianMixture

    deficit = deficit[np.isfinite(deficit)]
    if len(deficit) < 100:
        return np.nan
    mixture = GaussianMixture(3, tol=1e-5, max_iter=1000, random_state=0)
    mixture.fit(deficit[:: len(deficit) // 50_000 + 1, None].astype("f8"))
    return float(mixture.means_[mixture.weights_ > 0.15].min())


def _centres(network: Trainable, data: TrainingSet) -> list[float]:
    """`unabsorbed_centre` in each of the three wavelength ranges."""
    assert isinstance(network, SpenderNetwork)
    rows = np.arange(0, len(data), len(data) // _SAMPLE + 1)
    values: list[list[np.ndarray]] = [[] for _ in Thresholds._fields]
    for first in range(0, len(rows), network.chunk):
        inputs = data.read(rows[first : first + network.chunk])
        deficit, zone = deficits(OBSERVED, *network.arrays(inputs, network.encode(inputs)))
        one_a_bin = np.diff(deficit, prepend=np.nan) != 0
        for index, found in enumerate(values):
            found.append(deficit[one_a_bin & (zone == index)])
    return [unabsorbed_centre(np.concatenate(found)) for found in values]


def calibrate_thresholds(
    run: Callable[[Callable[[], Trainable]], Trainable], data: TrainingSet
) -> Thresholds:
    """For each range, the candidate threshold that centres the unabsorbed bins nearest to 0.

    A range that the data do not cover keeps the paper's threshold.

    Args:
        run: Trains the network that its argument builds, through all its rounds.
        data: The training spectra.
    """
    builders = (partial(SpenderNetwork, Thresholds(c, c, c)) for c in CANDIDATES)
    misses = np.abs([_centres(run(build), data) for build in builders]).T
    chosen = (
        paper if np.isnan(miss).all() else CANDIDATES[np.nanargmin(miss)]
        for paper, miss in zip(PAPER_THRESHOLDS, misses, strict=True)
    )
    return Thresholds(*chosen)
