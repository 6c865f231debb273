"""Spectra, maps and continua as HoloViews objects, and every figure as a file."""

import re

import holoviews as hv
import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from PIL import Image
from scipy.ndimage import gaussian_filter1d

import fiberscope
from fiberscope import InputError, Spectra, plot
from fiberscope.dashboard.plot import maps, sheets
from fiberscope.dashboard.plot.saving import draw_page, journal_style
from fiberscope.dashboard.runtime.theme import LIGHT
from fiberscope.quasars.comparison import compare_continua
from tests.samples import FIRST_ID, quick_workspace, write_tile

WAVE = np.arange(4000.0, 6000, 2)
FLUX = 5 + np.random.default_rng(0).normal(size=(2, len(WAVE)))


def arrays(rows=slice(None), **columns):
    return Spectra.from_arrays(WAVE, FLUX[rows], np.ones_like(FLUX[rows]), **columns)


def printed(figure):
    """The matplotlib axes that `save` would write."""
    with journal_style():
        return draw_page([figure], (1, 1), (4, 3)).axes


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("figures")
    write_tile(folder / "data", count=13)
    return quick_workspace(folder / "w", folder / "data")


def test_a_spectrum_is_smoothed_in_angstroms_and_moved_to_its_rest_frame():
    [curve] = plot.spectrum(arrays(0, Z=1.0), smoothing=6, rest=True)
    wave, flux = curve.array().T
    expected = np.interp(2 * wave, WAVE, gaussian_filter1d(FLUX[0], 3))
    np.testing.assert_allclose(flux[20:-20], expected[20:-20], rtol=1e-4)
    assert (wave[0], curve.kdims[0].pprint_label) == (2000, "Rest wavelength (Å)")


def test_overlaid_spectra_differ_in_colour_on_screen_and_in_print(tmp_path):
    both = plot.spectrum(arrays(0, NAME="$a_$")) * plot.spectrum(arrays(1, NAME="b"))
    shown = [marks.glyph.line_color for marks in hv.render(both, "bokeh").renderers]
    [axes] = printed(both)
    assert shown == [to_hex(line.get_color()) for line in axes.lines] == LIGHT.categories[:2]
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["$a_$", "b"]
    plot.save(both, tmp_path / "both.svg")  # as a formula, that name would not parse
    hv.save(both, tmp_path / "both.html")
    assert "Observed wavelength" in (tmp_path / "both.html").read_text()


def test_a_scanned_quasar_has_its_continuum_and_lines(scanned_quasars):
    workspace = scanned_quasars[0]
    row = fiberscope.quasar_catalogue(workspace)[:1]
    figure = plot.spectrum(workspace, row)
    [continuum] = [layer for layer in figure if layer.label == "Continuum"]
    wave, values = continuum.array().T
    np.testing.assert_allclose(values, fiberscope.continua(workspace, row).observed(wave)[0][0])
    names = {text.get_text(): text.get_position()[0] for text in printed(figure)[0].texts}
    assert to_hex(printed(figure)[0].collections[0].get_facecolor()[0]) == LIGHT.orange  # the band
    assert names["C IV"] == pytest.approx(1549.5 * (1 + row["Z"].iloc[0]), rel=1e-3)

    given = plot.spectrum(workspace.load(row), continua=fiberscope.continua(workspace, row))
    np.testing.assert_array_equal(given.values()[1].array(), continuum.array())


def test_a_maps_data_are_the_stored_ones_with_exact_ids(workspace, tmp_path):
    figure = plot.embedding(workspace, tile=1000, mark="candidate")
    files = plot.save(figure * hv.Points([(0, 0)]), tmp_path / "map.pdf", width=3.4)
    assert [file.name for file in files] == ["map.pdf", "map.data.csv"]
    data, stored = pd.read_csv(files[1], dtype={"TARGETID": "Int64"}), workspace.table()
    layers = dict(list(data.set_index("TARGETID").groupby("LAYER")))
    columns = ["UMAP_X", "UMAP_Y", "SCORE"]
    np.testing.assert_allclose(layers["Points 1"].loc[stored["TARGETID"], columns], stored[columns])
    assert set(layers["Candidate"].index) == set(stored.query("CANDIDATE")["TARGETID"])
    pdf = files[0].read_bytes()
    assert re.search(rb"MediaBox \[ 0 0 244.8 ", pdf) and b"/Type3" not in pdf
    assert printed(figure)[1].get_ylabel() == "Score"
    plot.save(figure, tmp_path / "map.pdf")  # one's own files may be replaced


def test_a_map_is_coloured_by_labels(tmp_path):
    write_tile(tmp_path / "data")
    workspace = quick_workspace(tmp_path / "w", tmp_path / "data")
    first = fiberscope.Observation.of(workspace.table().to_dict("records")[0])
    fiberscope.LabelStore(workspace).add(first, "Anomaly", inspector="ana")
    grey, labelled = plot.embedding(workspace, colour="label")
    assert (len(grey), labelled.label) == (11, "Anomaly")
    assert labelled["TARGETID"].tolist() == [str(first.targetid)]


def test_a_table_is_mapped_by_class_and_a_long_one_sampled(monkeypatch):
    monkeypatch.setattr(maps, "MAX_DRAWN", 90)
    table = pd.DataFrame({"a": range(100), "b": range(100), "kind": list("abcdefghij") * 10})
    [axes] = printed(plot.embedding(table, x="a", y="b", colour="kind"))
    assert axes.get_title() == "90 of 100 spectra, at random"
    assert sum(len(points.get_offsets()) for points in axes.collections) == 90
    assert axes.get_legend().get_texts()[-1].get_text() == "others"


def test_the_surveys_figures_keep_their_colours_and_numbers(workspace, tmp_path):
    before = dict(mpl.rcParams), hv.Store.current_backend
    picture, table = plot.save(plot.survey(workspace), tmp_path / "survey.png")
    assert Image.open(picture).width == 7.1 * 300
    assert (dict(mpl.rcParams), hv.Store.current_backend) == before
    petals = pd.read_csv(table).dropna(subset="PETAL").set_index("PETAL")["RATE"]
    np.testing.assert_allclose(
        petals,
        100 * workspace.table().groupby("PETAL")["CANDIDATE"].mean().astype(float),
        rtol=1e-5,
    )
    [axes] = printed(plot.survey(workspace, "petals"))
    assert to_hex(axes.collections[-1].get_facecolor()[0]) == LIGHT.blue


def test_a_comparisons_figures(few_quasars, tmp_path):
    fiberscope.scan(few_quasars / "healpix", tmp_path / "w", quasars_only=True)
    found = compare_continua(tmp_path / "w", truth=few_quasars)
    figures = {name: plot.continua(found, name) for name in ("residuals", "affe", "each")}
    figures["spectra"] = plot.continua(found.take([3]), "spectra")
    median = figures["residuals"].values()[0].Curve.Fiberscope[1100]
    column = found.rest_wave == 1100
    assert median == pytest.approx(
        np.nanmedian((found.ours / found.truth)[:, column]) - 1, abs=1e-6
    )
    assert figures["affe"].get(0).dimension_values(1).sum() == found.quasars["AFFE"].count() > 50
    plot.save(hv.Layout(list(figures.values())), tmp_path / "all.svg")
    assert {"Truth", "Flux", "fiberscope"} <= set(pd.read_csv(tmp_path / "all.data.csv")["LAYER"])


def test_a_contact_sheet_turns_the_page_when_one_is_full(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(sheets, "ROWS", 1)
    sheet = plot.contact_sheet(workspace, workspace.table()[:4], tmp_path / "sheet.pdf")
    assert len(re.findall(rb"/Type /Page\b", sheet.read_bytes())) == 2
    assert b"/Type3" not in sheet.read_bytes()


def test_what_cannot_be_drawn_or_written_is_explained(workspace, tmp_path):
    (tmp_path / "mine.data.csv").write_text("TARGETID\n1\n")
    figure, rows = plot.spectrum(arrays()), workspace.table()
    for reason, attempt in {
        "Give Spectra": lambda: plot.spectrum(3),
        "Say which": lambda: plot.spectrum(workspace),
        "has not been scanned": lambda: plot.spectrum(workspace, FIRST_ID),
        "contact sheet": lambda: plot.spectrum(workspace, rows),
        "needs a redshift": lambda: plot.spectrum(arrays(), rest=True),
        "needs a continuum": lambda: plot.spectrum(arrays(), plot="ratio"),
        "No layer": lambda: plot.spectrum(arrays(), layers=["lines"]),
        "No column named": lambda: plot.embedding(workspace, colour="nothing"),
        "no column of numbers": lambda: plot.embedding(workspace, x="SPECTYPE"),
        "pdf, .svg or .png": lambda: plot.save(figure, tmp_path / "figure.jpg"),
        "no export": lambda: plot.save(figure, tmp_path / "mine.pdf"),
        "belongs to the workspace": lambda: plot.save(figure, workspace.path / "maps/a.pdf"),
        "belongs to the": lambda: plot.contact_sheet(
            workspace, rows, workspace.path / "maps/a.pdf"
        ),
        "1 to 120": lambda: plot.contact_sheet(
            workspace, pd.concat(5 * [rows]), tmp_path / "a.png"
        ),
    }.items():
        with pytest.raises(InputError, match=reason):
            attempt()
    assert [file.name for file in tmp_path.iterdir()] == ["mine.data.csv"]
