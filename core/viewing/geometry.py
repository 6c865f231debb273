"""Picking points on a map: by lasso, by tap and along a path. Shapes are (k, 2) vertices."""

import numba
import numpy as np


def inside(x: np.ndarray, y: np.ndarray, polygon: np.ndarray) -> np.ndarray:
    """Which of the (N,) points lie in the polygon, by the even-odd rule. NaN lies outside."""
    corners = np.ascontiguousarray(polygon, "f8")
    return _inside(np.ascontiguousarray(x, "f4"), np.ascontiguousarray(y, "f4"), corners)


@numba.njit(cache=True, nogil=True)
def _inside(x: np.ndarray, y: np.ndarray, polygon: np.ndarray) -> np.ndarray:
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


def simplify(shape: np.ndarray, limit: int) -> np.ndarray:
    """At most `limit` of the vertices, dropping first those that enclose the least area."""
    while len(shape) > limit:
        before, after = shape[:-2] - shape[1:-1], shape[2:] - shape[1:-1]
        area = np.abs(before[:, 0] * after[:, 1] - before[:, 1] * after[:, 0])
        shape = np.delete(shape, area.argmin() + 1, axis=0)
    return shape


def nearest(x: np.ndarray, y: np.ndarray, to: np.ndarray, count: int = 1) -> np.ndarray:
    """The positions of up to `count` points nearest to `to`, nearest first."""
    distance = (x - x.dtype.type(to[0])) ** 2 + (y - y.dtype.type(to[1])) ** 2
    closest = np.argpartition(distance, min(count, len(x)) - 1)[:count]
    closest = closest[np.isfinite(distance[closest])]
    return closest[np.argsort(distance[closest])]


def stations(path: np.ndarray, count: int) -> np.ndarray:
    """(count, 2) places evenly spaced along a path, its ends included."""
    along = np.r_[0, np.hypot(*np.diff(path, axis=0).T).cumsum()]
    stops = np.linspace(0, along[-1], count)
    return np.column_stack([np.interp(stops, along, axis) for axis in path.T])
