import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from astropy.table import Table
from specutils import SpectrumList

from fiberscope.campaigns import campaigns, samples
from fiberscope.errors import InputError
from fiberscope.io.batches import find_batches
from fiberscope.io.reading import read_batch
from fiberscope.io.target_lists import read_targets
from fiberscope.labels import exports
from fiberscope.labels.imports import ImportReport, import_labels
from fiberscope.labels.label import Label, key_frame, observations_of
from fiberscope.labels.store import LabelStore
from fiberscope.labels.tally import tally
from fiberscope.workspace.lists import Lists
from tests.labels.paper import observation, store_tile
from tests.samples import quick_workspace, store_rows, write_tile

ONE, TWO, THREE = (observation(1406, fiber) for fiber in range(3))
A, B, C = (key.targetid for key in (ONE, TWO, THREE))
FORMULA = '=HYPERLINK("x"), Lyα; “odd”\nsecond line'
FULL = Label("Anomaly", ("BAL", "arm_step"), FORMULA, 2.3456789, "QSO", 3)
PROSPECT = (
    "TARGETID,EXPID,NIGHT,TILEID,Spec_version,Redrock_version,Template_version,Redrock_spectype,"
    "Redrock_z,Redrock_deltachi2,VI_scanner,VI_quality,VI_issue,VI_z,VI_spectype,VI_comment"
)


@pytest.fixture
def imported(workspace, tmp_path):
    def run(text, **options):
        (tmp_path / "typed.csv").write_text(text, encoding="utf-8")
        return import_labels(workspace, tmp_path / "typed.csv", **options)

    return run


@pytest.fixture
def busy(store, workspace):
    """A store with every kind of row."""
    store.add(ONE, FULL, inspector="@zoë")
    store.add(TWO, Label(comment="007"), inspector="@zoë")
    store.tag(key_frame([TWO, THREE]), "faint", inspector="ana")
    sample = samples.selection_sample(key_frame([THREE]))
    campaigns.create_campaign(store, "c", sample, lead="lea", inspectors=["ana", "ben"])
    store.add(THREE, "Anomaly", inspector="ana", campaign="c")
    store.add(THREE, "Average", inspector="ben", campaign="c")
    campaigns.settle(store, "c", THREE, "Average", lead="lea")
    return store


@pytest.mark.parametrize("suffix", ["csv", "fits", "parquet", "xlsx"])
def test_an_export_imports_whole_elsewhere_and_changes_nothing_here(busy, second, tmp_path, suffix):
    out, version = tmp_path / f"labels.{suffix}", busy.version()
    assert exports.export_labels(busy.workspace, out) == 7
    assert import_labels(busy.workspace, out) == ImportReport(unchanged=7)
    assert busy.version() == version

    assert import_labels(second.workspace, out) == ImportReport(
        added=7, notes=["The campaign c is a selection of 1."]
    )
    assert import_labels(second.workspace, out) == ImportReport(unchanged=7)
    pd.testing.assert_frame_equal(second.labels(), busy.labels())
    assert second.labels(bulk=True)["TAGS"].tolist()[-2:] == ["faint", "faint"]
    assert tally(second).share == tally(busy).share


def test_exports_open_in_other_programs_with_exact_ids_and_inert_text(busy, tmp_path):
    for suffix in ("csv", "fits", "parquet", "xlsx"):
        exports.export_labels(busy.workspace, tmp_path / f"l.{suffix}")
    tables = [
        pd.read_csv(tmp_path / "l.csv"),
        pd.read_parquet(tmp_path / "l.parquet"),
        Table.read(tmp_path / "l.csv"),
        Table.read(tmp_path / "l.fits"),
    ]
    for table in tables:
        assert table["TARGETID"].tolist() == [A, B, C, C, C, B, C]
        assert [table[name][0] for name in ("LABEL", "TILEID", "ZWARN")] == ["Anomaly", 1406, 4]
        assert table["CONSENSUS"][2] == "Average"
    assert tables[0]["COMMENT"][0] == f"'{FORMULA}"
    assert "1 of 2" in json.loads((tmp_path / "l.csv.json").read_text())["anomaly"]
    heads, first, *_ = openpyxl.load_workbook(tmp_path / "l.xlsx").active.rows
    cells = {
        head.value: (cell.value, cell.data_type) for head, cell in zip(heads, first, strict=True)
    }
    assert (cells["TARGETID"], cells["COMMENT"]) == ((str(A), "s"), (FORMULA, "s"))


@pytest.mark.parametrize("suffix", ["csv", "fits", "parquet", "xlsx"])
def test_an_export_of_no_labels_is_an_empty_table(workspace, tmp_path, suffix):
    assert exports.export_labels(workspace, tmp_path / f"none.{suffix}") == 0
    assert import_labels(workspace, tmp_path / f"none.{suffix}") == ImportReport()
    assert exports.export_prospect(workspace, tmp_path / "vi.csv") == 0


def test_an_export_has_the_lists_own_columns_and_still_imports(busy, tmp_path):
    listed = pd.DataFrame({"TARGETID": [A], "priority": [3], "label": ["theirs"]})
    Lists(busy.workspace).save(read_targets(listed))
    exports.export_labels(busy.workspace, out := tmp_path / "labels.csv")
    first = pd.read_csv(out).iloc[0]
    assert first[["priority", "LIST_LABEL", "LABEL"]].tolist() == [3, "theirs", "Anomaly"]
    assert import_labels(busy.workspace, out) == ImportReport(unchanged=7)


def test_a_label_whose_spectrum_left_the_workspace_is_still_exported(busy):
    busy.workspace.result_path(*ONE[:2]).unlink()
    assert exports.label_table(busy)["TARGETID"].tolist()[:2] == [A, B]


@pytest.mark.parametrize(
    "text",
    [
        f"TARGETID,LABEL\n{A},Anomaly\n{B},Average\n",
        f"\ufeffMine\r\n\r\n Target ID ; verdict\r\n{A};ANOMALY \r\n;\r\n{B};average\r\n{C};\r\n",
        f"label\ttileid\tnight\ttargetid\nAnomaly\t1406\t2022-01-01\t{A}\n"
        f"Average\t\t1 Jan 2022\t{B}",
        f"TARGETID,LABEL,TIME\n{A},Average,13/02/2025\n{A},Anomaly,2025/02/14 9:30\n{B},Average,\n",
    ],
)
def test_a_typed_table_reads_the_same_however_it_was_saved(imported, store, text):
    assert imported(text).added == 2
    version = store.version()
    assert store.own("imported") == {ONE: Label("Anomaly"), TWO: Label("Average")}
    assert (imported(text).added, store.version()) == (0, version)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("3.96E+16,Anomaly,,", r"line 3: TARGETID '3.96E\+16' has been rounded"),
        (f"{B},Anomoly,,", "line 3: The label 'Anomoly'"),
        (f"{B},Anomaly,01/02/2025,", "line 3: TIME '01/02/2025' is not clearly one date"),
        (f"{B},Anomaly,,{'x' * 10_001}", "line 3: The comment has 10,001"),
    ],
    ids=["rounded", "misspelt", "date", "comment"],
)
def test_an_unreadable_value_stops_the_import_before_any_write(imported, store, row, message):
    with pytest.raises(InputError, match=message):
        imported(f"TARGETID,LABEL,TIME,COMMENT\n{A},Anomaly,,\n{row}\n")
    assert store.version() == 0


def test_headers_in_words_and_dates_that_the_column_makes_clear(imported, store):
    imported(f"Target ID,Label,Corrected z,Time\n{A},Unsure,2.5,02/03/2025\n{B},Unsure,,14/03/2025")
    first = store.entries()[0]
    assert (first.label.z, first.time) == (2.5, "2025-03-02T00:00:00.000Z")


def test_rows_that_match_none_or_several_are_named_and_the_rest_go_in(command, workspace, tmp_path):
    store_tile(workspace, "dark", 1406, 10, night=20220202)
    again = workspace.table(where="TILEID = 1406 AND FIBER = 0")[:1]
    store_rows(workspace, "1406-thru20220101", again, production="iron")
    twice = observation(3473, 0).targetid
    rows = [f"{A},,Anomaly", f"{B},20220202,Anomaly", f"{A + 1},,Average", f"{C},20200101,Unsure"]
    rows += [f"{twice},,Anomaly", f"{twice},,Average"]
    (tmp_path / "l.csv").write_text("\n".join(["TARGETID,NIGHT,LABEL", *rows]))
    said = command("import-labels", tmp_path / "l.csv", "--inspector", "ana", status=1)
    assert "Added 1 label; 5 refused" in said
    assert f"line 2: TARGETID {A} could mean 2 observations" in said
    assert f"line 4: TARGETID {A + 1} is not in the workspace" in said
    assert f"line 5: TARGETID {C} is in the workspace, but not with NIGHT 20200101" in said
    assert f"TARGETID {twice} has different labels on lines 6, 7" in said
    assert list(LabelStore(workspace).own("ana")) == [TWO._replace(batch="1406-thru20220202")]


def test_an_import_keeps_other_fields_and_never_undoes_later_work(imported, store):
    store.add(ONE, FULL, inspector="ana")
    table = f"TARGETID,LABEL,INSPECTOR\n{A},Average,ana\n"
    assert imported(table) == ImportReport(replaced=1)
    assert (store.own("ana")[ONE].verdict, store.own("ana")[ONE].comment) == ("Average", FORMULA)
    store.add(ONE, "Unsure", inspector="ana")
    assert imported(table) == ImportReport(unchanged=1)
    assert store.own("ana") == {ONE: Label("Unsure")}


def test_prospects_grades_come_in_as_grades_and_not_as_verdicts(imported, store):
    rows = [
        f"{A},-1,-1,1406,0,0.15,0,QSO,2.1,9.0,ab,4,RS,2.41,QSO,Broad absorption line quasar (BAL)",
        f'{B},-1,-1,1406,0,0.15,0,GALAXY,0.5,9.0,ab,-1,,,,"faint, noisy"',
        f"{C},-1,-1,1406,0,0.15,0,GALAXY,0.5,9.0,ab,0,--,--,--,--",
    ]
    assert imported("\n".join([PROSPECT, *rows])) == ImportReport(added=3)
    tags = ("BAL", "bad spectrum", "wrong redshift")
    assert store.own("ab") == {
        ONE: Label(None, tags, "Broad absorption line quasar (BAL)", 2.41, "QSO", 4),
        TWO: Label(comment="faint, noisy"),
        THREE: Label(quality=0),
    }
    assert tally(store).inspected == 0
    assert imported("\n".join([PROSPECT, *rows])) == ImportReport(unchanged=3)


def test_prospects_csv_goes_out_in_its_own_columns_and_back_without_harm(busy, second, tmp_path):
    out, version = tmp_path / "desi-vi_test_all.csv", busy.version()
    assert exports.export_prospect(busy.workspace, out) == 4
    assert out.read_text(encoding="utf-8").splitlines()[0] == PROSPECT
    table = pd.read_csv(out, keep_default_na=False)
    assert table["VI_quality"].tolist() == [3, -1, -1, -1]
    assert table["VI_issue"].tolist() == ["RCS", "", "S", ""]
    assert [table[name][0] for name in ("TARGETID", "EXPID", "Redrock_z")] == [A, -1, 0.1235]
    assert table["VI_comment"][0].startswith("[Anomaly] Broad absorption line quasar (BAL) =HYP")
    assert table["VI_comment"][0].isascii()
    assert import_labels(busy.workspace, out) == ImportReport(unchanged=4)
    assert busy.version() == version
    import_labels(second.workspace, out)
    assert second.labels()["LABEL"].dropna().tolist() == ["Anomaly", "Anomaly", "Average"]


def label_and_export(workspace, keys, out):
    store = LabelStore(workspace)
    for key in keys:
        store.add(key, Label("Anomaly", ("Lyα",)), inspector="ana")
        store.add(key, "Anomaly", inspector="ben")
    assert exports.export_labelled_spectra(workspace, out) == len(keys)
    [batch], problems = find_batches(out)
    assert not problems
    return read_batch(batch)


def test_labelled_spectra_are_read_back_by_us_and_by_specutils(tmp_path):
    for tile in (1000, 1001):
        write_tile(tmp_path / "data", tile)
    workspace, out = quick_workspace(tmp_path / "w", tmp_path / "data"), tmp_path / "a [b].fits"
    rows = workspace.table().iloc[[0, 7, 20]]
    ours, theirs = label_and_export(workspace, observations_of(rows), out), SpectrumList.read(out)
    assert ours.targets["TARGETID"].tolist() == rows["TARGETID"].tolist()
    assert ours.targets["Z"].tolist() == rows["Z"].tolist()
    assert theirs[0].meta["extra_catalog"]["LABEL"].tolist() == ["Anomaly"] * 3
    for row in range(3):
        for number, (name, arm) in enumerate(workspace.load(rows.iloc[[row]]).arms.items()):
            np.testing.assert_array_equal(ours.arms[name].flux[row], arm.flux[0])
            np.testing.assert_array_equal(theirs[number].flux.value[row], arm.flux[0])


def test_real_desi_and_boss_spectra_share_one_file(real_data, tmp_path):
    workspace = quick_workspace(tmp_path / "w", [real_data / "boss", real_data / "desi/healpix"])
    rows = workspace.table().groupby("BATCH").head(1)
    ours = label_and_export(workspace, observations_of(rows), tmp_path / "mixed.fits")
    for row, targetid in enumerate(rows["TARGETID"]):
        there = ours.take((ours.targets["TARGETID"] == targetid).to_numpy())
        source = workspace.load(rows.iloc[[row]])
        for name, arm in source.arms.items():
            good, kept = arm.ivar[0] > 0, there.arms[name].ivar[0] > 0
            np.testing.assert_allclose(there.arms[name].wave[kept], arm.wave[good], atol=0.01)
            np.testing.assert_array_equal(there.arms[name].flux[0, kept], arm.flux[0, good])
