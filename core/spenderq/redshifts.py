"""A redshift at which the model fits, for a spectrum that it does not fit at the catalogue's."""

from functools import cache, lru_cache

import numpy as np

from fiberscope.spectra import LIGHT_SPEED, Arm
from fiberscope.spenderq.absorption.forest import usual_depth
from fiberscope.spenderq.fit_quality import judge_fit
from fiberscope.spenderq.network import Network
from fiberscope.transitions import LYA

_STEP = 600 / LIGHT_SPEED  # in the log of the wavelength, and of 1 + z
_EDGES = 3500 * np.exp(_STEP * np.arange(551))  # observed Å
_WAVE = np.sqrt(_EDGES[1:] * _EDGES[:-1])
_SMOOTH = 25  # pixels, 1σ, over which the level between the lines is taken
_TRIALS = 3
_APART = 12  # steps between them
_CLEARLY = 30.0  # chi-squared by which a trial must beat the catalogue's redshift and the others
_WORSE = 0.4  # in reduced chi-squared
_SAME = 1500.0  # km/s


@cache
def _blur() -> np.ndarray:
    apart = np.subtract.outer(*2 * [np.arange(len(_WAVE))]) / _SMOOTH
    return np.exp(-0.5 * apart**2) * (np.abs(apart) < 4)


def _lines(flux: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flux's excess over its own smooth level, with high peaks tamed, and that level."""
    trust = np.sqrt(weight)
    level = (trust * flux) @ _blur() / (trust @ _blur() + 1e-30)
    level = np.maximum(level, 0.1 * np.abs(level).mean(axis=1, keepdims=True) + 1e-30)
    return np.arcsinh(2 * (flux / level - 1)) / 2, level


@lru_cache(maxsize=2)
def _templates(network: Network) -> tuple[np.ndarray, np.ndarray]:
    """Trial redshifts (T,), and the mean quasar's `_lines` at each, (T, len(_WAVE))."""
    low, high = np.log1p(network.redshifts)
    stretch = np.exp(np.arange(low, high, _STEP))[:, None]
    mean = network.decode(np.zeros((1, network.code_size), "f4"))[0]
    rest = _WAVE / stretch
    flux = np.interp(rest, network.rest_wave, mean) * np.exp(
        -usual_depth(_WAVE, LYA) * (rest < LYA)
    )
    return stretch[:, 0] - 1, _lines(flux, np.ones_like(flux))[0]


def _trials(network: Network, arm: Arm) -> np.ndarray:
    """(N, _TRIALS) the redshifts at which the mean quasar's lines, at any height, fit best."""
    z, templates = _templates(network)
    ends = np.searchsorted(arm.wave, _EDGES)
    pixels = np.pad([arm.ivar, arm.ivar * arm.flux], [(0, 0), (0, 0), (0, 1)])
    weight, moment = np.add.reduceat(pixels, ends, 2)[..., :-1].astype("f8") * (np.diff(ends) > 0)
    excess, level = _lines(moment / weight.clip(1e-30), weight)
    weight = weight * level**2
    weight /= 1 + weight * 0.1**2  # no quasar is the mean one
    gain = (weight * excess) @ templates.T / np.sqrt(weight @ templates.T**2 + 1e-30)
    best = []
    for _ in range(_TRIALS):
        best.append(gain.argmax(axis=1))
        gain[np.abs(np.arange(len(z)) - best[-1][:, None]) < _APART] = -np.inf
    return z[np.transpose(best)]


def _apart(z: np.ndarray, other: np.ndarray) -> np.ndarray:
    return LIGHT_SPEED * np.abs(np.log1p(z) - np.log1p(other)) > _SAME


def suggest_redshifts(
    network: Network,
    arm: Arm,
    z: np.ndarray,
    shift: np.ndarray,
    evidence: np.ndarray,
    chi2: np.ndarray,
) -> np.ndarray:
    """(N,) a clearly better redshift for each spectrum, or NaN.

    Args:
        network: An ensemble's first.
        arm: The spectra.
        z: (N,) the catalogue's redshifts.
        shift, evidence, chi2: (N,) of the fits there: see `Network.shift` and `Quality`.
    """
    # Troughs mislead the mean quasar, so the fit's own shift is tried too.
    trials = np.column_stack([_trials(network, arm), (1 + z) * np.exp(shift / LIGHT_SPEED) - 1])
    if not len(rows := np.flatnonzero(_apart(trials[:, [0, -1]], z[:, None]).any(axis=1))):
        return np.full(len(z), np.nan)  # the mean quasar and the fit agree with the catalogue
    gains, tried = np.full(trials.shape, -np.inf), trials[rows].ravel()
    fit = network.fit(network.prepare(arm.take(rows.repeat(_TRIALS + 1)), tried))
    quality, shift = judge_fit(fit), network.shift(fit.code)
    gains[rows] = np.where(quality.fitted, quality.evidence, -np.inf).reshape(len(rows), -1)
    trials[rows] = ((1 + tried) * np.exp(shift / LIGHT_SPEED) - 1).reshape(len(rows), -1)
    # At a lower redshift more of the spectrum counts as evidence, Lyα above all. So of two fits,
    # one with a clearly worse chi-squared is out, whatever its evidence.
    misfits, evidence = np.full(trials.shape, np.inf), evidence.copy()
    misfits[rows] = np.where(quality.fitted, quality.chi2, np.inf).reshape(len(rows), -1)
    limit = misfits.min(axis=1) + _WORSE
    gains[misfits > limit[:, None]], evidence[chi2 > limit] = -np.inf, 0
    best = np.take_along_axis(trials, gains.argmax(axis=1)[:, None], 1)
    distinct = _apart(np.column_stack([trials, z]), best)
    rival = np.where(distinct, np.column_stack([gains, evidence]), 0).max(axis=1).clip(0)
    return np.where(distinct[:, -1] & (gains.max(axis=1) > rival + _CLEARLY), best[:, 0], np.nan)
