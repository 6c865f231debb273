"""The index changes no answer, whatever has happened to it or to the results."""

import shutil

import numpy as np
import pandas as pd
import pytest

from fiberscope.campaigns.samples import Population, random_sample, stratified_sample
from fiberscope.spectra import KEY
from fiberscope.workspace import Workspace, index
from tests.samples import FIRST_ID, store_rows

TILES = 9
COLUMNS = [*KEY, "FIBER", "Z", "CANDIDATE", "INSTRUMENT"]


def store(workspace, tile, seed=0):
    rng = np.random.default_rng([tile, seed])
    rows = {"TARGETID": FIRST_ID + rng.choice(30, 12, replace=False), "FIBER": range(12)}
    rows |= {name: rng.random(12) < 0.3 for name in ("CANDIDATE", "FOF_CANDIDATE", "CUT")}
    rows |= {"TILEID": tile, "Z": rng.random(12), "PROGRAM": ["dark", "bright"][tile % 2]}
    store_rows(workspace, f"{tile}-thru20220101", pd.DataFrame(rows))


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """Two full packs and one that is nearly empty, in a folder with an awkward name."""
    monkeypatch.setattr(index, "FEW", 2)
    monkeypatch.setattr(index, "_FULL", 4)
    workspace = Workspace(tmp_path / "it's [a=1]*", create=True)
    for tile in range(10, 10 + TILES):
        store(workspace, tile)
    workspace.update_index()
    return workspace


def packs(workspace):
    return sorted(workspace.path.glob("cache/index-*-rows.parquet"))


def assert_right(workspace):
    """Against the result files as pandas reads them."""
    batches = workspace.batches()[::-1].drop(3)
    files = [workspace.result_path(*name) for name in batches[KEY[:2]].to_numpy()]
    rows = pd.concat([pd.read_parquet(file.open("rb")) for file in files], ignore_index=True)
    rows = rows.assign(INSTRUMENT="DESI")
    passed, keys = rows[~rows["CUT"]], rows.sample(40, random_state=0)
    flagged = passed[passed["CANDIDATE"] | passed["FOF_CANDIDATE"]]
    seen = rows[rows["TARGETID"] == FIRST_ID].sort_values("BATCH")
    found = workspace.find([FIRST_ID], COLUMNS)
    for answer, truth in [
        (workspace.table(batches, columns=COLUMNS, where="petal IS NULL"), passed),
        (workspace.table(batches, columns=COLUMNS, flagged=True), flagged),
        (workspace.lookup(pd.concat([keys, keys.assign(SLOT=7)]), COLUMNS), keys),
        (found[found["BATCH"].isin(batches["BATCH"])], seen),
    ]:
        assert answer.to_numpy().tolist() == truth[COLUMNS].to_numpy().tolist()


def test_it_answers_without_the_result_files(workspace, monkeypatch):
    assert len(packs(workspace)) == 3
    assert_right(workspace)
    candidates = workspace.batches()["CANDIDATES"].sum()
    monkeypatch.setattr(Workspace, "result_path", None)
    found = workspace.table(columns=KEY, where="CANDIDATE", uncut=True, flagged=True)
    assert len(found) == candidates


def test_rescanned_new_and_deleted_batches_are_seen_at_once_and_packed_later(workspace):
    before = packs(workspace)
    store(workspace, 10, seed=1)
    workspace.update_index()
    assert packs(workspace) == before  # one batch is not worth it
    for tile in (11, 12, 5):
        store(workspace, tile, seed=1)
    workspace.result_path("test", "15-thru20220101").unlink()
    assert_right(workspace)
    workspace.update_index()
    assert (len(packs(workspace)), len(set(packs(workspace)) & set(before))) == (3, 1)
    assert_right(workspace)


def test_the_packs_of_two_scans_at_once_count_no_row_twice(workspace, tmp_path):
    shutil.move(workspace.path / "cache", tmp_path / "first")
    store(workspace, 5)
    workspace.update_index()
    shutil.copytree(tmp_path / "first", workspace.path / "cache", dirs_exist_ok=True)
    assert len(packs(workspace)) == 6
    assert_right(workspace)


def test_missing_and_damaged_packs_are_passed_over_and_made_again(workspace):
    first, second, third = packs(workspace)
    first.unlink()
    second.write_bytes(second.read_bytes()[:100])
    third.with_name(third.name.replace("-rows", "-flagged")).unlink()
    assert_right(workspace)
    workspace.update_index()
    assert len(index.Index(workspace.path / "cache").locate([])) == 3


def test_a_pack_may_go_between_its_choice_and_its_reading(workspace, monkeypatch):
    chosen = index.Index(workspace.path / "cache")._packs()
    monkeypatch.setattr(index.Index, "_packs", lambda _: chosen)
    shutil.rmtree(workspace.path / "cache")
    assert_right(workspace)


def test_a_seed_draws_the_same_sample_where_no_index_can_be_written(workspace):
    def draws():
        return [
            random_sample(workspace, 9, Population(where="z > 0.1"), seed=3),
            stratified_sample(workspace, 9, "program", Population("all"), seed=3),
        ]

    indexed = draws()
    shutil.rmtree(workspace.path / "cache")
    (workspace.path / "cache").touch()
    workspace.update_index()
    assert draws() == indexed
