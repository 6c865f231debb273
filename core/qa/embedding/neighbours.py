"""Nearest neighbours from all pairs, a block of them at a time."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numba
import numpy as np

from fiberscope.qa.embedding import byte_products

BLOCK = 1536  # rows; large enough for BLAS to reach its peak
MANY = 1000  # rows; fewer are not worth rounding
_FARTHEST = 1e30  # squared distance, so that sums of them do not overflow


def nearest_neighbours(
    parts: Sequence[np.ndarray],
    count: int,
    progress: Callable[[int, int], None] | None = None,
    metric: str = "cosine",
    exact: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's `count` nearest rows, itself first.

    Beyond the result, memory is a few blocks whatever the number of rows.

    Args:
        parts: float32 arrays (N, n_i), standing for their concatenation along the second axis.
            They may be memory-mapped.
        count: Neighbours per row, at most N.
        progress: Called with (blocks done, blocks in all).
        metric: "cosine", "euclidean" or "braycurtis". The last is no matrix product, and is slower.
        exact: Never use `byte_products`, whose rounding swaps some all but equally near rows.

    Returns:
        Indices (N, count) int32 and distances (N, count) float32, nearest first. A row of zeros
        is at cosine distance 1 from every other.
    """
    total = len(parts[0])
    # A pair's similarity is its product times both rows' scales, less both rows' offsets.
    scale, offset = np.ones(total, "f4"), np.zeros(total, "f4")
    squared = sum(np.einsum("ij,ij->i", part, part) for part in parts)
    if metric == "cosine":
        scale = np.divide(1, np.sqrt(squared), out=np.zeros(total, "f4"), where=squared > 0)
    elif metric == "euclidean":
        offset = np.minimum(squared / 2, _FARTHEST / 2)
    similarity = np.full((total, count), -np.inf, "f4")
    indices = np.zeros((total, count), "i4")
    similarity[:, 0], indices[:, 0] = np.inf, np.arange(total)
    starts = range(0, total, BLOCK)
    pairs = [(i, j) for i in starts for j in starts if j >= i]
    rounded = byte_products.AVAILABLE and total >= MANY and not exact

    @lru_cache(maxsize=4)
    def coded(start: int) -> byte_products.Coded:
        return byte_products.encode([part[start : start + BLOCK] for part in parts])

    for done, (i, j) in enumerate(pairs, 1):
        blocks = [(part[i : i + BLOCK], part[j : j + BLOCK]) for part in parts]
        with np.errstate(over="ignore", invalid="ignore"):
            if metric == "braycurtis":
                apart, together = sum(_absolute_sums(*pair) for pair in blocks)  # type: ignore[misc]
                gram = 1 - apart / together
            elif rounded:
                gram = byte_products.products(coded(i), coded(j))
            else:
                products = (first @ second.T for first, second in blocks)
                gram = next(products)
                for product in products:
                    gram += product
        _keep_nearest(gram, i, j, scale, offset, similarity, indices)
        if progress:
            progress(done, len(pairs))
    if metric == "euclidean":
        return indices, np.sqrt(np.maximum(-2 * similarity, 0))
    return indices, np.maximum(1 - similarity, 0)


@numba.njit(cache=True, fastmath=True)
def _absolute_sums(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(2, A, B) Σ|u − v| and Σ|u + v| for each row u of `first` and v of `second`."""
    sums = np.empty((2, len(first), len(second)), np.float32)
    for start in range(0, len(second), 16):  # so many rows stay in the cache
        for a in range(len(first)):
            for b in range(start, min(start + 16, len(second))):
                u, v = first[a], second[b]
                apart = together = np.float32(0)
                for k in range(len(u)):
                    apart += abs(u[k] - v[k])
                    together += abs(u[k] + v[k])
                sums[0, a, b], sums[1, a, b] = apart, together
    return sums


@numba.njit(cache=True)
def _keep_nearest(
    gram: np.ndarray,
    top: int,
    left: int,
    scale: np.ndarray,
    offset: np.ndarray,
    best: np.ndarray,
    found: np.ndarray,
) -> None:
    """Merge a block of products into the sorted lists of both its rows and its columns."""
    last = best.shape[1] - 1
    worst = best[:, last].copy()
    for r in range(gram.shape[0]):
        i = top + r
        for c in range(r + 1 if top == left else 0, gram.shape[1]):
            j = left + c
            value = gram[r, c] * scale[i] * scale[j] - offset[i] - offset[j]
            if value <= worst[i] and value <= worst[j]:
                continue
            if not np.isfinite(value):  # a flux too large to square
                value = -offset[i] - offset[j]
            for row, other in ((i, j), (j, i)):
                if value > worst[row]:
                    place = last
                    while best[row, place - 1] < value and place > 1:
                        best[row, place] = best[row, place - 1]
                        found[row, place] = found[row, place - 1]
                        place -= 1
                    best[row, place], found[row, place] = value, other
                    worst[row] = best[row, last]
