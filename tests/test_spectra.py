import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fiberscope import InputError, Observation, Spectra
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
