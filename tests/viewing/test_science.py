"""What the viewer computes, against independent references."""

import numpy as np
import pandas as pd
import pytest
from astropy import units
from astropy.convolution import Gaussian1DKernel, convolve
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import ConvexHull, Delaunay

from fiberscope.instruments import DESI
from fiberscope.smoothing import extremes, flagged_ranges, in_pixels, smooth, smoothed_noise
from fiberscope.spectra import Arm
from fiberscope.spectral_lines import lines
from fiberscope.viewing import bits, geometry
from fiberscope.viewing.lines import trough_ranges
from fiberscope.viewing.stacking import REST_WAVE, mean_spectrum, to_rest_frame


def test_bits_in_words():
    assert bits.bit_names(4 | 1 << 40, DESI.zwarn_bits) == [
        "another redshift fits as well",
        "bit 40",
    ]
    assert bits.target_classes(1 << 60 | 1 << 17 | 4, DESI) == ["QSO", "BGS"]
    assert bits.magnitude(10) == pytest.approx(
        (10 * 3.631e-6 * units.Jy).to_value(units.ABmag), abs=1e-3
    )
    assert np.isnan(bits.magnitude(-0.2))


def test_balmer_lines_follow_rydberg_and_move_with_redshift():
    found = {line.name: line.wave for line in lines("emission", 0.5, minor=True)}
    for upper, name in enumerate(["Hα", "Hβ", "Hγ", "Hδ", "Hε", "Hζ"], 3):
        assert found[name] == pytest.approx(1.5 * 911.753 / (1 / 4 - 1 / upper**2), rel=3e-5)
    [(blue, red)] = trough_ranges([{"v_min": 0, "v_max": 2997.92458}], 1.0)
    assert (blue, red) == pytest.approx((3098 * 0.99, 3098))


def test_sky_lines_are_peaks_of_the_real_sky(real_data):
    sky = pd.read_csv(real_data / "instrument/sky.csv").groupby("wavelength")["sky"].mean()
    for line in lines("sky", z=2.0):
        assert sky[line.wave - 2.5 : line.wave + 2.5].idxmax() == pytest.approx(line.wave, abs=0.8)


def test_smoothing_agrees_with_astropy_and_ignores_masked_pixels():
    flux = np.random.default_rng(0).normal(size=300)
    ivar = np.ones(300)
    flux[100:104], ivar[100:104] = 1e6, 0
    kernel = Gaussian1DKernel(3, x_size=25)
    expected = convolve(flux, kernel, mask=ivar == 0, fill_value=np.nan, preserve_nan=True)
    np.testing.assert_allclose(smooth(flux, ivar, 3), expected, atol=1e-9)


def test_smoothing_weights_by_ivar_and_knows_its_noise():
    rng = np.random.default_rng(1)
    ivar = rng.uniform(0.01, 9, 60)
    smoothed = smooth(rng.normal(size=(5000, 60)) / np.sqrt(ivar), np.tile(ivar, (5000, 1)), 2)
    np.testing.assert_allclose(smoothed_noise(ivar, 2), smoothed.std(axis=0), rtol=0.05)


@pytest.mark.parametrize("centre", [3700, 6000, 10200])
def test_smoothing_has_one_width_in_angstroms_on_a_logarithmic_grid(centre):
    wave = 10 ** np.arange(3.556, 4.017, 1e-4)
    spike = np.arange(len(wave)) == wave.searchsorted(centre)
    ivar, sigma = np.ones(len(wave)), in_pixels(4, wave)
    profile = smooth(1.0 * spike, ivar, sigma)
    assert np.sqrt(np.cov(wave, aweights=profile, ddof=0)) == pytest.approx(4, rel=0.01)
    expected = (2 * np.sqrt(np.pi) * sigma[spike]) ** -0.5
    assert smoothed_noise(ivar, sigma)[spike] == pytest.approx(expected, rel=0.01)


@given(st.integers(2, 9000), st.integers(1, 500), st.floats(0, 1), st.sampled_from([-50, 50]))
def test_thinning_keeps_a_one_pixel_spike(size, bins, where, height):
    rng = np.random.default_rng(size)
    values = np.where(rng.random(size) < 0.2, np.nan, rng.normal(size=size))
    values[spike := int(where * (size - 1))] = height
    kept = extremes(values, bins)
    assert spike in kept and len(kept) <= 2 * bins and kept.max() < size


def test_flagged_ranges_reach_the_pixels_edges():
    flags = np.array([1, 0, 0, 1, 1], bool)
    assert flagged_ranges(np.arange(10.0, 15), flags).tolist() == [[9.5, 10.5], [12.5, 14.5]]


@given(st.integers(0, 1000))
def test_a_lasso_agrees_with_a_triangulation(seed):
    rng = np.random.default_rng(seed)
    corners, points = rng.normal(size=(12, 2)), rng.normal(size=(500, 2)).astype("f4")
    hull = corners[ConvexHull(corners).vertices]
    assert (geometry.inside(*points.T, hull) == (Delaunay(hull).find_simplex(points) >= 0)).all()


def test_a_lasso_may_be_concave_and_skips_points_without_a_place():
    horseshoe = np.array([[0, 0], [3, 0], [3, 3], [2, 3], [2, 1], [1, 1], [1, 3], [0, 3]])
    x, y = np.array([[0.5, 1.5, 2.5, np.nan], [2, 2, 2, 2]])
    assert geometry.inside(x, y, horseshoe).tolist() == [True, False, True, False]
    assert geometry.nearest(x, y, np.array([2.4, 2]), 4).tolist() == [2, 1, 0]


def test_a_stack_recovers_the_rest_frame_spectrum_through_noise_and_masks():
    def truth(rest):
        return 1 + 2 * np.exp(-0.5 * ((rest - 1549) / 15) ** 2)

    rng, wave = np.random.default_rng(2), np.arange(3600, 9824, 0.8)
    z = rng.uniform(2.2, 3.4, 60)
    arm = Arm.blank(wave, len(z))
    arm.ivar[:] = 25 * (rng.random(arm.ivar.shape) > 0.05)
    arm.flux[:] = truth(wave / (1 + z[:, None])) + rng.normal(0, 0.2, arm.flux.shape)
    arm.flux[arm.ivar == 0] = 999
    stack, shared = mean_spectrum(*to_rest_frame(arm, z)), (REST_WAVE > 1150) & (REST_WAVE < 2200)
    np.testing.assert_allclose(stack[shared], truth(REST_WAVE[shared]), atol=0.06)
    assert np.isnan(stack[-1])
