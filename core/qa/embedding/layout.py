"""UMAP's layout (McInnes et al. 2018) of a neighbour graph, in one seeded numba loop.

The graph, forces and schedule are umap-learn's. It is faster because the forces are tabulated and
an edge's repulsions are summed from one position, so that they need not wait for each other.
"""

from functools import cache

import numba
import numpy as np
from scipy import sparse

EPOCHS = 150
_REPULSIONS = 5  # per attraction, as in umap-learn
_TABLE_SHIFT = 18  # a float32's top 14 bits index the tables: 32 entries per octave


def umap_layout(
    indices: np.ndarray,
    distances: np.ndarray,
    *,
    min_dist: float,
    seed: int,
    epochs: int = EPOCHS,
) -> np.ndarray:
    """Lay out a k-nearest-neighbour graph in the plane.

    Args:
        indices: (N, k) neighbours, nearest first, with each row itself in column 0; k >= 2.
        distances: (N, k) their distances.
        min_dist: How closely points may pack, from 0 to 1.
        seed: The same seed and graph give the same layout.
        epochs: Passes over the graph.

    Returns:
        (N, 2) float32.
    """
    rng = np.random.default_rng(seed)
    graph = fuzzy_graph(indices, distances)
    xy = _spectral_start(graph.T, rng)  # the same graph, by columns, which multiply faster
    edges = sparse.triu(graph, format="coo")
    order = rng.permutation(np.flatnonzero(edges.data >= 1 / epochs))
    ends = np.stack([edges.row[order], edges.col[order]], axis=1).astype("u4")
    credit = rng.random(len(order), dtype="f4")
    state = rng.integers(1, 2**63, dtype="u8")
    _descend(xy, ends, edges.data[order], credit, *_force_tables(min_dist), epochs, state)
    return xy


def fuzzy_graph(indices: np.ndarray, distances: np.ndarray) -> sparse.csr_array:
    """UMAP's symmetric (N, N) float32 membership strengths, each in (0, 1]."""
    total, count = indices.shape
    others = distances[:, 1:].astype("f4")
    nearest = np.where(others > 0, others, others[:, -1:]).min(axis=1, keepdims=True)
    gap = np.maximum(others - nearest, 0)
    # Each row's bandwidth makes its strengths sum to log2(k): bisect on its logarithm.
    mean = np.maximum(distances.mean(axis=1, keepdims=True), 1e-12).astype("f4")
    low, high = 1e-3 * mean, 1e2 * mean
    for _ in range(14):
        middle = np.sqrt(low * high)
        strength = np.exp(-np.minimum(gap / middle, 30))
        wide = strength.sum(axis=1, keepdims=True) > np.log2(count)
        low, high = np.where(wide, low, middle), np.where(wide, middle, high)
    rows = np.repeat(np.arange(total), count - 1)
    graph = sparse.csr_array((strength.ravel(), (rows, indices[:, 1:].ravel())), (total, total))
    return graph + graph.T - graph * graph.T


def _spectral_start(graph: sparse.csc_array, rng: np.random.Generator) -> np.ndarray:
    """The graph's two slowest diffusion modes in a 10 × 10 box, by subspace iteration.

    A fixed number of steps is close enough for a start, and cannot fail to converge when the
    graph is in pieces.
    """
    root = np.sqrt(graph.sum(axis=1))[:, None]
    modes = rng.standard_normal((len(root), min(6, len(root))), dtype="f4")
    for _ in range(6):
        modes[:, :1] = root  # the stationary mode, which the others must avoid
        modes = np.linalg.qr(modes)[0]
        for _ in range(5):
            modes = graph @ (modes / root) / root + 0.3 * modes
    modes[:, :1] = root
    modes = np.linalg.qr(modes)[0][:, 1:]
    rotation = np.linalg.eigh((modes / root).T @ (graph @ (modes / root)))[1]
    xy = rng.normal(0, 1e-4, (len(root), 2))
    xy[:, : modes.shape[1]] += modes @ rotation[:, ::-1][:, :2]
    return (10 * (xy - xy.min(axis=0)) / np.ptp(xy, axis=0)).astype("f4")


@cache
def kernel_shape(min_dist: float) -> tuple[float, float]:
    """UMAP's a and b: 1 / (1 + a d^2b) fitted to a plateau of `min_dist` and an exponential."""
    d = np.linspace(0, 3, 300)[1:]
    target = np.exp(-np.maximum(d - min_dist, 0))
    design = np.stack([np.ones_like(d), 2 * np.log(d)], axis=1)
    shape = np.array([0.0, 1.0])
    for _ in range(30):  # Gauss-Newton; importing scipy.optimize would take longer than a layout
        curve = 1 / (1 + np.exp(design @ shape))
        slope = design * (curve * (curve - 1))[:, None]
        shape += np.linalg.lstsq(slope, target - curve)[0]
    return float(np.exp(shape[0])), float(shape[1])


def _force_tables(min_dist: float) -> tuple[np.ndarray, np.ndarray]:
    """Pull and push per unit of separation, indexed by the top bits of the squared distance."""
    a, b = kernel_shape(min_dist)
    bits = (np.arange(0x7F800000 >> _TABLE_SHIFT, dtype="u4") << _TABLE_SHIFT) + 2**17
    squared = bits.view("f4").astype("f8")
    pull = 2 * a * b * squared ** (b - 1) / (1 + a * squared**b)
    push = 2 * b / ((0.001 + squared) * (1 + a * squared**b))
    limit = 4 / np.sqrt(squared)  # umap-learn clips a step at 4
    return np.minimum(pull, limit).astype("f4"), np.minimum(push, limit).astype("f4")


@numba.njit(cache=True)
def _descend(
    xy: np.ndarray,
    ends: np.ndarray,
    strength: np.ndarray,
    credit: np.ndarray,
    pull: np.ndarray,
    push: np.ndarray,
    epochs: int,
    state: np.uint64,
) -> None:
    """Stochastic gradient descent in place; an edge is visited in proportion to its strength."""
    total, shift = np.uint64(len(xy)), np.uint32(_TABLE_SHIFT)
    due = np.empty(len(ends), np.uint32)
    for epoch in range(epochs):
        rate = np.float32(1 - epoch / epochs)
        count = 0
        for edge in range(len(ends)):
            earned = credit[edge] + strength[edge]
            visits = np.int32(earned)
            credit[edge] = earned - np.float32(visits)
            due[count] = edge
            count += int(visits > 0)
        for side in range(2):
            for visit in range(count):
                i, j = ends[due[visit], side], ends[due[visit], 1 - side]
                dx, dy = xy[j, 0] - xy[i, 0], xy[j, 1] - xy[i, 1]
                force = rate * pull[np.float32(dx * dx + dy * dy).view(np.uint32) >> shift]
                x, y = xy[i, 0] + force * dx, xy[i, 1] + force * dy
                xy[j, 0] -= force * dx
                xy[j, 1] -= force * dy
                push_x = push_y = np.float32(0)
                for _ in range(_REPULSIONS):
                    state = state * np.uint64(6364136223846793005) + np.uint64(1)
                    k = ((state >> np.uint64(32)) * total) >> np.uint64(32)
                    dx, dy = x - xy[k, 0], y - xy[k, 1]
                    force = push[np.float32(dx * dx + dy * dy).view(np.uint32) >> shift]
                    push_x += force * dx
                    push_y += force * dy
                xy[i, 0], xy[i, 1] = x + rate * push_x, y + rate * push_y
