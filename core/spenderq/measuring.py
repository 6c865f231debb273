"""All that is measured of a quasar: its fit, then what absorbs its continuum, pixel by pixel."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fiberscope.spectra import Arm, Spectra
from fiberscope.spenderq.absorption.damped_systems import damped_transmission, find_damped
from fiberscope.spenderq.absorption.doublets import find_doublets
from fiberscope.spenderq.absorption.forest import mean_transmission
from fiberscope.spenderq.absorption.trough_masks import in_troughs, listed
from fiberscope.spenderq.absorption.troughs import measure_troughs
from fiberscope.spenderq.emission import Emission
from fiberscope.spenderq.inference import Columns, as_frame, decode_chunks, fit_columns
from fiberscope.spenderq.model import Model
from fiberscope.spenderq.network import Network
from fiberscope.spenderq.redshifts import suggest_redshifts
from fiberscope.spenderq.rest_frame import to_observed

_DOUBTFUL = 2000.0  # km/s between a fit's lines and the given redshift
_POOR = 2.0  # FIT_CHI2
_REDDEST_TROUGH = -3000.0  # km/s: the end of the search


class Absorption(NamedTuple):
    """(n,) the share of a continuum that gets past its outflow, and its likely damped systems."""

    bal: np.ndarray
    damped: np.ndarray


def absorption_of(model: Model, row: Mapping[str, Any], wave: np.ndarray) -> Absorption:
    """From one of `measure`'s rows, at observed `wave`."""
    lead, found = model.members[0], Absorption(np.ones(len(wave)), np.ones(len(wave)))
    if np.ndim(row["BAL_STATE"]):
        through = lead.bal_transmission(np.array([row["BAL_STATE"]], "f4"))[0]
        found.bal[:] = np.interp(wave / (1 + row["QSO_Z"]), lead.rest_wave, through, 1, 1)
    for system in listed(row["DLAS"]):
        if system["probability"] > 0.5:
            found.damped[:] *= damped_transmission(wave, system["z"], system["nhi"])
    return found


def measure(model: Model, quasars: Spectra) -> pd.DataFrame:
    """`reconstruct`'s columns, and all the others that a scan stores."""
    return as_frame(measure_columns(model, quasars))


def measure_columns(model: Model, quasars: Spectra) -> Columns:
    """`measure`, as arrays."""
    arm = quasars.merged()
    fits = fit_columns(model, quasars, arm)
    z, fitted = fits["QSO_Z"], fits["FIT_OK"]
    at_rest = np.vstack([each for each, _ in decode_chunks(model, fits["FIT_STATE"], False)])
    continuum = to_observed(model.members[0].rest_wave, at_rest, z, arm.wave)
    indices = measure_troughs(arm.wave, arm.flux, arm.ivar, continuum, z)
    # Noise can break a trough into runs of pixels too short to count. That is no measurement of 0.
    broken = (fits["BAL_LINE"] == "CIV") & ~(indices["AI"] > 0)
    indices["BI"][broken] = indices["AI"][broken] = np.nan

    # A trough's ripples would pass for doublets, and its Lyα and N V for damped systems.
    clear = arm.ivar.copy()
    for row, troughs in enumerate(fits["OUTFLOWS"]):
        if troughs:
            clear[row, in_troughs(arm.wave, z[row], troughs, fits["BAL_TYPE"][row])] = 0
    doublets = find_doublets(arm.wave, arm.flux, clear, continuum, z)
    clear[~fitted] = 0  # any dip would do, under a continuum that is wrong
    more = {
        "Z_SUGGESTED": _suggestions(model, fits, arm),
        "ABSORBERS": np.fromiter(doublets, object),
        "DLAS": np.fromiter(find_damped(arm.wave, arm.flux, clear, continuum, z), object),
        "TRANSMISSION": mean_transmission(arm, continuum, z),
    }
    return fits | indices | _lines(model, fits, arm) | more


@lru_cache(maxsize=2)
def _emission(network: Network) -> Emission:
    return Emission(network.rest_wave)


def _lines(model: Model, fits: Columns, arm: Arm) -> Columns:
    emission, good = _emission(model.members[0]), arm.ivar > 0
    chunks = decode_chunks(model, fits["FIT_STATE"], True, emission.at)
    continuum, modes = map(np.concatenate, zip(*chunks, strict=True))
    ends = good.argmax(axis=1), [row.tobytes().rfind(1) for row in good]
    floor = model.members[0].floor()[emission.at]
    found = emission.measure(continuum, modes, floor, fits["QSO_Z"], arm.wave[np.transpose(ends)])
    return {name: np.where(fits["FIT_OK"], values, np.nan) for name, values in found.items()}


def _suggestions(model: Model, fits: Columns, arm: Arm) -> np.ndarray:
    # A trough that reaches far redward of its line refutes the redshift, however good the fit.
    slowest = np.array([troughs[0]["v_min"] if troughs else 0 for troughs in fits["OUTFLOWS"]])
    refuted, chi2 = slowest < _REDDEST_TROUGH, fits["FIT_CHI2"]
    shift = np.where(refuted, 1000 - slowest, fits["FIT_SHIFT"])
    evidence = np.where(refuted, 0, fits["FIT_EVIDENCE"])
    doubtful = ~fits["FIT_OK"] | (chi2 > _POOR) | (np.abs(shift) > _DOUBTFUL)
    suggested = np.full(len(shift), np.nan)
    if len(at := np.flatnonzero(doubtful & np.isfinite(fits["QSO_SNR"]))):
        given = fits["QSO_Z"][at], shift[at], evidence[at], chi2[at]
        suggested[at] = suggest_redshifts(model.members[0], arm.take(at), *given)
    return suggested
