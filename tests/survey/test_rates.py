import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fiberscope import InputError, Survey, Workspace, clopper_pearson, compare
from fiberscope.survey import fiber_counts
from tests.samples import store_rows


def tile_rows(tile, night=20220101, bad_fiber=7):
    rng, fiber = np.random.default_rng([tile, night]), np.arange(0, 5000, 7)
    program = ["dark", "bright"][tile % 2]
    chance = np.where(fiber == bad_fiber, 0.5, {"dark": 0.01, "bright": 0.04}[program])
    columns = {"TARGETID": tile * 10**4 + fiber, "FIBER": fiber, "PETAL": fiber // 500}
    columns |= {"TILEID": tile, "NIGHT": night, "PROGRAM": program, "ZWARN": 4 * (fiber % 3 == 0)}
    flags = {name: rng.random(len(fiber)) < chance for name in ("CANDIDATE", "FOF_CANDIDATE")}
    return pd.DataFrame(columns | flags)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("rates"), create=True)
    for tile in range(70):  # enough to use the cache
        store_rows(workspace, f"{tile}-thru20220101", tile_rows(tile))
    return workspace


@pytest.fixture
def workspace(original, tmp_path, monkeypatch):
    monkeypatch.setattr(fiber_counts, "_SHARD_SPECTRA", 20_000)  # so there are four
    return Workspace(shutil.copytree(original.path, tmp_path / "w"))


@given(st.integers(1, 2000).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n))))
def test_intervals_are_scipys_exact_ones(counts):
    expected = stats.binomtest(*counts).proportion_ci(method="exact")
    assert clopper_pearson(*counts) == pytest.approx(expected, abs=1e-9)


def test_rates_equal_a_direct_count_before_and_after_a_rescan(workspace):
    for _ in range(2):
        rows = workspace.table()
        for selection, flag in [("candidates", "CANDIDATE"), ("fof", "FOF_CANDIDATE")]:
            survey = Survey(workspace, selection)
            tables = {"FIBER": survey.fibers, "ZWARN": survey.zwarn, "PROGRAM": survey.programs}
            for by, table in tables.items():
                expected = rows.groupby(by)[flag].mean().to_dict()
                assert table.set_index(by)["RATE"].to_dict() == pytest.approx(expected)
        store_rows(workspace, "3-thru20220101", tile_rows(3).assign(CANDIDATE=True))
    assert Survey(workspace).tiles["TILEID"].iloc[0] == 3


def test_only_the_bad_fiber_is_listed(workspace):
    [fiber] = Survey(workspace).failing_fibers.itertuples()
    expected = stats.binomtest(fiber.FLAGGED, 70, fiber.EXPECTED / 70, alternative="greater")
    assert fiber.FIBER == 7
    assert pytest.approx(expected.pvalue) == fiber.P_VALUE


def test_a_tile_counts_once_at_its_latest_night(workspace):
    store_rows(workspace, "3-thru20220109", tile_rows(3, 20220109))
    store_rows(workspace, "3-exp00000007", tile_rows(3, 20220109))
    survey = Survey(workspace)
    assert survey.tiles.loc[survey.tiles["TILEID"] == 3, "BATCH"].tolist() == ["3-thru20220109"]
    assert "1 batch of an earlier night" in survey.note
    for table in (survey.total, survey.programs, survey.petals, survey.fibers, survey.zwarn):
        assert table["SPECTRA"].sum() == 70 * 715
    whole = Survey(workspace, everything=True)
    assert (whole.fibers["SPECTRA"].sum(), whole.note) == (72 * 715, "")
    with pytest.raises(InputError, match="night 20220102"):
        Survey(workspace, night=20220102)


@pytest.mark.parametrize("everything", [False, True])
def test_by_night_is_what_choosing_the_night_shows(tmp_path, everything):
    workspace = Workspace(tmp_path, create=True)
    store_rows(workspace, "1-thru20220101", tile_rows(1).assign(CANDIDATE=True))
    store_rows(workspace, "3-thru20220101", tile_rows(3))
    for name in ("1-thru20220102", "1-20220102", "1-exp00000002"):
        store_rows(workspace, name, tile_rows(1, 20220102))
    nights = Survey(workspace, everything=everything).nights.set_index("NIGHT")
    assert nights["SPECTRA"].tolist() == [2 * 715, (3 if everything else 1) * 715]
    for night, rate in nights["RATE"].items():
        assert Survey(workspace, night=night, everything=everything).total["RATE"].item() == rate


def test_an_odd_target_observed_again_and_again_does_not_fail_its_fiber(workspace):
    for night in range(20220102, 20220122):  # no cumulative coadd, so every night counts
        rows = tile_rows(100, night)
        store_rows(workspace, f"100-{night}", rows.assign(CANDIDATE=rows["FIBER"] == 14))
    for survey in (Survey(workspace), Survey(workspace, everything=True)):
        odd = survey.fibers.set_index("FIBER").loc[14]
        assert (odd["SPECTRA"], odd["TARGETS"]) == (90, 71)
        assert odd["FLAGGED"] - odd["FLAGGED_TARGETS"] == 19
        assert survey.failing_fibers["FIBER"].tolist() == [7]


def test_petals_are_the_stored_ones_and_instruments_share_no_fiber(tmp_path):
    workspace = Workspace(tmp_path, create=True)
    assert Survey(workspace).failing_fibers.empty
    plate = pd.DataFrame({"TARGETID": [1, 2], "FIBER": [7, 14], "ZWARN": 0, "INSTRUMENT": "SDSS"})
    store_rows(workspace, "1234-55555", plate)
    assert (Survey(workspace).trials, len(Survey(workspace).petals)) == (1000, 0)
    store_rows(workspace, "1-thru20220101", tile_rows(1).assign(PETAL=3))
    survey = Survey(workspace)
    assert survey.petals["PETAL"].tolist() == survey.fibers["PETAL"].unique().tolist() == [3]
    assert (survey.trials, survey.fibers["SPECTRA"].max()) == (5000, 1)
    assert survey.zwarn["SPECTRA"].sum() == 717


def test_two_releases_are_compared(tmp_path):
    before, after = (Workspace(tmp_path / name, create=True) for name in ("before", "after"))
    ids = 39627939372861215 + np.arange(5)
    old = pd.DataFrame({"TARGETID": ids, "CANDIDATE": [True, True, False, False, True]})
    new = pd.DataFrame({"TARGETID": ids[:4], "CANDIDATE": [False, True, True, False]})
    store_rows(before, "1-thru20220101", old, production="iron")
    with pytest.raises(InputError, match="no tile in common"):
        compare(before, after)
    store_rows(after, "1-thru20220301", new, production="loa")
    store_rows(after, "2-thru20220301", new.assign(TARGETID=ids[:4] + 9), production="loa")
    changes = compare(before, after).set_index("TARGETID")["STATUS"].to_dict()
    assert changes == {ids[0]: "fixed", ids[1]: "persistent", ids[2]: "new", ids[4]: "removed"}
