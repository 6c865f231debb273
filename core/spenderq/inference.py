"""The one inference path: from spectra to a few numbers each, and from those to continua."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from fiberscope import units
from fiberscope.errors import InputError
from fiberscope.spectra import Arm, Spectra
from fiberscope.spenderq.absorption.bal_types import describe_bals
from fiberscope.spenderq.absorption.false_troughs import against_damped, against_faults
from fiberscope.spenderq.fit_quality import Quality, judge_fit
from fiberscope.spenderq.inputs import Residuals
from fiberscope.spenderq.model import Model
from fiberscope.spenderq.network import Fit, Network
from fiberscope.spenderq.rest_frame import WAVE, to_observed

Columns = dict[str, Any]  # each an array or a list, with a row for each spectrum


@dataclass(frozen=True)
class Continua:
    """Unabsorbed quasar spectra in the input's flux units, at `rest_wave` · (1 + `z`).

    Attributes:
        rest_wave: (M,) Å, increasing, not evenly spaced.
        continuum: (N, M); NaN for a spectrum with no good pixel.
        std: (N, M) its standard deviation, from the spectrum's noise and the ensemble's spread.
        z: (N,).
    """

    rest_wave: np.ndarray
    continuum: np.ndarray
    std: np.ndarray | None
    z: np.ndarray

    def observed(self, wave: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The continuum and its `std`, each (N, len(wave)), at observed Å; NaN out of range."""
        wave = units.angstroms(np.asarray(wave), str(getattr(wave, "unit", None) or ""), "wave")
        continuum = to_observed(self.rest_wave, self.continuum, self.z, wave)
        if self.std is None:
            return continuum, None
        return continuum, to_observed(self.rest_wave, self.std, self.z, wave)


@lru_cache(maxsize=2)
def _usual(network: Network) -> np.ndarray:
    """On `WAVE`, the continuum of a code of zeros, then those with one number at 1."""
    continua = network.decode(np.eye(network.code_size + 1, network.code_size, -1, dtype="f4"))
    return np.array([np.interp(WAVE, network.rest_wave, each) for each in continua]).clip(1e-3)


def _judged(network: Network, fit: Fit, joins: np.ndarray) -> tuple[Fit, Quality]:
    """Weigh what else could have made the troughs, before anything is concluded from them."""
    quality, found = judge_fit(fit), fit.outflows
    if not (found.log_odds > 0).any():
        return fit, quality
    outflows = against_faults(found, fit.residuals, _usual(network), joins)
    # That test is rougher than the search, so it does not rank the sound spectra that pass it.
    sound = outflows.certain() & quality.fitted
    outflows.log_odds[sound] = found.log_odds[sound]
    # A dip that is no trough counts against the fit.
    if (false := ((found.log_odds > 0) & (outflows.log_odds <= 0))[:, None]).any():
        outflows = outflows._replace(inside=found.inside * ~false, depth=found.depth * ~false)
        parts = (np.where(false, *pair) for pair in zip(fit.residuals, fit.remaining, strict=True))
        fit = fit._replace(outflows=outflows, remaining=Residuals(*parts))
        quality = judge_fit(fit)
    outflows = against_damped(outflows, fit.residuals)
    state = fit.bal_state * outflows.certain()[:, None]
    return fit._replace(outflows=outflows, bal_state=state), quality


def _fit(model: Model, arm: Arm, z: np.ndarray, joins: np.ndarray) -> Columns:
    lead, *others = model.members
    fit, quality = _judged(lead, lead.fit(lead.prepare(arm, z)), joins / (1 + z[:, None]))
    inputs, code = fit.inputs, fit.code
    scale = np.where(inputs.weight.any(axis=1), inputs.scale, np.nan)
    spread, codes = lead.spread(inputs, code), [code, *(m.encode(inputs) for m in others)]
    latent, bal_state = lead.latents(fit), np.full(len(z), None)
    for row in np.flatnonzero(fit.bal_state.any(axis=1)):
        bal_state[row] = fit.bal_state[row].copy()
    return describe_bals(fit.residuals, fit.outflows) | {
        "LATENT": latent,
        "LATENT_OUTLIER": _outlier_score(model, latent),
        "BAL_PROBABILITY": fit.outflows.probability(),
        "BAL_STATE": bal_state,
        "FIT_OK": quality.fitted,
        "FIT_CHI2": quality.chi2,
        "FIT_EVIDENCE": quality.evidence,
        "FIT_SHIFT": lead.shift(code),
        "FIT_STATE": np.column_stack([scale, spread, *codes]).astype("f4"),
        "QSO_SNR": _snr(arm, z),
        "QSO_Z": z,
    }


def _snr(arm: Arm, z: np.ndarray) -> np.ndarray:
    """The median S/N of a good pixel at rest 1600-1800 Å, or in the 200 Å nearest to that."""
    snr = np.full(len(z), np.nan)
    start = np.clip(1600 * (1 + z), arm.wave[0], arm.wave[-1] - 200 * (1 + z))
    ends = np.searchsorted(arm.wave, [start, start + 200 * (1 + z)])
    for row, (first, last) in enumerate(ends.T.tolist()):
        ivar = arm.ivar[row, first:last]
        if (pixels := (arm.flux[row, first:last] * np.sqrt(ivar))[ivar > 0]).size:
            pixels.partition(len(pixels) // 2)
            snr[row] = pixels[len(pixels) // 2]
    return snr


def reconstruct(model: Model, spectra: Spectra) -> pd.DataFrame:
    """Fit every spectrum as a quasar at the redshift `Z` of its row in `spectra.targets`.

    Returns:
        A row for each spectrum, with the columns:

        - LATENT: floats, among which a short distance means alike.
        - LATENT_OUTLIER: their Mahalanobis distance from those of the clearest training quasars;
          NaN with a published checkpoint.
        - BAL_PROBABILITY, and the columns of `describe_bals`.
        - FIT_OK: False where the model does not describe the spectrum.
        - FIT_CHI2: the reduced chi-squared redward of Lyα.
        - FIT_EVIDENCE and FIT_SHIFT: see `Quality` and `Network.shift`.
        - QSO_SNR: per pixel, at rest 1600-1800 Å.
        - FIT_STATE, BAL_STATE and QSO_Z: what `decode` needs.
    """
    return as_frame(fit_columns(model, spectra))


def as_frame(columns: Columns) -> pd.DataFrame:
    return pd.DataFrame(
        {name: list(v) if getattr(v, "ndim", 1) > 1 else v for name, v in columns.items()}
    )


def fit_columns(model: Model, spectra: Spectra, merged: Arm | None = None) -> Columns:
    """`reconstruct`, as arrays. A caller that has `merged` the arms can spare it that."""
    z = np.full(len(spectra), np.nan)
    if "Z" in spectra.targets:
        z = spectra.targets["Z"].to_numpy("f8", na_value=np.nan)
    low, high = model.members[0].redshifts
    if len(outside := z[~((low <= z) & (z <= high))]):
        raise InputError(
            f"This model needs a redshift Z between {low} and {high} for every spectrum, and "
            f"{'one has none' if np.isnan(outside[0]) else f'one is at {outside[0]:g}'}"
        )
    bands = pairwise(spectra.instrument.arms.values())
    joins = np.array([(blue.wave[1] + red.wave[0]) / 2 for blue, red in bands])
    parts, chunk = [], model.members[0].chunk
    for first in range(0, len(z), chunk):
        rows = slice(first, first + chunk)
        arm = merged.take(rows) if merged else spectra.take(rows).merged()
        with np.errstate(over="ignore"):
            parts.append(_fit(model, arm, z[rows], joins))
    if not parts:
        names = "LATENT BAL_PROBABILITY FIT_OK FIT_CHI2 FIT_STATE QSO_SNR LATENT_OUTLIER QSO_Z"
        return {name: [] for name in names.split()}
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _outlier_score(model: Model, latent: np.ndarray) -> np.ndarray:
    if model.latent_mean is None:
        return np.full(len(latent), np.nan, "f4")
    return np.linalg.norm((latent - model.latent_mean) @ model.whitening, axis=1).astype("f4")


def decode_chunks(
    model: Model, states: np.ndarray, errors: bool, at: slice | np.ndarray = slice(None)
) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """From FIT_STATEs (N, size), the continua (n, M) in the bins `at`, by chunks.

    If `errors`, with their independent errors (n, k, M): the members' differences from their
    mean, and the first one's own.
    """
    lead, count = model.members[0], len(model.members)
    for first in range(0, max(len(states), 1), lead.chunk):
        scale, spread, codes = np.hsplit(
            states[first : first + lead.chunk], [1, 1 + lead.spread_size]
        )
        own = np.hsplit(codes, count)
        each = [member.decode(code, at) for member, code in zip(model.members, own, strict=True)]
        mean, modes = sum(each[1:], each[0]) / count, None
        if errors:
            apart = (np.stack(each, axis=1) - mean[:, None]) * count**-0.5
            modes = np.concatenate([apart, lead.modes(own[0], spread, at)], axis=1)
            modes *= scale[..., None]
        yield scale * mean, modes


def decode(model: Model, rows: pd.DataFrame, std: bool = True) -> Continua:
    """The continua of rows that `reconstruct` gave with the same model.

    Args:
        model: The ensemble, whose mean is the continuum.
        rows: With FIT_STATE and QSO_Z.
        std: Whether to work out the uncertainty too.
    """
    lead, continua, deviations = model.members[0], [], []
    size = 1 + lead.spread_size + lead.code_size * len(model.members)
    states = rows["FIT_STATE"].tolist()
    if any(np.size(state) != size for state in states):
        raise InputError("these spectra were not reconstructed by this model: scan them again")
    for continuum, modes in decode_chunks(model, np.array(states, "f4").reshape(-1, size), std):
        continua.append(continuum)
        if modes is not None:
            variance = np.einsum("nkm,nkm->nm", modes, modes) + (lead.floor() * continuum) ** 2
            deviations.append(np.sqrt(variance))
    z = rows["QSO_Z"].to_numpy("f8")
    return Continua(lead.rest_wave, np.vstack(continua), np.vstack(deviations) if std else None, z)
