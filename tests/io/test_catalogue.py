"""Which redshift and class a catalogue gives to a spectrum."""

import fitsio
import numpy as np
import pandas as pd
import pytest

from fiberscope import InputError, find_batches, read_batch
from fiberscope.io.account import Account
from fiberscope.io.catalogue import apply_catalogue, load_catalogue, read_catalogue
from fiberscope.io.reading import read_quasars
from tests.samples import FIRST_ID, write_tile

IDS = FIRST_ID + 2 * np.arange(5)
OWN = ["STAR", "GALAXY", "GALAXY", None, None]
Z = [0.0, 0.5, 2.5, 0.5, 2.5]


def classes_after(catalogue):
    targets = pd.DataFrame({"TARGETID": IDS, "Z": 1.0, "SPECTYPE": OWN, "SUBTYPE": "K"})
    apply_catalogue(targets, catalogue, Account())
    assert targets["Z"].tolist() == Z
    return "".join(targets["SPECTYPE"].fillna("-").str[0])


@pytest.mark.parametrize(
    ("columns", "classes"),
    [
        ({"Z": Z}, "SGG-Q"),
        ({"Z": Z, "SPECTYPE": ["", "qso", "n/a", "star", ""]}, "SQGSQ"),
        ({"Z_BEST": Z, "SPECTYPE_BEST": ["STAR", "GALAXY", "QSO", "STAR", "GALAXY"]}, "SGQSG"),
        ({"Z": 9, "SPECTYPE": "QSO", "Z_QN": 9, "Z_BEST": Z, "SPECTYPE_BEST": "STAR"}, "SSSSS"),
        ({"Z_VI": Z, "CLASS_PERSON": [1, 0, 30, 4, 3]}, "SGQGQ"),
        ({"Z": Z, "Z_QN": 1, "CLASS_PERSON": 0, "IS_QSO_FINAL": [0, -2, 1, 1, 1]}, "SGQQQ"),
        ({"Z": Z, "Z_QN": Z, "SPECTYPE": "GALAXY"}, "QQQQQ"),
        ({"Z": Z, "BI_CIV": 0}, "QQQQQ"),
    ],
)
def test_a_known_class_yields_only_to_a_class_or_to_a_list_of_quasars(tmp_path, columns, classes):
    pd.DataFrame({"TARGETID": IDS} | columns).to_csv(tmp_path / "z.csv", index=False)
    assert classes_after(read_catalogue(tmp_path / "z.csv")) == classes


@pytest.mark.parametrize(("extension", "classes"), [("QSO_CAT", "QQQQQ"), ("ZCATALOG", "SGG-Q")])
def test_a_fits_table_can_say_by_its_name_that_it_lists_quasars(tmp_path, extension, classes):
    fitsio.write(tmp_path / "z.fits", {"TARGETID": IDS, "Z": np.array(Z)}, extname=extension)
    read_catalogue(tmp_path / "z.fits").to_parquet(tmp_path / "kept")
    assert classes_after(load_catalogue(tmp_path / "kept")) == classes


def test_a_catalogue_kept_by_format_1_no_longer_makes_quasars_of_stars(tmp_path):
    pd.DataFrame({"TARGETID": IDS, "Z": Z, "SPECTYPE": "QSO"}).to_parquet(tmp_path / "kept")
    assert classes_after(load_catalogue(tmp_path / "kept")) == "SGQ-Q"


def test_a_repeated_target_takes_its_own_tiles_redshift_or_none(tmp_path):
    (tmp_path / "z.csv").write_text(f"TARGETID,TILEID,Z\n{FIRST_ID},1,2.2\n{FIRST_ID},2,3.1\n")
    targets = pd.DataFrame({"TARGETID": FIRST_ID, "TILEID": [2, 1, 3], "Z": 0.5, "SPECTYPE": "QSO"})
    targets = targets.assign(SURVEY=None, PROGRAM=None, SUBTYPE=None)
    assert apply_catalogue(targets, read_catalogue(tmp_path / "z.csv"), Account()) == [FIRST_ID]
    assert targets["Z"].tolist() == [3.1, 2.2, 0.5]


def test_training_refuses_a_catalogue_of_other_targets(tmp_path):
    (tmp_path / "z.csv").write_text("TARGETID,Z\n7,2.5\n")
    with pytest.raises(InputError, match="none of its targets"):
        next(read_quasars(write_tile(tmp_path), redshifts=tmp_path / "z.csv", problems=[]))


def test_a_real_superset_catalogue_keeps_its_stars_and_galaxies(real_data):
    path = real_data / "sdss/cat_boss_test1.fits.gz"
    counts = read_catalogue(path)["SPECTYPE"].value_counts().to_dict()
    assert counts == {"QSO": 87, "STAR": 44, "GALAXY": 9}
    [batch], _ = find_batches(real_data / "sdss/spec-7102-56666-0960.fits")
    [row] = read_batch(batch, redshifts=read_catalogue(path)).targets.itertuples()
    assert (row.SPECTYPE, round(row.Z, 2)) == ("QSO", 0.69)
