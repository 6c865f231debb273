"""The general check: any bump, dip or edge that the batch's model cannot explain."""

from collections.abc import Iterator

import numpy as np

from fiberscope.qa.faults import lines
from fiberscope.qa.faults.constants import CONSTANTS
from fiberscope.qa.faults.evidence import Evidence
from fiberscope.qa.faults.filters import WIDTHS, Filters
from fiberscope.qa.faults.model import GALAXY, QSO, STAR
from fiberscope.qa.faults.pixel_loops import TINY
from fiberscope.qa.faults.results import CheckResult, Description, NotApplicableError, to_score
from fiberscope.qa.faults.scatter import Departures

_ONE_SIGMA = 0.68


def check(evidence: Evidence) -> Iterator[CheckResult]:
    """Take each spectrum's most significant filter; one with no model is not tested."""
    if (evidence.models.kind < 0).all():
        raise NotApplicableError(f"no class has {CONSTANTS.fewest} spectra with a redshift")
    search = _Search(evidence)
    filters, top = search.filters, search.significance.max(axis=1)
    rows = np.flatnonzero(top > CONSTANTS.worth_a_look + 1)
    top[rows] = search.as_one_fault(rows, np.zeros((len(rows), len(evidence.bins.wave)), bool))
    # The fault may also be all of one arm. But not of the bluest, where rare objects differ most,
    # and not in a star too faint for the other arms to show its kind.
    starts = [arm.arm.wave[0] for arm in evidence.arms.values()]
    arm = np.searchsorted(starts[1:], evidence.bins.wave)
    own = arm[filters.centre[search.best]]
    rows = rows[
        (own[rows] > 0)
        & ((evidence.snr > CONSTANTS.noise_level) | (evidence.models.kind != STAR))[rows]
    ]
    top[rows] = np.maximum(top[rows], search.as_one_fault(rows, arm == own[rows, None]))
    yield CheckResult("unexplained", to_score(top, len(filters.centre)), search.describe)


class _Search:
    """Every filter's `significance` (N, T) in a batch, and each spectrum's `best` (N,)."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.bins, self.models = evidence, evidence.bins, evidence.models
        self.filters, everyone = Filters(evidence), np.arange(evidence.count)
        self.found = self.filters.measure(everyone, self.bins.flux, self.models.flux)
        self.significance = self._judge(everyone, self.found)
        self.best = self.significance.argmax(axis=1)

    def _judge(self, rows: np.ndarray, found: Departures) -> np.ndarray:
        """(P, T) significances, against the peers at the same wavelength; 0 if low."""
        filters, models, peers = self.filters, self.models, self.evidence.alike
        # A small class cannot show all its kinds; and no two quasars are alike.
        quasar = models.kind[rows] == QSO
        members = np.bincount(models.kind + 1)[models.kind[rows] + 1]
        least = CONSTANTS.model_error * np.sqrt(np.maximum(CONSTANTS.plenty / members, 1))
        least = np.where(quasar, 1, least).clip(max=CONSTANTS.unlearned_share).astype("f4")
        at, tests = np.nonzero(found.significance(least[:, None]) > CONSTANTS.worth_a_look)
        blue_end = self.bins.wave[(filters.centre - filters.width).clip(0)]
        rest = blue_end[tests] / (1 + models.z[rows[at]])
        absorbed = quasar[at] & ((rest < lines.C_IV) | (filters.width[tests] == WIDTHS[0]))
        absorbed |= quasar[at] & (rest < lines.MG_II) & (rest > 0.92 * lines.MG_II)  # a LoBAL
        absorbed |= (models.kind[rows[at]] == STAR) & (rest < lines.CA_H)
        others = peers.of(rows[at])
        theirs = filters.moved(tests, models.shift[others] - models.shift[rows[at], None])
        share = np.maximum(peers.share(self.found, others, theirs), least[at])
        # What the instrument does stays at one observed wavelength.
        observed = peers.share(self.found, others, tests[:, None]).clip(max=CONSTANTS.most_share)
        share = np.maximum(np.maximum(share, observed), absorbed * CONSTANTS.forest / 2)
        significance = np.zeros_like(found.size)
        significance[at, tests] = found.at(at, tests).significance(share)
        return significance

    def as_one_fault(self, rows: np.ndarray, hidden: np.ndarray) -> np.ndarray:
        """(P,) the best filters' significances, lowered as far as the objects look rare.

        A rare object departs from its model in many places, and a fault in one. But a model that
        bends toward a fault departs elsewhere too. So each is fitted again, with its fault taken
        out and its `hidden` bins (P, n) left out, and what remains is weighed.
        """
        filters, best, kind = self.filters, self.best[rows], self.models.kind[rows]
        flux, weight = self.bins.flux[rows], self.bins.weight[rows] * ~hidden
        refit, fault = self.models.beside(rows, flux, weight, filters.faults.T[best])
        rest = filters.measure(rows, np.where(hidden, refit.flux, flux - fault), refit.flux)
        reach = 2 * (filters.width + filters.width[best, None])
        apart = np.abs(filters.centre - filters.centre[best, None]) > reach
        # A bump is smooth, so what is much narrower counts even within it.
        apart |= (filters.edge[best, None] == 0) & (4 * filters.width <= filters.width[best, None])
        apart &= ~hidden[:, filters.centre]
        second = np.minimum(self._judge(rows, rest), self.significance[rows])
        second = (second * apart).max(axis=1, initial=0)
        # The model's own error, from the narrow filters as far as they are clearly above noise.
        finest = apart & (filters.width <= WIDTHS[1])
        share = rest._replace(variance=2 * rest.variance).usual_share(_ONE_SIGMA, finest)
        # A star's many weak lines make peaks and misfit. In others those tell of a wrong redshift.
        stray, emits = self._strongest_stray()[rows] * (kind != STAR), self.evidence.has_lines[rows]
        second, share = np.maximum(second, stray), np.fmax(share, refit.error * (kind != STAR))
        share = np.maximum(share, 2 * CONSTANTS.model_error * ~self.evidence.confirmed(rows))
        # Emission lines make a star rare. A galaxy whose lines all bear out its redshift is not.
        share = np.maximum(share, CONSTANTS.forest / 2 * (emits & (kind == STAR)))
        doubt = ~emits | (kind != GALAXY) | (stray > 0)
        rare = np.maximum(second / CONSTANTS.second_departure, refit.rarity / CONSTANTS.rarest)
        here = self.found.at(rows, best)
        error = np.hypot(1 / self.significance[rows, best], doubt * share * here.level / here.size)
        return 1 / error / (doubt * rare).clip(1) ** 2

    def _strongest_stray(self) -> np.ndarray:
        """(N,) the S/N of the strongest unexpected narrow peak away from the best filter."""
        peaks, strongest = self.evidence.peaks, np.zeros(len(self.best))
        best, place = self.best[peaks["row"]], self.bins.holding(peaks["wave"])
        stray = ~peaks["expected"] & (peaks["box"] < 16)
        away = np.abs(place - self.filters.centre[best]) > self.filters.width[best]
        np.maximum.at(strongest, peaks["row"], peaks["snr"] * (away & stray))
        return strongest

    def describe(self, row: int) -> Description:
        bins, filters, best = self.bins, self.filters, self.best[row]
        span = filters.centre[best] + filters.width[best] * np.r_[-1:2]
        low, middle, high = bins.wave.take(span, mode="clip")
        shape = filters.faults[:, best] * (bins.wave >= low) * (bins.wave <= high)
        weighted = shape * bins.weight[row]
        size = weighted @ (bins.flux[row] - self.models.flux[row]) / (weighted @ shape + TINY)
        way, by = "high" if size > 0 else "low", self.evidence.worded(row, abs(size))
        what = f"is {by} too {way} from {low:.0f} to {high:.0f} Å"
        if filters.edge[best]:
            what = f"jumps by {'+' if size > 0 else '-'}{by} near {middle:.0f} Å"
        others = ("galaxies", "quasars", "stars")[self.models.kind[row]]
        return Description(low, high, f"The flux {what}, unlike the batch's other {others}.")
