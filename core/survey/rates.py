"""Survey statistics: candidate rates by tile, program, night, fiber, petal and ZWARN."""

import hashlib
import zlib
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import betainc

from fiberscope.errors import InputError
from fiberscope.files import PathLike, atomic
from fiberscope.intervals import clopper_pearson
from fiberscope.workspace import Workspace

SELECTIONS = {"candidates": "CANDIDATES", "fof": "FOF_CANDIDATES"}
FIBERS = 5000
FALSE_ALARM = 0.05  # the chance that a healthy instrument has any fiber listed
_SHARDS = 64  # a new tile recounts one of these, not the survey
_SUMS = ["SPECTRA", "CANDIDATES", "FOF_CANDIDATES", "PLACED", "X", "Y"]
_GROUPS = ["PROGRAM", "FIBER", "ZWARN"]
_TYPES = dict.fromkeys(_SUMS[:4], "int64") | dict.fromkeys([*_GROUPS[1:], *_SUMS[4:]], "float64")
# Rows by fiber have no ZWARN, and rows by ZWARN no fiber; -1 stands for "not known".
_COUNT = """
    SELECT PROGRAM, FIBER, ZWARN, count(*) SPECTRA,
        count(*) FILTER (CANDIDATE) CANDIDATES, count(*) FILTER (FOF_CANDIDATE) FOF_CANDIDATES,
        count(FIBER_X) PLACED, coalesce(sum(FIBER_X), 0) X, coalesce(sum(FIBER_Y), 0) Y
    FROM (
        SELECT coalesce(PROGRAM, 'unknown') PROGRAM, coalesce(ZWARN, -1) ZWARN,
            CASE WHEN PETAL IS NULL THEN -1 ELSE coalesce(FIBER, -1) END FIBER,
            CANDIDATE, FOF_CANDIDATE, FIBER_X, FIBER_Y
        FROM spectra
    )
    GROUP BY GROUPING SETS ((PROGRAM, FIBER), (PROGRAM, ZWARN))
"""


def select_batches(
    workspace: Workspace, night: int | None = None, production: str | None = None
) -> pd.DataFrame:
    """The batches that a survey's figures count.

    A cumulative tile scanned through several nights holds the same photons each time, so it
    counts at its latest, unless a night is asked for.
    """
    batches = workspace.batches(night=night, production=production)
    tiles = batches.assign(TILE=without_last_night(batches["BATCH"]))
    return batches[~tiles.duplicated(["PRODUCTION", "TILE"], keep="last")]


def without_last_night(names: pd.Series) -> pd.Series:
    """Batch names under which a cumulative tile is the same at every night."""
    return names.str.replace(r"-thru\d{8}$", "-thru", regex=True)


def count_by_fiber(workspace: Workspace, batches: pd.DataFrame) -> pd.DataFrame:
    """Counts by PROGRAM and FIBER, and by PROGRAM and ZWARN; cached for a large survey."""
    if len(batches) <= _SHARDS:
        return workspace.sql(_COUNT, (), batches).astype(_TYPES)
    shards = np.array([zlib.crc32(name.encode()) % _SHARDS for name in batches["BATCH"]])
    scope = _digest(batches["PRODUCTION"].unique().tolist())
    folder = workspace.path / "cache"
    parts = [
        _shard(workspace, members, folder / f"fibers-{scope}-{number}.parquet")
        for number, members in batches.groupby(shards)
    ]
    sums = pa.concat_tables(parts).group_by(_GROUPS).aggregate([(name, "sum") for name in _SUMS])
    return sums.to_pandas().rename(columns=lambda name: name.removesuffix("_sum"))


def _digest(names: list[str]) -> str:
    return hashlib.sha256("\n".join(names).encode()).hexdigest()[:16]


def _shard(workspace: Workspace, members: pd.DataFrame, path: Path) -> pa.Table:
    stamp = {b"stamp": _digest(members["STAMP"].tolist()).encode()}
    with suppress(OSError, pa.ArrowInvalid):
        if (table := pq.ParquetFile(path).read()).schema.metadata == stamp:
            return table
    counts = workspace.sql(_COUNT, (), members).astype(_TYPES)
    table = pa.Table.from_pandas(counts, preserve_index=False).replace_schema_metadata(stamp)
    with suppress(OSError), atomic(path) as partial:
        pq.write_table(table, partial)
    return table


class Survey:
    """The QA paper's figures as tables, each with SPECTRA, FLAGGED, RATE, LOW and HIGH.

    LOW and HIGH are the 95% Clopper–Pearson interval of RATE.

    Args:
        workspace: What was scanned.
        selection: "candidates" for fiberscope's, "fof" for the paper's.
        night: Only the batches of this night, as YYYYMMDD.
        production: Only those of this production.
    """

    def __init__(
        self,
        workspace: PathLike | Workspace,
        selection: str = "candidates",
        *,
        night: int | None = None,
        production: str | None = None,
    ) -> None:
        if selection not in SELECTIONS:
            raise InputError(f"No selection named {selection!r}; there are: candidates, fof")
        self.workspace = Workspace(workspace)
        self.selection, self.night, self.production = selection, night, production
        batches = select_batches(self.workspace, night, production)
        self.batches = batches.fillna({"PROGRAM": "unknown"})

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
    def _counts(self) -> pd.DataFrame:
        return count_by_fiber(self.workspace, self.batches)

    @cached_property
    def _fiber_counts(self) -> pd.DataFrame:
        counts = self._counts[self._counts["FIBER"] >= 0].astype({"FIBER": "int64"})
        return counts.assign(PETAL=counts["FIBER"] // 500)

    @cached_property
    def tiles(self) -> pd.DataFrame:
        """A row for each batch, as a worklist: the highest rate that its counts prove first."""
        return self._rates(self.batches).sort_values(["LOW", "RATE"], ascending=False)

    @cached_property
    def programs(self) -> pd.DataFrame:
        return self._rates(self.batches, "PROGRAM")

    @cached_property
    def nights(self) -> pd.DataFrame:
        return self._rates(self.batches, "NIGHT", "PROGRAM")

    @cached_property
    def petals(self) -> pd.DataFrame:
        return self._rates(self._fiber_counts, "PETAL", "PROGRAM")

    @cached_property
    def fibers_by_program(self) -> pd.DataFrame:
        return self._rates(self._fiber_counts, "FIBER", "PROGRAM")

    @cached_property
    def zwarn(self) -> pd.DataFrame:
        counts = self._counts[self._counts["ZWARN"] >= 0].astype({"ZWARN": "int64"})
        return self._rates(counts, "ZWARN")

    @cached_property
    def fibers(self) -> pd.DataFrame:
        """By fiber, with its mean place on the focal plane (X, Y in mm), EXPECTED and P_VALUE.

        EXPECTED is what the fiber's mix of programs would give. P_VALUE is the binomial chance of
        FLAGGED or more, at the expected rate.
        """
        counts, rate = self._fiber_counts, self._rates(self._fiber_counts, "PROGRAM")
        expected = counts["SPECTRA"] * counts["PROGRAM"].map(rate.set_index("PROGRAM")["RATE"])
        sums = counts.assign(EXPECTED=expected).groupby("FIBER")[[*_SUMS, "EXPECTED"]].sum()
        fibers = self._rates(counts, "FIBER").join(sums[["EXPECTED"]], on="FIBER")
        fibers = fibers.join(sums[["X", "Y"]].div(sums["PLACED"], axis=0), on="FIBER")
        k, n = fibers["FLAGGED"], fibers["SPECTRA"]
        tail = betainc(k.clip(lower=1), n - k + 1, fibers["EXPECTED"].astype(float) / n)
        return fibers.assign(P_VALUE=np.where(k > 0, tail, 1.0))

    @cached_property
    def failing_fibers(self) -> pd.DataFrame:
        """Those flagged more often than chance allows in 5,000 trials (Bonferroni), worst first."""
        failing = self.fibers[self.fibers["P_VALUE"] < FALSE_ALARM / FIBERS]
        return failing.sort_values(["P_VALUE", "RATE"], ascending=[True, False])

    @cached_property
    def findings(self) -> pd.DataFrame:
        """Faults shared by a petal or a run of fibers, the widest first."""
        return self.workspace.findings(self.batches).sort_values("COUNT", ascending=False)
