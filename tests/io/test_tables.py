import openpyxl
import pandas as pd
import pytest
from astropy.table import Table
from hypothesis import given, settings
from hypothesis import strategies as st

from fiberscope import InputError
from fiberscope.io.catalogue import read_catalogue
from fiberscope.io.table_writer import write_table
from fiberscope.io.tables import parse_ids, read_table

A, B = 39627939372861215, 39627939372861217
FORMATS = ["csv", "parquet", "fits", "xlsx"]


def catalogue(tmp_path, text):
    (tmp_path / "z.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_catalogue(tmp_path / "z.csv")


@pytest.mark.parametrize(
    "text",
    [
        f"TARGETID,Z\n{A},2.5\n{B},3\n",
        f"\ufefftargetid;z\r\n{A};2,5\r\n{B};3\r\n;\r\n",
        f"My TARGETID and Z list\n\nZ\tTarget ID\tnote\n2.5\t{A}\tx\n\n3.0\t{B}\n",
        f"sep=;\nTARGETID ; REDSHIFT ;\n {A} ; 2.5e0 ;\n{B};3;\n",
        f"# TARGETID   Z\n  {A}   2.5\n  {B}   3\n# the end\n",
        f'```\n"TARGETID","Z"\r"{A:,}","2.5"\r"\'{B}","3"\r```',
        f"TARGETID,Z\n{A},2.5\nTARGETID,Z\n{B},3\n7,\n8,NaN\n9,-999\n",
    ],
)
def test_a_catalogue_as_people_save_it(tmp_path, text):
    found = catalogue(tmp_path, text)
    assert found["TARGETID"].tolist() == [A, B] and found["Z"].tolist() == [2.5, 3.0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("TARGETID,Z\n3.96E+16,2.5\n", r"line 2: TARGETID '3.96E\+16' has been rounded"),
        (f"TARGETID,Z\n{A}.0,2.5\n", "has been rounded"),
        ("TARGETID,Z\n" + "".join(f"39627939372861{n}00,2\n" for n in "123"), "end in 00"),
        (f"TARGETID,Z\n{A},2,5\n", "line 2: 3 cells under 2"),
        (f"TARGETID,Z\n{A},about 2\n", "line 2: Z 'about 2' is not a number"),
        (f"TARGETID,Z\n{A},2500\n", "too large for a redshift"),
        (f"TARGETID,Z\n{2**63},2\n", "not a whole number"),
        (f"TARGETID,Z,z\n{A},2,3\n", "appears twice"),
        (f"TARGETID,MAG\n{A},20\n", "no column Z"),
        (f"TARGETID,Z,CLASS\n{A},2,blazar\n", "line 2: CLASS 'blazar' is not QSO"),
        ("PLATE,MJD,FIBER,Z\n10965,165720,126,7\n", "MJD '165720' is not a date"),
        ("TARGETID,Z\n,2.5\n", "has no TARGETID"),
        ("TARGETID,Z\n", "lists no redshift"),
        ("", "empty"),
        ("TARGETID,Z\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_an_unclear_catalogue_is_refused_by_name(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        catalogue(tmp_path, text)


@pytest.mark.parametrize("end", ["", "\n"])
@pytest.mark.parametrize(
    ("comments", "line"),
    [
        (['"odd bump', "a", "b"], 2),
        (["a", "b", '"odd bump'], 4),
        (['"odd bump', "a", '"another'], 2),
        (['"odd bump', "a", 'offset of 2"'], 2),
        (["a", '"odd bump', *["b"] * 9000], 3),
    ],
)
def test_a_stray_quote_swallows_no_rows(tmp_path, comments, line, end):
    rows = [f"{A + 2 * number},2.5,{comment}" for number, comment in enumerate(comments)]
    with pytest.raises(InputError, match=f"line {line}: a quote"):
        catalogue(tmp_path, "\n".join(["TARGETID,Z,COMMENT", *rows]) + end)


def test_quotes_that_hide_no_row_are_read(tmp_path):
    rows = [f'{A},"two\nlines, like {B}"', f'{A},offset of 2"', f'{A},"odd" bump']
    (tmp_path / "t.csv").write_text("\n".join(["TARGETID,COMMENT", *rows]))
    found = read_table(tmp_path / "t.csv", ["TARGETID"])["COMMENT"]
    assert found.to_dict() == {2: f"two\nlines, like {B}", 4: 'offset of 2"', 5: "odd bump"}


def test_sdss_rows_are_named_by_plate_mjd_and_fiber(tmp_path):
    found = catalogue(tmp_path, "plate,mjd,fiberid,z_vi\n7102,56666,82,2.4\n")
    assert found["TARGETID"].tolist() == [7102_56666_0082]


def test_an_id_stored_as_a_number_in_a_sheet_is_refused(tmp_path):
    pd.DataFrame({"TARGETID": [A], "Z": [2.5]}).to_excel(tmp_path / "z.xlsx", index=False)
    with pytest.raises(InputError, match="has been rounded"):
        read_catalogue(tmp_path / "z.xlsx")


TEXT = st.text(st.sampled_from("=+-@'\"\\,;#\n aé星"), max_size=6).map(str.strip)


@pytest.mark.parametrize("suffix", FORMATS)
@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(-(2**62), 2**62), TEXT), min_size=1, max_size=4))
def test_what_is_written_is_read_back(tmp_path_factory, suffix, rows):
    rows = [(number | 1, text) for number, text in rows]
    path = tmp_path_factory.mktemp("table") / f"out.{suffix}"
    frame = pd.DataFrame(rows, columns=["TARGETID", "COMMENT"])
    assert write_table([frame[:1], frame[1:]], path, {}) == len(rows)
    found = read_table(path, ["TARGETID"])
    assert list(zip(parse_ids(found["TARGETID"]), found["COMMENT"], strict=True)) == rows


@pytest.mark.parametrize("suffix", FORMATS[:3])
def test_astropy_reads_exact_ids_and_nulls(tmp_path, suffix):
    frame = pd.DataFrame({"TARGETID": [A, -B], "FIBER": pd.array([7, None], "Int64")})
    write_table(frame, path := tmp_path / f"out.{suffix}", {"note": "é"})
    table = Table.from_pandas(pd.read_parquet(path)) if suffix == "parquet" else Table.read(path)
    assert table["TARGETID"].tolist() == [A, -B]
    assert table["FIBER"].tolist() == [7, None]


def test_a_spreadsheet_sees_text_not_formulas(tmp_path):
    frame = pd.DataFrame({"TARGETID": [A], "COMMENT": ["=1+1"]})
    for suffix in ("xlsx", "csv"):
        write_table(frame, tmp_path / f"out.{suffix}", {})
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active[2]
    assert [(cell.data_type, cell.value) for cell in cells] == [("s", str(A)), ("s", "=1+1")]
    assert pd.read_csv(tmp_path / "out.csv")["COMMENT"][0] == "'=1+1"


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_failed_write_keeps_the_old_file(tmp_path, suffix):
    def frames():
        yield pd.DataFrame({"TARGETID": [A]})
        raise OSError("disk full")

    (path := tmp_path / f"out.{suffix}").write_text("old")
    with pytest.raises(OSError, match="disk full"):
        write_table(frames(), path, {})
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_any_column_name_goes_into_fits(tmp_path):
    names = ["EW (Å)", "Hα", "it's a\\b", "x" * 80, "x" * 81, "note", "NOTE"]
    write_table(pd.DataFrame([range(len(names))], columns=names), tmp_path / "t.fits", {})
    assert list(Table.read(tmp_path / "t.fits")[0]) == list(range(len(names)))
    table = read_table(tmp_path / "t.fits")
    assert [table.attrs["headings"][name] for name in table][:3] == names[:3]
