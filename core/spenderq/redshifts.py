"""A redshift at which the model fits, for a spectrum that it does not fit at the catalogue's."""

from functools import lru_cache

import numpy as np
import torch

from fiberscope.spectra import LIGHT_SPEED, Arm
from fiberscope.spenderq.absorption.forest import usual_depth
from fiberscope.spenderq.fit_quality import judge_fit
from fiberscope.spenderq.network import Network
from fiberscope.transitions import LYA

_STEP = 600 / LIGHT_SPEED  # in the log of the wavelength, and of 1 + z
_EDGES = 3500 * np.exp(_STEP * np.arange(551))  # observed Å
_WAVE = np.sqrt(_EDGES[1:] * _EDGES[:-1])
_POWERS = np.log(_WAVE / 6000) ** np.arange(5)[:, None]
_TRIALS = 2
_APART = 6  # steps between them
_CLEARLY = 30.0  # chi-squared by which a trial must beat the catalogue's redshift and the others
_SAME = 1500.0  # km/s


@lru_cache(maxsize=2)
def _templates(network: Network) -> tuple[np.ndarray, np.ndarray]:
    """Trial redshifts (T,), and the mean quasar behind the forest at each, (T, len(_WAVE))."""
    low, high = np.log1p(network.redshifts)
    stretch = np.exp(np.arange(low, high, _STEP))[:, None]
    mean = network.decode(torch.zeros(1, network.code_size, device=network.device))[0].cpu()
    rest = _WAVE / stretch
    flux = np.interp(rest, network.rest_wave, mean) * np.exp(
        -usual_depth(_WAVE, LYA) * (rest < LYA)
    )
    return stretch[:, 0] - 1, (flux / flux.mean(axis=1, keepdims=True)).astype("f4")


def _trials(network: Network, arm: Arm) -> np.ndarray:
    """(N, _TRIALS) the redshifts at which the mean quasar, times a parabola, fits best."""
    z, templates = _templates(network)
    ends = np.searchsorted(arm.wave, _EDGES)
    sums = np.pad(np.cumsum([arm.ivar, arm.ivar * arm.flux], 2, "f8"), [(0, 0), (0, 0), (1, 0)])
    weight, moment = np.diff(sums[..., ends])
    flux = moment / weight.clip(1e-30)
    level = np.abs(moment.sum(axis=1) / weight.sum(axis=1).clip(1e-30))[:, None] + 1e-30
    flux, weight = flux / level, weight * level**2
    weight /= 1 + weight * 0.1**2  # no quasar is the mean one
    moments = ((weight[:, None] * _POWERS).astype("f4") @ templates.T**2).transpose(0, 2, 1)
    pull = (((weight * flux)[:, None] * _POWERS[:3]).astype("f4") @ templates.T).transpose(0, 2, 1)
    normal = moments[..., np.add.outer(range(3), range(3))].astype("f8") + 1e-6 * np.eye(3)
    gain = (pull * np.linalg.solve(normal, pull[..., None])[..., 0]).sum(axis=2)
    best = []
    for _ in range(_TRIALS):
        best.append(gain.argmax(axis=1))
        gain[np.abs(np.arange(len(z)) - best[-1][:, None]) < _APART] = -np.inf
    return z[np.transpose(best)]


def _apart(z: np.ndarray, other: np.ndarray) -> np.ndarray:
    return LIGHT_SPEED * np.abs(np.log1p(z) - np.log1p(other)) > _SAME


@torch.no_grad()
def suggest_redshifts(
    network: Network, arm: Arm, z: np.ndarray, shift: np.ndarray, evidence: np.ndarray
) -> np.ndarray:
    """(N,) a clearly better redshift for each spectrum, or NaN.

    Args:
        network: An ensemble's first.
        arm: The spectra.
        z: (N,) the catalogue's redshifts.
        shift, evidence: (N,) of the fits there: see `Network.shift` and `Quality`.
    """
    # Troughs mislead the mean quasar, so the fit's own shift is tried too.
    trials = np.column_stack([_trials(network, arm), (1 + z) * np.exp(shift / LIGHT_SPEED) - 1])
    if not len(rows := np.flatnonzero(_apart(trials[:, [0, -1]], z[:, None]).any(axis=1))):
        return np.full(len(z), np.nan)  # the mean quasar and the fit agree with the catalogue
    gains, tried = np.full(trials.shape, -np.inf), trials[rows].ravel()
    fit = network.fit(network.prepare(arm.take(rows.repeat(_TRIALS + 1)), tried).to(network.device))
    quality, shift = judge_fit(network, fit), network.shift(fit.code).cpu().numpy()
    gains[rows] = quality.evidence.where(quality.fitted, -torch.inf).view(len(rows), -1).cpu()
    trials[rows] = ((1 + tried) * np.exp(shift / LIGHT_SPEED) - 1).reshape(len(rows), -1)
    best = np.take_along_axis(trials, gains.argmax(axis=1)[:, None], 1)
    distinct = _apart(np.column_stack([trials, z]), best)
    rival = np.where(distinct, np.column_stack([gains, evidence]), 0).max(axis=1).clip(0)
    return np.where(distinct[:, -1] & (gains.max(axis=1) > rival + _CLEARLY), best[:, 0], np.nan)
