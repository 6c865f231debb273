import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fiberscope.errors import InputError
from fiberscope.io.reading import read_quasars
from fiberscope.simulate.healpix import TRUTH_WAVE
from fiberscope.simulate.instrument import WAVE, observe
from fiberscope.simulate.quasars import quasar_flux
from fiberscope.spectra import Arm, Spectra
from fiberscope.spenderq.inference import decode, reconstruct
from fiberscope.spenderq.model import Model


def on_truth_grid(continua, rows):
    return np.array([np.interp(TRUTH_WAVE, continua.rest_wave, row) for row in rows])


def seen(z, low, high):
    observed = TRUTH_WAVE * (1 + z[:, None])
    return (low < TRUTH_WAVE) & (high > TRUTH_WAVE) & (observed > 3600) & (observed < 9824)


def continuum_of(model, spectra):
    return decode(model, reconstruct(model, spectra)).continuum


def with_pixels(spectra, change):
    arm = spectra.merged()
    flux, ivar = change(arm.flux.copy(), arm.ivar.copy())
    return Spectra({"BRZ": Arm(arm.wave, flux, ivar, arm.mask)}, spectra.targets)


def test_continua_match_the_truth_within_their_uncertainty(bundled, mock, fits):
    truth, continua = mock[1], decode(bundled, fits)
    error = on_truth_grid(continua, continua.continuum) / truth["continuum"] - 1
    forest = seen(truth["z"], 1040, 1200)
    assert np.median(np.abs(error[forest])) < 0.04
    assert abs(error[forest].mean()) < 0.015
    assert abs(error[forest & (truth["bal_width"] > 0)[:, None]].mean()) < 0.025
    assert np.median(np.abs(error[seen(truth["z"], 1250, 2800)])) < 0.02
    band = on_truth_grid(continua, continua.std) / truth["continuum"]
    assert 0.6 < np.mean((np.abs(error) < band)[forest]) < 0.8
    assert fits["FIT_OK"].mean() > 0.98


def test_uncertainty_grows_with_the_noise(bundled, mock):
    few, rng = mock[0].take(np.argsort(-mock[1]["snr"])[:20]), np.random.default_rng(0)

    def noisier(flux, ivar):
        return flux + (30 * rng.standard_normal(flux.shape) / np.sqrt(ivar)).astype(
            "f4"
        ), ivar / 901

    clear, noisy = (
        decode(bundled, reconstruct(bundled, each)) for each in (few, with_pixels(few, noisier))
    )
    carbon = np.searchsorted(clear.rest_wave, 1549)
    assert np.median(noisy.std[:, carbon] / clear.std[:, carbon]) > 2


def test_bals_are_found(mock, fits):
    is_bal, sure = mock[1]["bal_width"] > 0, fits["BAL_PROBABILITY"].to_numpy() > 0.995
    assert is_bal[sure].mean() > 0.97
    assert sure[is_bal].mean() > 0.7
    assert fits["BAL_PROBABILITY"].astype("f4").max() < 1  # so that the strongest can be ranked


def test_emission_latents_do_not_tell_redshift(mock, fits):
    latent = np.column_stack([np.stack(fits["LATENT"])[:, :12], np.ones(len(fits))])
    z = mock[1]["z"]
    assert np.linalg.lstsq(latent, z)[1][0] > 0.9 * (len(z) - latent.shape[1]) * z.var()


@settings(max_examples=6)
@given(st.floats(-4, 4))
def test_continuum_scales_with_the_flux(bundled, mock, power):
    few, unit = mock[0].take(slice(4)), np.float32(10**power)
    scaled = with_pixels(few, lambda flux, ivar: (flux * unit, ivar / unit**2))
    expected = unit * continuum_of(bundled, few)
    np.testing.assert_allclose(continuum_of(bundled, scaled), expected, rtol=0.005)


def test_a_result_does_not_depend_on_its_batch(bundled, mock, fits):
    for row in (0, 300, int(fits["BAL_PROBABILITY"].argmax())):
        expected = decode(bundled, fits.iloc[[row]]).continuum
        np.testing.assert_allclose(continuum_of(bundled, mock[0].take([row])), expected, rtol=2e-3)


def test_the_continuum_is_the_mean_of_the_members(bundled, mock, fits):
    few = mock[0].take(np.flatnonzero(fits["BAL_PROBABILITY"] < 1e-4)[:20])
    singles = [continuum_of(Model([member]), few) for member in bundled.members]
    whole = continuum_of(bundled, few)
    assert len(singles) == 3
    misses = [np.abs(each / whole - 1).mean() for each in singles]
    assert np.abs(np.mean(singles, axis=0) / whole - 1).mean() < min(misses) / 2


@pytest.mark.parametrize("arms", ["B", "R", "Z", "RZ", "BZ"])
def test_missing_arms_still_give_continua(bundled, mock, arms):
    few = mock[0].take(slice(8))
    part = Spectra({name: few.arms[name] for name in arms}, few.targets)
    continua = decode(bundled, reconstruct(bundled, part))
    assert np.all(continua.continuum > 0)
    assert np.all(np.isfinite(continua.std))


def test_broken_spectra_are_marked_and_spoil_no_other(bundled, mock, fits):
    def spoil(flux, ivar):
        ivar[0] = 0
        flux[1] = 0
        flux[2] *= -1
        ivar[3, 1:] = 0
        flux[4], ivar[4] = 1e30, 1e30
        return flux, ivar

    found = reconstruct(bundled, with_pixels(mock[0].take(slice(6)), spoil))
    assert found["FIT_OK"].tolist() == [False] * 5 + [True]
    assert np.isfinite(np.stack(found["LATENT"])).all()
    assert found["BAL_PROBABILITY"].between(0, 1).all()
    continuum = decode(bundled, found).continuum
    assert np.isnan(continuum[0]).all()
    np.testing.assert_allclose(continuum[5], decode(bundled, fits[5:6]).continuum[0], rtol=2e-3)


def test_impostors_are_marked_as_not_fitted(bundled):
    rng = np.random.default_rng(3)
    quasars = quasar_flux(WAVE, rng.uniform(0.6, 1.6, 40), rng)[0]
    featureless = (WAVE / 6000) ** rng.uniform(-2, 1, (20, 1))
    flux = np.vstack([quasars, featureless])
    flux *= 2 / np.median(flux, axis=1, keepdims=True)
    targets = pd.DataFrame({"Z": rng.uniform(2.1, 3.5, len(flux))})
    found = reconstruct(bundled, Spectra(observe(flux, rng), targets))
    assert found["FIT_OK"][:40].mean() < 0.15
    assert found["FIT_OK"][40:].mean() < 0.15


def test_a_strange_quasar_has_a_high_outlier_score(bundled, mock, fits):
    row = int(mock[1]["snr"].argmax())
    nitrogen = 1 + 2 * np.exp(-0.5 * ((WAVE / (1 + mock[1]["z"][row]) - 1240) / 6) ** 2)
    strange = with_pixels(mock[0].take([row]), lambda f, w: (f * nitrogen.astype("f4"), w))
    score = reconstruct(bundled, strange)["LATENT_OUTLIER"][0]
    assert score > fits["LATENT_OUTLIER"].quantile(0.98)


def test_observed_frame(bundled, fits):
    continua = decode(bundled, fits[:3])
    wave = np.array([100, continua.rest_wave[300] * (1 + continua.z[1]), 99000])
    continuum, std = continua.observed(wave)
    assert np.isnan(continuum[:, ::2]).all()
    assert continuum[1, 1] == pytest.approx(continua.continuum[1, 300])
    assert std[1, 1] == pytest.approx(continua.std[1, 300])


def test_no_spectra_and_bad_input(bundled, mock, fits):
    assert decode(bundled, reconstruct(bundled, mock[0].take([]))).continuum.shape[0] == 0
    one = mock[0].take([0])
    with pytest.raises(InputError, match="redshift"):
        reconstruct(bundled, Spectra(one.arms, one.targets.assign(Z=np.nan)))
    with pytest.raises(InputError, match="not reconstructed by this model"):
        decode(Model(bundled.members[:2]), fits)


def test_real_quasars(bundled, real_data):
    rows, red, forest = [], [], []
    for spectra in read_quasars(real_data / "boss", redshifts=real_data / "boss/quasars.csv"):
        found, arm = reconstruct(bundled, spectra), spectra.merged()
        rows.append(found.assign(NAME=spectra.targets["TARGETID"]))
        rest = arm.wave / (1 + found["QSO_Z"].to_numpy()[:, None])
        ratio = arm.flux / decode(bundled, found).observed(arm.wave)[0]
        good = (arm.ivar > 0) & found.eval("QSO_SNR > 5 and BAL_PROBABILITY < 0.5").to_numpy()[
            :, None
        ]
        red.append(ratio[good & (rest > 1250) & (rest < 2000)])
        forest.append(ratio[good & (rest > 1050) & (rest < 1180) & (np.abs(arm.wave - 4000) < 200)])
    rows = pd.concat(rows).set_index("NAME")
    assert np.median(np.concatenate(red)) == pytest.approx(1, abs=0.01)
    assert np.concatenate(forest).mean() == pytest.approx(0.84, abs=0.05)  # published, at z = 2.3
    strong, wrong_redshift = 7102_56666_0964, 3655_55240_0110
    assert {strong, wrong_redshift} <= set(rows["BAL_PROBABILITY"].nlargest(3).index)
    assert rows["BAL_PROBABILITY"][wrong_redshift] > 0.99
    assert rows["FIT_OK"].mean() > 0.93
