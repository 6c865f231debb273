"""The default network's decoder, and the refinement of a code against one spectrum's likelihood."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from fiberscope.spectra import LIGHT_SPEED
from fiberscope.spenderq.inputs import Inputs, Residuals
from fiberscope.spenderq.rest_frame import FOREST_BINS, WAVE

# A code is amplitude, tilt, curvature, a break in the far ultraviolet and redshift error, which say
# nothing of the emission lines, then the latents that do.
NUISANCES = 5
SHIFT = NUISANCES - 1
_BENDS = 12  # shapes whose strength is a non-linear function of the code
_HIDDEN = 48
_MODEL_ERROR = 0.02  # of a bin: without it the brightest quasars would be all that counts
_OUTLIER = 3.0  # sigmas beyond which a bin loses weight
_SETTLED = 20.0  # a step that gains less chi-squared than this is the last
_LOG_WAVE = np.log(WAVE / 1700)
# Spare latents would follow the forest's lines in the fine bins below Lyα.
_STIFFNESS = np.interp(WAVE[1:-1], [1175, 1185, 1205, 1212], [1, 5.0, 5.0, 1])


class Absorbed(NamedTuple):
    """Spectra with the depth and fractional variance that the forest adds, each (N, M)."""

    inputs: Inputs
    depth: Tensor
    variance: Tensor

    @classmethod
    def of(
        cls, inputs: Inputs, depth: Tensor, variance: Tensor, error: float = _MODEL_ERROR
    ) -> "Absorbed":
        red = (0, inputs.flux.shape[1] - FOREST_BINS)
        pad = nn.functional.pad
        return cls(inputs, pad(depth, red), pad(variance, red) + error**2)

    def take(self, rows: Tensor) -> "Absorbed":
        arrays = *self.inputs, self.depth, self.variance
        *inputs, depth, variance = (each.index_select(0, rows) for each in arrays)
        return Absorbed(Inputs(*inputs), depth, variance)

    def first(self, count: int) -> "Absorbed":
        return Absorbed(self.inputs.first(count), self.depth[:, :count], self.variance[:, :count])

    def residuals(self, log_continuum: Tensor) -> Residuals:
        log_model = (log_continuum - self.depth).clamp_(-8, 8)
        model = log_model.exp()
        weight = model.square().mul_(self.inputs.weight)
        weight /= torch.addcmul(weight.new_ones(()), weight, self.variance)
        return Residuals(torch.div(self.inputs.flux, model, out=model).sub_(1), weight, log_model)

    def robust_weight(self, residuals: Residuals) -> Tensor:
        """The weights without masked absorption, and with Huber's limit on a wild bin's pull."""
        wild = residuals.excess.square().mul_(residuals.weight).clamp_(min=_OUTLIER**2)
        return wild.rsqrt_().mul_(_OUTLIER).mul_(residuals.weight).mul_(self.inputs.keep)


class Decoder(nn.Module):
    """Log continuum = mean + shapes weighted by the code and by a small network of the code."""

    prior_covariance: Tensor
    _log_wave: Tensor
    _pairs: Tensor
    _pair_of: Tensor

    def __init__(self, bins: int, latents: int) -> None:
        super().__init__()
        self.size = NUISANCES + latents
        self._kept: tuple = (None,)
        log_wave, shapes = torch.tensor(_LOG_WAVE[:bins]).float(), self.size + _BENDS
        self.mean = nn.Parameter(-1.5 * log_wave)
        self.learned = nn.Parameter(0.003 * torch.randn(shapes - NUISANCES, bins))
        self.hidden = nn.Linear(self.size - SHIFT, _HIDDEN)
        self.bends = nn.Linear(_HIDDEN, _BENDS, bias=False)
        widths = torch.tensor([2, 0.4, 0.2, 0.3, 0.5] + [1] * latents)
        self.register_buffer("prior_covariance", torch.diag(widths**2))

        pairs = torch.triu_indices(shapes, shapes)
        pair_of = torch.empty(shapes, shapes, dtype=torch.long)
        pair_of[pairs[0], pairs[1]] = pair_of[pairs[1], pairs[0]] = torch.arange(pairs.shape[1])
        self.register_buffer("_log_wave", log_wave, persistent=False)
        self.register_buffer("_pairs", pairs[0] * shapes + pairs[1], persistent=False)
        self.register_buffer("_pair_of", pair_of.flatten(), persistent=False)

    def shapes(self) -> Tensor:
        """(shapes, M). A redshift error moves the mean spectrum, in units of 1,000 km/s."""
        return self._shapes() if self.training else self._tables()[0]

    def _tables(self) -> tuple[Tensor, Tensor]:
        """The shapes, and (M / 4, pairs) their products; kept until the weights change."""
        state = self.mean._version, self.learned._version, self.mean.device
        if self.training or self._kept[0] != state:
            shapes = self._shapes()
            grouped = shapes.unflatten(1, (-1, 4)).transpose(0, 1)
            self._kept = state, shapes, (grouped @ grouped.mT / 4).flatten(1)[:, self._pairs]
        return self._kept[1:]

    def _shapes(self) -> Tensor:
        x = self._log_wave
        smooth = nn.functional.avg_pool1d(self.mean.detach()[None], 3, 1, 1, False, False)[0]
        slope = torch.gradient(smooth, spacing=(x,))[0]
        slope[:3], slope[-3:] = 0, 0
        blue = 0.03 * nn.functional.softplus((np.log(1250 / 1700) - x) / 0.03)
        fixed = torch.stack([torch.ones_like(x), x, x**2, blue, -slope * 1000 / LIGHT_SPEED])
        # The learned shapes hold none of the fixed ones, or the two could grow without bound.
        basis = torch.linalg.qr(fixed.T).Q
        return torch.cat([fixed, self.learned - self.learned @ basis @ basis.T])

    def strengths(self, code: Tensor) -> Tensor:
        """(..., shapes) how much of each shape a code has."""
        return torch.cat([code, self.bends(self.hidden(code[..., SHIFT:]).tanh())], dim=-1)

    def forward(self, code: Tensor) -> Tensor:
        """(..., M) the log of the continuum."""
        return self.mean + self.strengths(code) @ self.shapes()

    def distance(self, code: Tensor) -> Tensor:
        """(N,) how far codes lie from the mean quasar's, in widths of the prior."""
        return (torch.linalg.solve(self.prior_covariance, code.T).T * code).sum(dim=1).sqrt()

    def colours(self, code: Tensor) -> Tensor:
        """(N, 2) tilt and curvature, in widths of the prior."""
        root = torch.linalg.cholesky(self.prior_covariance[1:3, 1:3])
        return torch.linalg.solve_triangular(root, code[:, 1:3].T, upper=False).T

    def jacobian(self, code: Tensor) -> Tensor:
        """(N, shapes, code) the derivative of the strengths."""
        gain = 1 - self.hidden(code[:, SHIFT:]).tanh_().square_()
        paths = self.bends.weight.T[:, :, None] * self.hidden.weight[:, None, :]
        jacobian = torch.eye(self.size + _BENDS, self.size).to(code).repeat(len(code), 1, 1)
        jacobian[:, self.size :, SHIFT:] = (gain @ paths.flatten(1)).unflatten(1, (_BENDS, -1))
        return jacobian

    @torch.no_grad()
    def refine(self, spectra: Absorbed, code: Tensor, steps: int) -> tuple[Tensor, Tensor]:
        """Gauss-Newton steps to each spectrum's most probable code, until it has settled.

        Returns:
            The codes, and the Cholesky factors (N, code, code) of their posterior precision.
        """
        # Bins that are redder than all these spectra would only cost time.
        seen = spectra.inputs.weight.sum(dim=0).nonzero()
        bins = 4 * (int(seen[-1]) // 4 + 1 if len(seen) else 1)
        spectra, mean = spectra.first(bins), self.mean[:bins]
        # With the shapes' products at hand, all the normal matrices are one matrix product.
        # They only steer the steps, so weights that are even over four bins will do.
        shapes, products = self._tables()
        shapes, products = shapes[:, :bins], products[: bins // 4]
        precision = torch.linalg.inv(self.prior_covariance)
        codes, factors = code.clone(), code.new_empty(len(code), self.size, self.size)
        rows = torch.arange(len(code), device=code.device)
        for _ in range(steps):
            residuals = spectra.residuals(torch.addmm(mean, self.strengths(code), shapes))
            weight = spectra.robust_weight(residuals)
            jacobian = self.jacobian(code)
            normal = (
                weight[:, ::4] + weight[:, 1::4] + weight[:, 2::4] + weight[:, 3::4]
            ) @ products
            normal = normal.index_select(1, self._pair_of).view(-1, len(shapes), len(shapes))
            factor, failed = torch.linalg.cholesky_ex(jacobian.mT @ normal @ jacobian + precision)
            if failed.any():
                factor[failed > 0] = torch.linalg.cholesky(precision)
            pull = jacobian.mT @ (weight.mul_(residuals.excess) @ shapes.T)[..., None]
            pull -= (code @ precision)[..., None]
            step = torch.cholesky_solve(pull, factor)[..., 0]
            # The linearisation holds for a few widths of the prior at most.
            length = ((step @ precision) * step).sum(dim=1) / 16 + step[:, 0] ** 2
            code = code + step / length.clamp(min=1).sqrt()[:, None]
            codes[rows], factors[rows] = code, factor
            moving = ((step * pull[..., 0]).sum(dim=1) > _SETTLED).nonzero()[:, 0]
            if not len(moving):
                break
            if len(moving) < len(rows):
                rows, code, spectra = rows[moving], code[moving], spectra.take(moving)
        return codes, factors

    @torch.no_grad()
    def update_prior(self, draws: Tensor, rate: float) -> None:
        """Move the prior towards the spread of draws (n, code) from spectra's posteriors.

        The latents' prior stays a unit Gaussian: their mean and spread go into the weights
        instead, which gradient descent alone would take very long to do. The amplitude keeps its
        wide prior, as it only tells how a spectrum was normalised.
        """
        draws = draws / (self.distance(draws) / 7).clamp(min=1)[:, None]  # outliers count for less
        draws, covariance = draws[:, 1:], self.prior_covariance[1:, 1:]
        centre = nn.functional.pad(rate * draws.mean(dim=0), (1, 0))
        self.mean.add_(centre @ self.shapes()[: self.size])
        self.hidden.bias.add_(self.hidden.weight @ centre[SHIFT:])

        ridge = 1e-4 * torch.eye(self.size - 1, device=draws.device)
        covariance.lerp_(draws.T.cov() + ridge, rate)
        root = torch.linalg.cholesky(self.prior_covariance[NUISANCES:, NUISANCES:])
        self.learned[: len(root)] = root.T @ self.learned[: len(root)]
        self.hidden.weight[:, 1:] = self.hidden.weight[:, 1:] @ root
        whiten = torch.block_diag(torch.eye(NUISANCES).to(root), torch.linalg.inv(root))
        self.prior_covariance = whiten @ self.prior_covariance @ whiten.T

    def roughness(self, strengths: Tensor) -> Tensor:
        """Minus the log of a prior that prefers smooth shapes, where the data do not say."""
        stiffness = _STIFFNESS[: len(self.mean) - 2]
        bent = torch.diff(self.learned, n=2) * torch.as_tensor(stiffness).to(strengths)
        used = strengths[:, NUISANCES:].detach()
        spread = used.T @ used / len(used) + 0.02 * torch.eye(used.shape[1], device=used.device)
        shapes = (spread * (bent @ bent.T)).sum() / 0.002**2
        return (shapes + torch.diff(self.mean, n=2).square().sum() / 0.01**2) / 2
