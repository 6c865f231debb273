"""Which lines a BAL's outflow absorbs in, and how deeply: learned, with no list of lines.

Every line's trough has the shape of C IV's, so a BAL's absorption is that profile convolved with
a spectrum of line strengths. That spectrum is a mean plus a few factors, whose amounts are the
outflow's latents of ionisation.
"""

import numpy as np
import torch
from torch import Tensor, nn

from fiberscope.spectra import LIGHT_SPEED
from fiberscope.spenderq.absorption.outflows import SPEED, Outflows
from fiberscope.spenderq.inputs import Residuals
from fiberscope.spenderq.rest_frame import FINE_STEP, FIRST_BINS, WAVE

_STEP = 2 * FINE_STEP  # km/s between the nodes of the strengths, and the cells of a profile
CELLS = len(SPEED) // 2
_BLUEST = 950.0  # Å
_POSITION = LIGHT_SPEED * np.log(WAVE[:FIRST_BINS] / _BLUEST) / _STEP  # of each bin, in nodes
_PIXELS = int(_POSITION[-1]) + 2
NODES = _PIXELS + CELLS - 1
LINE_WAVE = _BLUEST * np.exp((_STEP * np.arange(NODES) + SPEED[:2].mean()) / LIGHT_SPEED)
# The scatter of a bin about the model. Below N V, saturated troughs lie on top of the forest.
_SCATTER = np.interp(WAVE[:FIRST_BINS], [1240, 1270, 1550, 1600], [0.4, 0.1, 0.1, 0.04])
_DEEPEST = 0.9
_BATCH = 96
_SPARSITY = 15.0  # of the strengths: lines are few, and the data cannot resolve them


def profile_of(outflows: Outflows) -> Tensor:
    """(N, CELLS) the depth of C IV, taken as twice Mg II's where only that is seen."""
    depth = outflows.depth * (1 + outflows.low[:, None])
    return depth.clamp(max=1).unflatten(1, (CELLS, -1)).mean(dim=2)


class OutflowLines(nn.Module):
    """Attributes: `strengths` (1 + factors, NODES), relative to C IV, at `LINE_WAVE`."""

    strengths: Tensor
    _spread: Tensor

    def __init__(self, factors: int) -> None:
        super().__init__()
        self.register_buffer("strengths", torch.zeros(1 + factors, NODES))
        # Linear interpolation from the even pixels, on which the convolution is done, to the bins.
        spread = (1 - np.abs(np.arange(_PIXELS)[:, None] - _POSITION)).clip(0)
        self.register_buffer("_spread", torch.tensor(spread).float(), persistent=False)

    def _templates(self, strengths: Tensor, profile: Tensor) -> Tensor:
        """(N, 1 + factors, pixels) each row of strengths convolved with each profile (N, CELLS)."""
        windows = strengths.unfold(1, CELLS, 1).flatten(0, 1)
        return (profile @ windows.T).unflatten(1, (len(strengths), -1))

    def _pixels(self, residuals: Residuals) -> tuple[Tensor, Tensor]:
        """The absorbed share of the flux on the even pixels, and its weight."""
        excess, weight = (each[:, :FIRST_BINS] for each in residuals[:2])
        weight = weight / (1 + weight * torch.as_tensor(_SCATTER**2).to(weight))
        total = weight @ self._spread.T
        return (weight * -excess.clamp(-3, 3)) @ self._spread.T / total.clamp(min=1e-9), total

    @staticmethod
    def _posterior(templates: Tensor, depth: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        """The factors' most probable amounts under a unit prior, and their Cholesky precision."""
        factors = templates[:, 1:]
        weighted = factors * weight[:, None]
        root = torch.linalg.cholesky(weighted @ factors.mT + torch.eye(factors.shape[1]).to(depth))
        pull = weighted @ (depth - templates[:, 0])[..., None]
        return torch.cholesky_solve(pull, root)[..., 0], root

    def amounts(self, residuals: Residuals, profile: Tensor) -> Tensor:
        """(N, factors) for spectra whose C IV is absorbed by `profile` (N, CELLS)."""
        templates = self._templates(self.strengths, profile)
        return self._posterior(templates, *self._pixels(residuals))[0]

    def depth(self, profile: Tensor, amounts: Tensor, bins: int) -> Tensor:
        """(N, bins) the share of the continuum that is absorbed."""
        templates = self._templates(self.strengths, profile)
        pixels = templates[:, 0] + (amounts[:, None] @ templates[:, 1:])[:, 0]
        return nn.functional.pad((pixels @ self._spread).clamp(0, _DEEPEST), (0, bins - FIRST_BINS))

    def learn(self, residuals: Residuals, profile: Tensor, steps: int) -> None:
        """Expectation-maximisation by small batches of BALs, from the strengths as they stand."""
        depth, weight = self._pixels(residuals)
        strengths = self.strengths.clone()
        if not strengths.any():
            strengths[1:] = 0.01 * torch.randn_like(strengths[1:])
        optimizer = torch.optim.Adam([strengths.requires_grad_()])
        for step in range(steps):
            rows = torch.randperm(len(depth))[:_BATCH]
            with torch.enable_grad():
                templates = self._templates(strengths, profile[rows])
                mean, root = self._posterior(templates.detach(), depth[rows], weight[rows])
                noise = torch.randn_like(mean)[..., None]
                noise = torch.linalg.solve_triangular(root.mT, noise, upper=True)[..., 0]
                draws = torch.stack([mean + noise, mean - noise], dim=1)
                misses = templates[:, :1] + draws @ templates[:, 1:] - depth[rows, None]
                misfit = (weight[rows, None] * misses**2).sum() / (4 * len(rows))
                optimizer.zero_grad()
                (misfit + _SPARSITY * strengths.abs().sum() / len(depth)).backward()
            optimizer.param_groups[0]["lr"] = rate = 0.015 * (1.05 - step / steps)
            optimizer.step()
            # The amounts' mean and spread go into the strengths, as the prior stays a unit one.
            draws, values = draws.flatten(0, 1), strengths.detach()
            values[0] += 10 * rate * draws.mean(dim=0) @ values[1:]
            covariance = torch.eye(draws.shape[1]).to(draws).lerp(draws.T.cov(), 10 * rate)
            values[1:] = torch.linalg.cholesky(covariance).T @ values[1:]
        # The factor that changes the spectra most comes first.
        factors = self._templates(strengths.detach()[1:], profile) * weight[:, None].sqrt()
        axes = torch.linalg.eigh((factors @ factors.mT).mean(dim=0)).eigenvectors.flip(1)
        turned = axes.T @ strengths.detach()[1:]
        turned *= turned.sum(dim=1, keepdim=True).sign()
        self.strengths = torch.cat([strengths.detach()[:1], turned])
