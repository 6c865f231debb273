"""The selection of the DR2 paper: a UMAP of a batch's flux, and its small isolated groups."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from fiberscope.errors import InputError
from fiberscope.qa.embedding.layout import umap_layout
from fiberscope.qa.embedding.neighbours import cosine_neighbours

RECIPES = ("default", "paper")
NEIGHBOURS = 45
MIN_DIST = 1.0
MIN_GROUP = 5
PAPER_LINKING_LENGTH = 0.15
MIN_SPECTRA = 20  # a smaller batch gets no map
SIMILAR = 10


def linking_length(count: int) -> float:
    """The default recipe's linking length for a map of `count` spectra.

    Calibrated once, by `benchmarks.linking_length`, to select 1-2% of simulated tiles.
    """
    return 0.27 * (count / 4100) ** -0.31


def embed_flux(
    parts: Sequence[np.ndarray],
    *,
    recipe: str = "default",
    seed: int = 42,
    progress: Callable[[int, int], None] | None = None,
) -> pd.DataFrame:
    """Map spectra by the cosine distance of their flux, and group them by friends-of-friends.

    Args:
        parts: The flux of each arm, float32 (N, n_arm).
        recipe: "default", or "paper" for the paper's Table 1 on umap-learn's own layout.
        seed: Of the layout.
        progress: Called with (done, total) during the search for neighbours.

    Returns:
        A row a spectrum: UMAP_X, UMAP_Y, FOF_SIZE and FOF_CANDIDATE, all null with fewer than
        `MIN_SPECTRA` spectra, and SIMILAR, the positions of up to 10 nearest neighbours.
    """
    if recipe not in RECIPES:
        raise InputError(f"the recipe must be one of {', '.join(RECIPES)}, not {recipe!r}")
    total = len(parts[0])
    count = max(min(NEIGHBOURS, total), 1)
    indices, distances = cosine_neighbours(parts, count, progress)
    if total < MIN_SPECTRA:
        xy, sizes = np.full((total, 2), np.nan, "f4"), np.full(total, None)
    elif recipe == "paper":
        xy = umap_learn_layout(np.hstack(parts), indices, distances, seed)
        sizes = group_sizes(xy, PAPER_LINKING_LENGTH)
    else:
        xy = umap_layout(indices, distances, min_dist=MIN_DIST, seed=seed)
        sizes = group_sizes(xy, linking_length(total))
    size = pd.array(sizes, dtype="Int32")
    return pd.DataFrame(
        {
            "UMAP_X": xy[:, 0],
            "UMAP_Y": xy[:, 1],
            "FOF_SIZE": size,
            "FOF_CANDIDATE": size < MIN_GROUP,
            "SIMILAR": pd.Series(indices[:, 1 : SIMILAR + 1].tolist(), dtype=object),
        }
    )


def group_sizes(xy: np.ndarray, length: float) -> np.ndarray:
    """(N,) size of each point's friends-of-friends group; friends are within `length`."""
    first, second = KDTree(xy).query_pairs(length, output_type="ndarray").T
    links = sparse.coo_array((np.ones(len(first), bool), (first, second)), (len(xy), len(xy)))
    group = connected_components(links, directed=False)[1]
    return np.bincount(group)[group]


def umap_learn_layout(
    flux: np.ndarray, indices: np.ndarray, distances: np.ndarray, seed: int
) -> np.ndarray:
    """(N, 2) layout of a neighbour graph by umap-learn itself, with the paper's settings."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that it cannot transform new data, among others
        import umap  # takes seconds, so only when asked for

        reducer = umap.UMAP(
            n_neighbors=min(indices.shape[1], len(indices) - 1),
            min_dist=MIN_DIST,
            metric="cosine",
            random_state=seed,
            compatibility_layout=True,
            force_approximation_algorithm=True,  # or small batches ignore the graph given
            precomputed_knn=(indices.copy(), distances.copy()),
        )
        return reducer.fit_transform(flux)
