"""A few linear factors, fitted to noisy spectra with gaps and the odd fault."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from fiberscope.qa.faults.constants import CONSTANTS

_ROUNDS = 6


def learn_factors(flux: np.ndarray, weight: np.ndarray, count: int) -> np.ndarray:
    """Probabilistic PCA by expectation-maximisation, with robust weights.

    Args:
        flux: (N, M) float32 spectra of about unit level.
        weight: (N, M) their inverse variance; zero where unobserved.
        count: Factors beside the mean.

    Returns:
        (count + 1, M) float32: the mean, then factors whose amplitudes have unit variance.
    """
    mean = _mean_shape(flux, weight)
    waves = np.cos(np.pi * np.arange(1, count + 1)[:, None] * np.linspace(0, 1, len(mean)))
    basis = np.vstack([mean, 0.2 * mean * waves]).astype("f4")
    size, trusted, say = count + 1, weight, np.ones(len(flux), "f4")
    for _ in range(_ROUNDS):
        covariance = np.linalg.inv(_normal(trusted, basis)).astype("f4")
        amplitudes = np.einsum("nij,nj->ni", covariance, (trusted * flux) @ basis.T)
        moments = covariance + amplitudes[:, :, None] * amplitudes[:, None, :]
        moments *= say[:, None, None]
        normal = (trusted.T @ moments.reshape(len(flux), -1)).reshape(-1, size, size)
        # Where few spectra reach, the prior holds the mean in place and the factors at zero.
        stiffness = np.r_[1.0, np.full(count, CONSTANTS.stiffness)]
        right = (trusted * flux).T @ (amplitudes * say[:, None])
        right[:, 0] += stiffness[0] * mean
        basis = np.linalg.solve(normal + np.diag(stiffness), right[..., None])[..., 0].T
        # Folding the amplitudes' second moments into the basis makes EM converge in few steps.
        root = np.linalg.cholesky(moments.sum(axis=0, dtype="f8") / say.sum() + 1e-6 * np.eye(size))
        basis = (root.T @ basis).astype("f4")
        amplitudes = np.linalg.solve(root, amplitudes.T).T.astype("f4")
        trusted = _trust(flux - amplitudes @ basis, weight)
        # The rarest are all but left out, so that a few faulty ones cannot have a factor of theirs.
        rarity = np.linalg.norm(amplitudes[:, 1:], axis=1) / CONSTANTS.rarest
        say = 1 / (1 + rarity.clip(0, 30) ** 8)
    return basis


def fit_factors(flux: np.ndarray, weight: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """(N, K) the amplitudes of spectra, little swayed by the bins that fit worst."""
    return _solve(flux, _trust(flux - _solve(flux, weight, basis) @ basis, weight), basis)


def fit_extra(
    flux: np.ndarray, weight: np.ndarray, basis: np.ndarray, extra: np.ndarray
) -> np.ndarray:
    """(N,) the multiple of each spectrum's `extra` (N, M) that fits best beside the factors."""
    unlike = (extra - _solve(extra, weight, basis) @ basis) * weight
    return np.einsum("ij,ij->i", unlike, flux) / (np.einsum("ij,ij->i", unlike, extra) + 1e-3)


def best_shifts(flux: np.ndarray, weight: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Slide spectra (N, n) along a basis (K, M); return the offset (N,) at which each fits best.

    Only the basis's few leading directions are used, which are enough to tell a redshift.
    """
    leading = np.linalg.svd(basis / (np.abs(basis[0]) + 0.3), full_matrices=False)[0][:, :4].T
    shapes = np.lib.stride_tricks.sliding_window_view(leading @ basis, flux.shape[1], axis=1)
    size, weighted = len(shapes), weight * flux
    right = [weighted @ np.ascontiguousarray(shape).T for shape in shapes]
    normal = [[weight @ (shapes[i] * shapes[j]).T for j in range(i + 1)] for i in range(size)]
    gain = np.zeros_like(right[0])
    for k in range(size):  # Gaussian elimination, for all spectra and offsets at once
        pivot = np.abs(normal[k][k]) + 1
        gain += right[k] ** 2 / pivot
        for i in range(k + 1, size):
            factor = normal[i][k] / pivot
            right[i] -= factor * right[k]
            for j in range(k + 1, i + 1):
                normal[i][j] -= factor * normal[j][k]
    return gain.argmax(axis=1)


def _mean_shape(flux: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """(M,) the shape that fits all spectra best, each with a scale of its own."""
    weighted, scale = weight * flux, np.ones(len(flux), "f4")
    for _ in range(4):
        total, norm = scale @ weighted, scale**2 @ weight
        smooth = (gaussian_filter1d(total, 20) + 1e-3) / (gaussian_filter1d(norm, 20) + 1e-3)
        mean = (total + 30 * smooth) / (norm + 30)
        scale = (weighted @ mean + 1) / (weight @ mean**2 + 1)
    return mean


def _normal(weight: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """(N, K, K) the inverse covariance of the amplitudes. The mean's has next to no prior."""
    size = len(basis)
    products = (basis[:, None] * basis[None, :]).reshape(size * size, -1)
    return (weight @ products.T).reshape(-1, size, size) + np.diag(np.r_[0.05, np.ones(size - 1)])


def _solve(flux: np.ndarray, weight: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """(N, K) the most probable amplitudes."""
    right = (weight * flux) @ basis.T
    return np.linalg.solve(_normal(weight, basis), right[..., None])[..., 0].astype("f4")


def _trust(residual: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Cauchy weights."""
    return weight / (1 + weight * (residual / CONSTANTS.outlier) ** 2)
