"""All that is measured of a quasar: its fit, then what absorbs its continuum, pixel by pixel."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from fiberscope.spectra import Arm, Spectra
from fiberscope.spenderq.absorption.damped_systems import damped_transmission, find_damped
from fiberscope.spenderq.absorption.doublets import find_doublets
from fiberscope.spenderq.absorption.forest import cut_forests
from fiberscope.spenderq.absorption.trough_masks import in_troughs
from fiberscope.spenderq.absorption.troughs import measure_troughs
from fiberscope.spenderq.emission import Emission
from fiberscope.spenderq.inference import decode, decode_chunks, reconstruct
from fiberscope.spenderq.model import Model
from fiberscope.spenderq.redshifts import suggest_redshifts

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
        state = torch.tensor(np.array([row["BAL_STATE"]], "f4"), device=lead.device)
        through = lead.bal_transmission(state)[0].cpu()
        found.bal[:] = np.interp(wave / (1 + row["QSO_Z"]), lead.rest_wave, through, 1, 1)
    for system in row["DLAS"] if np.ndim(row["DLAS"]) else []:
        if system["probability"] > 0.5:
            found.damped[:] *= damped_transmission(wave, system["z"], system["nhi"])
    return found


def measure(model: Model, quasars: Spectra) -> pd.DataFrame:
    """`reconstruct`'s columns, and all the others that a scan stores."""
    arm = quasars.merged()
    fits = reconstruct(model, Spectra({"merged": arm}, quasars.targets))
    continuum = decode(model, fits, std=False).observed(arm.wave)[0]
    z = fits["QSO_Z"].to_numpy()
    indices = measure_troughs(arm.wave, arm.flux, arm.ivar, continuum, z)
    # Noise can break a trough into runs of pixels too short to count. That is no measurement of 0.
    indices.loc[(fits["BAL_LINE"] == "CIV") & ~(indices["AI"] > 0), ["BI", "AI"]] = np.nan

    # A trough's ripples would pass for doublets, and its Lyα and N V for damped systems.
    clear = arm.ivar.copy()
    for bal in fits.loc[fits["OUTFLOWS"].notna(), ["QSO_Z", "OUTFLOWS", "BAL_TYPE"]].itertuples():
        clear[bal.Index, in_troughs(arm.wave, *bal[1:])] = 0
    doublets = find_doublets(arm.wave, arm.flux, clear, continuum, z)
    clear[~fits["FIT_OK"]] = 0  # any dip would do, under a continuum that is wrong
    return fits.join([indices, _lines(model, fits, arm)]).assign(
        Z_SUGGESTED=_suggestions(model, fits, arm),
        ABSORBERS=doublets,
        DLAS=find_damped(arm.wave, arm.flux, clear, continuum, z),
        TRANSMISSION=cut_forests(arm, continuum, z).mean(),
    )


def _lines(model: Model, fits: pd.DataFrame, arm: Arm) -> pd.DataFrame:
    lead, good = model.members[0], arm.ivar > 0
    emission = Emission(lead.rest_wave)
    continuum, modes = map(
        np.concatenate, zip(*decode_chunks(model, fits, True, emission.at), strict=True)
    )
    observed = np.column_stack([arm.wave[good.argmax(1)], arm.wave[::-1][good[:, ::-1].argmax(1)]])
    floor, z = lead.floor()[emission.at], fits["QSO_Z"].to_numpy()
    return pd.DataFrame(emission.measure(continuum, modes, floor, z, observed)).where(
        fits["FIT_OK"]
    )


def _suggestions(model: Model, fits: pd.DataFrame, arm: Arm) -> np.ndarray:
    z, shift, evidence = fits[["QSO_Z", "FIT_SHIFT", "FIT_EVIDENCE"]].to_numpy(copy=True).T
    # A trough that reaches far redward of its line refutes the redshift, however good the fit.
    slowest = np.array([troughs[0]["v_min"] if troughs else 0 for troughs in fits["OUTFLOWS"]])
    refuted = slowest < _REDDEST_TROUGH
    shift[refuted], evidence[refuted] = 1000 - slowest[refuted], 0
    poor = ~fits["FIT_OK"] | (fits["FIT_CHI2"] > _POOR)
    doubtful = (poor | (np.abs(shift) > _DOUBTFUL)) & fits["QSO_SNR"].notna()
    suggested = np.full(len(fits), np.nan)
    if len(at := np.flatnonzero(doubtful)):
        given = z[at], shift[at], evidence[at], fits["FIT_CHI2"].to_numpy()[at]
        suggested[at] = suggest_redshifts(model.members[0], arm.take(at), *given)
    return suggested
