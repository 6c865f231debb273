import numpy as np
import pandas as pd
import pytest

from fiberscope.auditing.purity import calibrations, corrected_rate
from fiberscope.auditing.results import Audit
from fiberscope.campaigns.campaigns import create_campaign
from fiberscope.campaigns.samples import Population, random_sample, stratified_sample
from fiberscope.labels.estimates import Share
from fiberscope.labels.store import LabelStore
from fiberscope.workspace import Workspace
from tests.samples import store_rows

# Half of the plain faults are found.
AUDIT = Audit(
    pd.DataFrame({"SIZE": [4, 32, 32] * 100, "CANDIDATE": [False, False, True] * 100}), {}
)


@pytest.fixture
def store(tmp_path):
    """200 spectra whose SCORE is a twentieth of their TARGETID: 90 are candidates."""
    workspace, ids = Workspace(tmp_path, create=True), np.arange(200)
    rows = {"TARGETID": ids, "SCORE": ids / 20, "CANDIDATE": ids >= 110}
    rows["SPECTYPE"] = np.where(ids >= 190, "QSO", "STAR")
    store_rows(workspace, "batch", pd.DataFrame(rows))
    return LabelStore(workspace)


def label(store, sample, leave=0):
    """The 60 spectra with a SCORE of 7 or more are the faulty ones."""
    create_campaign(store, "vi", sample, lead="ann")
    for observation in list(sample.strata)[leave:]:
        verdict = "Anomaly" if observation.targetid >= 140 else "Average"
        store.add(observation, verdict, inspector="ann", campaign="vi")


def test_a_sample_of_candidates_gives_the_curve_above_the_threshold_and_the_rate(store):
    label(store, random_sample(store.workspace, 90))
    [found] = calibrations(store, AUDIT)
    curve = found.curve[["threshold", "selected", "anomalies", "purity"]]
    np.testing.assert_allclose(curve, [[5.5, 90, 60, 2 / 3], [7, 60, 60, 1]])
    assert found.rate.fraction == pytest.approx(60 / 200 / 0.5)
    assert found.rate.low < found.rate.fraction < found.rate.high
    assert "assumes" in str(found.rate)
    assert calibrations(store, None)[0].rate is None
    assert calibrations(store, Audit(AUDIT.trials, {}, outdated=True))[0].rate is None
    assert calibrations(store, Audit(AUDIT.trials, {"older_scores": True}))[0].rate is None


def test_a_sample_of_all_spectra_reaches_below_the_threshold(store):
    label(store, random_sample(store.workspace, 100, Population("all")))
    curve = calibrations(store, AUDIT)[0].curve.set_index("threshold")
    assert curve["low"][1] < 60 / 180 < curve["high"][1]


def test_strata_are_weighted(store):
    label(store, stratified_sample(store.workspace, 20, "spectype"))
    row = calibrations(store, AUDIT)[0].curve.iloc[0]
    assert row["purity"] == pytest.approx((10 + 80 * (row["anomalies"] - 10) / 10) / 90)


def test_an_unfinished_or_blind_campaign_gives_nothing(store):
    sample = random_sample(store.workspace, 10)
    label(store, sample, leave=1)
    assert not calibrations(store, AUDIT)
    store.add(next(iter(sample.strata)), "Average", inspector="ann", campaign="vi")
    assert calibrations(store, AUDIT, seen_by="ann")
    assert not calibrations(store, AUDIT, seen_by="bob")


def test_the_rates_interval_covers_the_truth():
    rng = np.random.default_rng(0)
    draws = zip(rng.binomial(60, 0.7, 1000), rng.binomial(100, 0.6, 1000), strict=True)
    limits = np.array([corrected_rate(0.02, Share.of(p, 60), Share.of(c, 100)) for p, c in draws])
    truth = 0.02 * 0.7 / 0.6
    assert 0.94 < np.mean((limits[:, 1] < truth) & (truth < limits[:, 2])) < 0.99
