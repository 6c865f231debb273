import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fclusterdata
from scipy.spatial.distance import cdist
from sklearn.manifold import trustworthiness
from threadpoolctl import threadpool_limits

from fiberscope.errors import InputError
from fiberscope.qa.assess import assess
from fiberscope.qa.embedding import neighbours
from fiberscope.qa.embedding.layout import fuzzy_graph, kernel_shape, umap_layout
from fiberscope.qa.embedding.recipes import METRICS, Recipe, linking_length
from fiberscope.qa.embedding.selection import embed_flux, group_sizes


def parts_of(spectra):
    return [arm.flux for arm in spectra.arms.values()]


@pytest.mark.parametrize("metric", METRICS)
@settings(max_examples=30)
@given(st.integers(1, 90), st.integers(1, 45), st.integers(1, 40), st.integers(0, 99))
def test_neighbours_are_exact_for_any_block_size(metric, total, count, block, seed):
    flux, count = (
        np.random.default_rng(seed).normal(1, 1, (total, 30)).astype("f4"),
        min(count, total),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(neighbours, "BLOCK", block)
        indices, distances = neighbours.nearest_neighbours(
            [flux[:, :11], flux[:, 11:]], count, metric=metric
        )
    expected = cdist(flux, flux, metric)
    assert (indices[:, 0] == np.arange(total)).all()
    np.testing.assert_allclose(distances, np.sort(expected)[:, :count], atol=1e-5)
    np.testing.assert_allclose(distances, np.take_along_axis(expected, indices, 1), atol=1e-5)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("many", [0, 1000])
def test_empty_repeated_and_enormous_spectra_still_get_a_place(monkeypatch, metric, many):
    monkeypatch.setattr(neighbours, "MANY", many)
    flux = np.random.default_rng(0).normal(1, 1, (70, 50)).astype("f4")
    flux[:3], flux[3:60], flux[60] = 0, flux[3], 1e30
    indices, _ = neighbours.nearest_neighbours([flux], 45, metric=metric)
    assert all(len(set(row)) == 45 for row in indices.tolist())
    assert np.isfinite(embed_flux([flux], Recipe(metric=metric))[["UMAP_X", "UMAP_Y"]]).all(
        axis=None
    )


def test_separate_clumps_stay_separate():
    rng = np.random.default_rng(0)
    clump = np.repeat(np.arange(5), 60)
    flux = (np.eye(20)[clump] + rng.normal(0, 0.05, (300, 20))).astype("f4")
    xy = umap_layout(*neighbours.nearest_neighbours([flux], 15), min_dist=0.1, seed=1)
    nearest = np.argsort(cdist(xy, xy))[:, 1:6]
    assert (clump[nearest] == clump[:, None]).mean() > 0.99


@given(st.integers(2, 150), st.floats(0.05, 1.5), st.integers(0, 99))
def test_groups_are_those_of_single_linkage(count, length, seed):
    xy = np.random.default_rng(seed).uniform(0, 6, (count, 2))
    group = fclusterdata(xy, length, "distance", method="single")
    assert (group_sizes(xy, length) == np.bincount(group)[group]).all()


@pytest.mark.filterwarnings("ignore")
def test_against_umap_learn(healthy):
    """One test, as umap-learn takes long to compile."""
    from umap import UMAP
    from umap.umap_ import find_ab_params

    for min_dist in (0, 0.1, 1):
        assert kernel_shape(min_dist) == pytest.approx(find_ab_params(1, min_dist), rel=1e-3)

    flux = np.hstack(parts_of(healthy))
    indices, distances = neighbours.nearest_neighbours(parts_of(healthy), 45)
    table_1 = {"n_neighbors": 45, "min_dist": 1.0, "metric": "cosine", "set_op_mix_ratio": 1.0}
    exact = {"precomputed_knn": (indices, distances), "force_approximation_algorithm": True}
    theirs = UMAP(**table_1, **exact, random_state=42, compatibility_layout=True).fit(flux)
    graph = fuzzy_graph(indices, distances).toarray()
    np.testing.assert_allclose(graph, theirs.graph_.toarray(), atol=0.005)

    paper = embed_flux(parts_of(healthy), Recipe("paper"))
    np.testing.assert_array_equal(paper[["UMAP_X", "UMAP_Y"]], theirs.embedding_)
    assert (paper["FOF_CANDIDATE"] == (group_sizes(theirs.embedding_, 0.15) < 5)).all()

    ours = embed_flux(parts_of(healthy))[["UMAP_X", "UMAP_Y"]].to_numpy()
    trust = [
        trustworthiness(flux, xy, n_neighbors=15, metric="cosine")
        for xy in (ours, theirs.embedding_)
    ]
    assert trust[0] > trust[1] - 0.01


def test_default_recipe_selects_a_few_percent(healthy):
    table = embed_flux(parts_of(healthy))
    assert table["FOF_CANDIDATE"].mean() < 0.05
    assert (table["FOF_CANDIDATE"] == (table["FOF_SIZE"] < 5)).all()
    sizes = table.groupby("FOF_GROUP")["FOF_SIZE"]
    assert (sizes.size() == sizes.max()).all() and sizes.max().is_monotonic_decreasing
    assert linking_length(500) > linking_length(4000) > linking_length(40_000)


def test_the_seed_moves_the_map_and_nothing_else_and_threads_move_nothing(healthy):
    healthy = healthy.take(slice(300))
    with threadpool_limits(1):
        first = assess(healthy).table
    with threadpool_limits(2):
        pd.testing.assert_frame_equal(assess(healthy).table, first, check_exact=True)
    other, on_map = assess(healthy, seed=1).table, list(first.filter(regex="UMAP|FOF"))
    assert not np.allclose(other["UMAP_X"], first["UMAP_X"])
    pd.testing.assert_frame_equal(other.drop(columns=on_map), first.drop(columns=on_map))


@pytest.mark.parametrize("count", [1, 2, 19, 20])
def test_small_batches(healthy, count):
    table = assess(healthy.take(slice(count))).table
    assert table[["UMAP_X", "FOF_SIZE", "FOF_CANDIDATE"]].isna().all(axis=None) == (count < 20)
    assert table["SIMILAR"].map(len).eq(min(count - 1, 10)).all()
    assert all(row not in similar for row, similar in enumerate(table["SIMILAR"]))


@pytest.mark.parametrize(
    "change",
    [{"neighbours": 5}, {"min_dist": 0}, {"metric": "euclidean"}, {"linking_length": 0.05}],
)
def test_each_setting_of_the_papers_grid_changes_the_map_or_its_groups(healthy, change):
    few = healthy.take(slice(60))
    table = assess(few, **change).table
    assert not table[["UMAP_X", "FOF_GROUP"]].equals(assess(few).table[["UMAP_X", "FOF_GROUP"]])
    assert table["SIMILAR"].map(len).eq(10).all()


@pytest.mark.parametrize(
    ("name", "value"),
    [("recipe", "fast"), ("metric", "l1"), ("neighbours", 1), ("min_dist", np.nan)],
)
def test_bad_settings_are_named(healthy, name, value):
    with pytest.raises(InputError, match=f"{name} must"):
        assess(healthy, **{name: value})
