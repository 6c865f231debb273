import healpy
import numpy as np
import pandas as pd
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import Table

from fiberscope import InputError
from fiberscope.io.target_lists import read_targets
from fiberscope.sky import healpix, pairs_within

A, B = 39627939372861215, -39627939372861217


def listed(tmp_path, text):
    (tmp_path / "mine.txt").write_text(text)
    return read_targets(tmp_path / "mine.txt")


@pytest.mark.parametrize(
    "text",
    [
        f"{A}\n{B}",
        f"\ufeff{A}, {B},\r\n",
        f"[{A} {B}]",
        f"['{A}', '{B}']",
        f"Odd ones\n\n{A:,}  # a bump\n# {A + 2}\n{B}\n",
        f"Target ID\n{A}\n{B}\n",
        f"ids = [{A},\n {B}]",
        f"From 20240301, tile 1000\ntargets: {A}, {B}",
        f"array([{A},\n {B}])",
        f"[np.int64({A}), np.int64({B})]",
        f"note,TARGETID,more\n#1 worst,{A}\n# by ana, on, Monday\n# the rest\n#2,{B},\n",
        f"| TARGETID | note |\n|---|:--|\n| {A} | a |\n| {B} | b |\n",
        f"note;targetid\na;{A}\n;\nb;{B}\n",
    ],
)
def test_ids_as_people_type_them(tmp_path, text):
    assert listed(tmp_path, text).table["TARGETID"].tolist() == [A, B]


@pytest.mark.parametrize(
    "text",
    [
        "150.125 -0.5",
        "150.125,−0.5\n",
        "10:00:30.0 -00:30:00",
        "10 00 30 -00 30 00.0",
        "10h00m30s-00d30m00s",
        "ra;dec\n150,125;-0,5\n",
        "name,RA,DEC\n,deg,deg\nx,150.125,-0.5\n",
        "#VizieR\nRAJ2000\tDEJ2000\tF\ndeg\tdeg\tmW/m2\n---\t---\t--\n150.125\t-0.5\t1\n",
        "name,RAJ2000,DEJ2000\nx,10:00:30,-00:30:00\n",
    ],
)
def test_positions_as_people_type_them(tmp_path, text):
    [row] = listed(tmp_path, text).table.itertuples()
    assert pytest.approx((150.125, -0.5)) == (row.RA, row.DEC) and pd.isna(row.TARGETID)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{A}\n3.96E+16\n", "line 2: .* has been rounded"),
        (f"{A},2.5\n", "line 1: TARGETID '2.5' is not a whole number"),
        (f"{A}\nand so on\n", "line 2: TARGETID 'and'"),
        (f"ID,note\n{A},odd\n", "line 2: .* must name a column TARGETID"),
        (f"TARGETID,note\n,b\n{A},a\n", "line 2: no TARGETID"),
        (f"TARGETID,note\n{A},a\n#N/A,b\n", "line 3: TARGETID '#N/A'"),
        ("150.1 95.0", "not from -90 to 90"),
        (f"TARGETID,note\n{A},a\n,b\n", "line 3: no TARGETID"),
        ("RA,MAG\n1,2\n", "needs TARGETID; RA and DEC"),
        ("\n", "lists no TARGETID"),
        (" ".join(map(str, range(100_001))), "may have 100,000 entries"),
    ],
    ids=range(11),
)
def test_an_unclear_list_is_refused_by_its_line(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        listed(tmp_path, text)


def test_own_columns_keep_their_names_and_values(tmp_path):
    text = f'TARGETID,z,Grade,code,twin,size\n{A},2.5,1,007,{B},"1,234"\n{B},,,8,,5\n'
    own = listed(tmp_path, text).columns
    assert list(own) == ["LIST_Z", "Grade", "code", "twin", "size"]
    assert own.iloc[0].tolist() == [2.5, 1, "007", B, "1,234"]
    assert own.iloc[1].isna().tolist() == [True, True, False, True, False]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234", "15,000.25"], [1234, 15000.25]),
        (["1.234", "15.000,25"], [1234, 15000.25]),
        (["1\u00a0234", "0,5"], [1234, 0.5]),
        (["1.234", "0,5"], [1.234, 0.5]),
    ],
)
def test_a_comma_is_known_by_its_column(tmp_path, cells, numbers):
    own = listed(tmp_path, f"TARGETID;size\n{A};{cells[0]}\n{B};{cells[1]}\n").columns
    assert own["size"].tolist() == numbers


def test_true_and_false_are_flags(tmp_path):
    own = listed(tmp_path, f"TARGETID,odd\n{A},TRUE\n{B},False\n7,\n").columns
    assert own["odd"].tolist() == [True, False, pd.NA]


def test_tables_and_ids_from_python(tmp_path):
    table = Table({"targetid": [A, B], "Why": ["a", "b"]})
    table.write(tmp_path / "t.fits")
    (indexed := table.to_pandas().set_index("targetid")).to_parquet(tmp_path / "t.parquet")
    for source in (table, table.to_pandas(), indexed, tmp_path / "t.fits", tmp_path / "t.parquet"):
        found = read_targets(source)
        assert (found.table["TARGETID"].tolist(), list(found.columns)) == ([A, B], ["Why"])
    pd.DataFrame({"TARGETID": [A, 7, B], "x": 1}).set_index("TARGETID").to_parquet(
        path := tmp_path / "i.parquet"
    )
    assert read_targets(path).table["TARGETID"].tolist() == [A, 7, B]
    for rounded in ([float(A)], pd.DataFrame({"TARGETID": [7.0]})):
        with pytest.raises(InputError, match="not an integer"):
            read_targets(rounded)


def test_a_real_list(real_data):
    found = read_targets(next(real_data.glob("other_formats/210402_*")))
    assert list(found.columns) == ["LIST_TILEID", "VI_selection", "LIST_DELTACHI2", "LIST_Z"]
    assert len(found.table) == 948 and found.table["TILEID"][0] == 80669


def test_the_sky_as_healpy_and_astropy_know_it():
    rng = np.random.default_rng(0)
    ra, dec = rng.uniform(0, 360, 5000), np.degrees(np.arcsin(rng.uniform(-1, 1, 5000)))
    assert (healpix(ra, dec) == healpy.ang2pix(64, ra, dec, nest=True, lonlat=True)).all()
    near = rng.normal(0, 0.002, (2, 100)) % 360, rng.normal(60, 0.001, (2, 100))
    one, other = (SkyCoord(near[0][n], near[1][n], unit="deg") for n in (0, 1))
    expected = np.argwhere(one[:, None].separation(other).arcsec < 1.5).tolist()
    found = np.transpose(pairs_within(near[0][0], near[1][0], near[0][1], near[1][1])).tolist()
    assert sorted(found) == expected != []
