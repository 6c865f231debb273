"""The paper's three losses (Melchior et al. 2023; Liang et al. 2023), each summed over a batch."""

import torch
from torch import Tensor


def fidelity(flux: Tensor, weight: Tensor, model: Tensor) -> Tensor:
    """Half the chi-squared per pixel; all three are (N, n) in the observed frame."""
    return (weight * (flux - model) ** 2).sum() / (2 * flux.shape[1])


def similarity(latent: Tensor, rest_model: Tensor, rest_wave: Tensor, slope: float) -> Tensor:
    """Small when latents (N, 10) lie as far apart as their rest-frame models (N, M) do."""
    middle = rest_model[:, (rest_wave > 1000) & (rest_wave < 2100)].median(dim=1).values
    # An untrained decoder's median can be zero.
    shape = rest_model / middle.abs().clamp(min=1e-3)[:, None]
    shape = shape * (30 * torch.exp(-(((rest_wave - 5000) / 4000) ** 2))).sqrt()
    gap = _squared_distances(latent) / latent.shape[1] - _squared_distances(shape) / len(rest_wave)
    loss = torch.sigmoid(slope * gap - 2.5) + torch.sigmoid(-slope * gap - 2.5)
    return (loss.sum() - loss.trace()) / len(latent)


def consistency(latent: Tensor, moved_latent: Tensor, slope: float) -> Tensor:
    """Small when a spectrum and a noisier copy at another redshift have the same latents."""
    distance = ((moved_latent - latent) ** 2).mean(dim=1) / 0.25
    return slope * (torch.sigmoid(distance) - 0.5).sum()


def slope_of(epoch: int, epochs: int) -> float:
    """The losses' slope: a sawtooth of 20 epochs, then 0 so that fidelity has the last word."""
    return 0.0 if epoch >= epochs - min(10, epochs // 4) else 0.1 * (epoch % 20)


def _squared_distances(points: Tensor) -> Tensor:
    points = points - points.mean(dim=0)
    gram = points @ points.T
    return gram.diag()[:, None] + gram.diag() - 2 * gram
