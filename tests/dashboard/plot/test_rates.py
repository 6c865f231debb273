"""`fiberscope.plot.survey`, as a notebook uses it."""

import holoviews as hv
import pandas as pd
import pytest

from fiberscope import InputError, Survey, Workspace
from fiberscope.dashboard import plot
from tests.samples import store_rows
from tests.survey.test_rates import tile_rows


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("plots"), create=True)
    for tile in range(4):
        rows = tile_rows(tile).assign(SURVEY=["main", "sv3"][tile // 3])
        store_rows(workspace, f"{tile}-thru20220101", rows)
    return workspace


def test_figures_hold_the_rates_of_a_direct_count(workspace):
    rows = workspace.table()
    for figure, by in {"petals": ["PETAL", "PROGRAM"], "programs": ["SURVEY", "PROGRAM"]}.items():
        drawn = plot.survey(workspace, figure).Points.I.dframe().set_index(by)["RATE"]
        expected = 100 * rows.groupby(by)["CANDIDATE"].mean()
        assert drawn.to_dict() == pytest.approx(expected.to_dict(), rel=1e-6)
    bars = plot.survey(Survey(workspace, "fof"), "zwarn_shares").Bars.I
    shares = rows.loc[rows["FOF_CANDIDATE"], "ZWARN"].astype(str).value_counts(normalize=True)
    assert dict(bars.dframe().to_numpy()) == pytest.approx((100 * shares).to_dict())


def test_figures_overlay_and_save(workspace, tmp_path):
    marked = plot.survey(workspace.path, "nights", theme="dark") * hv.HLine(2)
    hv.save(marked + plot.survey(workspace, "fibers"), tmp_path / "figures.html")
    assert "By night" in (tmp_path / "figures.html").read_text()
    with pytest.raises(InputError, match="no figure 'sky'; it has: fibers, petals"):
        plot.survey(workspace, "sky")


def test_a_workspace_with_nothing_but_ids_has_the_figures_that_it_can_fill(tmp_path):
    workspace = Workspace(tmp_path, create=True)
    with pytest.raises(InputError, match="Nothing was scanned"):
        plot.survey(workspace)
    store_rows(workspace, "mine", pd.DataFrame({"TARGETID": [1, 2, 3]}))
    layout = plot.survey(workspace)
    assert len(layout) == 4
    hv.render(layout)
