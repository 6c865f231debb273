"""The one inference path: from spectra to a few numbers each, and from those to continua."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fiberscope.errors import InputError
from fiberscope.spectra import Arm, Spectra
from fiberscope.spenderq.absorption.outflows import against_damped, clear_of_outflows
from fiberscope.spenderq.fit_quality import judge
from fiberscope.spenderq.model import Model
from fiberscope.spenderq.network import LATENTS, Fit, Network
from fiberscope.spenderq.rest_frame import to_observed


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
        continuum = to_observed(self.rest_wave, self.continuum, self.z, wave)
        if self.std is None:
            return continuum, None
        return continuum, to_observed(self.rest_wave, self.std, self.z, wave)


def describe(network: Network, fit: Fit) -> dict[str, Tensor]:
    """What one network's codes say of the spectra, by column."""
    inputs, code, outflows, distance = fit
    residuals = network.residuals(inputs, code)
    chi2, fitted = judge(residuals, clear_of_outflows(outflows), distance)
    outflows = against_damped(outflows, residuals)
    return {
        "LATENT": network.latents(code, outflows.strength()),
        "BAL_PROBABILITY": outflows.probability(),
        "FIT_OK": fitted,
        "FIT_CHI2": chi2,
    }


def _fit(model: Model, arm: Arm, z: np.ndarray) -> dict[str, np.ndarray]:
    lead, *others = model.members
    inputs, code, *_ = fit = lead.fit(lead.prepare(arm, z).to(lead.device))
    scale = torch.where(inputs.weight.any(dim=1), inputs.scale, torch.nan)
    state = [scale[:, None], lead.spread(inputs, code), code, *(m.encode(inputs) for m in others)]
    columns = describe(lead, fit) | {"FIT_STATE": torch.cat(state, dim=1)}
    return {name: value.cpu().numpy() for name, value in columns.items()}


def _snr(arm: Arm, z: np.ndarray) -> np.ndarray:
    """The median S/N of a good pixel at rest 1600-1800 Å."""
    snr = np.full(len(z), np.nan)
    for row, (first, last) in enumerate(np.searchsorted(arm.wave, np.outer(1 + z, [1600, 1800]))):
        ivar = arm.ivar[row, first:last].astype("f8")
        if (pixels := np.sort((arm.flux[row, first:last] * np.sqrt(ivar))[ivar > 0])).size:
            snr[row] = pixels[len(pixels) // 2]
    return snr


@torch.no_grad()
def reconstruct(model: Model, spectra: Spectra) -> pd.DataFrame:
    """Fit every spectrum as a quasar at the redshift `Z` of its row in `spectra.targets`.

    Returns:
        A row for each spectrum, with the columns:

        - LATENT: 10 floats.
        - LATENT_OUTLIER: their Mahalanobis distance from those of the clearest training quasars;
          NaN with a published checkpoint.
        - BAL_PROBABILITY.
        - FIT_OK: False where the model does not describe the spectrum.
        - FIT_CHI2: the reduced chi-squared redward of Lyα.
        - QSO_SNR: per pixel, at rest 1600-1800 Å.
        - FIT_STATE and QSO_Z: what `decode` needs.
    """
    z = spectra.targets["Z"].to_numpy("f8", na_value=np.nan)
    if not (z > 0).all():
        raise InputError("every spectrum needs a positive redshift Z to be reconstructed")
    parts, chunk = [], model.members[0].chunk
    for first in range(0, len(z), chunk):
        rows = slice(first, first + chunk)
        arm = spectra.take(rows).merged()
        parts.append(_fit(model, arm, z[rows]) | {"QSO_SNR": _snr(arm, z[rows])})
    if not parts:
        names = "LATENT BAL_PROBABILITY FIT_OK FIT_CHI2 FIT_STATE QSO_SNR LATENT_OUTLIER QSO_Z"
        return pd.DataFrame(columns=names.split())
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    columns |= {"LATENT_OUTLIER": _outlier_score(model, columns["LATENT"]), "QSO_Z": z}
    return pd.DataFrame({name: list(v) if v.ndim > 1 else v for name, v in columns.items()})


def _outlier_score(model: Model, latent: np.ndarray) -> np.ndarray:
    if model.latent_mean is None or model.latent_covariance is None:
        return np.full(len(latent), np.nan, "f4")
    root = np.linalg.cholesky(model.latent_covariance)
    offset = (latent - model.latent_mean).reshape(-1, LATENTS)
    return np.linalg.norm(np.linalg.solve(root, offset.T), axis=0).astype("f4")


@torch.no_grad()
def decode(model: Model, rows: pd.DataFrame, std: bool = True) -> Continua:
    """The continua of rows that `reconstruct` gave with the same model.

    Args:
        model: The ensemble, whose mean is the continuum.
        rows: With FIT_STATE and QSO_Z.
        std: Whether to work out the uncertainty too.
    """
    lead = model.members[0]
    sizes = [1, lead.spread_size] + [lead.code_size] * len(model.members)
    if any(np.size(state) != sum(sizes) for state in rows["FIT_STATE"]):
        raise InputError("these spectra were not reconstructed by this model: scan them again")
    states = np.array(rows["FIT_STATE"].tolist(), "f4").reshape(len(rows), sum(sizes))
    continuum = np.empty((len(rows), len(lead.rest_wave)), "f4")
    deviation = np.empty_like(continuum) if std else None
    for first in range(0, len(rows), lead.chunk):
        here = slice(first, first + lead.chunk)
        scale, spread, *codes = torch.from_numpy(states[here]).to(lead.device).split(sizes, dim=1)
        each = torch.stack([m.decode(code) for m, code in zip(model.members, codes, strict=True)])
        mean = each.mean(dim=0)
        continuum[here] = (scale * mean).cpu().numpy()
        if deviation is not None:
            variance = lead.variance(codes[0], spread) + (each - mean).square_().mean(dim=0)
            deviation[here] = (scale * variance.sqrt()).cpu().numpy()
    return Continua(lead.rest_wave, continuum, deviation, rows["QSO_Z"].to_numpy("f8"))
