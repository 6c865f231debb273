"""The compiled loop behind `geometry.inside`."""

import numba
import numpy as np


@numba.njit(cache=True, nogil=True)
def even_odd(x: np.ndarray, y: np.ndarray, polygon: np.ndarray) -> np.ndarray:
    left, right = polygon[:, 0].min(), polygon[:, 0].max()
    bottom, top = polygon[:, 1].min(), polygon[:, 1].max()
    result = np.zeros(len(x), np.bool_)
    for point in range(len(x)):
        px, py = x[point], y[point]
        if not (left <= px <= right and bottom <= py <= top):
            continue
        x0, y0 = polygon[-1, 0], polygon[-1, 1]
        odd = False
        for corner in range(len(polygon)):
            x1, y1 = polygon[corner, 0], polygon[corner, 1]
            if (y0 > py) != (y1 > py) and px < x0 + (py - y0) * (x1 - x0) / (y1 - y0):
                odd = not odd
            x0, y0 = x1, y1
        result[point] = odd
    return result
