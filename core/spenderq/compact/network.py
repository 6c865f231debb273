"""The default network: SpenderQ's method on noise-weighted rest-frame bins."""

import numpy as np
import torch
from torch import Tensor, nn

from fiberscope.spectra import Arm
from fiberscope.spenderq.absorption.bal_types import kinematics
from fiberscope.spenderq.absorption.damped import RATES, clear_of_damped
from fiberscope.spenderq.absorption.masking import PAPER_THRESHOLDS
from fiberscope.spenderq.absorption.outflows import (
    Outflows,
    clear_of_outflows,
    find_outflows,
)
from fiberscope.spenderq.compact import calibration
from fiberscope.spenderq.compact.decoder import NUISANCES, SHIFT, Absorbed, Decoder
from fiberscope.spenderq.compact.leftovers import LEFTOVERS, Leftovers
from fiberscope.spenderq.compact.mean_forest import MeanForest
from fiberscope.spenderq.compact.outflow_lines import CELLS, OutflowLines, profile_of
from fiberscope.spenderq.inputs import Inputs, Residuals
from fiberscope.spenderq.network import Fit, Network, Schedule, TrainingSet
from fiberscope.spenderq.rest_frame import EDGES, FIRST_BINS, FOREST_BINS, WAVE, rebin
from fiberscope.transitions import QUASAR_REDSHIFTS

_HIDDEN = 64
_FIRST = int(np.searchsorted(WAVE, 1425))
_TROUGHS = slice(_FIRST, _FIRST + 80)  # blueward of C IV
_EMISSION, _IONISATION = 12, 4  # latents
_FEWEST_SEEN = 20  # spectra, for a bin to be learned
# Below the Lyman limit too little light gets through to learn from: the continuum is held flat.
_REST_WAVE = np.concatenate([[800], WAVE])
_STEPS = 8  # of refinement at most; two are usual
_MASK_PASSES = 3
_LINE_PASSES = 2
_SHALLOW = 0.05
_FEW_BINS = 15  # masked, in a spectrum that needs no second pass
# Two errors that a code's own uncertainty leaves out: shapes that the decoder lacks, as a multiple
# of its misfit redward of Lyα, and the forest's level.
_LACKING = np.interp(_REST_WAVE, [1190, 1240], [1.8, 1])
_TOLD = np.interp(_REST_WAVE, [1000, 1040, 1200, 1230], [2, 1, 1, 0])
_LEVEL_ERROR = np.interp(
    _REST_WAVE, [800, 912, 960, 1020, 1040, 1210, 1230], [0.3, 0.03, 0.02, 0.015, 0.004, 0.004, 0]
)
_UNSEEN = 0.3  # the error where training had no data
_NEAR_LYA = int(np.searchsorted(WAVE, 1195))  # redward of this, a damped system is the quasar's own
# How far apart things lie in the latent space, where the emission latents have a spread of 1.
_PER_SPEED = 1 / 700  # km/s
_PER_LOG_WIDTH = 9.0
_NO_WIDTH = 150.0  # km/s: so small that two BALs are nearer each other than to other quasars
_PER_IONISATION = (10.0, 10.0, 4.0, 3.0)  # the later factors change a spectrum far less
_PER_LEFTOVER = 9.0


class CompactNetwork(Network):
    """An encoder's guess, refined against the spectrum, and decoded under a mean forest.

    Attributes:
        ratios: The depth of a BAL trough in each of `outflows.IONS`, relative to C IV.
        misfit: The decoder's rms fractional error redward of Lyα.
        forest_error: A further one over the forest, which training cannot measure and is told.
        damped_rates: Damped systems of each kind per unit of redshift.
        seen: (bins,) whether training had data there.
    """

    name = "default"
    redshifts = QUASAR_REDSHIFTS
    members = 3
    chunk = 512
    ratios: Tensor
    misfit: Tensor
    forest_error: Tensor
    damped_rates: Tensor
    seen: Tensor

    def __init__(
        self,
        bins: int = len(WAVE),
        emission: int = _EMISSION,
        ionisation: int = _IONISATION,
        latents: int | None = None,
    ) -> None:
        """It has the first `bins` of the rest frame, and gives the first `latents` of `latents`."""
        super().__init__()
        self.bins, self.rest_wave = bins, _REST_WAVE[: bins + 1]
        self.code_size = NUISANCES + emission
        self._triangle = tuple(torch.tril_indices(self.code_size, self.code_size))
        self.spread_size = len(self._triangle[0])
        self.latent_size = latents or emission + 6 + ionisation + LEFTOVERS
        self.sizes = {"bins": bins, "emission": emission, "ionisation": ionisation}
        self.sizes["latents"] = self.latent_size
        self.encoder = nn.Sequential(
            nn.Linear(2 * bins, _HIDDEN),
            nn.SiLU(),
            nn.Linear(_HIDDEN, _HIDDEN),
            nn.SiLU(),
            nn.Linear(_HIDDEN, self.code_size),
        )
        self.decoder = Decoder(bins, emission)
        self.forest = MeanForest()
        self.lines = OutflowLines(ionisation)
        self.leftovers = Leftovers()
        self.register_buffer("ratios", torch.tensor([1, 0.3, 0.3, 0.3, 0.3]))
        self.register_buffer("misfit", torch.tensor(0.02))
        self.register_buffer("forest_error", torch.tensor(0.0))
        self.register_buffer("damped_rates", torch.tensor(RATES))
        self.register_buffer("seen", torch.ones(bins, dtype=torch.bool))

    @classmethod
    def suited_to(cls, data: TrainingSet) -> "CompactNetwork":
        """One that reaches as far to the red as the data do."""
        seen = data.coverage >= _FEWEST_SEEN
        network = cls(max(FIRST_BINS, np.flatnonzero(seen).max(initial=0).item() // 4 * 4 + 4))
        network.seen = torch.from_numpy(seen[: network.bins])
        return network

    @staticmethod
    def schedule(device: torch.device) -> Schedule:
        return Schedule((0.25, 0.25, 0.5, 0.5, 1), 8, 256, (10, 200), 3e-3)

    @staticmethod
    def prepare(arm: Arm, z: np.ndarray) -> Inputs:
        flux, ivar = rebin(arm.wave, arm.flux, arm.ivar, z)
        # The amplitude of a power law, mostly from Lyα to 3170 Å; no less than its error.
        shape = (WAVE / 1700) ** -1.5
        trust = np.where((WAVE > 1275) & (EDGES[FIRST_BINS] > WAVE), 1, 1e-3)
        total = (ivar @ (trust * shape**2)).clip(min=1e-30)
        scale = np.maximum((ivar.astype("f8") * flux) @ (trust * shape) / total, total**-0.5)
        return Inputs.of(flux, ivar, z, np.where(ivar.any(axis=1), scale, 1))

    def _absorbed(self, inputs: Inputs) -> Absorbed:
        return Absorbed.of(inputs.first(self.bins), *self.forest(inputs.z))

    def _guess(self, spectra: Absorbed) -> Tensor:
        """The encoder's codes. It sees no mask, so it learns to look past absorption."""
        with torch.no_grad():
            excess, weight, _ = spectra.residuals(
                self.decoder(self.misfit.new_zeros(self.code_size))
            )
            trust = weight / (weight + 10)
            excess *= trust
            excess *= excess.abs().add_(1).rsqrt_()  # strong lines should not drown the rest
            features = torch.cat([excess.mul_(0.3), trust.sub_(0.5).mul_(0.03)], dim=1)
        return self.encoder(features)

    def encode(self, inputs: Inputs) -> Tensor:
        spectra = self._absorbed(inputs)
        return self.decoder.refine(spectra, self._guess(spectra), _STEPS)[0]

    def decode(self, code: Tensor) -> Tensor:
        continuum = self.decoder(code).clamp(-8, 8).exp()
        return torch.cat([continuum[:, :1], continuum], dim=1)

    def spread(self, inputs: Inputs, code: Tensor) -> Tensor:
        # The fit allows each bin a fixed error, to be robust. Here the measured one is wanted.
        depth, variance = self.forest(inputs.z)
        spectra = Absorbed.of(inputs.first(self.bins), depth, variance, self.misfit.item())
        return self.decoder.refine(spectra, code, 1)[1][:, *self._triangle]

    def modes(self, code: Tensor, spread: Tensor, at: slice | np.ndarray) -> Tensor:
        factor = spread.new_zeros(len(code), self.code_size, self.code_size)
        factor[:, *self._triangle] = spread
        modes = torch.linalg.solve_triangular(factor, self.decoder.jacobian(code).mT, upper=False)
        bins = (np.arange(self.bins + 1) - 1).clip(0)[at]
        return (modes @ self.decoder.shapes()[:, bins]).mul_(self.decode(code)[:, None, at])

    def floor(self) -> np.ndarray:
        parts = self.misfit.item() * _LACKING, self.forest_error.item() * _TOLD, _LEVEL_ERROR
        floor = np.linalg.norm(parts, axis=0)[: self.bins + 1]
        return np.where(np.append(True, self.seen.cpu()), floor, _UNSEEN).astype("f4")

    def residuals(self, inputs: Inputs, code: Tensor) -> Residuals:
        return self._absorbed(inputs).residuals(self.decoder(code))

    def fit(self, inputs: Inputs) -> Fit:
        """Fit the continuum and find absorption in turn."""
        spectra = self._absorbed(inputs._replace(keep=torch.ones_like(inputs.flux)))
        code = self.decoder.refine(spectra, self._guess(spectra), _STEPS)[0]
        keep, code, outflows = self._mask_and_refit(spectra, code)
        # Most spectra have next to nothing masked, and would not change again.
        rows = (keep.sum(dim=1) < self.bins - _FEW_BINS).nonzero()[:, 0]
        # Whether there is a BAL stays settled by the first, unmasked fit. Under a mask the
        # continuum is free to rise, and a false trough would confirm itself.
        few = spectra.take(rows)
        for _ in range(_MASK_PASSES - 1 if len(rows) else 0):
            keep[rows], code[rows], found = self._mask_and_refit(
                few, code[rows], outflows.take(rows)
            )
            outflows.put(rows, found)
        inputs = spectra.inputs._replace(keep=keep)
        state = code.new_zeros(len(code), CELLS + self.sizes["ionisation"])
        if len(rows := outflows.certain().nonzero()[:, 0]) and self.lines.strengths.any():
            few, found = spectra.take(rows), outflows.take(rows)
            inputs = inputs._replace(flux=inputs.flux.clone(), weight=inputs.weight.clone())
            for _ in range(_LINE_PASSES):
                cleared, code[rows], found, state[rows] = self._clear(few, code[rows], found)
            outflows.put(rows, found)
            for whole, part in zip(inputs[:3], cleared, strict=False):
                whole[rows] = part
        residuals = spectra.residuals(self.decoder(code))
        return Fit(inputs, code, outflows, self.decoder.distance(code), residuals, state)

    def _mask_and_refit(
        self, spectra: Absorbed, code: Tensor, settled: Outflows | None = None
    ) -> tuple[Tensor, Tensor, Outflows]:
        residuals = spectra.residuals(self.decoder(code))
        outflows = find_outflows(residuals, self.ratios, settled)
        keep = self._keep(residuals, outflows)
        masked = spectra._replace(inputs=spectra.inputs._replace(keep=keep))
        return keep, self.decoder.refine(masked, code, 3)[0], outflows

    def _keep(self, residuals: Residuals, outflows: Outflows) -> Tensor:
        keep = clear_of_outflows(outflows, self.bins)
        keep[:, :FOREST_BINS] *= clear_of_damped(residuals, keep, self.damped_rates)
        narrow = residuals.excess * residuals.weight.sqrt() < -PAPER_THRESHOLDS.red
        keep[:, FOREST_BINS:].masked_fill_(narrow[:, FOREST_BINS:], 0)
        return keep

    def _clear(
        self, bals: Absorbed, code: Tensor, settled: Outflows
    ) -> tuple[Inputs, Tensor, Outflows, Tensor]:
        """Model the outflows in all their lines, divide them out, and fit the continua again."""
        log_continuum = self.decoder(code)
        residuals = bals.residuals(log_continuum)
        outflows = find_outflows(residuals, self.ratios, settled)
        amounts = self.lines.amounts(residuals, profile := profile_of(outflows))
        depth = self.lines.depth(profile, amounts, self.bins)
        # Masks serve better over the forest, and a shallow trough may well not be there.
        depth *= (depth > _SHALLOW) & torch.as_tensor(WAVE[: self.bins] > 1250, device=depth.device)
        weight = bals.inputs.weight * (1 - depth) ** 2
        # The model of a trough is rough, so the continuum should rest on the bins between them.
        weight /= 1 + weight * (depth * log_continuum.exp()) ** 2
        cleared = bals.inputs._replace(flux=bals.inputs.flux / (1 - depth), weight=weight)
        keep = self._keep(bals._replace(inputs=cleared).residuals(log_continuum), outflows)
        cleared = cleared._replace(keep=keep)
        code = self.decoder.refine(bals._replace(inputs=cleared), code, 3)[0]
        return cleared, code, outflows, torch.cat([profile, amounts], dim=1)

    def shift(self, code: Tensor) -> Tensor:
        return 1000 * code[:, SHIFT]

    def bal_transmission(self, bal_state: Tensor) -> Tensor:
        depth = self.lines.depth(bal_state[:, :CELLS], bal_state[:, CELLS:], self.bins)
        return 1 - torch.cat([depth[:, :1], depth], dim=1)

    def mask(self, inputs: Inputs) -> Tensor:
        return self.fit(inputs).inputs.keep

    def latents(self, fit: Fit) -> Tensor:
        """Emission; whether a BAL; colour; a BAL's motion and ionisation; what is left over."""
        width, speed, spread = kinematics(fit.outflows.depth)
        amounts = fit.bal_state[:, CELLS:]
        motion = [
            _PER_SPEED * (speed - 8000),
            _PER_SPEED * (spread - 2000) / 2,
            _PER_LOG_WIDTH * (width.clamp(min=400) / _NO_WIDTH).log(),
        ]
        parts = [
            fit.code[:, NUISANCES:],
            fit.outflows.strength()[:, None],
            self.decoder.colours(fit.code),
            torch.stack(motion, dim=1) * fit.outflows.certain()[:, None],
            amounts * amounts.new_tensor(_PER_IONISATION[: amounts.shape[1]]),
            _PER_LEFTOVER * self.leftovers(*self.unexplained(fit)),
        ]
        return torch.cat(parts, dim=1)[:, : self.latent_size]

    def unexplained(self, fit: Fit) -> tuple[Tensor, Tensor]:
        """The excess and its weight, outside certain BALs' troughs and damped systems."""
        excess, weight, _ = self.residuals(fit.inputs, fit.code)
        inside = fit.outflows.inside * fit.outflows.certain()[:, None]
        keep = clear_of_outflows(fit.outflows._replace(inside=inside), self.bins)
        keep[:, :_NEAR_LYA] = fit.inputs.keep[:, :_NEAR_LYA]
        return excess, weight * keep

    def loss(self, inputs: Inputs, epoch: int, epochs: int, count: int) -> Tensor:
        """The fidelity loss over each code's posterior, and the encoder's distance from it."""
        spectra = self._absorbed(inputs)
        guess = self._guess(spectra)
        with torch.no_grad():
            code, factor = self.decoder.refine(spectra, guess.detach(), 3)
            residuals = spectra.residuals(self.decoder(code))
            weight = spectra.robust_weight(residuals)
            # A spectrum that is no quasar, or is at the wrong redshift, should teach little.
            misfit = (weight * residuals.excess**2).sum(dim=1) / (weight > 0).sum(dim=1).clamp(1)
            weight /= (misfit / 1.5).clamp(min=1)[:, None] ** 2
            # Nor should a BAL: what its mask misses would be learned as a kind of emission line.
            clear = inputs.keep[:, _TROUGHS].unflatten(1, (-1, 4)).mean(dim=2)
            weight *= clear.amin(dim=1, keepdim=True).clamp(min=0.05)
            # Opposite draws cancel most of the noise of sampling.
            noise = torch.randn_like(code)[..., None]
            noise = torch.linalg.solve_triangular(factor.mT, noise, upper=True)[..., 0]
            draws = torch.stack([code + noise, code - noise])
        change = self.decoder(draws) - (residuals.log_model + spectra.depth)
        fidelity = (weight * (residuals.excess - change.clamp(max=3).expm1()) ** 2).sum() / 4
        widths = self.decoder.prior_covariance.diag().sqrt().clamp(0.2, 1)
        encoding = nn.functional.smooth_l1_loss(guess / widths, code / widths, reduction="sum")
        roughness = self.decoder.roughness(self.decoder.strengths(code))
        self._draws = draws.flatten(0, 1)
        return (fidelity + encoding) / len(code) + roughness / count

    def after_step(self, pace: float) -> None:
        self.decoder.update_prior(self._draws, 0.05 * pace)

    def start_round(self, number: int, data: TrainingSet) -> None:
        calibration.start_round(self, number, data)

    def finish(self, data: TrainingSet) -> None:
        calibration.finish(self, data)
