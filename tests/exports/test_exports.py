import fitsio
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.table import Table

import fiberscope
from fiberscope.io.table_writer import write_table
from tests.samples import make_spectra, quick_workspace, write_petal

COUNT = 30


@pytest.fixture(scope="module")
def scanned(tmp_path_factory):
    root = tmp_path_factory.mktemp("tiles")
    spectra = make_spectra(COUNT, tile=1)
    write_petal(root, spectra)
    source = write_petal(root, make_spectra(10, tile=2))
    return quick_workspace(root / "w", root), spectra.targets, source


def test_spectra_have_the_promised_columns_and_exact_ids(scanned, tmp_path):
    workspace, targets, _ = scanned
    promised = """PRODUCTION BATCH TARGETID TILEID NIGHT EXPID FIBER PETAL SURVEY PROGRAM RA DEC Z
        ZWARN SPECTYPE UMAP_X UMAP_Y FOF_SIZE FOF_CANDIDATE SCORE CANDIDATE KIND"""
    assert fiberscope.export_spectra(workspace, tmp_path / "all.csv", tile=1) == COUNT
    table = pd.read_csv(tmp_path / "all.csv")
    assert list(table)[:22] == promised.split()
    assert table["TARGETID"].tolist() == targets["TARGETID"].tolist()
    assert table["EXPID"].isna().all() and table["CANDIDATE"].dtype == bool
    fiberscope.export_candidates(workspace, tmp_path / "some.fits", tile=1)
    flagged = table.loc[table["CANDIDATE"], "TARGETID"].tolist()
    assert Table.read(tmp_path / "some.fits")["TARGETID"].tolist() == flagged


def test_tiles_hold_the_arms_side_by_side(scanned, tmp_path):
    workspace, _, source = scanned
    fiberscope.export_tiles(workspace, tmp_path / "t.h5")
    with h5py.File(tmp_path / "t.h5") as file:
        tile = file["2-thru20220101"]
        expected = np.hstack([fitsio.read(source, f"{arm}_FLUX") for arm in "BRZ"])
        np.testing.assert_array_equal(tile["flux"], expected)
        assert tile.attrs["arm_start"].tolist() == [0, 2751, 5077]
        assert tile["targetid"][:].tolist() == fitsio.read(source, "FIBERMAP")["TARGETID"].tolist()


def test_a_selection_is_written_without_the_scores_that_are_hidden(scanned, tmp_path):
    rows = scanned[0].table().iloc[[7, 3, 35]]
    hidden = {rows["TARGETID"].tolist()[1]}
    fiberscope.export_spectra(scanned[0], tmp_path / "some.csv", only=rows, hidden=hidden)
    table = pd.read_csv(tmp_path / "some.csv")
    assert table["TARGETID"].tolist() == rows["TARGETID"].tolist() and table["Z"].notna().all()
    for name in ("SCORE", "CANDIDATE", "UMAP_X"):
        assert table[name].isna().tolist() == [False, True, False]


def test_vectors_are_written_in_every_format(tmp_path):
    limits = pd.array([[1.5, 2], [3, -1]], pd.ArrowDtype(pa.list_(pa.float32(), 2)))
    for suffix in ("fits", "parquet", "csv", "xlsx"):
        write_table(pd.DataFrame({"V": limits}), tmp_path / f"v.{suffix}", {}, "ZCATALOG")
    assert fitsio.read(tmp_path / "v.fits", "ZCATALOG")["V"].tolist() == [[1.5, 2], [3, -1]]
    assert pq.read_table(tmp_path / "v.parquet")["V"].to_pylist() == [[1.5, 2], [3, -1]]
    assert pd.read_csv(tmp_path / "v.csv")["V"].tolist() == ["1.5 2", "3 -1"]
    assert pd.read_excel(tmp_path / "v.xlsx")["V"].tolist() == ["1.5 2", "3 -1"]


def test_a_heading_of_the_users_stays_one_heading_and_no_formula(tmp_path):
    table = pd.DataFrame({'a, "b"': [1], "=1+1": [2]})
    for suffix in ("csv", "xlsx"):
        write_table(table, tmp_path / f"t.{suffix}", {})
    assert list(pd.read_csv(tmp_path / "t.csv")) == ['a, "b"', "'=1+1"]
    assert list(pd.read_excel(tmp_path / "t.xlsx")) == list(table)
