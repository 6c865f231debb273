"""The default network: SpenderQ's method on noise-weighted rest-frame bins."""

import numpy as np
import torch
from torch import Tensor, nn

from fiberscope.spectra import Arm
from fiberscope.spenderq.absorption.damped import RATES, clear_of_damped, measure_rates
from fiberscope.spenderq.absorption.masking import PAPER_THRESHOLDS
from fiberscope.spenderq.absorption.outflows import (
    Outflows,
    clear_of_outflows,
    find_outflows,
    measure_ratios,
)
from fiberscope.spenderq.compact.decoder import CODE_SIZE, NUISANCES, Absorbed, Decoder
from fiberscope.spenderq.compact.forest_level import continuum_level
from fiberscope.spenderq.compact.mean_forest import MeanForest
from fiberscope.spenderq.inputs import Inputs, Residuals
from fiberscope.spenderq.network import Fit, Network, Schedule, TrainingSet
from fiberscope.spenderq.rest_frame import EDGES, FOREST_BINS, WAVE, rebin
from fiberscope.transitions import LYA

_HIDDEN = 64
_SAMPLE = 6000  # spectra on which the forest and the troughs are measured between rounds
_FIRST = int(np.searchsorted(WAVE, 1425))
_TROUGHS = slice(_FIRST, _FIRST + 80)  # blueward of C IV
_TRIANGLE = tuple(torch.tril_indices(CODE_SIZE, CODE_SIZE))
# Below the Lyman limit too little light gets through to learn from: the continuum is held flat.
_REST_WAVE = np.concatenate([[800], WAVE])
_STEPS = 8  # of refinement at most; two are usual
_MASK_PASSES = 3
_FEW_BINS = 15  # masked, in a spectrum that needs no second pass
# Two errors that a code's own uncertainty leaves out: shapes that the decoder lacks, as a multiple
# of its misfit redward of Lyα, and the forest's level.
_LACKING = np.interp(_REST_WAVE, [1190, 1240], [1.8, 1])
_LEVEL_ERROR = np.interp(
    _REST_WAVE, [800, 912, 960, 1020, 1040, 1210, 1230], [0.3, 0.03, 0.02, 0.015, 0.004, 0.004, 0]
)


class CompactNetwork(Network):
    """An encoder's guess, refined against the spectrum, and decoded under a mean forest.

    Attributes:
        ratios: The depth of a BAL trough in each of `outflows.IONS`, relative to C IV.
        misfit: The decoder's rms fractional error redward of Lyα.
        damped_rates: Damped systems of each kind per unit of redshift.
    """

    name = "default"
    rest_wave = _REST_WAVE
    code_size = CODE_SIZE
    spread_size = len(_TRIANGLE[0])
    chunk = 512
    ratios: Tensor
    misfit: Tensor
    damped_rates: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Linear(2 * len(WAVE), _HIDDEN),
            nn.SiLU(),
            nn.Linear(_HIDDEN, _HIDDEN),
            nn.SiLU(),
            nn.Linear(_HIDDEN, CODE_SIZE),
        )
        self.decoder = Decoder()
        self.forest = MeanForest()
        self.register_buffer("ratios", torch.tensor([1, 0.3, 0.3, 0.3, 0.3]))
        self.register_buffer("misfit", torch.tensor(0.02))
        self.register_buffer("damped_rates", torch.tensor(RATES))

    @staticmethod
    def schedule(device: torch.device) -> Schedule:
        return Schedule((0.25, 0.25, 0.5, 0.5, 1), 8, 256, (10, 200), 3e-3)

    @staticmethod
    def prepare(arm: Arm, z: np.ndarray) -> Inputs:
        flux, ivar = rebin(arm.wave, arm.flux, arm.ivar, z)
        # The amplitude of a power law, mostly redward of Lyα; no less than its error.
        shape = (WAVE / 1700) ** -1.5
        trust = np.where(WAVE > 1275, 1, 1e-3)
        total = (ivar @ (trust * shape**2)).clip(min=1e-30)
        scale = np.maximum((ivar.astype("f8") * flux) @ (trust * shape) / total, total**-0.5)
        return Inputs.of(flux, ivar, z, np.where(ivar.any(axis=1), scale, 1))

    def _absorbed(self, inputs: Inputs) -> Absorbed:
        return Absorbed.of(inputs, *self.forest(inputs.z))

    def _guess(self, spectra: Absorbed) -> Tensor:
        """The encoder's codes. It sees no mask, so it learns to look past absorption."""
        with torch.no_grad():
            excess, weight, _ = spectra.residuals(self.decoder(spectra.depth.new_zeros(CODE_SIZE)))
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
        return self.decoder.refine(self._absorbed(inputs), code, 1)[1][:, *_TRIANGLE]

    def variance(self, code: Tensor, spread: Tensor) -> Tensor:
        factor = spread.new_zeros(len(code), CODE_SIZE, CODE_SIZE)
        factor[:, *_TRIANGLE] = spread
        modes = torch.linalg.solve_triangular(factor, self.decoder.jacobian(code).mT, upper=False)
        variance = (modes @ self.decoder.shapes()).square_().sum(dim=1)
        variance = torch.cat([variance[:, :1], variance], dim=1)
        variance += torch.as_tensor((self.misfit.item() * _LACKING) ** 2 + _LEVEL_ERROR**2).to(code)
        return variance * self.decode(code) ** 2

    def residuals(self, inputs: Inputs, code: Tensor) -> Residuals:
        return self._absorbed(inputs).residuals(self.decoder(code))

    def fit(self, inputs: Inputs) -> Fit:
        """Fit the continuum and find absorption in turn."""
        spectra = self._absorbed(inputs._replace(keep=torch.ones_like(inputs.keep)))
        code = self.decoder.refine(spectra, self._guess(spectra), _STEPS)[0]
        keep, code, outflows = self._mask_and_refit(spectra, code)
        # Most spectra have next to nothing masked, and would not change again.
        rows = (keep.sum(dim=1) < len(WAVE) - _FEW_BINS).nonzero()[:, 0]
        # Whether there is a BAL stays settled by the first, unmasked fit. Under a mask the
        # continuum is free to rise, and a false trough would confirm itself.
        few, log_odds = spectra.take(rows), outflows.log_odds[rows]
        for _ in range(_MASK_PASSES - 1 if len(rows) else 0):
            keep[rows], code[rows], found = self._mask_and_refit(few, code[rows], log_odds)
            outflows.inside[rows], outflows.depth[rows] = found.inside, found.depth
        return Fit(inputs._replace(keep=keep), code, outflows, self.decoder.distance(code))

    def _mask_and_refit(
        self, spectra: Absorbed, code: Tensor, log_odds: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Outflows]:
        residuals = spectra.residuals(self.decoder(code))
        outflows = find_outflows(residuals, self.ratios, log_odds)
        keep = clear_of_outflows(outflows)
        keep[:, :FOREST_BINS] *= clear_of_damped(residuals, keep, self.damped_rates)
        narrow = residuals.excess * residuals.weight.sqrt() < -PAPER_THRESHOLDS.red
        keep[:, FOREST_BINS:].masked_fill_(narrow[:, FOREST_BINS:], 0)
        masked = spectra._replace(inputs=spectra.inputs._replace(keep=keep))
        return keep, self.decoder.refine(masked, code, 3)[0], outflows

    def mask(self, inputs: Inputs) -> Tensor:
        return self.fit(inputs).inputs.keep

    def latents(self, code: Tensor, outflow: Tensor) -> Tensor:
        """The emission latents, whose prior is a unit Gaussian, then broad absorption."""
        return torch.cat([code[:, NUISANCES:], outflow[:, None]], dim=1)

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

    @torch.no_grad()
    def start_round(self, number: int, data: TrainingSet) -> None:
        """Measure the forest and the troughs against the continua as they now stand."""
        sample = data.read(torch.randperm(len(data))[:_SAMPLE].numpy()).to(self.device)
        if number == 0:
            self._start_from_stack(sample)
            return
        code = self.encode(sample)
        residuals = self.residuals(sample, code)
        outflows = find_outflows(residuals, self.ratios)
        self.ratios = measure_ratios(residuals, outflows, self.ratios)
        self.damped_rates = measure_rates(residuals, clear_of_outflows(outflows))
        self.forest.fit_grain(residuals._replace(weight=residuals.weight * sample.keep), sample.z)
        self._fit_trend(sample)
        self._fit_level(sample, data)
        # Bins two apart share the continuum's error, but neither noise nor narrow absorbers.
        red = slice(FOREST_BINS, int(np.searchsorted(WAVE, 2000)))
        weight = (residuals.weight * sample.keep)[:, red]
        pull = weight.sqrt() * (weight.sqrt() * residuals.excess[:, red]).clamp(-3, 3)
        shared = (pull[:, 2:] * pull[:, :-2]).sum() / (1 + (weight[:, 2:] * weight[:, :-2]).sum())
        self.misfit = shared.clamp(min=0.002**2).sqrt()

    def _start_from_stack(self, sample: Inputs) -> None:
        """Begin with the mean spectrum, and a forest that would vanish at low redshift."""
        code = sample.flux.new_zeros(len(sample.z), CODE_SIZE)
        for _ in range(3):
            self.forest.fit_trend(self.residuals(sample, code), sample.z)
            excess, weight, _ = self.residuals(sample, code)
            weight = weight / (1 + 0.1 * weight)
            stack = (weight * excess.clamp(-20, 20)).sum(dim=0) / (weight.sum(dim=0) + 10)
            self.decoder.mean.add_(stack.clamp(min=-0.8).log1p())

    def _fit_trend(self, sample: Inputs) -> None:
        red = sample.keep.clone()
        red[:, :FOREST_BINS] = 0
        residuals = self.residuals(sample, self.encode(sample._replace(keep=red)))
        before = self.forest(sample.z)[0]
        self.forest.fit_trend(residuals._replace(weight=residuals.weight * sample.keep), sample.z)
        self._keep_mean_flux(sample, before)

    def _fit_level(self, sample: Inputs, data: TrainingSet) -> None:
        pixels = data.brightest_forests()
        inputs = data.read(pixels["row"]).to(self.device)
        continua = (self.decode(self.encode(inputs)) * inputs.scale[:, None]).cpu().numpy()
        rest = pixels["rest"]
        continuum = np.array(
            [np.interp(r, _REST_WAVE, c) for r, c in zip(rest, continua, strict=True)]
        )
        keep = np.take_along_axis(inputs.keep.cpu().numpy(), np.searchsorted(EDGES, rest) - 1, 1)
        z = rest * (1 + inputs.z.cpu().numpy()[:, None]) / LYA - 1
        with np.errstate(divide="ignore"):
            noise = 1 / (np.sqrt(pixels["ivar"] * (keep > 0.5)) * continuum)
        level = continuum_level(pixels["flux"] / continuum, noise, z)
        if level is not None:
            before = self.forest(sample.z)[0]
            self.forest.law[0] += np.log(level)
            self._keep_mean_flux(sample, before)

    def _keep_mean_flux(self, sample: Inputs, old_depth: Tensor) -> None:
        """After the forest's law has changed, move the continuum so that the flux stays put."""
        weight = sample.weight[:, :FOREST_BINS]
        weight = weight / (weight + 10) + 1e-6
        change = self.forest(sample.z)[0] - old_depth
        self.decoder.mean[:FOREST_BINS] += (weight * change).sum(dim=0) / weight.sum(dim=0)
