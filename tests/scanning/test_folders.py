"""Labels stay with a folder of loose files, wherever it goes, and reach no other folder."""

import shutil

import numpy as np
import pandas as pd
import pytest
from astropy.table import Table

from fiberscope import Label, LabelStore, Observation, Workspace, label_table, relocate, scan
from fiberscope.scanning.scanner import Scanner
from fiberscope.spectra import KEY
from fiberscope.workspace.lists import Lists
from tests.samples import write_tile


def write(folder, seed, names="ab"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, name in enumerate(names):
        flux = np.random.default_rng([seed, number]).normal(5, 1, 300)
        table = {"wave": 4000 + 2 * np.arange(300), "flux": flux, "RA": 10 + number, "DEC": seed}
        pd.DataFrame(table).to_csv(folder / f"{name}.csv", index=False)
    return folder


def keys(workspace):
    return workspace.table(columns=[*KEY, "NAME"])


@pytest.mark.parametrize("follow", [scan, relocate, lambda new, w: Scanner(w).preview([new])])
def test_a_renamed_folder_keeps_its_labels(tmp_path, follow):
    scan(old := write(tmp_path / "spectra", 1), tmp_path / "w")
    before = keys(workspace := Workspace(tmp_path / "w"))
    LabelStore(workspace).save(Observation.of(before.iloc[1]), Label("Anomaly"), inspector="ana")
    follow(new := old.rename(tmp_path / "odd ones"), workspace)
    assert keys(workspace).equals(before) and len(workspace.load(before)) == 2

    write(new, 2, "abc")  # reduced again, and one more
    assert not scan([new, write(old, 3)], workspace).problems
    assert workspace.batches()["BATCH"].tolist() == ["files-spectra", "files-spectra-2"]
    assert keys(workspace)[:2].equals(before) and keys(workspace)["TARGETID"].nunique() == 5
    assert label_table(LabelStore(workspace))["TARGETID"].tolist() == [before["TARGETID"][1]]


def by_spectrum(workspace):
    return workspace.table(columns=["CHECKSUM", *KEY, "NAME"]).set_index("CHECKSUM").sort_index()


@pytest.mark.parametrize("force", [False, True])
@pytest.mark.parametrize(
    "moves",
    [["az"], ["az", "zy"], ["az", "ba", "zb"], ["cd", "bc", "ab"]],
    ids=["once", "twice", "swapped", "renumbered"],
)
def test_labels_follow_renamed_files(tmp_path, moves, force):
    scan(folder := write(tmp_path / "spectra", 1, "abc"), tmp_path / "w")
    before, names = by_spectrum(workspace := Workspace(tmp_path / "w")), {}
    for old, new in moves:
        (folder / f"{old}.csv").rename(folder / f"{new}.csv")
        names[new] = names.pop(old, old)
    assert not scan(folder, workspace, force=force).problems
    renamed = before["NAME"].replace({f"{old}.csv": f"{new}.csv" for new, old in names.items()})
    assert by_spectrum(workspace).equals(before.assign(NAME=renamed))
    assert len(workspace.load(before)) == 3 and scan(folder, workspace).skipped == 1


def test_a_renamed_file_stays_itself_and_its_old_name_is_another(tmp_path):
    scan(folder := write(tmp_path / "spectra", 1), tmp_path / "w")
    first = keys(workspace := Workspace(tmp_path / "w")).set_index("NAME")["TARGETID"]
    scan((folder / "a.csv").rename(folder / "z.csv"), workspace)
    shutil.copy(folder / "b.csv", folder / "copy.csv")
    for seed in (2, 3):  # the second time, both are reduced again
        assert not scan(write(folder, seed, "az"), workspace).problems
        now = keys(workspace).set_index("NAME")["TARGETID"]
        assert now[["z.csv", "b.csv"]].tolist() == first.tolist() and now.nunique() == 4
    copy = shutil.copytree(folder, tmp_path / "backup/spectra", copy_function=shutil.copy)
    assert relocate(copy, workspace) == 1 and scan(copy, workspace).skipped == 1


def test_a_renamed_fits_table_is_followed_too(tmp_path):
    folder = write(tmp_path / "text", 1)
    Table.read(folder / "a.csv").write(first := tmp_path / "a.fits")
    scan(first, workspace := Workspace(tmp_path / "w", create=True))
    before = keys(workspace)
    assert not scan(first.rename(tmp_path / "z.fits"), workspace).problems
    assert keys(workspace)[KEY].equals(before[KEY])


def test_a_file_renamed_over_another_loses_nothing(tmp_path):
    scan(folder := write(tmp_path / "spectra", 1), tmp_path / "w")
    before = keys(workspace := Workspace(tmp_path / "w"))
    (folder / "a.csv").replace(folder / "b.csv")
    [problem] = scan(folder, workspace).problems
    assert "would lose the spectra of b.csv" in problem and keys(workspace).equals(before)


def test_a_copy_is_the_same_batch_and_a_namesake_is_not(tmp_path):
    first, other = (write(tmp_path / f"{seed}/spectra", seed) for seed in (1, 2))
    assert scan([first, other], tmp_path / "w").scanned == 2
    before = keys(workspace := Workspace(tmp_path / "w"))
    copy = shutil.copytree(other, tmp_path / "backup/spectra", copy_function=shutil.copy)
    assert not scan(copy, workspace).problems and keys(workspace).equals(before)
    shutil.rmtree(first)
    scan(write(tmp_path / "3/spectra", 3), workspace)
    assert len(workspace.batches()) == 3


def test_a_list_finds_its_targets_in_a_renamed_folder(tmp_path):
    old, places = write(tmp_path / "old", 1), pd.DataFrame({"RA": [11.0, 10.0], "DEC": 1.0})
    scan(old, tmp_path / "w", targets=places[:1])
    first = Lists(tmp_path / "w").rows("targets")
    scan(old.rename(tmp_path / "new"), tmp_path / "w", targets=places)
    rows = Workspace(tmp_path / "w").lookup(Lists(tmp_path / "w").rows("targets"))
    assert rows["NAME"].tolist() == ["b.csv", "a.csv"] and rows[KEY][:1].equals(first[KEY])


@pytest.mark.parametrize("scanned", [False, True])
def test_opening_one_file_after_another_shows_each(tmp_path, scanned):
    folder, tile = write(tmp_path / "spectra", 1, "abc"), write_tile(tmp_path / "data")
    workspace = Workspace(tmp_path / "w", create=True)
    for name in ("b.csv", "c.csv", "a.csv", "c.csv"):
        view, rows = Scanner(workspace).preview([folder / name]), keys(workspace)
        if "targetid" in view:
            rows = rows[rows["TARGETID"] == int(view["targetid"])]
        assert rows["NAME"].tolist() == [name]
        if scanned:
            scan(folder / name, workspace)
    views = [Scanner(workspace).preview([file]) for file in sorted(tile.glob("coadd-*"))]
    assert [view.get("petal") for view in views] == [None, "1"]
