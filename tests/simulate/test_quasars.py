import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fiberscope.errors import InputError
from fiberscope.io.reading import read_quasars
from fiberscope.simulate import quasar_absorption as absorption
from fiberscope.simulate.healpix import simulate_quasars
from fiberscope.simulate.instrument import WAVE
from fiberscope.simulate.quasar_templates import Templates
from fiberscope.simulate.quasars import quasar_flux


@settings(max_examples=25)
@given(st.floats(0.3, 5), st.integers(0, 10**6))
def test_absorption_only_takes_light_away(z, seed):
    flux, truth = quasar_flux(WAVE, np.array([z]), np.random.default_rng(seed), bal_fraction=0.5)
    assert np.all((flux >= 0) & (flux <= truth.continuum * 1.0001) & (truth.continuum > 0))
    again = quasar_flux(WAVE, np.array([z]), np.random.default_rng(seed), bal_fraction=0.5)[0]
    np.testing.assert_array_equal(again, flux)


@pytest.mark.parametrize("opacity", [0.5, 1])
def test_the_forest_has_the_published_mean(opacity):
    rng, wave = np.random.default_rng(0), np.linspace(4400, 4600, 250)
    mean = np.mean([absorption.forest(wave, 3.0, rng, opacity) for _ in range(300)])
    assert -np.log(mean) == pytest.approx(opacity * 0.294, rel=0.05)  # Becker et al., at z = 2.7


def test_a_doublet_has_its_stated_equivalent_width():
    rng, checked = np.random.default_rng(0), 0
    for _ in range(200):
        transmission, found = absorption.doublets(WAVE, 1.2, rng)
        if len(found) == 1 and found[0][2] < 1:
            (species, z, width), checked = found[0], checked + 1
            first = np.abs(WAVE / (1 + z) - absorption.DOUBLETS[species][0]) < 3.5
            assert 0.8 * (1 - transmission[first]).sum() / (1 + z) == pytest.approx(width, rel=0.02)
    assert checked > 10


@pytest.mark.parametrize(
    ("kind", "expected"), [("HiBAL", [1, 0, 0]), ("LoBAL", [1, 1, 0]), ("FeLoBAL", [1, 1, 1])]
)
def test_each_type_of_bal_absorbs_in_its_own_lines(kind, expected):
    rest = np.geomspace(1300, 3000, 5000)
    through, carbon = absorption.outflow(rest, kind, np.random.default_rng(3))
    troughs = np.array([1549.5, 1859, 2390]) * (1 - carbon.speed / 299792.458)
    assert (np.interp(troughs, rest, through) < 0.95).tolist() == expected


def test_quasars_vary_and_templates_change_them(real_data):
    z, templates = np.full(150, 2.5), Templates.read(real_data)
    plain, shaped = (
        quasar_flux(WAVE, z, np.random.default_rng(0), templates=each)[1].continuum
        for each in (None, templates)
    )
    carbon, beside = np.searchsorted(WAVE / 3.5, [1549, 1700])
    assert np.std(np.log(shaped[:, carbon] / shaped[:, beside])) > 0.2
    # Between C IV and Mg II, the mean takes on the detail of a real composite.
    rest, real = WAVE / 3.5, np.loadtxt(real_data / "continua/Selsing2015.dat", usecols=(0, 1))
    ratios = [
        np.log(each).mean(axis=0) - np.log(np.interp(rest, *real.T)) for each in (plain, shaped)
    ]
    at = (rest > 1600) & (rest < 2700)
    before, after = (np.polyfit(rest[at], each[at], 3, full=True)[1][0] for each in ratios)
    assert after < 0.7 * before


def test_files_match_their_answers(few_quasars, tmp_path):
    truth, (spectra,) = np.load(few_quasars / "truth.npz"), read_quasars(few_quasars)
    np.testing.assert_array_equal(spectra.targets["TARGETID"], truth["targetid"])
    np.testing.assert_array_equal(spectra.targets["Z"], truth["z"])
    assert set(truth["absorbers"]["species"]) == {"CIV", "SiIV", "MgII"}
    with pytest.raises(InputError, match="already holds"):
        simulate_quasars(few_quasars, count=5)
    with pytest.raises(InputError, match="lacks the quasar templates"):
        simulate_quasars(tmp_path, count=5, templates=tmp_path)
