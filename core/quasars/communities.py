"""Clusters of quasars: the communities of their neighbour graph."""

import numpy as np
from numba import njit
from scipy import sparse
from scipy.sparse.csgraph import connected_components

_RESOLUTION = 1.5  # of the modularity: higher gives more clusters
_SMALLEST = 4


def find_clusters(indices: np.ndarray, distances: np.ndarray, linked: np.ndarray) -> np.ndarray:
    """(N,) communities of a neighbour graph by Louvain's method, from 0 by falling size; -1: none.

    Args:
        indices, distances: (N, k) each row's nearest neighbours, itself first.
        linked: (N, k) which of those links may join two quasars.
    """
    count, reach = len(indices), distances[:, : max(indices.shape[1] // 2, 2)].max(axis=1) + 1e-9
    # A link out of a small, tight group counts for little, though its members have no nearer.
    weight = np.exp(-(distances**2) / (reach[:, None] * reach[indices])) * linked
    weight = weight.astype("f8")
    graph = sparse.csr_array(
        (
            weight[:, 1:].ravel(),
            (np.arange(count).repeat(indices.shape[1] - 1), indices[:, 1:].ravel()),
        ),
        (count, count),
    )
    graph, cluster = (graph + graph.T).tocsr(), np.arange(count)
    # Against the whole sample, modularity would merge all the small groups of a small island.
    # Against the island alone, it would cut up even the most uniform.
    island = connected_components(graph)[1]
    weights = np.bincount(island, graph.sum(axis=1))
    charge = (_RESOLUTION / np.sqrt(weights * weights.sum() + 1e-30))[island]
    while True:
        moved, degree = np.arange(len(charge)), graph.sum(axis=1)
        edges = graph.indptr.astype("i8"), graph.indices.astype("i8"), graph.data
        _move(*edges, charge * degree, degree, degree.copy(), np.zeros(len(moved)), moved)
        names, moved = np.unique(moved, return_inverse=True)
        if len(names) == len(moved):
            break
        charge = charge[np.unique(moved, return_index=True)[1]]
        members = sparse.csr_array((np.ones(len(moved)), (np.arange(len(moved)), moved)))
        graph, cluster = (members.T @ graph @ members).tocsr(), moved[cluster]
    sizes = np.bincount(cluster)
    return np.where(sizes >= _SMALLEST, np.argsort(np.argsort(-sizes, kind="stable")), -1)[cluster]


@njit(cache=True)
def _move(
    starts: np.ndarray,
    others: np.ndarray,
    weights: np.ndarray,
    charges: np.ndarray,
    degree: np.ndarray,
    totals: np.ndarray,
    links: np.ndarray,
    group: np.ndarray,
) -> None:
    """Move nodes to the `group` nearby that most raises the modularity.

    `totals` has each group's degree, and `links` is scratch that starts at 0.
    """
    moves = 1
    while moves:
        moves = 0
        for node in range(len(group)):
            edges, own = range(starts[node], starts[node + 1]), group[node]
            for edge in edges:
                links[group[others[edge]]] += weights[edge] * (others[edge] != node)
            totals[own] -= degree[node]
            charge = charges[node]
            best, gain = own, links[own] - charge * totals[own] + 1e-9
            for edge in edges:
                other = group[others[edge]]
                if links[other] - charge * totals[other] > gain and weights[edge] > 0:
                    best, gain = other, links[other] - charge * totals[other]
            for edge in edges:
                links[group[others[edge]]] = 0
            group[node], moves = best, moves + (best != own)
            totals[best] += degree[node]
