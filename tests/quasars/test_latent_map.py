import numpy as np
import pandas as pd
import pytest
from sklearn.manifold import trustworthiness

from fiberscope.quasars import latent_map
from fiberscope.quasars.catalogue import describe_clusters
from fiberscope.quasars.latent_map import embed_latents, update_latent_map
from fiberscope.workspace import Workspace
from tests.samples import store_rows


def latents(ids):
    """Every fifth quasar is of a second kind."""
    latent = np.random.default_rng(ids[0]).normal(size=(len(ids), 10)).astype("f4")
    latent[:, 9] = 8 * (np.array(ids) % 5 == 0)
    return latent


def add(workspace, batch, ids, *, model="a", snr=1.0):
    rows = {"TARGETID": ids, "LATENT": list(latents(ids)), "MODEL": model, "QSO_SNR": snr}
    store_rows(workspace, batch, pd.DataFrame(rows | {"FIT_OK": True}))
    return update_latent_map(workspace)


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "workspace", create=True)


def test_bals_make_pure_clusters(mock, fits):
    latent, is_bal = np.stack(fits["LATENT"]), mock[1]["bal_width"] > 0
    xy, cluster = embed_latents(latent)
    assert trustworthiness(latent, xy) > 0.8
    of_bals = pd.Series(is_bal).groupby(cluster).transform("mean") > 0.5
    assert is_bal[of_bals].mean() > 0.97
    assert of_bals[is_bal].mean() > 0.7
    np.testing.assert_array_equal(embed_latents(latent)[0], xy)


def test_clusters_are_found_within_one_island():
    rng = np.random.default_rng(0)
    side = rng.integers(0, 2, 1000)
    cluster = embed_latents(rng.normal(size=(1000, 4)) + np.outer(side, [4.5, 0, 0, 0]))[1]
    leaning = pd.Series(side).groupby(cluster).transform("mean").round()
    assert (leaning == side).mean() > 0.95 and 2 <= cluster.max() + 1 <= 25


def test_seventy_real_quasars_have_clusters_that_are_described(scanned_boss):
    clusters = describe_clusters(scanned_boss).query("CLUSTER >= 0")
    assert len(clusters) >= 3 and clusters["SIZE"].max() < 40
    [bals] = clusters.query("BAL_SHARE > 0.5").itertuples()
    assert bals.HIBAL + bals.LOBAL + bals.FELOBAL >= 4 and "km/s" in bals.DESCRIPTION
    assert clusters["DESCRIPTION"].nunique() >= 3


def test_new_quasars_are_placed_until_they_double(workspace):
    assert update_latent_map(workspace) == ""
    assert add(workspace, "one", range(200)) == "Fitted the latent map on 200 quasars."
    before = workspace.map("quasars")
    assert update_latent_map(workspace) == ""
    assert add(workspace, "two", range(200, 300)) == "Placed 100 quasars in the latent map."
    after = workspace.map("quasars")
    pd.testing.assert_frame_equal(after[after["BATCH"] == "one"], before)
    kinds = (after["TARGETID"] % 5 == 0).groupby(after["CLUSTER"]).mean()
    assert set(kinds) == {0, 1}
    assert add(workspace, "three", range(300, 400)).startswith("Refitted the latent map on 400")
    assert update_latent_map(workspace, refit=True).startswith("Refitted")


def test_the_fitted_sample_is_capped(workspace, monkeypatch):
    monkeypatch.setattr(latent_map, "MAX_FITTED", 100)
    assert add(workspace, "one", range(300)).endswith("on 100 quasars and placed 200 more.")
    assert add(workspace, "two", range(300, 2000)).startswith("Placed 1,700")
    assert workspace.map("quasars")[["UMAP_X", "UMAP_Y"]].notna().all(axis=None)


def test_a_quasar_on_two_tiles_counts_once(workspace):
    add(workspace, "one", range(50))
    add(workspace, "two", range(40, 60), snr=3.0)
    found = workspace.map("quasars").set_index("TARGETID")["BATCH"].sort_index()
    assert found.tolist() == ["one"] * 40 + ["two"] * 20


def test_models_are_not_mixed(workspace):
    add(workspace, "one", range(50))
    assert "leaves out 20 quasars" in add(workspace, "two", range(50, 70), model="b")
    assert add(workspace, "one", range(50), model="b").startswith("Refitted the latent map on 70")


@pytest.mark.parametrize("count", [1, 2, 5, 6, 16])
def test_a_few_quasars_still_get_a_map(workspace, count):
    add(workspace, "one", range(count))
    assert np.isfinite(workspace.map("quasars")[["UMAP_X", "UMAP_Y"]].to_numpy()).sum() == 2 * count


def test_equal_latents():
    assert np.isfinite(embed_latents(np.zeros((40, 10), "f4"))[0]).all()
