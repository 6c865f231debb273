"""The default network: SpenderQ's method on noise-weighted rest-frame bins."""

from collections.abc import Mapping

import numpy as np

from fiberscope.spectra import Arm
from fiberscope.spenderq.absorption.bal_types import kinematics
from fiberscope.spenderq.absorption.damped import RATES, clear_of_damped
from fiberscope.spenderq.absorption.masking import PAPER_THRESHOLDS
from fiberscope.spenderq.absorption.outflows import Outflows, clear_of_outflows, find_outflows
from fiberscope.spenderq.compact.decoder import NUISANCES, SHIFT, Decoder
from fiberscope.spenderq.compact.leftovers import LEFTOVERS, Leftovers
from fiberscope.spenderq.compact.mean_forest import MeanForest
from fiberscope.spenderq.compact.outflow_lines import CELLS, OutflowLines, profile_of
from fiberscope.spenderq.compact.parts import Encoder, Part
from fiberscope.spenderq.compact.refining import Absorbed, refine
from fiberscope.spenderq.inputs import Inputs, Residuals
from fiberscope.spenderq.network import Fit, Network
from fiberscope.spenderq.rest_frame import EDGES, FIRST_BINS, FOREST_BINS, WAVE, rebin
from fiberscope.transitions import QUASAR_REDSHIFTS

_HIDDEN = 64
_EMISSION, _IONISATION = 12, 4  # latents
# Below the Lyman limit too little light gets through to learn from: the continuum is held flat.
_REST_WAVE = np.concatenate([[800], WAVE])
_BIN_OF = (np.arange(len(_REST_WAVE)) - 1).clip(0)
# A spectrum's scale is the amplitude of this power law, mostly from Lyα to 3170 Å.
_POWER_LAW = ((WAVE / 1700) ** -1.5).astype("f4")
_TRUSTED = _POWER_LAW * np.where((WAVE > 1275) & (EDGES[FIRST_BINS] > WAVE), 1, 1e-3).astype("f4")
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
_PER_IONISATION = np.array([10, 10, 4, 3], "f4")  # the later factors change a spectrum far less
_PER_LEFTOVER = 9.0


class CompactNetwork(Part, Network):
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
    chunk = 256

    def __init__(
        self,
        bins: int = len(WAVE),
        emission: int = _EMISSION,
        ionisation: int = _IONISATION,
        latents: int | None = None,
    ) -> None:
        """It has the first `bins` of the rest frame, and gives the first `latents` of `latents`."""
        self.bins = bins
        self.code_size = NUISANCES + emission
        self._triangle = np.tril_indices(self.code_size)
        self.spread_size = len(self._triangle[0])
        self.latent_size = latents or emission + 6 + ionisation + LEFTOVERS
        self.sizes = {"bins": bins, "emission": emission, "ionisation": ionisation}
        self.sizes["latents"] = self.latent_size
        self.encoder = Encoder(2 * bins, _HIDDEN, self.code_size)
        self.decoder = Decoder(bins, emission)
        self.forest = MeanForest()
        self.lines = OutflowLines(ionisation)
        self.leftovers = Leftovers()
        self.ratios = np.array([1, 0.3, 0.3, 0.3, 0.3], "f4")
        self.misfit = np.array(0.02, "f4")
        self.forest_error = np.array(0, "f4")
        self.damped_rates = np.array(RATES, "f4")
        self.seen = np.ones(bins, bool)

    @property
    def rest_wave(self) -> np.ndarray:
        return _REST_WAVE[: self.bins + 1]

    def load_state(self, state: Mapping[str, np.ndarray]) -> None:
        super().load_state(state)
        self.decoder.changed()

    @staticmethod
    def prepare(arm: Arm, z: np.ndarray) -> Inputs:
        flux, ivar = rebin(arm.wave, arm.flux, arm.ivar, z)
        with np.errstate(all="ignore"):
            total = (ivar @ (_TRUSTED * _POWER_LAW)).clip(1e-30)
            scale = np.maximum((ivar * flux) @ _TRUSTED / total, total**-0.5)  # at least its error
        return Inputs.of(flux, ivar, z, np.where(ivar.any(axis=1), scale, 1))

    def absorbed(self, inputs: Inputs) -> Absorbed:
        depth, variance = self.forest(inputs.z)
        return Absorbed(inputs.first(self.bins), np.exp(-depth), variance)

    def features(self, spectra: Absorbed) -> np.ndarray:
        """What the encoder sees. That is no mask, so it learns to look past absorption."""
        mean = self.decoder(np.zeros(self.code_size, "f4"))
        excess, weight, scratch = spectra.residuals(np.tile(mean, (len(spectra.through), 1)))
        weight /= np.add(weight, 10, out=scratch)
        excess *= weight
        np.abs(excess, out=scratch)
        scratch += 1
        excess /= np.sqrt(scratch, out=scratch)  # strong lines should not drown the rest
        excess *= 0.3
        weight -= 0.5
        weight *= 0.03
        return np.concatenate([excess, weight], axis=1)

    def _encode(self, spectra: Absorbed) -> np.ndarray:
        return refine(self.decoder, spectra, self.encoder(self.features(spectra)), _STEPS)[0]

    def encode(self, inputs: Inputs) -> np.ndarray:
        return self._encode(self.absorbed(inputs))

    def decode(self, code: np.ndarray, at: slice | np.ndarray = slice(None)) -> np.ndarray:
        return np.exp(self.decoder(code, _BIN_OF[: self.bins + 1][at]).clip(-8, 8))

    def spread(self, inputs: Inputs, code: np.ndarray) -> np.ndarray:
        # The fit allows each bin a fixed error, to be robust. Here the measured one is wanted.
        spectra = self.absorbed(inputs)._replace(error=self.misfit.item())
        return refine(self.decoder, spectra, code, 1)[1][self._triangle].T

    def modes(self, code: np.ndarray, spread: np.ndarray, at: slice | np.ndarray) -> np.ndarray:
        count, size = code.shape
        factor = np.zeros((count, size, size), "f4")
        factor[:, *self._triangle] = spread
        inverse = np.linalg.inv(factor)
        strengths = np.concatenate([inverse, inverse @ self.decoder.slopes(code).T.copy()], axis=2)
        shapes = self.decoder.tables.shapes[:, _BIN_OF[: self.bins + 1][at]]
        modes = (strengths.reshape(-1, len(shapes)) @ shapes).reshape(count, size, shapes.shape[1])
        modes *= self.decode(code, at)[:, None]
        return modes

    def floor(self) -> np.ndarray:
        parts = self.misfit * _LACKING, self.forest_error * _TOLD, _LEVEL_ERROR
        floor = np.linalg.norm(parts, axis=0)[: self.bins + 1]
        return np.where(np.append(True, self.seen), floor, _UNSEEN).astype("f4")

    def residuals(self, inputs: Inputs, code: np.ndarray) -> Residuals:
        return self.absorbed(inputs).residuals(self.decoder(code))

    def fit(self, inputs: Inputs) -> Fit:
        """Fit the continuum and find absorption in turn."""
        spectra = self.absorbed(inputs._replace(keep=np.ones_like(inputs.flux)))
        keep, code, outflows = self._mask_and_refit(spectra, self._encode(spectra))
        # Most spectra have next to nothing masked, and would not change again.
        if len(rows := np.flatnonzero(keep.sum(axis=1) < self.bins - _FEW_BINS)):
            # Whether there is a BAL stays settled by the first, unmasked fit. Under a mask the
            # continuum is free to rise, and a false trough would confirm itself.
            few, found = spectra.take(rows), outflows.take(rows)
            for _ in range(_MASK_PASSES - 1):
                keep[rows], code[rows], found = self._mask_and_refit(few, code[rows], found)
            outflows.put(rows, found)
        cleared = spectra.with_inputs(keep=keep)
        state = np.zeros((len(code), CELLS + self.sizes["ionisation"]), "f4")
        if len(rows := np.flatnonzero(outflows.certain() & self.lines.strengths.any())):
            few, found = spectra.take(rows), outflows.take(rows)
            for _ in range(_LINE_PASSES):
                bals, code[rows], found, state[rows] = self._clear(few, code[rows], found)
            outflows.put(rows, found)
            flux, weight = spectra.inputs.flux.copy(), spectra.inputs.weight.copy()
            flux[rows], weight[rows], keep[rows] = bals[:3]
            cleared = cleared.with_inputs(flux=flux, weight=weight)
        log_continuum, distance = self.decoder(code), self.decoder.distance(code)
        residuals = spectra.residuals(log_continuum)
        remaining = cleared.residuals(log_continuum) if len(rows) else residuals
        return Fit(cleared.inputs, code, outflows, distance, residuals, remaining, state)

    def _mask_and_refit(
        self, spectra: Absorbed, code: np.ndarray, settled: Outflows | None = None
    ) -> tuple[np.ndarray, np.ndarray, Outflows]:
        residuals = spectra.residuals(self.decoder(code))
        outflows = find_outflows(residuals, self.ratios, settled)
        keep = self._keep(residuals, outflows)
        return keep, refine(self.decoder, spectra.with_inputs(keep=keep), code, 3)[0], outflows

    def _keep(self, residuals: Residuals, outflows: Outflows) -> np.ndarray:
        keep = clear_of_outflows(outflows, self.bins)
        keep[:, :FOREST_BINS] *= clear_of_damped(residuals, keep, self.damped_rates)
        narrow = residuals.excess * np.sqrt(residuals.weight) < -PAPER_THRESHOLDS.red
        narrow[:, :FOREST_BINS] = False
        keep[narrow] = 0
        return keep

    def _clear(
        self, bals: Absorbed, code: np.ndarray, settled: Outflows
    ) -> tuple[Inputs, np.ndarray, Outflows, np.ndarray]:
        """Model the outflows in all their lines, divide them out, and fit the continua again."""
        log_continuum = self.decoder(code)
        residuals = bals.residuals(log_continuum)
        outflows = find_outflows(residuals, self.ratios, settled)
        profile = profile_of(outflows)
        templates = self.lines.templates(profile)
        amounts = self.lines.amounts(residuals, templates)
        depth = self.lines.depth(templates, amounts, self.bins)
        # Masks serve better over the forest, and a shallow trough may well not be there.
        depth *= (depth > _SHALLOW) & (WAVE[: self.bins] > 1250)
        weight = bals.inputs.weight * (1 - depth) ** 2
        # The model of a trough is rough, so the continuum should rest on the bins between them.
        weight /= 1 + weight * (depth * np.exp(log_continuum.clip(max=8))) ** 2
        bals = bals.with_inputs(flux=bals.inputs.flux / (1 - depth), weight=weight)
        bals = bals.with_inputs(keep=self._keep(bals.residuals(log_continuum), outflows))
        code = refine(self.decoder, bals, code, 3)[0]
        return bals.inputs, code, outflows, np.hstack([profile, amounts])

    def shift(self, code: np.ndarray) -> np.ndarray:
        return 1000 * code[:, SHIFT]

    def bal_transmission(self, bal_state: np.ndarray) -> np.ndarray:
        templates = self.lines.templates(bal_state[:, :CELLS])
        depth = self.lines.depth(templates, bal_state[:, CELLS:], self.bins)
        return 1 - depth[:, _BIN_OF[: self.bins + 1]]

    def latents(self, fit: Fit) -> np.ndarray:
        """Emission; whether a BAL; colour; a BAL's motion and ionisation; what is left over."""
        width, speed, spread = kinematics(fit.outflows.depth)
        amounts, certain = fit.bal_state[:, CELLS:], fit.outflows.certain()
        motion = [
            _PER_SPEED * (speed - 8000),
            _PER_SPEED * (spread - 2000) / 2,
            _PER_LOG_WIDTH * np.log(width.clip(400) / _NO_WIDTH),
        ]
        parts = [
            fit.code[:, NUISANCES:],
            certain * np.log1p(width.clip(400)),
            self.decoder.colours(fit.code),
            np.column_stack(motion) * certain[:, None],
            amounts * _PER_IONISATION[: amounts.shape[1]],
            _PER_LEFTOVER * self.leftovers(*self.unexplained(fit)),
        ]
        return np.column_stack(parts)[:, : self.latent_size]

    def unexplained(self, fit: Fit) -> tuple[np.ndarray, np.ndarray]:
        """The excess and its weight, outside certain BALs' troughs and damped systems."""
        inside = fit.outflows.inside * fit.outflows.certain()[:, None]
        keep = clear_of_outflows(fit.outflows._replace(inside=inside), self.bins)
        keep[:, :_NEAR_LYA] = fit.inputs.keep[:, :_NEAR_LYA]
        return fit.remaining.excess, fit.remaining.weight * keep
