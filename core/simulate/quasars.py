"""Mock quasars with known continua and absorbers."""

from typing import NamedTuple

import numpy as np

from fiberscope.simulate import quasar_absorption as absorption
from fiberscope.simulate.quasar_emission import REST, disk, emission_lines
from fiberscope.simulate.quasar_templates import Templates


class QuasarTruth(NamedTuple):
    """The answers for N quasars on n pixels.

    Attributes:
        continuum: (N, n) the flux before any absorption.
        bal_width: (N,) km/s of C IV absorbed by more than a tenth; 0 unless a BAL.
        log_column: (N,) log N(H I) of the thickest system; 20.3 or more is a DLA, 0 is none.
        absorbers: For each doublet, the quasar's row, the species, the redshift and the rest
            equivalent width (Å) of the first line.
    """

    continuum: np.ndarray
    bal_width: np.ndarray
    log_column: np.ndarray
    absorbers: list[tuple[int, str, float, float]]


def quasar_flux(
    wave: np.ndarray,
    z: np.ndarray,
    rng: np.random.Generator,
    *,
    bal_fraction: float = 0.15,
    opacity: float = 1.0,
    templates: Templates | None = None,
) -> tuple[np.ndarray, QuasarTruth]:
    """Noiseless quasars, each about 1 at rest 1700 Å.

    Args:
        wave: (n,) observed Å.
        z: (N,) redshifts between 0.3 and 4.5.
        rng: The source of every draw.
        bal_fraction: The chance that a quasar has broad absorption lines.
        opacity: Scales the forest's effective optical depth.
        templates: Published shapes to mix in; the quasars are wholly analytic without them.

    Returns:
        The flux (N, n), float32, and the answers.
    """
    flux = np.empty((len(z), len(wave)), "f4")
    truth = QuasarTruth(np.empty_like(flux), np.zeros(len(z)), np.zeros(len(z)), [])
    for row, redshift in enumerate(z):
        emitted = disk(rng) * (1 + emission_lines(rng))
        if templates is not None:
            emitted = templates.vary(emitted, rng)
        rest = wave / (1 + redshift)
        truth.continuum[row] = np.interp(rest, REST, emitted)

        transmission, found = absorption.doublets(wave, redshift, rng)
        truth.absorbers.extend((row, *each) for each in found)
        if rest[0] < 1300:
            thick, truth.log_column[row] = absorption.thick_systems(wave, redshift, rng)
            transmission *= thick * absorption.forest(wave, redshift, rng, opacity)
        if rng.random() < bal_fraction:
            troughs, truth.bal_width[row] = absorption.outflow(rest, rng)
            transmission *= troughs
        flux[row] = truth.continuum[row] * transmission
    return flux, truth
