"""Rebinning, the masks, and what is measured of the forest."""

from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binned_statistic

from fiberscope.simulate.instrument import WAVE as OBSERVED
from fiberscope.simulate.quasar_absorption import forest
from fiberscope.spenderq.absorption import outflows
from fiberscope.spenderq.absorption.damped import RATES, clear_of_damped
from fiberscope.spenderq.absorption.false_troughs import against_damped
from fiberscope.spenderq.absorption.masking import Thresholds, absorption_mask, deficits
from fiberscope.spenderq.compact.forest_level import continuum_level
from fiberscope.spenderq.inputs import Residuals
from fiberscope.spenderq.paper import thresholds
from fiberscope.spenderq.rest_frame import EDGES, FOREST_BINS, WAVE, rebin


@settings(max_examples=15)
@given(st.floats(0.5, 5), st.integers(0, 1000), st.booleans())
def test_rebin_is_scipys_weighted_mean(z, seed, logarithmic):
    rng = np.random.default_rng(seed)
    wave = np.geomspace(3560, 10400, 4600) if logarithmic else OBSERVED
    flux = rng.normal(1, 1, len(wave))
    ivar = rng.uniform(0.1, 2, len(wave)) * (rng.random(len(wave)) > 0.3)
    mean, weight = (each[0] for each in rebin(wave, flux[None], ivar[None], np.array([z])))
    moment, total = binned_statistic(wave / (1 + z), [flux * ivar, ivar], "sum", EDGES)[0]
    red = slice(FOREST_BINS, None)
    np.testing.assert_allclose(weight[red], total[red], rtol=1e-5)
    np.testing.assert_allclose((mean * weight)[red], moment[red], atol=1e-4)
    assert np.all(weight <= total * 1.0001)


def test_photon_noise_does_not_deepen_the_binned_forest():
    flux = np.random.default_rng(0).uniform(0, 1, (50, len(OBSERVED)))
    mean, weight = rebin(OBSERVED, flux, 1 / (1 + flux), np.full(50, 3.2))
    assert mean[:, :80][weight[:, :80] > 0].mean() == pytest.approx(0.5, abs=0.006)


@pytest.mark.parametrize(("snr", "width"), [(8, 4), (1, 8), (0.1, 16), (-1, 16)])
def test_mask_bins_follow_the_signal_to_noise(snr, width):
    flux = np.full((1, len(OBSERVED)), snr)
    continuum = flux + np.arange(len(OBSERVED))
    deficit = deficits(OBSERVED, flux, np.ones_like(flux), continuum, np.array([3.0]))[0][0]
    assert set(np.diff(np.flatnonzero(np.diff(deficit)))) == {round(width / 0.8)}


@pytest.mark.parametrize(
    ("sigmas", "expected"),
    [(0.7, [0, 0, 0]), (0.9, [1, 0, 0]), (1.2, [1, 1, 0]), (2.9, [1, 1, 0]), (3.1, [1, 1, 1])],
)
def test_mask_has_the_papers_three_thresholds(sigmas, expected):
    ones = np.ones((1, len(OBSERVED)))
    flux = 10 * ones - sigmas / np.sqrt(5)  # a bin of 4 Å has 5 pixels
    mask = absorption_mask(OBSERVED, flux, ones, 10 * ones, np.array([3.0]))[0]
    for (low, high), masked in zip(
        [(900, 1024), (1028, 1214), (1218, 2400)], expected, strict=True
    ):
        assert set(mask[(low < OBSERVED / 4) & (high > OBSERVED / 4)]) == {masked}


def test_mask_passes_over_bad_pixels_and_missing_continuum():
    flux, ivar, continuum = np.full((3, 1, len(OBSERVED)), 10.0)
    flux[:, 100:103] = ivar[:, 100:103] = 0
    flux[:, 7000:], continuum[:, 7000:] = 0, np.nan
    assert not absorption_mask(OBSERVED, flux, ivar, continuum, np.array([2.5])).any()


@pytest.mark.parametrize("centre", [-0.7, 0, 0.5])
def test_mixture_finds_the_unabsorbed_bins(centre):
    rng = np.random.default_rng(0)
    parts = rng.normal(centre, 1, 6000), rng.normal(3, 1.5, 3000), rng.normal(9, 4, 1000)
    assert thresholds.unabsorbed_centre(np.concatenate(parts)) == pytest.approx(centre, abs=0.12)


def test_calibration_picks_each_ranges_best_threshold(monkeypatch):
    monkeypatch.setattr(thresholds, "SpenderNetwork", lambda chosen: chosen)
    centres = lambda c, _: [np.nan, 1.45 - c.alpha, 2.1 - c.red]  # noqa: E731
    monkeypatch.setattr(thresholds, "_centres", centres)
    assert thresholds.calibrate_thresholds(lambda build: build(), None) == Thresholds(0.8, 1.5, 2)


def test_trough_sums_equal_an_enumeration():
    rng, cells = np.random.default_rng(0), 18
    ratio, prior = rng.lognormal(0.2, 0.7, (1, 3, cells)), rng.uniform(0, 0.01, (34, cells))
    troughs = {
        (first, end): prior[end - first - 7, first] * ratio[0, :, first:end].prod(axis=1).mean()
        for first in range(cells)
        for end in range(first + 7, cells + 1)
    }
    layouts = [[one] for one in troughs]
    layouts += [[a, b] for a, b in combinations(troughs, 2) if a[1] <= b[0]]  # three cannot fit
    total, inside = 0, np.zeros(cells)
    for layout in layouts:
        total += (weight := np.prod([troughs[one] for one in layout]))
        for first, end in layout:
            inside[first:end] += weight
    evidence, found = outflows._sum_layouts(ratio, prior)
    assert evidence[0] == pytest.approx(total)
    np.testing.assert_allclose(found[0], inside / total)


def absorbed(low, high, depth, sigma=0.05):
    excess = (-depth * ((low < WAVE) & (high > WAVE))).astype("f4")[None]
    return Residuals(excess, np.full_like(excess, sigma**-2), np.ones_like(excess))


@pytest.mark.parametrize(("high", "is_bal"), [(1480, 0), (1484, 0), (1500, 1)])
def test_only_a_broad_trough_is_a_bal(high, is_bal):
    found = outflows.find_outflows(absorbed(1480, high, 0.7), np.array([1, 0.3, 0.3, 0.3, 0.3]))
    assert found.probability().item() == pytest.approx(is_bal, abs=0.01)
    keep = outflows.clear_of_outflows(found, len(WAVE))[0]
    carbon, silicon, clear = np.interp([1490, 1343, 1450], WAVE, keep)
    assert (carbon, silicon, clear) == pytest.approx((1 - is_bal, 1 - is_bal, 1), abs=0.01)


def test_a_damped_system_beside_the_quasar_is_no_bal():
    residuals = absorbed(1185, 1212, 1, sigma=0.4)
    residuals.weight[:, FOREST_BINS:] /= 4
    found = outflows.find_outflows(residuals, np.array([1, 0.4, 1, 1, 1]))
    assert found.probability() > 0.99
    assert against_damped(found, residuals).probability() < 0.5


def test_a_damped_system_is_masked_with_its_wings():
    residuals = absorbed(1115, 1125, 1, sigma=0.2)
    keep = clear_of_damped(residuals, np.ones_like(residuals.excess), np.array(RATES))[0]
    found = np.interp([1060, 1111, 1120, 1129, 1180], WAVE[:FOREST_BINS], keep)
    np.testing.assert_allclose(found, [1, 0, 0, 0, 1], atol=0.1)


@pytest.mark.parametrize(("opacity", "level"), [(0.7, 1.1), (1.3, 0.93)])
def test_level_comes_from_the_distribution_of_flux(opacity, level):
    rng, _ = np.random.default_rng(1), torch.manual_seed(0)
    z = rng.uniform(2.4, 3.2, 300)
    wave = 1050 * (1 + z[:, None]) + 0.8 * np.arange(500)
    flux = np.array([forest(w, at, rng, opacity) for w, at in zip(wave, z, strict=True)])
    noise = 0.06 * np.sqrt(1 + flux)
    ratio = level * flux + noise * rng.standard_normal(flux.shape)
    assert continuum_level(ratio, noise, wave / 1215.67 - 1) == pytest.approx(level, rel=0.012)
    assert continuum_level(ratio, 10 * noise, wave / 1215.67 - 1) is None
