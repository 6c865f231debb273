"""The selection of the DR2 paper: a UMAP of a batch's flux, and its small isolated groups."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from fiberscope.qa.embedding.layout import umap_layout
from fiberscope.qa.embedding.neighbours import nearest_neighbours
from fiberscope.qa.embedding.recipes import Recipe

MIN_GROUP = 5
MIN_SPECTRA = 20  # a smaller batch gets no map
SIMILAR = 10


def embed_flux(
    parts: Sequence[np.ndarray],
    recipe: Recipe = Recipe(),  # noqa: B008
    *,
    seed: int = 42,
    progress: Callable[[int, int], None] | None = None,
) -> pd.DataFrame:
    """Map spectra by the distances between their fluxes, and group them by friends-of-friends.

    Args:
        parts: The flux of each arm, float32 (N, n_arm).
        recipe: The settings.
        seed: Of the layout.
        progress: Called with (done, total) during the search for neighbours.

    Returns:
        A row a spectrum: UMAP_X, UMAP_Y, FOF_GROUP, FOF_SIZE and FOF_CANDIDATE, all null with fewer
        than `MIN_SPECTRA` spectra, and SIMILAR, the positions of up to 10 nearest neighbours.
    """
    total = len(parts[0])
    count = max(min(max(int(recipe.neighbours), SIMILAR + 1), total), 1)
    exact = recipe.name == "paper"
    indices, distances = nearest_neighbours(parts, count, progress, recipe.metric, exact)
    graph = indices[:, : int(recipe.neighbours)], distances[:, : int(recipe.neighbours)]
    xy, groups, sizes = np.full((total, 2), np.nan, "f4"), *np.full((2, total), None)
    if total >= MIN_SPECTRA:
        if recipe.name == "paper":
            xy = umap_learn_layout(np.hstack(parts), *graph, recipe, seed)
        else:
            xy = umap_layout(*graph, min_dist=recipe.min_dist, seed=seed)
        groups = find_groups(xy, recipe.length_for(total))
        sizes = np.bincount(groups)[groups]
    size = pd.array(sizes, dtype="Int32")
    return pd.DataFrame(
        {
            "UMAP_X": xy[:, 0],
            "UMAP_Y": xy[:, 1],
            "FOF_GROUP": pd.array(groups, dtype="Int32"),
            "FOF_SIZE": size,
            "FOF_CANDIDATE": size < MIN_GROUP,
            "SIMILAR": pd.Series(indices[:, 1 : SIMILAR + 1].tolist(), dtype=object),
        }
    )


def find_groups(xy: np.ndarray, length: float) -> np.ndarray:
    """(N,) each point's friends-of-friends group, 0 the largest; friends are within `length`."""
    first, second = KDTree(xy).query_pairs(length, output_type="ndarray").T
    links = sparse.coo_array((np.ones(len(first), bool), (first, second)), (len(xy), len(xy)))
    group = connected_components(links, directed=False)[1]
    return np.argsort(np.argsort(-np.bincount(group), kind="stable"))[group]


def group_sizes(xy: np.ndarray, length: float) -> np.ndarray:
    """(N,) the size of each point's group."""
    groups = find_groups(xy, length)
    return np.bincount(groups)[groups]


def umap_learn_layout(
    flux: np.ndarray, indices: np.ndarray, distances: np.ndarray, recipe: Recipe, seed: int
) -> np.ndarray:
    """(N, 2) layout of a neighbour graph by umap-learn itself."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that it cannot transform new data, among others
        import umap  # takes seconds, so only when asked for

        reducer = umap.UMAP(
            n_neighbors=min(indices.shape[1], len(indices) - 1),
            min_dist=recipe.min_dist,
            metric=recipe.metric,
            random_state=seed,
            compatibility_layout=True,
            force_approximation_algorithm=True,  # or small batches ignore the graph given
            precomputed_knn=(indices.copy(), distances.copy()),
        )
        return reducer.fit_transform(flux)
