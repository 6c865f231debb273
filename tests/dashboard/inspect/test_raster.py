"""The map's image, against SciPy's binning."""

import numpy as np
import pytest
from scipy.stats import binned_statistic_2d

from fiberscope.dashboard.inspect.raster import Colouring, Window, coded, rasterise

WINDOW, PIXELS = Window(0.0, 1.0, 0.0, 0.5), (32, 16, 1)


@pytest.fixture
def cloud():
    """Points, of which some are out of view, or have no place or shade."""
    rng = np.random.default_rng(0)
    x, y = ((rng.integers(-20, 150, (2, 200_000)) + 0.5) / 128).astype("f4")
    shades = rng.integers(0, 1 + 50 * np.abs(x)).astype("f4")
    x[:50], y[50:99], shades[::7] = np.nan, np.inf, np.nan
    return x, y, shades


def binned(x, y, shades, statistic):
    known = np.isfinite(x + y + shades)
    edges = np.linspace(*WINDOW[2:], 17), np.linspace(*WINDOW[:2], 33)
    return binned_statistic_2d(y[known], x[known], shades[known], statistic, edges).statistic


@pytest.mark.parametrize("statistic", ["max", "mean"])
def test_a_pixel_has_the_highest_or_the_mean_of_the_chosen(cloud, statistic):
    x, y, shades = cloud
    chosen = np.flatnonzero(x < 0.5)
    colouring = Colouring(coded(shades), [], [], highest=statistic == "max")
    image = rasterise(x, y, colouring, chosen, WINDOW, PIXELS)
    np.testing.assert_array_equal(image[:, :16], 2 + binned(*cloud, statistic)[:, :16].round())
    assert (image[:, 16:] == 1).all()  # grey


def test_density_runs_up_the_palette_with_the_logarithm_of_the_count(cloud):
    x, y, _ = cloud
    image = rasterise(x * x, y, Colouring(None, [], []), None, WINDOW, PIXELS)
    count = binned(x * x, y, np.zeros(len(x)), "count")
    np.testing.assert_allclose(image, 2 + 63 * np.log(count) / np.log(count.max()), atol=0.5)


def test_a_lone_point_is_a_disc_and_the_rest_is_empty():
    x, y = np.float32([[0.51], [0.26]])
    image = rasterise(x, y, Colouring(coded(np.zeros(1)), [], []), None, WINDOW, PIXELS)
    down, across = np.ogrid[:16, :32]
    np.testing.assert_array_equal(image, 2 * (np.hypot(down - 8, across - 16) <= 4))
