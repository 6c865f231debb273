from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d
from sklearn.metrics import average_precision_score

from fiberscope.qa.faults import detector
from fiberscope.qa.faults.checks.noise import check as noise_check
from fiberscope.qa.faults.constants import CONSTANTS
from fiberscope.qa.faults.detector import detect
from fiberscope.qa.faults.evidence import Evidence, windows
from fiberscope.qa.faults.results import CheckResult, Description
from fiberscope.simulate.faults import OTHER_FAULTS
from fiberscope.simulate.galaxies import add_nebular_lines
from fiberscope.simulate.instrument import WAVE, observe
from fiberscope.simulate.petals import Tile, mock_tile
from fiberscope.simulate.stars import RARE_STARS, star_flux
from fiberscope.spectra import Arm, Spectra
from tests.qa.planting import plant


def one(flux=1.0, z=0.3, spectype="GALAXY"):
    """A batch of one spectrum with the given true flux."""
    arms = observe(np.broadcast_to(flux, (1, len(WAVE))), np.random.default_rng(3))
    return Spectra(arms, pd.DataFrame({"Z": [z], "SPECTYPE": [spectype]}))


def peak(wave, centre, sigma=1.5):
    return np.exp(-0.5 * ((wave - centre) / sigma) ** 2)


@pytest.mark.parametrize("program", ["dark", "bright"])
def test_the_papers_faults_are_found_and_named(program):
    spectra = mock_tile(Tile(seed=5, program=program, fibers_per_petal=150, fault_rate=0.07))
    table, truth = detect(spectra)[0], spectra.targets
    faulty, flagged = truth["FAULT"].notna(), table["CANDIDATE"]
    assert faulty[flagged].mean() > 0.95
    assert flagged[faulty].mean() > 0.85
    assert average_precision_score(faulty, table["SCORE"]) > 0.93
    table, truth = table[faulty & flagged], truth[faulty & flagged]
    assert (table["KIND"] == truth["FAULT"]).mean() > 0.9
    apart = (table["WAVE_MIN"] > truth["WAVE_MAX"]) | (table["WAVE_MAX"] < truth["WAVE_MIN"])
    assert apart.mean() < 0.03


def test_other_faults_are_found():
    tile = Tile(seed=6, fibers_per_petal=150, fault_rate=0.08, faults=tuple(OTHER_FAULTS))
    spectra = mock_tile(tile)
    table, fault = detect(spectra)[0], spectra.targets["FAULT"]
    assert average_precision_score(fault.notna(), table["SCORE"]) > 0.88
    assert table["CANDIDATE"].groupby(fault).mean().min() > 0.75


def test_a_clean_tile_is_clean(healthy, assessed):
    table, findings, _ = assessed
    assert table["CANDIDATE"].mean() <= 0.002
    assert not findings
    assert (table["CANDIDATE"] == (table["SCORE"] >= CONSTANTS.threshold)).all()
    assert table.loc[~table["CANDIDATE"], ["KIND", "WAVE_MIN", "REASON"]].isna().all(axis=None)
    pixels = np.hstack([arm.flux * np.sqrt(arm.ivar) for arm in healthy.arms.values()])
    assert np.median(np.abs(table["SNR"] / np.median(pixels, axis=1) - 1)) < 0.1


@pytest.mark.parametrize(
    ("arm", "damage", "kind", "where"),
    [
        ("Z", lambda wave: 1.0, "arm_step", 7570),
        ("Z", lambda wave: 3 * peak(wave, 8150), "z_emission", 8150),
        ("B", lambda wave: -4 * (5800 - wave) / 2200, "negative_blue", 4100),
        ("R", lambda wave: 15 * peak(wave, 6700, 0.1), "spike", 6700),
        ("R", lambda wave: -15 * peak(wave, 6700), "spike", 6700),
        ("R", lambda wave: 5 * peak(wave, 6700), "spurious_line", 6700),
        ("R", lambda wave: 0.4 * np.sin(wave / 9), "ripple", 6700),
        ("R", lambda wave: -3 * peak(wave, 6700, 60), "negative_flux", 6700),
    ],
)
def test_a_batch_of_one(arm, damage, kind, where):
    spectra = one()
    assert not detect(spectra)[0]["CANDIDATE"][0]
    spectra.arms[arm].flux[0] += damage(spectra.arms[arm].wave)
    found = detect(spectra)[0].iloc[0]
    assert found["KIND"] == kind
    assert found["WAVE_MIN"] < where < found["WAVE_MAX"]
    assert found["REASON"].endswith(".")


@pytest.mark.parametrize(("low", "high"), [(3600, 5100), (4000, 5750), (3700, 6300), (6500, 7400)])
def test_a_negative_range_is_the_whole_stretch_below_zero(low, high):
    found = detect(one(np.where((low <= WAVE) & (high >= WAVE), -1.5, 0.5))).table.iloc[0]
    assert found["KIND"] == ("negative_blue" if low < 5000 else "negative_flux")
    assert found[["WAVE_MIN", "WAVE_MAX"]].tolist() == pytest.approx([low, high], abs=60)
    assert float(found["REASON"].split(" at ")[1].split()[0]) == pytest.approx(-1.5, abs=0.15)


def test_the_reason_gives_the_size_of_a_step():
    spectra = one(2.0)
    spectra.arms["Z"].flux[0] -= 1
    words = detect(spectra)[0]["REASON"][0].split()
    assert words[2:4] == ["steps", "down"]
    assert float(words[5]) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("true_z", [0.25, 0.7, 1.2, 1.45])
@pytest.mark.parametrize("listed", ["right", "wrong", "none"])
def test_real_lines_are_no_fault_at_any_redshift(true_z, listed):
    flux = np.full(len(WAVE), 0.3)
    add_nebular_lines(flux, true_z, 40, np.random.default_rng(1))
    z = {"right": true_z, "wrong": 0.1, "none": np.nan}[listed]
    assert not detect(one(flux, z))[0]["CANDIDATE"][0]


def test_a_bump_is_seen_only_beside_other_spectra(healthy):
    row = healthy.targets.query("CLASS == 'lrg' and abs(Z - TRUE_Z) < 0.01").index[0]
    victim = healthy.take([row])
    victim.arms["R"].flux[0] += 1.5 * peak(victim.arms["R"].wave, 6300, 60)
    assert not detect(victim)[0]["CANDIDATE"][0]
    found = detect(plant(victim, healthy))[0].iloc[0]
    assert found["KIND"] == "unexplained"
    assert found["WAVE_MIN"] < 6300 < found["WAVE_MAX"]


def test_rare_stars_are_novel_and_healthy(healthy):
    rng = np.random.default_rng(2)
    flux = np.array([star_flux(kind, 0, rng) for kind in RARE_STARS])
    flux *= 10 / flux.mean(axis=1, keepdims=True)
    stars = pd.DataFrame({"Z": np.zeros(len(flux)), "SPECTYPE": "STAR"})
    table = detect(plant(Spectra(observe(flux, rng), stars), healthy))[0]
    assert not table["CANDIDATE"][: len(flux)].any()
    assert table["NOVELTY"].rank(pct=True)[: len(flux)].min() > 0.9


def test_lines_that_other_stars_share_are_no_noise_and_hide_none():
    rng = np.random.default_rng(4)
    fine = np.arange(3500, 9900, 0.1)
    lines = gaussian_filter1d(rng.normal(size=len(fine)), 6)  # crowded, and so with no skew
    lines = 1 + 0.6 * np.tanh(lines / lines.std()) * (np.abs(fine - 5000) < 150)
    flux = np.array([star_flux("star", 0, rng) for _ in range(60)])
    flux[:3] *= [np.interp(WAVE, fine * (1 + z), lines) for z in (0, 1.6e-4, -3.2e-4)]
    arms = observe(8 * flux / flux[:, 1700:1800].mean(axis=1, keepdims=True), rng)
    stars = Spectra(arms, pd.DataFrame({"Z": np.zeros(60), "SPECTYPE": "STAR"}))
    blue = stars.arms["B"]
    noise = rng.normal(size=len(blue.wave)) * (np.abs(blue.wave - 5000) < 150)
    blue.flux[2:4] *= 1 + 0.5 * noise  # as from one bad calibration

    def noisy(rows):
        return next(noise_check(Evidence(stars.take(rows)))).score >= CONSTANTS.threshold

    assert np.flatnonzero(noisy(np.arange(60))).tolist() == [2, 3]
    assert noisy(np.r_[0, 4:60])[0]  # alone, it cannot be told from noise


def test_a_small_batch_is_not_judged_where_few_shaped_its_model():
    """Of a few dozen galaxies, only the nearest one or two reach the red of the rest frame."""
    tile = mock_tile(Tile(seed=11, fibers_per_petal=240, fault_rate=0))
    tables = [detect(tile.take(np.arange(first, len(tile), 32))).table for first in range(32)]
    assert (pd.concat(tables)["KIND"] == "unexplained").sum() <= 1


def test_a_bad_petal_and_a_run_of_fibers_are_one_finding_each():
    spectra = mock_tile(Tile(seed=7, fibers_per_petal=100, bad_petal=3, bad_fibers=(4100, 4160)))
    table, (petal, run), _ = detect(spectra)
    assert (petal.kind, petal.petal) == ("arm_step", 3)
    assert (run.kind, run.petal) == ("negative_blue", 8)
    assert 4090 <= run.fiber_min < 4115 and 4145 < run.fiber_max <= 4170
    on_petal = table[spectra.targets["PETAL"] == 3]
    assert on_petal["CANDIDATE"].mean() > 0.95
    assert on_petal["REASON"].str.contains("petal 3").sum() == petal.count


def test_a_fault_of_the_whole_tile_is_not_learned_away(healthy):
    spoiled = healthy.take(np.arange(len(healthy)))
    spoiled.arms["Z"].flux[:] += 1.0
    table, findings, _ = detect(spoiled)
    assert table["CANDIDATE"].mean() > 0.85
    assert [(each.kind, each.petal) for each in findings] == [("arm_step", n) for n in range(10)]


@pytest.mark.parametrize("arms", ["BR", "RZ", "BZ", "R", "merged"])
def test_missing_arms(healthy, arms):
    healthy = healthy.take(slice(400))
    kept = {"BRZ": healthy.merged()} if arms == "merged" else {a: healthy.arms[a] for a in arms}
    assert detect(Spectra(kept, healthy.targets))[0]["CANDIDATE"].mean() < 0.01


def test_no_redshifts(healthy):
    table, _, skipped = detect(Spectra(healthy.arms, healthy.targets[["TARGETID"]]))
    assert list(skipped) == ["broad"]
    assert table["CANDIDATE"].mean() < 0.005
    assert table["NOVELTY"].isna().mean() > 0.99


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [1, 3, 120])
@pytest.mark.parametrize("absurd", [0, 1e-30, 1e30])
def test_gaps_and_absurd_values_give_finite_scores_and_spoil_no_others(healthy, count, absurd):
    for seed in range(2 if count > 3 else 6):
        rng = np.random.default_rng([seed, count])
        spectra = healthy.take(rng.choice(len(healthy), count, replace=False))
        for arm in spectra.arms.values():
            for image, value in ((arm.ivar, 0), (arm.ivar, absurd), (arm.flux, -absurd)):
                row, start = rng.integers(min(count, 3)), rng.choice([0, rng.integers(2000)])
                image[row, start : start + rng.choice([1, 50, 3000])] = value
        spectra.targets.loc[0, "Z"] = rng.choice([np.nan, -1, 0, 99])
        table = detect(spectra).table
        assert np.isfinite(table[["SCORE", "SNR"]]).all(axis=None)
        assert table["REASON"].notna().equals(table["CANDIDATE"])
        assert table["CANDIDATE"][3:].sum() <= 1


@pytest.mark.parametrize("scale", [1e-6, 1e7])
def test_the_unit_of_flux_does_not_matter(scale):
    tile = mock_tile(Tile(seed=5, fibers_per_petal=30, fault_rate=0.1))
    tile.targets["INSTRUMENT"] = "other"  # DESI's known artefacts are in its own unit
    arms = {n: Arm(a.wave, a.flux * scale, a.ivar / scale**2, a.mask) for n, a in tile.arms.items()}
    usual, scaled = (detect(each).table for each in (tile, Spectra(arms, tile.targets)))
    np.testing.assert_allclose(scaled["SNR"], usual["SNR"], rtol=1e-3, atol=1e-3)
    assert scaled["CANDIDATE"].equals(usual["CANDIDATE"]) and usual["CANDIDATE"].sum() > 10
    steps = [
        each["REASON"].str.extract(r"steps \w+ by (\S+)")[0].astype(float)
        for each in (usual, scaled)
    ]
    assert (steps[1] / steps[0]).median() == pytest.approx(scale, rel=0.05)


def test_masked_pixels_are_not_looked_at(healthy):
    spectra = healthy.take(np.arange(200))
    for arm in spectra.arms.values():
        arm.ivar[:20, 900:1200], arm.flux[:20, 900:1200] = 0, -500
    spectra.arms["B"].ivar[20:40], spectra.arms["B"].flux[20:40] = 0, -500
    assert not detect(spectra)[0]["CANDIDATE"].any()


def test_a_batch_with_no_good_pixel():
    table, findings, _ = detect(Spectra({"B": Arm.blank(WAVE, 2)}, pd.DataFrame(index=range(2))))
    assert table["SCORE"].tolist() == [0, 0]
    assert not findings


@given(st.integers(2, 70))
def test_windows_sum_what_lies_between_their_limits(count):
    wave, values = np.arange(count) * 10.0, np.random.default_rng(count).random(count)
    limits, inside = windows(wave)
    expected = [values[(wave > low) & (wave < high)].sum() for low, high in limits]
    np.testing.assert_allclose(values @ inside, expected)
    assert limits[-1].tolist() == [-5, wave[-1] + 5]


def test_a_new_check_is_one_function(monkeypatch):
    def check(evidence):
        yield CheckResult(
            "new", np.full(evidence.count, 9.0), lambda row: Description(1, 2, "Why.")
        )

    monkeypatch.setitem(detector.CHECKS, "new", check)
    assert detect(one())[0].loc[0, ["SCORE", "KIND", "REASON"]].tolist() == [9, "new", "Why."]


def test_a_false_peak_in_a_forest_is_found(healthy):
    spectra = healthy.take(np.arange(len(healthy)))
    rows = spectra.targets.query("CLASS == 'qso' and TRUE_Z > 2.5 and abs(Z - TRUE_Z) < 0.05").index
    blue = spectra.arms["B"]
    for row in rows:
        shape = peak(blue.wave, (1080 + row % 80) * (1 + spectra.targets["Z"][row]))
        blue.flux[row] += 20 * shape / np.sqrt(shape**2 @ blue.ivar[row])
    assert len(rows) > 15
    assert detect(spectra).table["CANDIDATE"][rows].mean() > 0.8


def test_healthy_spectra_reach_a_score_no_more_often_than_it_says(assessed):
    scores = assessed.table["SCORE"]
    assert 0.01 < (scores >= 1).mean() < 10**-0.5
    assert (scores >= 3).mean() < 10**-1.5


def test_the_order_of_the_spectra_hardly_matters(healthy, assessed):
    order = np.random.default_rng(0).permutation(len(healthy))
    scores = assessed.table["SCORE"].to_numpy()
    np.testing.assert_allclose(detect(healthy.take(order)).table["SCORE"], scores[order], atol=0.1)


def test_another_instrument_gets_none_of_desis_allowances_or_names():
    spectra = one(0.0)
    spectra.arms["B"].flux[0] -= 0.5 * peak(spectra.arms["B"].wave, 4410, 100)
    other = Spectra({"ALL": spectra.merged()}, spectra.targets)
    assert detect(other).table["SCORE"][0] > detect(spectra).table["SCORE"][0] + 2
    assert detect(other).skipped["arm_step"] == "no two arms meet"
    other = Spectra({"ALL": one().merged()}, spectra.targets)
    other.arms["ALL"].flux[0, 7060] += 20  # at 9248 Å, between sky lines
    assert detect(other).table["KIND"][0] == "spike"


def test_every_constant_has_a_source_and_is_used():
    code = "".join(path.read_text() for path in Path(detector.__file__).parent.rglob("*.py"))
    for name, about in CONSTANTS.to_dict().items():
        assert about["source"] and about["meaning"] and f"CONSTANTS.{name}" in code
