"""Picking points on a map: by lasso, by tap and along a path. Shapes are (k, 2) vertices."""

import numpy as np


def inside(x: np.ndarray, y: np.ndarray, polygon: np.ndarray) -> np.ndarray:
    """Which of the (N,) points lie in the polygon, by the even-odd rule. NaN lies outside."""
    from fiberscope.viewing.polygons import even_odd  # a page opens without numba

    corners = np.ascontiguousarray(polygon, "f8")
    return even_odd(np.ascontiguousarray(x, "f4"), np.ascontiguousarray(y, "f4"), corners)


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
