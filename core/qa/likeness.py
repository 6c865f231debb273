"""Two short vectors for each spectrum, in which a small distance means "alike".

Both are measured in fixed bands, not with a batch's own factors, so they compare across batches.
Each number is one signed byte, in steps of `STEP`; 1 is a clear difference.
"""

import numpy as np

from fiberscope.spectra import Spectra

STEP = 1 / 16
_REST_EDGES = np.geomspace(950, 9500, 21)  # Å
RESIDUAL_LENGTH = 24
_OBSERVED_EDGES = np.geomspace(3550, 9900, RESIDUAL_LENGTH + 1)
# Lyα, C IV, Mg II, [O II], Ca K and H, Hβ, [O III], Mg b, Na D, Hα, [N II]: centre, half-width
_LINES = (
    *((1216, 15), (1549, 20), (2799, 30), (3729, 7), (3952, 28), (4863, 8)),
    *((5008, 8), (5176, 18), (5895, 14), (6565, 9), (6585, 8)),
)
_COLOUR = 0.15  # a clear difference in the log of the flux, from one band to the next
_HEIGHT = 0.5  # a clear line, as a share of the continuum
_MODEL_ERROR = 0.03
_TINY = 1e-12


def describe(
    spectra: Spectra,
    wave: np.ndarray,
    flux: np.ndarray,
    weight: np.ndarray,
    model: np.ndarray,
    z: np.ndarray,
) -> dict[str, list[bytes]]:
    """The columns DESCRIPTION and RESIDUAL.

    Args:
        spectra: N spectra.
        wave, flux, weight: (n,), (N, n), (N, n) the same in observed bins, without narrow peaks.
        model: (N, n) what each should look like; zero if that is not known.
        z: (N,) redshifts.
    """
    stretch = 1 + np.asarray(z, "f8")[:, None]
    continuum = _running_sums(flux, weight)
    bands, errors = _between(continuum, np.searchsorted(wave, _REST_EDGES * stretch))
    lines = [_line(spectra, wave, continuum, stretch[:, 0], *line) for line in _LINES]
    description = np.column_stack([_colours(bands, errors), *lines])
    return {
        "DESCRIPTION": _packed(description),
        "RESIDUAL": _packed(_residual(wave, flux, weight, model)),
    }


def _colours(bands: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The slope from each band to the next. It fades to 0 where noise, or no data, hides it."""
    level = (np.abs(bands[:, 1:]) + np.abs(bands[:, :-1])) / 2 + _TINY
    noise = np.hypot(errors[:, 1:], errors[:, :-1]) / level
    return np.diff(bands) / level / _COLOUR / (1 + (noise / _COLOUR) ** 2)


def _line(
    spectra: Spectra,
    wave: np.ndarray,
    continuum: tuple[np.ndarray, np.ndarray],
    stretch: np.ndarray,
    centre: float,
    half_width: float,
) -> np.ndarray:
    """(N,) a line's height above the continuum around it, which likewise fades into the noise."""
    total, norm = np.zeros((2, len(spectra)))
    for arm in spectra.arms.values():
        first, last = np.searchsorted(
            arm.wave, np.outer([-1, 1], half_width * stretch) + centre * stretch
        )
        if len(rows := np.flatnonzero(last > first)):
            pixels = first[rows, None] + np.arange((last - first).max())
            inside = pixels < last[rows, None]
            places = rows[:, None] * len(arm.wave) + np.minimum(pixels, len(arm.wave) - 1)
            ivar = arm.ivar.take(places) * inside
            total[rows] += np.einsum("ij,ij->i", arm.flux.take(places), ivar, dtype="f8")
            norm[rows] += ivar.sum(axis=1, dtype="f8")
    around = np.searchsorted(wave, centre * stretch[:, None] * [0.96, 1.04])
    base, base_error = (part[:, 0] for part in _between(continuum, around))
    excess, error = total / (norm + _TINY) - base, (norm + _TINY) ** -0.5
    height = excess / (np.abs(base) + base_error + _TINY) / _HEIGHT
    return np.arcsinh(height) * excess**2 / (excess**2 + 4 * error**2)


def _residual(
    wave: np.ndarray, flux: np.ndarray, weight: np.ndarray, model: np.ndarray
) -> np.ndarray:
    """What the model leaves in each observed band: a shape, whose length grows only slowly."""
    inside = (np.digitize(wave, _OBSERVED_EDGES)[:, None] == 1 + np.arange(RESIDUAL_LENGTH)).astype(
        "f4"
    )
    norm = weight @ inside + _TINY
    left = ((flux - model) * weight) @ inside / norm * model.any(axis=1, keepdims=True)
    errors = norm**-0.5
    sigmas = left / np.hypot(errors, _MODEL_ERROR * np.abs(model).mean(axis=1)[:, None])
    length = np.linalg.norm(sigmas, axis=1, keepdims=True) + _TINY
    return sigmas / length * np.arcsinh(length / np.sqrt(sigmas.shape[1]))


def _running_sums(flux: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    total, norm = np.zeros((2, len(flux), flux.shape[1] + 1))
    np.cumsum(flux * weight, axis=1, dtype="f8", out=total[:, 1:])
    np.cumsum(weight, axis=1, dtype="f8", out=norm[:, 1:])
    return total, norm


def _between(
    sums: tuple[np.ndarray, np.ndarray], edges: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Weighted means (N, B) and their errors, between bins `edges` (N, B + 1)."""
    total, norm = (np.diff(np.take_along_axis(each, edges, 1)) for each in sums)
    return total / (norm + _TINY), (norm + _TINY) ** -0.5


def _packed(vectors: np.ndarray) -> list[bytes]:
    steps = np.nan_to_num(vectors / STEP).round().clip(-127, 127).astype("i1")
    return [row.tobytes() for row in steps]
