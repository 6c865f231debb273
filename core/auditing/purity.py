"""What a campaign's verdicts add: purity against the threshold, and the corrected fault rate."""

import json
import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fiberscope.auditing.results import PLAIN_SIZE, Audit
from fiberscope.labels.campaign import Campaign
from fiberscope.labels.consensus import Voting
from fiberscope.labels.estimates import Share, Unit, weighted_share
from fiberscope.labels.label import ANOMALY, DEFAULT_SCHEME, TIED, UNSURE
from fiberscope.labels.seen import seen_spectra
from fiberscope.labels.store import LabelStore
from fiberscope.spectra import KEY

THRESHOLDS = (1, 2, 3, 4, 5.5, 7, 10, 15, 20, 30, 50)


class CorrectedRate(NamedTuple):
    """The share of spectra with a fault, its 95% interval, and how it was reached."""

    fraction: float
    low: float
    high: float
    assumes: str

    def __str__(self) -> str:
        rate = f"{self.fraction:.2%} ({100 * self.low:.2f}–{100 * self.high:.2f})"
        return f"{rate} of spectra have a fault. {self.assumes}"


class Calibration(NamedTuple):
    """What one campaign says of the selection.

    Attributes:
        curve: A row for each threshold that the sample speaks for: `threshold`; `selected`, the
            spectra whose SCORE reaches it; the sample's `labelled` and `anomalies` among them;
            and `purity`, between `low` and `high` at 95%.
        rate: None without a current audit.
    """

    campaign: str
    curve: pd.DataFrame
    rate: CorrectedRate | None

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON."""
        return {
            "campaign": self.campaign,
            "curve": json.loads(self.curve.to_json(orient="records")),
            "rate": self.rate._asdict() if self.rate else None,
        }


def calibrations(
    store: LabelStore, audit: Audit | None, seen_by: str | None = None
) -> list[Calibration]:
    """One for each campaign that is finished and open to `seen_by`.

    A list, a filtered sample or a scheme of other classes says nothing of purity.
    """
    found = []
    for campaign in store.campaigns():
        drawn = campaign.design.method != "list" and not campaign.design.where
        if drawn and campaign.scheme == DEFAULT_SCHEME and campaign.open_to(seen_by):
            sample = _verdicts(store, campaign)
            if len(sample):
                found.append(_calibrate(store, campaign, sample, audit))
    return found


def corrected_rate(selected: float, purity: Share, completeness: Share) -> tuple[float, ...]:
    """selected × purity / completeness, with its 95% limits.

    Each limit joins the two intervals' distances to it in quadrature (Zou and Donner 2008).
    """
    p, c = purity, completeness
    rate = p.fraction / c.fraction
    down = math.hypot((p.fraction - p.low) / c.fraction, rate - p.fraction / c.high)
    up = math.hypot((p.high - p.fraction) / c.fraction, p.fraction / c.low - rate)
    return tuple(np.clip(selected * np.array([rate, rate - down, rate + up]), 0, 1).tolist())


def _verdicts(store: LabelStore, campaign: Campaign) -> pd.DataFrame:
    """The spectra called Anomaly or Average, with their scores; none until all have a verdict."""
    seen = seen_spectra(store, campaign, Voting(store.labels(campaign.name)))
    # Those left for last, and those in dispute, may not be like the rest.
    finished = len(seen) == campaign.size and not seen["VERDICT"].eq(TIED).any()
    seen = seen[seen["VERDICT"] != UNSURE]
    if not finished or seen.empty:
        return pd.DataFrame()
    anomaly = seen["VERDICT"].eq(ANOMALY).astype(bool)
    sample = seen[KEY].assign(anomaly=anomaly, stratum=seen["STRATUM"], tile=seen["TILE"])
    return sample.merge(store.workspace.lookup(sample, ["SCORE", "CANDIDATE", "FOF_CANDIDATE"]))


def _purity(campaign: Campaign, sample: pd.DataFrame, chosen: pd.Series) -> Share:
    """The share of anomalies among the `chosen`, under the campaign's design."""
    design = campaign.design
    counts = sample.assign(size=1, n=chosen, k=chosen & sample["anomaly"])
    if design.method == "random":
        return Share.of(int(counts["k"].sum()), int(counts["n"].sum()))
    drawn = ["stratum", counts["tile"] if design.whole_tiles else counts.index]
    units = counts.groupby(drawn)[["size", "n", "k"]].sum().droplevel(1)
    return weighted_share([Unit(*unit) for unit in units.itertuples()], design.sizes)


def _calibrate(
    store: LabelStore, campaign: Campaign, sample: pd.DataFrame, audit: Audit | None
) -> Calibration:
    design, workspace = campaign.design, store.workspace
    column = "FOF_CANDIDATE" if design.population == "fof" else "CANDIDATE"
    scope = {name: value for name in ("program", "survey") if (value := getattr(design, name))}
    counted = workspace.counted(
        production=design.production, night=design.night, everything=design.everything
    )
    reaching = ", ".join(f'count(*) FILTER (SCORE >= {at}) AS "{at}"' for at in THRESHOLDS)
    where = " AND ".join(["true", *(f"lower({name}) = ?" for name in scope)])
    counts = workspace.sql(
        f"SELECT avg(coalesce({column}, false)::INT) AS share, {reaching}, "
        f"max(SCORE) FILTER (NOT CANDIDATE) AS below FROM spectra WHERE {where}",
        [value.lower() for value in scope.values()],
        counted.batches,
    ).iloc[0]

    # A sample speaks for a threshold only if all that reach it could have been drawn.
    lowest = {"all": 0, "candidates": np.fmax(counts["below"], 0), "fof": np.inf}[design.population]
    rows = []
    for at in THRESHOLDS:
        if at > lowest and (share := _purity(campaign, sample, sample["SCORE"] >= at)).n:
            rows.append((at, int(counts[str(at)]), share.n, share.k, *share[2:]))
    names = ["threshold", "selected", "labelled", "anomalies", "purity", "low", "high"]
    curve = pd.DataFrame(rows, columns=names)

    if audit is None or audit.outdated or audit.about.get("older_scores"):
        return Calibration(campaign.name, curve, None)
    purity = _purity(campaign, sample, sample[column].fillna(False).astype(bool))
    plain = audit.trials.loc[audit.trials["SIZE"] >= PLAIN_SIZE, column]
    completeness = Share.of(int(plain.sum()), int(plain.count()))
    if not (purity.n and completeness.k):
        return Calibration(campaign.name, curve, None)
    assumes = (
        f"That is the {counts['share']:.2%} that are {column}"
        f"{''.join(f' in {name} {value}' for name, value in scope.items())}, times a purity of "
        f"{purity}, over a completeness of {completeness}. It assumes that the verdicts are right, "
        "that the sample stands for all such spectra, and that real faults are as hard to find as "
        f"the audit's: all its kinds, and its sizes from {PLAIN_SIZE} up, in equal numbers."
    )
    fraction, low, high = corrected_rate(counts["share"], purity, completeness)
    return Calibration(campaign.name, curve, CorrectedRate(fraction, low, high, assumes))
