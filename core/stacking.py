"""Stacks of quasar spectra in the rest frame."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fiberscope.smoothing import pixel_edges
from fiberscope.spectra import KEY, Arm
from fiberscope.workspace import Workspace

REST_WAVE = np.arange(1000.0, 2900.0, 1.0)
NORMALISING_RANGE = 1680.0, 1800.0  # rest Å: free of strong lines and of C IV troughs


class Stack(NamedTuple):
    """What some quasars look like together. Each is scaled to 1 over `NORMALISING_RANGE`.

    Attributes:
        rest_wave: (M,) Å.
        flux: (M,) their median spectrum.
        continuum: (M,) their mean continuum.
        size: How many quasars went in.
    """

    rest_wave: np.ndarray
    flux: np.ndarray
    continuum: np.ndarray
    size: int


def stack_quasars(workspace: Workspace, quasars: pd.DataFrame) -> Stack:
    """Stack the reconstructed quasars among some rows, which need only the `KEY` columns."""
    from fiberscope.quasars import continua  # torch takes seconds to import

    rows = workspace.lookup(quasars)
    rows = rows[rows["FIT_OK"].fillna(False)].sort_values(KEY[:2], ignore_index=True)
    if rows.empty:
        nothing = np.full(len(REST_WAVE), np.nan)
        return Stack(REST_WAVE, nothing, nothing, 0)
    flux = np.concatenate(
        [
            to_rest_frame(workspace.load(batch).merged(), batch["QSO_Z"].to_numpy())
            for _, batch in rows.groupby(KEY[:2])
        ]
    )
    decoded = continua(workspace, rows)
    curves = np.array(
        [np.interp(REST_WAVE, decoded.rest_wave, c, np.nan, np.nan) for c in decoded.continuum]
    )
    # The continuum sets the scale, as the flux's own mean is noisy in a faint quasar.
    level = _level(curves)
    mean = pd.DataFrame(curves / level).mean().to_numpy()
    return Stack(REST_WAVE, median_spectrum(flux / level), mean, len(rows))


def to_rest_frame(arm: Arm, z: np.ndarray, rest_wave: np.ndarray = REST_WAVE) -> np.ndarray:
    """(N, M) inverse-variance weighted mean flux in each rest-frame pixel; NaN where unseen."""
    observed, wanted = pixel_edges(arm.wave), pixel_edges(rest_wave)
    result = np.full((len(z), len(rest_wave)), np.nan, "f4")
    for out, flux, ivar, redshift in zip(result, arm.flux, arm.ivar, z, strict=True):
        total, weight = (
            np.diff(
                np.interp(wanted * (1 + redshift), observed, np.r_[0, values.cumsum(dtype="f8")])
            )
            for values in (flux * ivar, ivar)
        )
        np.divide(total, weight, out=out, where=weight > 0, casting="same_kind")
    return result


def median_spectrum(values: np.ndarray) -> np.ndarray:
    """(M,) median of (N, M) spectra. NaN where under a third of them have data, as at the ends."""
    ordered = np.sort(values, axis=0)  # NaN sorts last
    count = np.isfinite(ordered).sum(axis=0)
    middle = np.take_along_axis(ordered, np.array([(count - 1) // 2, count // 2]), axis=0)
    return np.where(3 * count >= count.max(), middle.mean(axis=0), np.nan)


def _level(curves: np.ndarray) -> np.ndarray:
    """(N, 1) mean of (N, M) curves over `NORMALISING_RANGE`; NaN unless it is positive."""
    first, last = np.searchsorted(REST_WAVE, NORMALISING_RANGE)
    level = curves[:, first:last].mean(axis=1, keepdims=True)
    return np.where(level > 0, level, np.nan)
