"""Stacks of quasar spectra in the rest frame."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fiberscope.smoothing import pixel_edges
from fiberscope.spectra import KEY, Arm
from fiberscope.workspace import Workspace

REST_WAVE = np.arange(1000.0, 2900.0, 1.0)
NORMALISING_RANGE = 1680.0, 1800.0  # rest Å: free of strong lines and of C IV troughs
_VARIETY = 0.3  # how much normalised quasars differ from one another


class Stack(NamedTuple):
    """What some quasars look like together. Each is scaled to 1 over `NORMALISING_RANGE`.

    Attributes:
        rest_wave: (M,) Å.
        flux: (M,) their mean spectrum.
        continuum: (M,) their mean continuum.
        size: How many quasars went in.
    """

    rest_wave: np.ndarray
    flux: np.ndarray
    continuum: np.ndarray
    size: int


NOTHING = Stack(REST_WAVE, REST_WAVE * np.nan, REST_WAVE * np.nan, 0)


def stack_quasars(workspace: Workspace, quasars: pd.DataFrame) -> Stack:
    """Stack the reconstructed quasars among some rows, which need only the `KEY` columns."""
    from fiberscope.quasars.continua import continua, regrid  # torch takes seconds to import

    rows = workspace.lookup(quasars)
    rows = rows[rows["FIT_OK"].fillna(False)].sort_values(KEY[:2], ignore_index=True)
    if rows.empty:
        return NOTHING
    parts = [
        to_rest_frame(workspace.load(batch).merged(), batch["QSO_Z"].to_numpy())
        for _, batch in rows.groupby(KEY[:2])
    ]
    flux, ivar = np.concatenate(parts, axis=1)
    decoded = continua(workspace, rows, std=False)
    curves = regrid(decoded.continuum, decoded.rest_wave, REST_WAVE)
    # The continuum sets the scale, as the flux's own mean is noisy in a faint quasar.
    level = _level(curves)
    mean = pd.DataFrame(curves / level).mean().to_numpy()
    return Stack(REST_WAVE, mean_spectrum(flux / level, ivar * level**2), mean, len(rows))


def to_rest_frame(arm: Arm, z: np.ndarray, rest_wave: np.ndarray = REST_WAVE) -> np.ndarray:
    """(2, N, M) the weighted mean flux in each rest-frame pixel, and its inverse variance."""
    observed, wanted = pixel_edges(arm.wave), pixel_edges(rest_wave)
    result = np.zeros((2, len(z), len(rest_wave)))
    for row, redshift in enumerate(z):
        for sums, values in zip(
            result, (arm.flux[row] * arm.ivar[row], arm.ivar[row]), strict=True
        ):
            running = np.r_[0, values.cumsum(dtype="f8")]
            sums[row] = np.diff(np.interp(wanted * (1 + redshift), observed, running))
    np.divide(result[0], result[1], out=result[0], where=result[1] > 0)
    return result


def mean_spectrum(flux: np.ndarray, ivar: np.ndarray) -> np.ndarray:
    """(M,) mean of (N, M) normalised spectra; NaN where under a third have data, as at the ends.

    A mean, since a median hides troughs that each quasar has at a velocity of its own. The
    weights allow for the quasars' own variety, so that the brightest few do not decide it.
    """
    seen = ivar > 0
    weight = np.where(seen, ivar / (1 + ivar * _VARIETY**2), 0)
    total, count = (weight * np.where(seen, flux, 0)).sum(axis=0), seen.sum(axis=0)
    covered = 3 * count >= max(count.max(), 1)
    return np.divide(total, weight.sum(axis=0), out=np.full(len(total), np.nan), where=covered)


def _level(curves: np.ndarray) -> np.ndarray:
    """(N, 1) mean of (N, M) curves over `NORMALISING_RANGE`; NaN unless it is positive."""
    first, last = np.searchsorted(REST_WAVE, NORMALISING_RANGE)
    level = curves[:, first:last].mean(axis=1, keepdims=True)
    return np.where(level > 0, level, np.nan)
