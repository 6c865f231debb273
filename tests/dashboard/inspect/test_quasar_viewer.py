"""A quasar's absorption, trial redshifts and clusters on the screen."""

import re

import h5py
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import fiberscope
from fiberscope.dashboard.runtime.spectrum_cache import SpectrumCache
from fiberscope.quasars.catalogue import describe_clusters
from fiberscope.simulate.instrument import WAVE, observe
from fiberscope.simulate.quasars import quasar_flux
from fiberscope.spectra import Observation
from tests.spenderq.fixtures import write_quasars


def curve(screen, name):
    return screen.curves()[screen.column("spectrum", "name", "values").index(name)]


def brightest(workspace, where):
    return workspace.table(where=f"FIT_OK AND {where}").nlargest(1, "QSO_SNR")


def test_absorbers_lie_where_flux_is_missing_and_clusters_are_described(screen, served, scanned):
    cases = {"BAL_WIDTH > 2000": "C IV trough", "len(DLAS) > 0 AND BAL_TYPE IS NULL": "DLA "}
    screen.open(served.link("quasars"))
    for where, name in cases.items():
        row = brightest(scanned, where)
        screen.search(str(row["TARGETID"].iloc[0]))
        wave, absorbed = curve(screen, "Absorption model")
        depth = 1 - absorbed / curve(screen, "Continuum")[1]
        place = next(at for text, at in screen.names().items() if text.startswith(name))
        dip = (depth > 0.4) & (np.abs(wave - place) < 100)
        arm = scanned.load(row).merged()
        flux = np.interp(wave[dip], arm.wave, arm.flux[0]).mean()
        continuum = curve(screen, "Continuum")[1][dip].mean()
        assert flux < 0.7 * continuum and abs(flux - absorbed[dip].mean()) < 0.2 * continuum

    first = describe_clusters(scanned).query("BAL_SHARE > 0.5 and CLUSTER >= 0").nlargest(1, "SIZE")
    screen.press("i")
    assert screen.text("Cluster") == "{CLUSTER}: {DESCRIPTION}".format(
        **first.to_dict("records")[0]
    )
    screen.click("View")
    screen.page.locator("select[name=axes]").select_option("civ")
    labels = screen.settle().on_plot(
        "map", "[plot.model.below[0], plot.model.left[0]].map((a) => a.axis_label)"
    )
    assert labels == ["C IV blueshift (km/s)", "C IV equivalent width (Å)"]


def test_a_hidden_bal_stays_hidden_at_a_trial_redshift(scanned):
    [row] = brightest(scanned, "BAL_WIDTH > 2000").to_dict("records")
    for hidden in (False, True):
        spectrum = SpectrumCache(scanned, lambda _, hidden=hidden: hidden).get(Observation.of(row))
        for shown in (spectrum, spectrum.refitted(f"{row['Z'] + 0.001}")):
            drawn = shown.absorption is not None and shown.absorption.bal.min() < 0.9
            assert [drawn, bool(shown.get("OUTFLOWS")), shown.get("FIT_CHI2") is not None] == 3 * [
                not hidden
            ]


def test_the_suggestion_is_offered_and_redrocks_next_fit_is_refitted(screen, serve, tmp_path):
    rng, true_z = np.random.default_rng(3), 2.6
    arms = observe(10 * quasar_flux(WAVE, np.array([true_z]), rng)[0], rng)
    wrong = fiberscope.Spectra(arms, pd.DataFrame({"Z": [2.2]}))
    coadd = write_quasars(tmp_path, wrong)
    fiberscope.scan(coadd, tmp_path / "w")
    [row] = fiberscope.Workspace(tmp_path / "w").table().to_dict("records")
    targetid, suggested = row["TARGETID"], row["Z_SUGGESTED"]
    kinds = {
        "z": "f8",
        "chi2": "f8",
        "zwarn": "i8",
        "spectype": "S6",
        "subtype": "S9",
        "znum": "i8",
    }
    with h5py.File(coadd.with_name(coadd.stem.replace("coadd", "rrdetails") + ".h5"), "w") as file:
        fits = [(2.2, 8000, 0, b"QSO", b"", 0), (true_z, 8012, 0, b"QSO", b"HIZ", 1)]
        file[f"zfit/{targetid}/zfit"] = np.array(fits, list(kinds.items()))

    def peak():
        wave, continuum = curve(screen, "Continuum")
        return wave[np.nanargmax(continuum)] / 1215.67 - 1

    served = serve(fiberscope.Workspace(tmp_path / "w"))
    page = screen.open(served.link("inspect", targetid=targetid)).page
    screen.click(f"Try {suggested:.3f}")
    assert float(screen.read("#trial-z", "value")) == pytest.approx(suggested, abs=1e-4)
    assert [suggested, peak()] == pytest.approx([true_z, true_z], abs=0.01)
    screen.press("=")
    assert peak() != pytest.approx(true_z, abs=0.03)
    screen.press("@")
    assert screen.text("Last saved") == "Redrock's fit 2 of 2: QSO HIZ, Δχ² 12.0"
    assert peak() == pytest.approx(true_z, abs=0.01)
    expect(page.get_by_label("Refit")).to_have_text(re.compile(r"χ² [01]\.\d\d\s*$"))
    screen.press("@")
    expect(page.get_by_label("Refit")).to_contain_text("no fit")
