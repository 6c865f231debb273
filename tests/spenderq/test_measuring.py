"""What is measured of quasars of every redshift and family, against the simulator's answers."""

import numpy as np
import pandas as pd
import pytest
from astropy.cosmology import FlatLambdaCDM
from scipy.spatial import KDTree
from scipy.special import voigt_profile

from fiberscope.io.reading import read_quasars
from fiberscope.simulate.faults import Victim, arm_step, negative_blue
from fiberscope.simulate.healpix import TRUTH_WAVE, mock_quasars
from fiberscope.simulate.instrument import ARMS, WAVE, observe
from fiberscope.simulate.quasars import quasar_flux
from fiberscope.spectra import LIGHT_SPEED, Spectra
from fiberscope.spenderq.absorption.damped_systems import damped_transmission
from fiberscope.spenderq.emission import Emission
from fiberscope.spenderq.inference import decode
from fiberscope.spenderq.measuring import absorption_of, measure


def observed(flux, z, seed=0):
    return Spectra(observe(flux, np.random.default_rng(seed)), pd.DataFrame({"Z": z}))


@pytest.fixture(scope="module")
def bals(bundled):
    rng = np.random.default_rng(11)
    z = rng.uniform(1.7, 3.2, 400)
    flux, truth = quasar_flux(WAVE, z, rng, bal_fraction=1)
    return measure(bundled, observed(5 * flux, z)), truth, flux


@pytest.fixture(scope="module")
def wide(bundled):
    spectra, truth = mock_quasars(400, np.random.default_rng(12), redshifts=(0.5, 5), brightness=4)
    return measure(bundled, spectra), truth, spectra


def test_every_redshift_gets_a_continuum(bundled, wide):
    rows, truth, _ = wide
    found = decode(bundled, rows)
    error = np.array([np.interp(TRUTH_WAVE, found.rest_wave, row) for row in found.continuum])
    error = np.abs(error / truth["continuum"] - 1)
    seen = (np.abs(TRUTH_WAVE * (1 + truth["z"][:, None]) - 6700) < 3000) & (TRUTH_WAVE > 1250)
    for low, high in [(0.5, 1), (1, 2.1), (2.1, 3.5), (3.5, 5)]:
        these = (low < truth["z"]) & (truth["z"] < high)
        assert np.median(error[seen & these[:, None]]) < 0.02
        assert rows["FIT_OK"][these].mean() > 0.9
    assert rows["QSO_SNR"].notna().all()
    assert (rows["BAL_PROBABILITY"] > 0.5)[truth["bal_type"] == ""].mean() < 0.02


def test_a_line_is_measured_only_where_it_was_observed(wide):
    rows = wide[0].query("FIT_OK")
    assert (rows["CIV_EW"].notna() == (rows["QSO_Z"] > 3600 / 1505 - 1)).all()
    assert (rows["MGII_FWHM"].notna() == (rows["QSO_Z"] < 9824 / 2855 - 1)).all()
    assert rows["SLOPE"].notna().all()


@pytest.mark.parametrize("name", ["CIV_EW", "CIV_FWHM", "CIV_BLUESHIFT", "MGII_EW", "SLOPE"])
def test_the_errors_of_the_lines_are_their_scatter(wide, name):
    rows, truth, _ = wide
    emission = Emission(TRUTH_WAVE)
    curves, ends = truth["continuum"][:, emission.at], np.tile(WAVE[[0, -1]], (len(rows), 1))
    true = emission.measure(curves, 0 * curves[:, None], 0 * curves[0], truth["z"], ends)[name]
    pulls = ((rows[name] - true) / rows[f"{name}_ERROR"]).dropna()
    assert 0.5 < (pulls.abs() < 1).mean() < 0.92


def test_a_gaussian_line_on_a_power_law_has_its_analytic_measures():
    rest, sigma, centre = np.arange(1200.0, 3200), 9.0, 1545.0
    line = 30 * np.exp(-0.5 * ((rest - centre) / sigma) ** 2) / (sigma * np.sqrt(2 * np.pi))
    emission = Emission(rest)
    curve = (5 * (rest / 1450) ** -1.4 + 5 * (centre / 1450) ** -1.4 * line)[None, emission.at]
    found = emission.measure(
        curve, 0 * curve[:, None], 0 * curve[0], np.array([2.0]), WAVE[None, [0, -1]]
    )
    distance = FlatLambdaCDM(67.7, 0.31).luminosity_distance(2).cgs.value
    expected = {
        "CIV_EW": 30,
        "CIV_FWHM": 2.3548 * sigma / centre * LIGHT_SPEED,
        "CIV_BLUESHIFT": LIGHT_SPEED * (1 - centre / 1549.48),
        "SLOPE": -1.4,
    }
    assert {name: found[name][0] for name in expected} == pytest.approx(expected, rel=0.005)
    luminosity = 4 * np.pi * distance**2 * 5e-17 * 1450 * 3
    assert found["LOG_L1450"][0] == pytest.approx(np.log10(luminosity), abs=0.002)


def test_bals_get_their_type_speed_and_width(bals):
    rows, truth, _ = bals
    found = rows["BAL_TYPE"].notna().to_numpy()
    assert found.mean() > 0.9
    for kind in ("HiBAL", "LoBAL", "FeLoBAL"):
        said, true = (rows["BAL_TYPE"] == kind)[found], (truth.bal_type == kind)[found]
        assert 2 * (said & true).sum() / (said.sum() + true.sum()) > 0.9
    assert (rows["BAL_SPEED"] - truth.bal_speed).abs().median() < 400
    assert (rows["BAL_WIDTH"] / truth.bal_ew).median() == pytest.approx(1, abs=0.1)


def test_a_bals_neighbours_are_of_its_type_and_speed(bals):
    rows, truth, _ = bals
    latent = np.stack(rows["LATENT"])
    nearest = KDTree(latent).query(latent, 6)[1][:, 1:]
    alike = pd.Series((truth.bal_type[nearest] == truth.bal_type[:, None]).mean(axis=1))
    assert alike.groupby(truth.bal_type).mean().min() > 0.75
    assert np.corrcoef(truth.bal_speed, truth.bal_speed[nearest].mean(axis=1))[0, 1] > 0.87


def test_the_absorption_model_follows_the_troughs(bundled, bals):
    rows, truth, flux = bals
    errors = []
    for number in np.flatnonzero(rows["BAL_STATE"].notna() & (truth.bal_type == "FeLoBAL")):
        red = 1600 * (1 + rows["QSO_Z"][number]) < WAVE
        true = (flux / truth.continuum)[number, red]
        model = absorption_of(bundled, rows.iloc[number], WAVE).bal[red]
        errors.append(np.mean((true - model) ** 2) / np.mean((true - 1) ** 2))
    assert len(errors) > 15 and np.median(errors) < 0.35


def test_no_doublet_lies_in_a_trough(bals):
    rows, count = bals[0].dropna(subset="OUTFLOWS"), 0
    for row in rows.itertuples():
        for doublet in (each for each in row.ABSORBERS if each["species"] == "CIV"):
            speed, count = LIGHT_SPEED * (1 - (1 + doublet["z"]) / (1 + row.QSO_Z)), count + 1
            assert not any(t["v_min"] < speed < t["v_max"] for t in row.OUTFLOWS)
    assert count > 30


def test_a_magnesium_trough_is_a_bal_where_carbon_is_out_of_range(bundled):
    z = np.full(20, 0.9)
    flux = 5 * quasar_flux(WAVE, z, np.random.default_rng(0), bal_fraction=0)[0]
    speed = LIGHT_SPEED * (1 - WAVE / (1.9 * 2799))
    flux[:10, (speed > 4000) & (speed < 9000)] *= 0.4
    rows = measure(bundled, observed(flux, z))
    assert rows["BAL_TYPE"].fillna("").tolist() == ["LoBAL"] * 10 + [""] * 10
    assert rows["BAL_SPEED"].median() == pytest.approx(6500, abs=400)
    expected = {"line": "MgII", "v_min": 4000, "v_max": 9000}
    assert rows["OUTFLOWS"][0] == [pytest.approx(expected, abs=700)]
    assert rows[["BI", "AI"]].isna().all(axis=None)


@pytest.fixture(scope="module")
def usual():
    rng = np.random.default_rng(2)
    z = rng.uniform(2.2, 3.2, 200)
    return z, 6 * quasar_flux(WAVE, z, rng)[0]


@pytest.mark.parametrize(
    ("centres", "height", "speeds"),
    [
        ([1486, 1750], 0.6, (0, 0)),
        ([1240, 1549], -0.5, (40000, 50000)),
        ([1549], -0.6, (-11000, -7000)),
    ],
    ids=["nitrogen", "very fast outflow", "inflow"],
)
def test_a_family_never_simulated_gathers_and_stands_out(bundled, usual, centres, height, speeds):
    z, flux = usual[0], usual[1].copy()
    for centre in centres:
        offset = LIGHT_SPEED * np.log(WAVE / (centre * (1 + z[:20, None])))
        offset += np.random.default_rng(0).uniform(*speeds, (20, 1))
        flux[:20] *= 1 + height * np.exp(-0.5 * (offset / 1500) ** 2)
    rows = measure(bundled, observed(flux, z))
    latent = np.stack(rows["LATENT"])
    assert (KDTree(latent).query(latent[:20], 6)[1][:, 1:] < 20).mean() > 0.7
    assert rows["LATENT_OUTLIER"][:20].median() > rows["LATENT_OUTLIER"][20:].quantile(0.8)


def test_a_damped_profile_is_voigts():
    speed = np.linspace(300, 5000, 50)
    depth = 2.654e-15 * 10**20.7 * 0.4164 * 1215.67 * voigt_profile(speed, 18, 0.00606)
    wave = 3.5 * 1215.67 * np.exp(speed / LIGHT_SPEED)
    np.testing.assert_allclose(damped_transmission(wave, 2.5, 20.7), np.exp(-depth), atol=0.002)


def spoiled(fault, count, bal_fraction, redshifts=(1.6, 3.4)):
    rng = np.random.default_rng(8)
    z = rng.uniform(*redshifts, count)
    flux, truth = quasar_flux(WAVE, z, rng, bal_fraction=bal_fraction)
    spectra = observed(flux := 2 * flux, z)
    for row in range(count):
        seen = {name: arm.flux[row] for name, arm in spectra.arms.items()}
        sigma = {name: arm.ivar[row] ** -0.5 for name, arm in spectra.arms.items()}
        fault(Victim(seen, sigma, {name: flux[row, at] for name, at in ARMS.items()}, rng))
    return spectra, truth


def test_a_faint_blue_arm_that_ends_at_carbon_is_seldom_a_bal(bundled):
    def faint(victim):
        victim.flux["B"] -= 0.4 * np.median(victim.true["B"][-500:])

    rows = measure(bundled, spoiled(faint, 40, 0, (2.72, 3.0))[0])
    assert rows["BAL_TYPE"].count() <= 5  # the search for troughs alone takes most for BALs


@pytest.mark.parametrize("fault", [arm_step, negative_blue])
def test_a_fault_is_no_bal_and_no_damped_system(bundled, fault):
    spectra, truth = spoiled(fault, 80, bal_fraction=0)
    rows = measure(bundled, spectra)
    assert rows["BAL_PROBABILITY"].max() < 0.99 and rows["BAL_TYPE"].count() <= 2
    assert not np.stack(rows["LATENT"])[:, 12].any()  # so none joins a cluster of BALs
    damped = {
        row for row, found in enumerate(rows["DLAS"]) for s in found if s["probability"] > 0.5
    }
    assert len(damped - {row for row, *_ in truth.damped}) <= 1


def test_most_bals_outlast_a_fault(bundled):
    assert measure(bundled, spoiled(arm_step, 60, bal_fraction=1)[0])["BAL_TYPE"].count() > 40


def test_a_wrong_redshift_gets_a_suggestion_and_a_right_one_none(bundled, wide):
    rows, truth, spectra = wide
    assert rows["Z_SUGGESTED"].notna().mean() < 0.02
    at = np.flatnonzero((rows["QSO_SNR"] > 3) & (truth["z"] > 1.5) & (truth["bal_type"] == ""))[:40]
    wrong = np.random.default_rng(0).uniform(0.6, 4.5, len(at))
    found = measure(bundled, Spectra(spectra.take(at).arms, pd.DataFrame({"Z": wrong})))
    miss = LIGHT_SPEED * np.abs(np.log((1 + found["Z_SUGGESTED"]) / (1 + truth["true_z"][at])))
    assert (miss < 1500).mean() > 0.7 and (miss > 5000).mean() < 0.1
    assert found["BAL_PROBABILITY"].max() < 0.99  # a line that is not there is no trough


def test_lyman_alpha_is_not_taken_for_carbon(bundled):
    flux = 15 * quasar_flux(WAVE, np.full(12, 2.6), np.random.default_rng(4), bal_fraction=0)[0]
    found = measure(bundled, observed(flux, np.resize([1.83, 2.2, 3.2], 12)))["Z_SUGGESTED"]
    assert found.count() >= 10 and found.dropna().between(2.58, 2.62).all()


def test_a_bright_quasars_lyman_alpha_is_not_taken_for_carbon_though_that_explains_more(bundled):
    rng = np.random.default_rng(3)
    arms = observe(10 * quasar_flux(WAVE, np.array([2.6]), rng)[0], rng)
    [suggested] = measure(bundled, Spectra(arms, pd.DataFrame({"Z": [2.2]})))["Z_SUGGESTED"]
    assert suggested == pytest.approx(2.6, abs=0.01)


def test_real_quasars_of_other_redshifts(bundled, real_data):
    folder, chi2 = real_data / "sdss", {}
    [spectra] = read_quasars(
        sorted(folder.glob("spec-7102*")), redshifts=folder / "cat_boss_test1.fits.gz"
    )
    rows, arm = measure(bundled, spectra), spectra.merged()
    for number, continuum in enumerate(decode(bundled, rows).observed(arm.wave)[0]):
        red = np.flatnonzero(
            (arm.wave > 1216 * (1 + rows["QSO_Z"][number])) & (arm.ivar[number] > 0)
        )
        bins = red[: len(red) // 20 * 20].reshape(-1, 20)
        weight, miss = arm.ivar[number, bins], (arm.flux[number] - continuum)[bins]
        fiber = spectra.targets["TARGETID"][number] % 10**4
        chi2[fiber] = np.mean((weight * miss).sum(axis=1) ** 2 / weight.sum(axis=1))
    assert len(chi2) == 6 and rows["FIT_OK"].all()
    assert (rows["BAL_PROBABILITY"] > 0.5).tolist() == [fiber == 748 for fiber in chi2]
    assert max(value for fiber, value in chi2.items() if fiber != 748) < 2.5


def test_a_real_bal_whose_redshift_is_too_low(bundled, real_data):
    folder = real_data / "boss"
    [spectra] = read_quasars(folder / "spec-3655-55240-0110.fits", redshifts=folder / "quasars.csv")
    [row] = measure(bundled, spectra).itertuples()
    assert pytest.approx(0.05, abs=0.02) == row.Z_SUGGESTED - row.QSO_Z
    assert row.BAL_PROBABILITY > 0.99
