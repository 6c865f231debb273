import numpy as np
import pandas as pd
import pytest
from astropy import units as u
from hypothesis import given
from hypothesis import strategies as st

from fiberscope import InputError, Observation, Spectra
from fiberscope.resampling import resample
from fiberscope.spectra import Arm, exact_ids
from tests.samples import FIRST_ID, make_spectra


def test_merged_arms_are_the_weighted_mean():
    spectra = make_spectra(2)
    blue, red = spectra.arms["B"], spectra.arms["R"]
    red.ivar[:] = 12
    merged = spectra.merged()
    np.testing.assert_allclose(merged.wave, 3600 + 0.8 * np.arange(7781))
    expected = np.average([blue.flux[:, 2700:], red.flux[:, :51]], axis=0, weights=[4, 12])
    np.testing.assert_allclose(merged.flux[:, 2700:2751], expected, rtol=1e-5)
    assert merged.ivar[0, [0, 2700, 2751]].tolist() == [4, 16, 12]


@given(st.lists(st.tuples(st.floats(0, 60), st.floats(0.1, 3)), min_size=2, max_size=3))
def test_merging_any_grids_keeps_all_weight_and_weighted_flux(grids):
    rng, arms = np.random.default_rng(0), {}
    for number, (start, step) in enumerate(sorted(grids)):
        arm = arms[str(number)] = Arm.blank(4000 + start + step * np.arange(40), 2)
        arm.flux[:], arm.ivar[:] = rng.uniform(1, 2, (2, 40)), rng.integers(0, 3, (2, 40))
    merged = Spectra(arms, pd.DataFrame(index=range(2))).merged()
    assert (np.diff(merged.wave) > 0).all()
    for total in (lambda arm: arm.ivar.sum(1), lambda arm: (arm.flux * arm.ivar).sum(1)):
        np.testing.assert_allclose(total(merged), sum(map(total, arms.values())), rtol=1e-5)


@given(st.floats(0.2, 5), st.floats(-3, 3))
def test_resampling_keeps_weight_and_level_and_leaves_a_gap_empty(step, shift):
    wave = np.r_[4000:4100.0, 4200:4300.0]
    ivar = np.random.default_rng(0).uniform(1, 9, (1, 200))
    grid = np.arange(3980 + shift, 4320, step)
    flux, weight = resample(wave, np.full((1, 200), 7.0), ivar, grid)
    assert weight.sum() == pytest.approx(ivar.sum(), rel=1e-4)
    np.testing.assert_allclose(flux[0, (weight[0] > 0) | (abs(grid - 4050) < 45)], 7, rtol=1e-5)
    assert not np.any([flux[0, abs(grid - 4150) < 45], weight[0, abs(grid - 4150) < 45]])


def test_resampled_noise_is_what_the_weights_say():
    waves = [np.arange(4000, 9000, 0.8), np.geomspace(3800, 9200, 3800), np.arange(5000, 7000, 0.3)]
    noise = [np.random.default_rng(0).normal(0, 1, len(wave)) for wave in waves]
    arm = Spectra.from_arrays(waves, noise, [np.ones(len(wave)) for wave in waves]).merged()
    for flux, ivar in zip(arm.flux, arm.ivar, strict=True):
        assert (np.diff(np.flatnonzero(ivar)) == 1).all()
        pulls = (flux * np.sqrt(ivar))[ivar > 0]
        assert [pulls.std(), np.diff(pulls).std()] == pytest.approx([1, 2**0.5], rel=0.05)


def test_arrays_with_units_masks_and_any_order():
    wave, flux = np.linspace(700, 400, 50), np.ma.masked_greater(np.arange(50.0), 48)
    unit = u.Unit("erg/(s cm2 nm)")
    found = Spectra.from_arrays(wave * u.nm, flux.filled(np.nan) * 1e-16 * unit, [4e32] * 50, z=2)
    arm = found.merged()
    np.testing.assert_allclose(arm.wave, 10 * wave[::-1])
    np.testing.assert_allclose(arm.flux[0, 1:], flux.data[-2::-1], rtol=1e-6)
    assert arm.ivar[0, :2].tolist() == [0, 4] and found.targets["Z"].tolist() == [2]
    assert Spectra.from_arrays(10 * wave, flux, np.ones(50)).merged().ivar[0, 0] == 0
    assert "1 (unknown); SPECTRUM 4000–7000 Å, 50 pixels" in repr(found)


def test_noise_that_is_not_given_is_estimated_and_marked():
    wave = np.arange(4000, 8000.0)
    sigma = np.where(wave < 6000, 1, 3)
    flux = 20 * np.sin(wave / 200) + np.random.default_rng(0).normal(0, sigma, (2, 4000))
    found = Spectra.from_arrays([wave, wave[500:]], [flux[0], flux[1, 500:]], [None, sigma[500:]])
    assert found.targets["NOISE_ESTIMATED"].tolist() == [True, False]
    assert np.median(found.merged().ivar[0] * sigma**2) == pytest.approx(1, rel=0.1)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"flux": np.ones((20, 2))}, r"got \(20,\), \(20, 2\)"),
        ({"flux": "bright"}, "flux must be an array of numbers"),
        ({"wave": np.linspace(400, 900, 20)}, "hardly Å"),
        ({"wave": 5}, "expected wave"),
        ({"Z": [1, 2]}, "for 1 spectra"),
        ({"Z": "high"}, "Z must be numbers"),
        ({"spectype": "blazar"}, "not one of"),
        ({"TARGETID": float(FIRST_ID)}, "not an integer"),
    ],
)
def test_unusable_arrays_are_refused_with_the_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        Spectra.from_arrays(**{"wave": np.arange(4000, 4020), "flux": np.ones(20)} | change)


@pytest.mark.parametrize("rounded", [float(FIRST_ID), np.float64(7), "3.9e16", None])
def test_a_float_is_no_targetid(rounded):
    with pytest.raises(InputError, match="not an integer"):
        Observation("iron", "1", rounded, 0)
    for several in ([FIRST_ID, rounded], pd.Series([rounded]), np.array([rounded])):
        with pytest.raises(InputError, match="not an integer"):
            exact_ids(several)


def test_integers_of_any_kind_stay_exact():
    kinds = [
        [FIRST_ID],
        [str(FIRST_ID)],
        np.array([FIRST_ID], ">u8"),
        pd.array([FIRST_ID], "Int64"),
    ]
    assert [exact_ids(ids).tolist() for ids in kinds] == [[FIRST_ID]] * 4
