"""The default network in training: what gradients learn."""

import numpy as np
import torch
from torch import Tensor, nn

from fiberscope.spenderq.compact import calibration
from fiberscope.spenderq.compact.decoder import NUISANCES
from fiberscope.spenderq.compact.network import CompactNetwork
from fiberscope.spenderq.compact.refining import refine
from fiberscope.spenderq.inputs import Inputs
from fiberscope.spenderq.rest_frame import FIRST_BINS, FOREST_BINS, WAVE
from fiberscope.spenderq.trainable import Schedule, Trainable, TrainingSet

_FEWEST_SEEN = 20  # spectra, for a bin to be learned
_FIRST = int(np.searchsorted(WAVE, 1425))
_TROUGHS = slice(_FIRST, _FIRST + 80)  # blueward of C IV
# Spare latents would follow the forest's lines in the fine bins below Lyα.
_STIFFNESS = torch.tensor(np.interp(WAVE[1:-1], [1175, 1185, 1205, 1212], [1, 5.0, 5.0, 1])).float()


class CompactLearner(CompactNetwork, Trainable):
    """It is too small to gain from a GPU."""

    members = 3

    def __init__(self, bins: int = len(WAVE)) -> None:
        super().__init__(bins)
        self._encoder, self._decoder = self.encoder.twin(torch), self.decoder.twin(torch)
        self._weights = self._encoder.state() | self._decoder.state()
        del self._weights["prior_covariance"]
        for name, tensor in self._weights.items():
            if name.endswith(("weight", "bias")):
                reach = self._weights[name.replace("bias", "weight")].shape[1] ** -0.5
                tensor.uniform_(-reach, reach)
        self._decoder.learned.normal_(0, 0.003)
        for tensor in self._weights.values():
            tensor.requires_grad_()

    @classmethod
    def suited_to(cls, data: TrainingSet) -> "CompactLearner":
        """One that reaches as far to the red as the data do."""
        seen = data.coverage >= _FEWEST_SEEN
        network = cls(max(FIRST_BINS, np.flatnonzero(seen).max(initial=0).item() // 4 * 4 + 4))
        network.seen[:] = seen[: network.bins]
        return network

    def schedule(self) -> Schedule:
        return Schedule((0.25, 0.25, 0.5, 0.5, 1), 8, 256, (10, 200), 3e-3)

    def parameters(self) -> list[Tensor]:
        return list(self._weights.values())

    def start_round(self, number: int, data: TrainingSet) -> None:
        calibration.start_round(self, number, data)

    def loss(self, inputs: Inputs, epoch: int, epochs: int, count: int) -> Tensor:
        """The fidelity loss over each code's posterior, and the encoder's distance from it."""
        spectra, tensor = self.absorbed(inputs), torch.from_numpy
        guess = self._encoder(tensor(self.features(spectra)))
        code, factor = refine(self.decoder, spectra, guess.detach().numpy(), 3)
        pull, weight, model = residuals = spectra.residuals(self.decoder(code))
        excess = pull.copy()
        spectra.robust(residuals, np.arange(len(code)))
        # A spectrum that is no quasar, or is at the wrong redshift, should teach little.
        misfit = np.vecdot(pull, excess) / (weight > 0).sum(axis=1).clip(1)
        weight /= (misfit / 1.5).clip(1)[:, None] ** 2
        # Nor should a BAL: what its mask misses would be learned as a kind of emission line.
        clear = inputs.keep[:, _TROUGHS].reshape(len(code), -1, 4).mean(axis=2)
        weight *= clear.min(axis=1, keepdims=True).clip(0.05)

        # Opposite draws cancel most of the noise of sampling.
        noise = torch.randn(*code.shape, 1)
        noise = torch.linalg.solve_triangular(tensor(factor.T), noise, upper=True)[..., 0]
        draws = torch.stack([tensor(code) + noise, tensor(code) - noise])
        self._draws = draws.flatten(0, 1).numpy()
        model[:, :FOREST_BINS] /= spectra.through
        shapes = self._decoder.all_shapes(*map(tensor, self.decoder.tables[:2]))
        change = self._decoder(draws, shapes=shapes) - tensor(np.log(model))
        fidelity = (tensor(weight) * (tensor(excess) - change.clamp(max=3).expm1()) ** 2).sum() / 4
        widths = self._decoder.prior_covariance.diag().sqrt().clamp(0.2, 1)
        encoding = nn.functional.smooth_l1_loss(
            guess / widths, tensor(code) / widths, reduction="sum"
        )
        roughness = self._roughness(tensor(self.decoder.strengths(code)[:, NUISANCES:]))
        return (fidelity + encoding) / len(code) + roughness / count

    def _roughness(self, used: Tensor) -> Tensor:
        """Minus the log of a prior that prefers smooth shapes, where the data do not say."""
        bent = torch.diff(self._decoder.learned, n=2) * _STIFFNESS[: self.bins - 2]
        spread = used.T @ used / len(used) + 0.02 * torch.eye(used.shape[1])
        shapes = (spread * (bent @ bent.T)).sum() / 0.002**2
        return (shapes + torch.diff(self._decoder.mean, n=2).square().sum() / 0.01**2) / 2

    def after_step(self, pace: float) -> None:
        self.decoder.update_prior(self._draws, 0.05 * pace)

    def mask(self, inputs: Inputs) -> np.ndarray:
        return self.fit(inputs).inputs.keep

    def finish(self, data: TrainingSet) -> None:
        calibration.finish(self, data)
