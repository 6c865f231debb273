"""`fiberscope.plot.stack`, as a notebook uses it."""

import holoviews as hv
import numpy as np
import pandas as pd
import pytest

from fiberscope import InputError, Workspace
from fiberscope.dashboard import plot
from fiberscope.viewing.stacking import REST_WAVE, Stack
from tests.samples import store_rows


def test_each_named_stack_is_drawn_above_the_last(tmp_path, monkeypatch):
    def flat(workspace, rows):
        level = np.full(len(REST_WAVE), float(len(rows)))
        return Stack(REST_WAVE, level, 2 * level, len(rows))

    monkeypatch.setattr("fiberscope.dashboard.plot.stacks.stack_quasars", flat)
    groups = {"one": pd.DataFrame(index=[0]), "two": pd.DataFrame(index=[0, 1])}
    figure = plot.stack(Workspace(tmp_path, create=True), groups, factor=3)
    drawn = hv.render(figure * hv.VLine(1549))
    fluxes, continua = (marks.data_source.data for marks in drawn.renderers[:2])
    assert list(fluxes["color"]) == ["one", "two"]
    assert [curve[0] for curve in (*fluxes["ys"], *continua["ys"])] == [1, 6, 2, 12]
    assert (drawn.y_range.end, drawn.xaxis[0].axis_label) == (18, "Rest wavelength (Å)")


def test_spectra_with_no_continuum_are_no_stack(tmp_path):
    workspace = Workspace(tmp_path, create=True)
    store_rows(workspace, "galaxies", pd.DataFrame({"TARGETID": [1, 2]}))
    with pytest.raises(InputError, match="Nothing to stack"):
        plot.stack(workspace)
