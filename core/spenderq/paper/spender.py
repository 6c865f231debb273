"""The paper's network: Spender (Melchior et al. 2023), laid out like the published checkpoints."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from fiberscope.spectra import Arm
from fiberscope.spenderq import rest_frame
from fiberscope.spenderq.absorption.masking import PAPER_THRESHOLDS, Thresholds, absorption_mask
from fiberscope.spenderq.absorption.outflows import find_outflows
from fiberscope.spenderq.inputs import Inputs, Residuals
from fiberscope.spenderq.network import Fit
from fiberscope.spenderq.paper import losses
from fiberscope.spenderq.trainable import Schedule, Trainable, TrainingSet

LATENTS = 10
PIXEL = 0.8  # Å
OBSERVED = 3600 + PIXEL * np.arange(7781)
REST = np.linspace(3600 / 4.5, 9824 / 3.1, 9780)
# First and last pixel of each stretch around a strong sky line.
_SKY = np.array([
    2457, 2490, 2842, 2892, 3210, 3221, 3367, 3388, 3447, 3467, 3619, 3633, 3662, 3675, 3687, 3701,
    4075, 4089, 4122, 4135, 4150, 4163, 4182, 4196, 4546, 4565, 4589, 4614, 4640, 4656, 4670, 4687,
    4706, 4722, 4749, 4761, 4839, 4863, 4898, 4922, 4959, 4976, 4992, 5009, 5031, 5046, 5136, 5156,
    5181, 5210, 5236, 5254, 5257, 5289, 5298, 5372, 5383, 5423, 5432, 5505, 5513, 5545, 5562, 5589,
    5844, 5899, 5920, 5967, 5972, 6054, 6059, 6097, 6112, 6144, 6170, 6197, 6443, 6501, 6522, 6574,
    6577, 6667, 6672, 6714, 6729, 6766, 6793, 6824, 6863, 6888, 7126, 7185, 7208, 7364, 7370, 7416,
    7434, 7475, 7505, 7540, 7581, 7687, 7726, 7779,
]).reshape(-1, 2)  # fmt: skip
SKY_PIXELS = np.concatenate([np.arange(first, last + 1) for first, last in _SKY])
_NOISY_COPIES = 2


def _interpolate(rows: Tensor, position: Tensor) -> Tensor:
    """Each row (N, M) at fractional indices (N, n); zero outside."""
    below = position.floor().clamp(0, rows.shape[1] - 2)
    low, high = (rows.gather(1, below.long() + step) for step in (0, 1))
    inside = (position >= 0) & (position <= rows.shape[1] - 1)
    return torch.lerp(low, high, (position - below).to(rows)) * inside


def _position(grid: np.ndarray, stretch: Tensor) -> Tensor:
    """Where on an even `grid` the observed wavelengths, divided by `stretch` (N,), fall."""
    wave = torch.as_tensor(OBSERVED, device=stretch.device) / stretch[:, None]
    return (wave - grid[0]) / (grid[1] - grid[0])


def _sigma(weight: Tensor) -> Tensor:
    return torch.where(weight > 0, weight.rsqrt(), 0)


class _Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.conv2, self.conv3 = (
            nn.Sequential(
                nn.Conv1d(before, after, size, padding=size // 2),
                nn.InstanceNorm1d(after),
                nn.PReLU(after),
            )
            for before, after, size in ((1, 128, 5), (128, 256, 11), (256, 512, 21))
        )
        layers: list[nn.Module] = []
        for before, after in pairwise((256, 128, 64, 32)):
            layers += [nn.Linear(before, after), nn.PReLU(after), nn.Identity()]  # was dropout
        self.mlp = nn.Sequential(*layers, nn.Linear(32, LATENTS))

    def forward(self, flux: Tensor) -> Tensor:
        features = nn.functional.max_pool1d(self.conv1(flux[:, None]), 5, padding=2)
        features = nn.functional.max_pool1d(self.conv2(features), 11, padding=5)
        values, attention = self.conv3(features).chunk(2, dim=1)
        return self.mlp((values * attention.softmax(dim=2)).sum(dim=2))


class SpenderNetwork(nn.Module, Trainable):
    """A convolutional encoder of the observed flux, and a dense decoder to the rest frame."""

    name = "paper"
    redshifts = 2.1, 3.5
    members = 5
    code_size = latent_size = LATENTS
    spread_size = _NOISY_COPIES * LATENTS + 1
    chunk = 64

    def __init__(self, thresholds: Thresholds = PAPER_THRESHOLDS) -> None:
        super().__init__()
        self.thresholds, self.sizes = thresholds, {}
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        with torch.random.fork_rng(devices=[]):  # reading a file should not use up random numbers
            self.encoder, self.decoder = self._fresh()
        self.to(self.device)

    @property
    def rest_wave(self) -> np.ndarray:
        return REST

    def state(self) -> dict[str, np.ndarray]:
        return {name: value.cpu().numpy() for name, value in self.state_dict().items()}

    def load_state(self, state: Mapping[str, np.ndarray]) -> None:
        self.load_state_dict({name: torch.tensor(value) for name, value in state.items()})

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self.device)

    @staticmethod
    def _fresh() -> tuple[nn.Module, nn.ModuleDict]:
        layers: list[nn.Module] = []
        for before, after in pairwise((LATENTS, 64, 256, 1024, len(REST))):
            layers += [nn.Linear(before, after), nn.LeakyReLU(), nn.Identity()]
        return _Encoder(), nn.ModuleDict({"mlp": nn.Sequential(*layers)})

    def schedule(self) -> Schedule:
        # The paper's batch of 512 takes 12 GB.
        batch = 512 if self.device.type == "cuda" else 32
        return Schedule((1,) * 5, 800, batch, (1, 100), 1e-3)

    @staticmethod
    def prepare(arm: Arm, z: np.ndarray) -> Inputs:
        # The nearest pixel, which for DESI is the same one; a wider pixel's weight is shared out.
        pixel = np.searchsorted((arm.wave[1:] + arm.wave[:-1]) / 2, OBSERVED)
        width = np.gradient(arm.wave)[pixel]
        covered = np.abs(arm.wave[pixel] - OBSERVED) < 0.6 * width
        ivar = arm.ivar[:, pixel] * (covered * PIXEL / width).astype("f4")
        flux = np.where(ivar > 0, arm.flux[:, pixel], 0)
        ivar[ivar <= 1e-6] = 0
        ivar[:, SKY_PIXELS] = 0
        window = (np.abs(OBSERVED / (1 + z[:, None]) - 1700) < 100) & (ivar > 0)
        scale = np.ones(len(z), "f4")
        for row in np.flatnonzero(ivar.any(axis=1)):
            pixels = window[row] if window[row].any() else ivar[row] > 0
            median = np.quantile(flux[row, pixels], 0.5, method="lower")
            scale[row] = median if median > 0 else ivar[row, pixels].sum() ** -0.5
        return Inputs.of(flux, ivar, z, scale)

    def start_round(self, number: int, data: TrainingSet) -> None:
        """Every round begins from fresh weights; only the masks carry over."""
        self.encoder, self.decoder = self._fresh()
        with torch.no_grad():  # starting near 1, no wavelength is stuck in the last activation
            self.decoder.get_parameter("mlp.9.bias").add_(1)
        self.to(self.device)

    def _encode(self, flux: Tensor) -> Tensor:
        with torch.autocast("cuda", torch.bfloat16, enabled=flux.is_cuda and self.training):
            # On a CPU, a few spectra's feature maps fit in the cache.
            parts = flux.split(len(flux) if flux.is_cuda else 4)
            return torch.cat([self.encoder(part) for part in parts]).float()

    @torch.no_grad()
    def encode(self, inputs: Inputs) -> np.ndarray:
        return self._encode(self._tensor(inputs.flux)).cpu().numpy()

    def fit(self, inputs: Inputs) -> Fit:
        """One pass: the encoder sees no weights, so a mask could not change the continuum."""
        code = self.encode(inputs)
        residuals = self._residuals(inputs, code)
        outflows = find_outflows(residuals, np.array([1, 0.3, 0.3, 0, 0], "f4"))
        return Fit(inputs, code, outflows, 0 * inputs.z, residuals, residuals, code[:, :0])

    @torch.no_grad()
    def decode(self, code: np.ndarray, at: slice | np.ndarray = slice(None)) -> np.ndarray:
        return self.decoder["mlp"](self._tensor(code)).cpu().numpy()[..., at]

    def observe(self, rest_model: Tensor, z: Tensor) -> Tensor:
        """(N, 7781) rest-frame models on the observed grid; zero outside their range."""
        return _interpolate(rest_model, _position(REST, 1 + z.double()))

    def loss(self, inputs: Inputs, epoch: int, epochs: int, count: int) -> Tensor:
        flux, weight, keep, z, _ = map(self._tensor, inputs)
        latent = self._encode(flux)
        rest_model = self.decoder["mlp"](latent)
        loss = losses.fidelity(flux, weight * keep, self.observe(rest_model, z))
        if slope := losses.slope_of(epoch, epochs):
            loss += losses.similarity(latent, rest_model, self._tensor(REST), slope)
            loss += losses.consistency(latent, self._encode(self.moved(flux, weight, z)), slope)
        return loss

    @staticmethod
    def moved(flux: Tensor, weight: Tensor, z: Tensor) -> Tensor:
        """The flux of the same quasars at random redshifts, with more noise."""
        new_z = 2.1 + 1.4 * torch.rand_like(z)
        flux = _interpolate(flux, _position(OBSERVED, (1 + new_z) / (1 + z)))
        noise = torch.rand_like(z)[:, None] * _sigma(weight) * torch.randn_like(flux)
        return flux + noise * (flux != 0)

    @torch.no_grad()
    def spread(self, inputs: Inputs, code: np.ndarray) -> np.ndarray:
        """How far fresh noise moves the latents, and the error of the normalisation."""
        # The same noise for every spectrum, so that a result does not depend on its batch.
        draws = np.random.default_rng(0).standard_normal((_NOISY_COPIES, len(OBSERVED)))
        flux, weight, noises = map(self._tensor, (inputs.flux, inputs.weight, draws))
        moves = [self._encode(flux + _sigma(weight) * n).cpu().numpy() - code for n in noises]
        window = np.abs(OBSERVED / (1 + inputs.z[:, None]) - 1700) < 100
        return np.column_stack([*moves, 1.25 / (inputs.weight * window).sum(axis=1).clip(1) ** 0.5])

    def modes(self, code: np.ndarray, spread: np.ndarray, at: slice | np.ndarray) -> np.ndarray:
        continuum = self.decode(code, at)[:, None]
        moved = self.decode(code[:, None] + spread[:, :-1].reshape(-1, _NOISY_COPIES, LATENTS), at)
        noise = (moved - continuum) / _NOISY_COPIES**0.5
        return np.concatenate([noise, spread[:, -1:, None] * continuum], axis=1)

    def arrays(
        self, inputs: Inputs, code: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Flux, weight and continuum on the observed grid, and the redshifts."""
        model = self.observe(self._tensor(self.decode(code)), self._tensor(inputs.z))
        return inputs.flux, inputs.weight, model.cpu().numpy(), inputs.z

    def _residuals(self, inputs: Inputs, code: np.ndarray) -> Residuals:
        flux, weight, model, z = self.arrays(inputs, code)
        model = rest_frame.rebin(OBSERVED, model, weight, z)[0].clip(1e-3)
        flux, weight = rest_frame.rebin(OBSERVED, flux, weight, z)
        weight *= model**2
        weight /= 1 + weight * 0.02**2
        weight[:, : rest_frame.FOREST_BINS] = 0  # this network knows nothing of the mean forest
        arrays = flux / model - 1, weight, model
        return Residuals(*(each[:, : rest_frame.FIRST_BINS] for each in arrays))

    def mask(self, inputs: Inputs) -> np.ndarray:
        arrays = self.arrays(inputs, self.encode(inputs))
        return inputs.keep * ~absorption_mask(OBSERVED, *arrays, thresholds=self.thresholds)

    def latents(self, fit: Fit) -> np.ndarray:
        return fit.code
