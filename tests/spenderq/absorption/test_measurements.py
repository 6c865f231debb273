import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fiberscope.spectra import Arm
from fiberscope.spenderq.absorption.doublets import DOUBLETS, find_doublets
from fiberscope.spenderq.absorption.forest import GRID, ForestStack, cut_forests
from fiberscope.spenderq.absorption.troughs import measure_troughs

LIGHT = 299792.458  # km/s
WAVE = 3600 + 0.8 * np.arange(7781)


def pixels(transmission, snr, z=2.6, seed=0):
    flux = np.atleast_2d(transmission)
    flux = 3 * (flux + np.random.default_rng(seed).normal(0, 1 / snr, flux.shape))
    parts = flux, np.full_like(flux, (snr / 3) ** 2), np.full_like(flux, 3)
    return WAVE, *(part.astype("f4") for part in parts), np.full(len(flux), z)


@given(slow=st.floats(3200, 12000), width=st.floats(600, 9000), floor=st.floats(0, 0.7))
def test_a_box_trough_has_the_indices_of_their_definition(slow, width, floor):
    speed = LIGHT * (1 - WAVE / (1549 * 3.6))
    box = np.where((speed > slow) & (speed < slow + width), floor, 1)
    [found] = pd.DataFrame(measure_troughs(*pixels(box, 1000))).itertuples()
    depth = 1 - floor / 0.9
    assert pytest.approx(depth * max(width - 2000, 0), abs=90) == found.BI
    assert pytest.approx(depth * (width - 450), abs=90) == found.AI
    assert [pytest.approx({"v_min": slow, "v_max": slow + width}, abs=45)] == found.TROUGHS


def test_an_index_is_null_where_it_cannot_be_measured():
    speed = LIGHT * (1 - WAVE / (1549 * 3.6))
    trough = np.where((speed > 5000) & (speed < 12000), 0.2, 1)
    noisy, cut_off = pixels(trough, 0.6), pixels(np.ones(len(WAVE)), 20, z=1.4)
    for spectrum in (noisy, cut_off):
        assert pd.DataFrame(measure_troughs(*spectrum))[["BI", "AI"]].isna().all(axis=None)


def test_noise_alone_makes_almost_no_troughs_or_doublets():
    noise = pixels(np.ones((300, len(WAVE))), 4)
    troughs = measure_troughs(*noise)
    assert (troughs["BI"] == 0).all() and (troughs["AI"] > 0).mean() < 0.02
    assert sum(map(len, find_doublets(*noise))) <= 3


@settings(max_examples=30)
@given(species=st.sampled_from(list(DOUBLETS)), at=st.floats(4600, 5000), ew=st.floats(0.25, 0.5))
def test_a_doublet_is_found_with_its_redshift_and_width(species, at, ew):
    stretch = at / DOUBLETS[species][0]
    transmission = np.ones(len(WAVE))
    for line, share in zip(DOUBLETS[species], (1, 0.7), strict=True):
        sigma = line * stretch * 65 / LIGHT
        profile = np.exp(-0.5 * ((WAVE - line * stretch) / sigma) ** 2)
        transmission -= share * ew * stretch * profile / (sigma * np.sqrt(2 * np.pi))
    [[found]] = find_doublets(*pixels(transmission, 30))
    assert found["species"] == species
    assert found["z"] == pytest.approx(stretch - 1, abs=3e-4)
    assert found["ew"] == pytest.approx(ew, abs=3 * found["ew_error"] + 0.05 * ew)


def test_the_error_of_an_equivalent_width_is_its_scatter():
    rng = np.random.default_rng(0)
    at, ew, speed = rng.uniform([4600, 0.3, 50], [5000, 0.5, 110], (400, 3)).T[..., None]
    transmission, stretch = 1, at / 1548.2
    for line, share in zip(DOUBLETS["CIV"], (1, 0.7), strict=True):
        sigma = line * stretch * speed / LIGHT
        profile = np.exp(-0.5 * ((WAVE - line * stretch) / sigma) ** 2)
        transmission -= share * ew * stretch * profile / (sigma * np.sqrt(2 * np.pi))
    found = zip(find_doublets(*pixels(transmission, 30)), ew[:, 0], strict=True)
    pulls = [(each[0]["ew"] - true) / each[0]["ew_error"] for each, true in found if len(each) == 1]
    assert len(pulls) > 380 and np.std(pulls) == pytest.approx(1, abs=0.15)


def test_a_single_line_or_a_broad_trough_is_no_doublet():
    single = 1 - 0.6 * np.exp(-0.5 * (WAVE - 5000) ** 2)
    trough = np.where(np.abs(WAVE - 5400) < 50, 0.2, 1)
    assert find_doublets(*pixels([single, trough], 20)) == [[], []]


def test_the_stack_recovers_the_forests_mean_and_variance():
    rng = np.random.default_rng(1)
    mean = 1.3 - 1.2e-4 * WAVE
    wave, flux, ivar, continuum, _ = pixels(mean + rng.normal(0, 0.2, (400, len(WAVE))), 3)
    arm, z = Arm(wave, flux, ivar, np.zeros(flux.shape, "u4")), rng.uniform(2.1, 3.5, 400)
    stack = ForestStack()
    stack.add(cut_forests(arm, continuum, z).on_grid(wave))
    np.testing.assert_allclose(
        stack.mean()[:2000].reshape(20, -1).mean(axis=1), mean[50:2000:100], atol=0.01
    )
    np.testing.assert_allclose(stack.variance()[:2000], 0.04, atol=0.005)
    np.testing.assert_allclose(GRID, WAVE[: len(GRID)])
