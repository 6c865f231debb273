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
        bal_type: (N,) one of `BAL_TYPES`, or empty.
        bal_speed, bal_ew: (N,) km/s, the C IV troughs' mean speed and equivalent width.
        log_column: (N,) log N(H I) of the thickest system; 20.3 or more is a DLA, 0 is none.
        absorbers: For each doublet, the quasar's row, the species, the redshift and the rest
            equivalent width (Å) of the first line.
        damped: For each system with a log N(H I) above 19, the quasar's row, its redshift and that.
    """

    continuum: np.ndarray
    bal_width: np.ndarray
    bal_type: np.ndarray
    bal_speed: np.ndarray
    bal_ew: np.ndarray
    log_column: np.ndarray
    absorbers: list[tuple[int, str, float, float]]
    damped: list[tuple[int, float, float]]


def quasar_flux(
    wave: np.ndarray,
    z: np.ndarray,
    rng: np.random.Generator,
    *,
    bal_fraction: float = 0.15,
    opacity: float = 1.0,
    templates: Templates | None = None,
) -> tuple[np.ndarray, QuasarTruth]:
    """Noiseless quasars, each about 1 at rest 1700 Å; or 0.6, if drawn to a hand-fitted shape.

    Args:
        wave: (n,) observed Å.
        z: (N,) redshifts between 0.3 and 5.
        rng: The source of every draw.
        bal_fraction: The chance that a quasar has broad absorption lines.
        opacity: Scales the forest's effective optical depth.
        templates: Published shapes to mix in; the quasars are wholly analytic without them.

    Returns:
        The flux (N, n), float32, and the answers.
    """
    flux = np.empty((len(z), len(wave)), "f4")
    kinds = rng.choice(list(absorption.BAL_TYPES), len(z), p=list(absorption.BAL_TYPES.values()))
    kinds[rng.random(len(z)) >= bal_fraction] = ""
    span, speed, ew, column = np.zeros((4, len(z)))
    truth = QuasarTruth(np.empty_like(flux), span, kinds, speed, ew, column, [], [])
    for row, (redshift, kind) in enumerate(zip(z, kinds, strict=True)):
        emitted = disk(rng, dusty="LoBAL" in kind) * (1 + emission_lines(rng))
        if templates is not None:
            emitted = templates.vary(emitted, rng)
        rest = wave / (1 + redshift)
        truth.continuum[row] = np.interp(rest, REST, emitted)

        transmission, found = absorption.doublets(wave, redshift, rng)
        truth.absorbers.extend((row, *each) for each in found)
        if rest[0] < 1300:
            thick, systems = absorption.thick_systems(wave, redshift, rng)
            column[row] = max((each[1] for each in systems), default=0)
            truth.damped.extend((row, *each) for each in systems if each[1] > 19)
            transmission *= thick * absorption.forest(wave, redshift, rng, opacity)
        if kind:
            troughs, (span[row], speed[row], ew[row]) = absorption.outflow(rest, kind, rng)
            transmission *= troughs
        flux[row] = truth.continuum[row] * transmission
    return flux, truth
