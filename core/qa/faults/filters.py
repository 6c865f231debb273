"""A bank of filters, at six scales, over the residuals of spectra from their models."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import grey_closing, maximum_filter1d, uniform_filter1d

from fiberscope.qa.faults import lines
from fiberscope.qa.faults.binning import banded
from fiberscope.qa.faults.constants import CONSTANTS
from fiberscope.qa.faults.evidence import Evidence, level_of
from fiberscope.qa.faults.model import QSO, STAR
from fiberscope.qa.faults.pixel_loops import TINY
from fiberscope.qa.faults.scatter import Departures
from fiberscope.spectra import LIGHT_SPEED

WIDTHS = (2, 4, 8, 16, 32, 64)  # bins, at half height


class Filters:
    """T filters over a batch's n bins: bumps and edges of each width, half a width apart.

    Attributes:
        edge, width, centre: (T,) whether each is an edge, and its width and place in bins.
        faults: (n, T) what each looks for: a Gaussian, or a step.
        shapes: (n, T) the same with flanks, so that a level or a slope gives no response.
    """

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, length = evidence, len(evidence.bins.wave)
        self.edge, self.width, self.centre = np.transpose(
            [
                (edge, width, centre)
                for edge in (0, 1)
                for width in WIDTHS[edge:]
                for centre in range((1 + edge) * width // 2, length - edge * width, width // 2)
                if width <= max(length / 2, WIDTHS[0])
            ]
        )
        family = self.edge * WIDTHS[-1] + self.width  # in increasing order
        self._family = np.searchsorted(family, family), np.searchsorted(family, family, "right") - 1
        offset = np.arange(length)[:, None] - self.centre + self.edge / 2
        x = np.abs(offset / self.width * np.sqrt(8 * np.log(2))).clip(max=24).astype("f4")
        bump, flanks = (np.exp(-((x / k).clip(max=4) ** 2) / 2) * (x < 3 * k) for k in (1, 3))
        self.faults = np.where(self.edge, np.sign(offset, dtype="f4") / 2, bump)
        self.shapes = np.where(
            self.edge,
            self.faults * np.exp(-x / 4) * (1 - x / 8) * (x < 24),
            bump - flanks * bump.sum(axis=0) / flanks.sum(axis=0),
        )

    def moved(self, tests: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """(P, K) the filters like `tests` (P,) that lie `shifts` (P, K) bins away; -1 if none."""
        first, last = (end[tests, None] for end in self._family)
        stride = self.width[tests, None].astype("f4") / 2
        others = tests[:, None] + np.floor((shifts.astype("f4") + stride // 2) / stride).astype(int)
        others[(others < first) | (others > last)] = -1
        return others

    def measure(self, rows: np.ndarray, flux: np.ndarray, model: np.ndarray) -> Departures:
        """The least-squares size of each filter in `flux` − `model` (P, n), of those at `rows`."""
        bins, models = self.evidence.bins, self.evidence.models
        level = level_of(np.maximum(model, models.level[rows, None] / 2), bins.noise[rows])
        level *= models.uncertainty(rows)
        residual, weight = flux - model, bins.weight[rows] * (models.kind[rows, None] >= 0)
        natural = self._natural(rows, residual, model)
        quasars = models.kind[rows] == QSO  # a line far above the model has wings far above it too
        level[quasars] += np.minimum(natural[quasars], residual[quasars]).clip(0)
        # A feature of the model may be a little stronger or weaker, or lie a little to one side.
        feature = CONSTANTS.feature * (model - uniform_filter1d(model, 5))
        weight /= 1 + weight * ((CONSTANTS.least_share * level) ** 2 + 2 * natural**2 + feature**2)
        squares, sizes = self.shapes**2, np.abs(self.shapes)
        variance = 1 / (banded(weight, squares) + TINY)
        size = banded(weight * residual, self.shapes) * variance
        # Where a filter is mostly masked, an error of the model weighs more on what is left.
        level = banded(weight * level, sizes * squares.sum(axis=0) / sizes.sum(axis=0)) * variance
        known = self.evidence.artefacts(bins.wave) @ self.shapes / squares.sum(axis=0)
        return Departures(size, variance + (known**2).sum(axis=0), level + TINY)

    def _natural(self, rows: np.ndarray, residual: np.ndarray, model: np.ndarray) -> np.ndarray:
        """(P, n) as much of each residual as gas could make, by emission or by absorption."""
        wave, weight = self.evidence.bins.wave, self.evidence.bins.weight[rows]
        models = self.evidence.models
        kind, top = models.kind[rows], models.shift.max()
        steps = np.arange(-top, len(wave) - models.shift.min())
        rest = wave[0] * np.exp(CONSTANTS.bin_width * steps)
        broad = (lines.BALMER[:2], np.r_[lines.BALMER, lines.QUASAR], lines.BALMER)  # by class
        zones = np.array([lines.speed_to(rest, each) < CONSTANTS.line_zone for each in broad])
        zones[:STAR] |= lines.speed_to(rest, lines.NEBULAR) < CONSTANTS.bin_width * LIGHT_SPEED
        zone = sliding_window_view(zones, len(wave), axis=1)[kind, top - models.shift[rows]]
        # A narrow line that was taken out may have left its wings, or a neighbour.
        natural = residual.clip(0) * (zone | maximum_filter1d(weight == 0, 5))
        # A quasar's forest and outflows lie blueward of C IV, its lines may be weak as well as
        # strong, and narrow absorption may lie anywhere.
        quasars = kind == QSO
        own, noise = residual[quasars], (weight[quasars] + TINY) ** -0.5
        free = zone[quasars] | (wave < lines.C_IV * (1 + models.z[rows[quasars], None]))
        deficit = np.where(free, -own, grey_closing(own, (1, 5)) - own - 2 * noise)
        natural[quasars] += deficit.clip(0, model[quasars].clip(0))
        return natural
