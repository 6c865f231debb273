"""Points' columns and orders, against pandas and NumPy."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fiberscope.spectra import KEY
from fiberscope.viewing import points
from fiberscope.viewing.points import Points, stable_order
from fiberscope.workspace import Workspace
from tests.samples import FIRST_ID, store_rows


@given(arrays("f4", st.integers(0, 40)))
def test_the_order_is_numpys_stable_one(values):
    np.testing.assert_array_equal(stable_order(values), np.argsort(values, kind="stable"))
    long = np.resize(values, 250_000)
    np.testing.assert_array_equal(stable_order(long, True), np.argsort(-long, kind="stable"))


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """The same targets in three batches, two of which share a name."""
    workspace = Workspace(tmp_path_factory.mktemp("three"), create=True)
    for number, (production, batch) in enumerate([("a", "one"), ("b", "one"), ("b", "two")]):
        rows = {"TARGETID": FIRST_ID + np.arange(6), "FIBER": 10 * number + np.arange(6)}
        store_rows(workspace, batch, pd.DataFrame(rows), production=production)
    return workspace


@pytest.mark.parametrize("rows", [np.s_[:], np.s_[:15], np.s_[::-1], np.s_[1:], [0, 7, 1, 17], []])
def test_a_maps_points_get_their_own_stored_values(workspace, rows, monkeypatch):
    monkeypatch.setattr(points, "_MANY", 1)
    table = workspace.table(columns=[*KEY, "FIBER"]).iloc[rows].reset_index(drop=True)
    workspace.save_map("some", table[KEY], {})
    found = Points.of_map(workspace, "some")
    assert found.column("FIBER").tolist() == table["FIBER"].tolist()
    pd.testing.assert_frame_equal(found.keys(np.arange(len(table))), table[KEY])
    # A database would take NumPy's integers for bytes.
    assert {type(part) for key in found.observations(range(len(table))) for part in key} <= {
        str,
        int,
    }


def test_a_spectrum_that_is_no_longer_scanned_has_nulls(workspace):
    keys = workspace.table(columns=KEY)[:3].assign(BATCH=["one", "gone", "one"])
    np.testing.assert_array_equal(Points(workspace, keys).numbers("FIBER"), [0, np.nan, 2])
