import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fiberscope import InputError, Survey, Workspace, clopper_pearson, compare
from tests.samples import store_rows


def tile_rows(tile, night=20220101, bad_fiber=7):
    rng, fiber = np.random.default_rng([tile, night]), np.arange(0, 5000, 7)
    program = ["dark", "bright"][tile % 2]
    chance = np.where(fiber == bad_fiber, 0.5, {"dark": 0.01, "bright": 0.04}[program])
    columns = {"TARGETID": tile * 10**4 + fiber, "FIBER": fiber, "PETAL": fiber // 500}
    columns |= {"TILEID": tile, "NIGHT": night, "PROGRAM": program, "ZWARN": 4 * (fiber % 3 == 0)}
    flags = {name: rng.random(len(fiber)) < chance for name in ("CANDIDATE", "FOF_CANDIDATE")}
    return pd.DataFrame(columns | flags)


@pytest.fixture
def workspace(tmp_path):
    workspace = Workspace(tmp_path, create=True)
    for tile in range(70):  # enough to use the cache
        store_rows(workspace, f"{tile}-thru20220101", tile_rows(tile))
    return workspace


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
    tiles = Survey(workspace).tiles
    assert tiles.loc[tiles["TILEID"] == 3, "NIGHT"].tolist() == [20220109]
    assert len(Survey(workspace, night=20220101).tiles) == 70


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
