"""An instrument that fiberscope has never heard of, added by this file alone."""

import sys
from contextlib import closing

import numpy as np
from playwright.sync_api import expect

from fiberscope import Survey, Workspace, scan
from fiberscope.instruments import INSTRUMENTS, Band, Instrument, Link
from fiberscope.io.batches import READERS
from tests.dashboard.inspect.driver import Screen
from tests.serving import serving

OWL = Instrument(
    "OWL",
    arms={"UV": Band((3200, 5000), (900, 1200)), "VIS": Band((4900, 8000), (1200, 1800))},
    flux_unit="erg/(s cm2 Angstrom)",
    fibers=24,
    fibers_per_petal=8,
    pixel_bits={1: "a feather", 2: "moonlit"},
    pixel_veto=1 << 1,
    zwarn_bits={0: "the owl blinked"},
    links=lambda row: [Link("The nest", f"https://example.org/{row['TARGETID']}")],
)
GRIDS = {"UV": np.arange(3200, 5000, 2.0), "VIS": np.arange(4900, 8000, 1.5)}


class OwlReader:
    INSTRUMENT, NAME = OWL, None

    def holds(self, path):
        return path.suffix == ".npz"

    def batch_name(self, path):
        return path.stem

    def companions(self, path):
        return []

    def opened(self, path):
        return closing(np.load(path))

    def read_grids(self, arrays, path):
        return GRIDS

    def read_targets(self, arrays, path, grids):
        return {"TARGETID": 100 + np.arange(24), "FIBER": np.arange(24), "ZWARN": np.ones(24, int)}

    def flux_unit(self, arrays, path, arm):
        return ""

    def read_pixels(self, arrays, arm, rows):
        flux = arrays[arm][rows]
        mask = np.full(flux.shape, 1 << 2)
        mask[:, 300:400] = 1 << 1
        return [flux, np.full(flux.shape, 1e34), mask]


def test_it_goes_through_scan_survey_and_viewer(tmp_path, monkeypatch, page):
    monkeypatch.setitem(INSTRUMENTS, "OWL", OWL)
    monkeypatch.setattr("fiberscope.io.batches.READERS", [OwlReader(), *READERS])
    rng = np.random.default_rng(0)
    flux = {arm: rng.normal(9e-17, 1e-17, (24, len(wave))) for arm, wave in GRIDS.items()}
    flux["UV"][17] -= 3e-16
    np.savez(tmp_path / "night1.npz", **flux)
    assert not scan(tmp_path / "night1.npz", tmp_path / "w").problems

    workspace = Workspace(tmp_path / "w")
    assert workspace.table(where="CANDIDATE")["FIBER"].tolist() == [17]
    assert Survey(workspace).petals["FLAGGED"].tolist() == [0, 0, 1]
    with serving(workspace, command=[sys.executable, "-m", __name__, workspace.path]) as server:
        screen = Screen(page).open(server.link())
        assert screen.targetid == 117
        expect(page.get_by_text("the owl blinked")).to_be_visible()
        expect(page.locator("a[href='https://example.org/117']")).to_have_count(1)
        expect(page.locator("a[href*=desi]")).to_have_count(0)
        assert "a feather" in screen.names()
        levels = [np.nanmedian(values) for _, values in screen.curves()[:2]]
        np.testing.assert_allclose(levels, [-21, 9], atol=0.5)
        page.goto(server.link("survey"))
        expect(page.get_by_label("Totals")).to_contain_text("4.17%")


if __name__ == "__main__":
    from fiberscope.dashboard.server import serve

    INSTRUMENTS["OWL"] = OWL
    READERS.insert(0, OwlReader())
    serve(Workspace(sys.argv[1]), port=0, open_browser=False)
