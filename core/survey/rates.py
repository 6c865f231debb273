"""Survey statistics: candidate rates by tile, program, night, fiber, petal and ZWARN."""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import betainc

from fiberscope.errors import InputError
from fiberscope.files import PathLike
from fiberscope.instruments import UNKNOWN, Instrument, instruments_of
from fiberscope.intervals import clopper_pearson
from fiberscope.survey.fiber_counts import count_by_fiber
from fiberscope.workspace import Workspace
from fiberscope.workspace.counting import count_once

SELECTIONS = {"candidates": "CANDIDATES", "fof": "FOF_CANDIDATES"}
FALSE_ALARM = 0.05  # the chance that a healthy instrument has any fiber listed


class Survey:
    """The QA paper's figures as tables, each with SPECTRA, FLAGGED, RATE, LOW and HIGH.

    LOW and HIGH are the 95% Clopper–Pearson interval of RATE. A tile counts once, as
    `Workspace.counted` decides.

    Args:
        workspace: What was scanned.
        selection: "candidates" for fiberscope's, "fof" for the paper's.
        night: Only the batches of this night, as YYYYMMDD.
        production: Only those of this production.
        everything: Count every batch, though several hold the same exposures.

    Attributes:
        batches: Those that count.
        note: A sentence on the batches left out; empty if none was.
    """

    def __init__(
        self,
        workspace: PathLike | Workspace,
        selection: str = "candidates",
        *,
        night: int | None = None,
        production: str | None = None,
        everything: bool = False,
    ) -> None:
        if selection not in SELECTIONS:
            raise InputError(f"No selection named {selection!r}; there are: candidates, fof")
        self.workspace = Workspace(workspace)
        self.selection, self.night, self.production = selection, night, production
        self.everything = everything
        counted = self.workspace.counted(night=night, production=production, everything=everything)
        self.batches = counted.batches.fillna({"PROGRAM": "unknown"})
        self.note, self._left_out = counted.note, counted.left_out

    @property
    def title(self) -> str:
        """What is covered, in words."""
        night = f"night {self.night}" if self.night else None
        return ", ".join(filter(None, [self.production, night])) or "all that was scanned"

    def _rates(self, counts: pd.DataFrame, *by: str) -> pd.DataFrame:
        counts = counts.assign(FLAGGED=counts[SELECTIONS[self.selection]])
        if by:
            counts = counts.groupby(list(by), as_index=False)[["SPECTRA", "FLAGGED"]].sum()
        counts = counts[counts["SPECTRA"] > 0].astype({"SPECTRA": "int64", "FLAGGED": "int64"})
        low, high = clopper_pearson(counts["FLAGGED"], counts["SPECTRA"])
        return counts.assign(RATE=counts["FLAGGED"] / counts["SPECTRA"], LOW=low, HIGH=high)

    @cached_property
    def _counts(self) -> dict[Instrument, pd.DataFrame]:
        batches = self.batches[self.batches["SPECTRA"] > 0]  # a preview has rows, but no scores
        instruments = np.array(instruments_of(batches), object)
        view = f"{sorted(self.batches['PRODUCTION'].unique())} {self.everything}"
        return {
            instrument: count_by_fiber(
                self.workspace,
                batches[instruments == instrument],
                cache=None if self.night else f"{instrument.name} {view}",
            ).astype(dict.fromkeys(["PETAL", "FIBER", "ZWARN"], "Int64"))
            for instrument in dict.fromkeys(instruments) or [UNKNOWN]
        }

    @cached_property
    def instrument(self) -> Instrument:
        """The one whose fibers and petals the tables show: that with most spectra on fibers."""
        return max(self._counts, key=lambda one: self._counts[one]["TARGETS"].sum())

    @cached_property
    def _fiber_counts(self) -> pd.DataFrame:
        return self._counts[self.instrument].dropna(subset="FIBER")

    @cached_property
    def total(self) -> pd.DataFrame:
        """One row for all that counts; none if that is nothing."""
        return self._rates(self.batches.assign(ALL=True), "ALL").drop(columns="ALL")

    @cached_property
    def tiles(self) -> pd.DataFrame:
        """A row for each batch, as a worklist: the highest rate that its counts prove first."""
        return self._rates(self.batches).sort_values(["LOW", "RATE"], ascending=False)

    @cached_property
    def programs(self) -> pd.DataFrame:
        return self._rates(self.batches, "PROGRAM")

    @cached_property
    def surveys(self) -> pd.DataFrame:
        """By SURVEY (main, sv3, ...) and PROGRAM."""
        return self._rates(self.batches.fillna({"SURVEY": "unknown"}), "SURVEY", "PROGRAM")

    @cached_property
    def nights(self) -> pd.DataFrame:
        """Each night as a survey of that night shows it, with the tiles observed again since."""
        batches = pd.concat([self.batches, self._left_out]).fillna({"PROGRAM": "unknown"})
        if not self.everything:
            batches = count_once(batches, each_night=True).batches
        return self._rates(batches, "NIGHT", "PROGRAM")

    @cached_property
    def petals(self) -> pd.DataFrame:
        return self._rates(self._fiber_counts, "PETAL", "PROGRAM")

    @cached_property
    def fibers_by_program(self) -> pd.DataFrame:
        return self._rates(self._fiber_counts, "FIBER", "PROGRAM")

    @cached_property
    def zwarn(self) -> pd.DataFrame:
        """By the pipeline's warning. SHARE is each value's part of the flagged spectra."""
        rates = self._rates(pd.concat(self._counts.values()), "ZWARN")
        return rates.assign(SHARE=rates["FLAGGED"] / rates["FLAGGED"].sum())

    @cached_property
    def fibers(self) -> pd.DataFrame:
        """By fiber, with its PETAL, its mean place on the focal plane (X, Y in mm), and a test.

        An odd target is flagged each time that it is observed, which is no evidence against the
        fiber. So the test counts distinct TARGETS, of which FLAGGED_TARGETS were ever flagged.
        EXPECTED is how many the fiber's mix of programs would give, and P_VALUE the binomial
        chance of FLAGGED_TARGETS or more at that rate.
        """
        counts = self._fiber_counts
        counts = counts.assign(FLAGGED_TARGETS=counts[f"{SELECTIONS[self.selection]}_TARGETS"])
        trials = ["TARGETS", "FLAGGED_TARGETS"]
        program = counts.groupby("PROGRAM")[trials].transform("sum")
        expected = counts["TARGETS"] * program["FLAGGED_TARGETS"] / program["TARGETS"]
        by_fiber = counts.assign(EXPECTED=expected).groupby("FIBER")
        sums = by_fiber[[*trials, "EXPECTED", "X", "Y", "PLACED"]].sum()
        n, k = (sums[name].astype("int64") for name in trials)
        tail = betainc(k.clip(lower=1), n - k + 1, (sums["EXPECTED"] / n).clip(upper=1))
        about = sums[["X", "Y"]].div(sums["PLACED"], axis=0)
        about = about.assign(PETAL=by_fiber["PETAL"].first(), TARGETS=n, FLAGGED_TARGETS=k)
        about = about.assign(EXPECTED=sums["EXPECTED"], P_VALUE=np.where(k > 0, tail, 1.0))
        return self._rates(counts, "FIBER").join(about, on="FIBER")

    @property
    def trials(self) -> int:
        """How many fibers could have failed the test by chance."""
        return max(self.instrument.fibers or 1, len(self.fibers))

    @cached_property
    def failing_fibers(self) -> pd.DataFrame:
        """Those flagged more often than chance allows in `trials` (Bonferroni), worst first."""
        failing = self.fibers[self.fibers["P_VALUE"] < FALSE_ALARM / self.trials]
        return failing.sort_values(["P_VALUE", "RATE"], ascending=[True, False])

    @cached_property
    def findings(self) -> pd.DataFrame:
        """Faults shared by a petal or a run of fibers, the widest first."""
        return self.workspace.findings(self.batches).sort_values("COUNT", ascending=False)

    def prepare(self) -> None:
        """Count and index now, so that the next survey, and a click on it, find both on disk."""
        self.workspace.update_index()
        _ = self._counts
