"""Exact cosine neighbours, a block of the Gram matrix at a time."""

from collections.abc import Callable, Sequence

import numba
import numpy as np

BLOCK = 1536  # rows; large enough for BLAS to reach its peak


def cosine_neighbours(
    parts: Sequence[np.ndarray],
    count: int,
    progress: Callable[[int, int], None] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's `count` nearest rows by cosine distance, itself first.

    Beyond the result, memory is one block whatever the number of rows.

    Args:
        parts: float32 arrays (N, n_i), standing for their concatenation along the second axis.
            They may be memory-mapped.
        count: Neighbours per row, at most N.
        progress: Called with (blocks done, blocks in all).

    Returns:
        Indices (N, count) int32 and distances (N, count) float32, nearest first. A row of zeros
        is at distance 1 from every other.
    """
    total = len(parts[0])
    norm = np.sqrt(sum(np.einsum("ij,ij->i", part, part) for part in parts))
    scale = np.divide(1, norm, out=np.zeros(total, "f4"), where=norm > 0)
    similarity = np.full((total, count), -2, "f4")
    indices = np.zeros((total, count), "i4")
    similarity[:, 0], indices[:, 0] = 2, np.arange(total)
    starts = range(0, total, BLOCK)
    pairs = [(i, j) for i in starts for j in starts if j >= i]
    for done, (i, j) in enumerate(pairs, 1):
        with np.errstate(over="ignore", invalid="ignore"):
            products = (part[i : i + BLOCK] @ part[j : j + BLOCK].T for part in parts)
            gram = next(products)
            for product in products:
                gram += product
        _keep_nearest(gram, i, j, scale, similarity, indices)
        if progress:
            progress(done, len(pairs))
    return indices, np.maximum(1 - similarity, 0)


@numba.njit(cache=True)
def _keep_nearest(
    gram: np.ndarray, top: int, left: int, scale: np.ndarray, best: np.ndarray, found: np.ndarray
) -> None:
    """Merge a block of dot products into the sorted lists of both its rows and its columns."""
    last = best.shape[1] - 1
    worst = best[:, last].copy()
    for r in range(gram.shape[0]):
        i = top + r
        for c in range(r + 1 if top == left else 0, gram.shape[1]):
            j = left + c
            value = gram[r, c] * scale[i] * scale[j]
            if value <= worst[i] and value <= worst[j]:
                continue
            if not np.isfinite(value):  # a flux too large to square
                value = np.float32(0)
            for row, other in ((i, j), (j, i)):
                if value > worst[row]:
                    place = last
                    while best[row, place - 1] < value and place > 1:
                        best[row, place] = best[row, place - 1]
                        found[row, place] = found[row, place - 1]
                        place -= 1
                    best[row, place], found[row, place] = value, other
                    worst[row] = best[row, last]
