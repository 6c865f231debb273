"""Scanning a list's targets, and showing spectra before they are scanned."""

import gzip

import fitsio
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from fiberscope import InputError, LabelStore, Survey, Workspace, label_table, scan
from fiberscope.columns import withhold
from fiberscope.io import locating
from fiberscope.io.desi_writer import write_coadd
from fiberscope.io.target_lists import read_targets
from fiberscope.scanning import opening
from fiberscope.scanning.behind import ScanBehind, problems_of
from fiberscope.scanning.progress import read_progress
from fiberscope.sky import healpix
from fiberscope.spectra import KEY
from fiberscope.workspace.lists import Lists, find_targets
from tests.dashboard.inspect.driver import Screen
from tests.forked import serving
from tests.samples import make_spectra, write_petal
from tests.serving import FIBERSCOPE, wait_until

TILES = 1, 2, 3


@pytest.fixture(scope="module")
def production(tmp_path_factory):
    """Its root, and its targets: 12 on each tile, of which the first is a sky fiber."""
    root, tables = tmp_path_factory.mktemp("production"), []
    for tile in TILES:
        spectra = make_spectra(12, tile=tile, OBJTYPE=["SKY", *["TGT"] * 11])
        write_petal(root, spectra)
        tables.append(spectra.targets)
    return root, pd.concat(tables, ignore_index=True)


@pytest.fixture
def behind(monkeypatch):
    """Scans that would run in another process; call each to run it."""
    calls = []
    monkeypatch.setattr(
        opening,
        "scan_behind",
        lambda *args, **options: calls.append(lambda: scan(*args, **options)),
    )
    return calls


def test_a_list_is_a_queue_in_its_order_with_its_columns_and_map(production, tmp_path):
    root, targets = production
    chosen = targets["TARGETID"].drop([3, 4, 20]).sample(frac=1, random_state=0).tolist()
    table = pd.DataFrame({"TARGETID": [*chosen, 7], "Rank": range(34)})
    table.to_csv(path := tmp_path / "odd.csv", index=False)
    report = scan(root, tmp_path / "w", targets=path)
    assert not report.problems and report.remarks[-1] == "Not found (1): 7."

    workspace, lists = Workspace(tmp_path / "w"), Lists(tmp_path / "w")
    rows = workspace.lookup(lists.rows("odd"))
    assert rows["TARGETID"].tolist() == chosen and len(workspace.table(uncut=True)) == 33
    assert (rows["CUT"] == (rows["OBJTYPE"] == "SKY")).all() and rows["CUT"].sum() == 3
    assert (rows["SCORE"].isna() == rows["CUT"]).all()
    assert lists.joined(rows)["Rank"].tolist() == list(range(33))
    assert list(lists.joined(rows[["TARGETID"]].assign(RANK=0)))[1:] == ["RANK", "LIST_RANK"]
    assert lists.missing("odd").to_dict("list") == {"ENTRY": ["7"], "Rank": [33]}
    assert len(workspace.map(Lists.map_name("odd"))) == 33
    assert Survey(workspace).tiles["SPECTRA"].sum() == 30
    assert scan(root, workspace, targets=path).skipped == 3
    with pytest.raises(InputError, match="not replaced"):
        workspace.check_output(path)

    scan(root / "tiles/cumulative/1", workspace)
    assert Survey(workspace).tiles["SPECTRA"].tolist() == [11]
    pd.testing.assert_frame_equal(workspace.lookup(rows)[[*KEY, "CUT"]], rows[[*KEY, "CUT"]])


def test_a_second_list_removes_nothing(production, tmp_path):
    root, targets = production
    ids = targets["TARGETID"]
    scan(root / "tiles/cumulative/1", tmp_path)
    scan(root, tmp_path, targets=pd.DataFrame({"TARGETID": ids[[13]], "note": "a"}))
    scan(root, tmp_path, targets=read_targets(targets.loc[[0, 14], ["RA", "DEC"]], "places"))
    stored = Workspace(tmp_path).table(uncut=True)
    assert set(stored["TARGETID"]) == set(ids[[*range(12), 13, 14]])
    assert Lists(tmp_path).rows("places")["TARGETID"].tolist() == ids[[0, 14]].tolist()
    assert Lists(tmp_path).columns().set_index("TARGETID")["note"].dropna().to_dict() == {
        ids[13]: "a"
    }
    near = f"{targets['RA'][5]:.5f} {targets['DEC'][5] + 1 / 3600:.5f}"
    for text, rows in ((near, [5]), (f"{ids[13]}, 7 {ids[2]}", [13, 2]), ("1.0 1.0", [])):
        assert find_targets(tmp_path, text)["TARGETID"].tolist() == ids[rows].tolist()


def test_a_list_of_other_targets_is_refused(production, tmp_path):
    with pytest.raises(InputError, match="None of the targets"):
        scan(production[0], tmp_path / "w", targets=[7, 8])
    assert not (tmp_path / "w").exists()


@pytest.mark.parametrize("by", ["HEALPIX", "position", "catalogue", "nothing"])
def test_only_the_files_that_can_hold_a_target_are_opened(tmp_path, monkeypatch, by):
    tables = []
    for number in range(4):
        spectra = make_spectra(1, tile=number, RA=40.0 * number, DEC=5.0)
        pixel = healpix(spectra.targets["RA"], spectra.targets["DEC"])[0]
        folder = tmp_path / f"healpix/main/dark/{pixel // 100}/{pixel}"
        write_coadd(folder / f"coadd-main-dark-{pixel}.fits", spectra, {})
        tables.append(spectra.targets.assign(HEALPIX=pixel))
    targets, opened = pd.concat(tables, ignore_index=True), []
    if by == "catalogue":
        (tmp_path / "zcatalog/v1").mkdir(parents=True)
        columns = {name: targets[name].to_numpy() for name in ("TARGETID", "HEALPIX")}
        fitsio.write(tmp_path / "zcatalog/v1/zall-pix-test.fits", columns, extname="ZCATALOG")
    places = locating._places
    monkeypatch.setattr(locating, "_places", lambda file: opened.append(file) or places(file))
    names = {"HEALPIX": ["TARGETID", "HEALPIX"], "position": ["RA", "DEC"]}.get(by, ["TARGETID"])
    found = locating.locate([tmp_path / "healpix"], read_targets(targets.loc[[2], names]))
    assert list(found.files.values()) == [{targets["TARGETID"][2]}]
    assert len(opened) == (4 if by == "nothing" else 1)


def test_a_named_tile_decides_between_observations(tmp_path):
    for tile in TILES:
        write_petal(tmp_path, make_spectra(1, tile=tile, TARGETID=5))
    for tile, expected in ((2, [2]), (9, [1, 2, 3])):
        table = pd.DataFrame({"TARGETID": [5], "TILEID": [tile]})
        scan(tmp_path / "tiles", tmp_path / "w", targets=table)
        rows = Workspace(tmp_path / "w").lookup(Lists(tmp_path / "w").rows("targets"))
        assert rows["TILEID"].tolist() == expected


def test_a_preview_has_the_scans_keys_and_is_in_no_rate(production, tmp_path, behind):
    root, targets = production
    opened = ScanBehind([root], tmp_path, previews=True)
    assert opened.first_view() == {"production": "test", "batch": "1-thru20220101"}
    first = (workspace := Workspace(tmp_path)).table()
    assert first["SCORE"].isna().all() and len(workspace.load(first)) == 11
    assert workspace.counted().batches.empty

    text = f"{targets['TARGETID'][30]}\n7"
    assert [opening.add_list(workspace, "", text) for _ in range(2)] == ["pasted", "pasted 2"]
    assert len(workspace.load(Lists(workspace).rows("pasted"))) == 1
    assert not any(run().problems for run in behind)
    opened.start()
    wait_until(lambda: not opened.running, "the scan to end")
    assert workspace.lookup(first)["SCORE"].count() == 11
    assert Survey(workspace).tiles["SPECTRA"].tolist() == [11] * 3


def test_a_dropped_file_replaces_nothing(production, tmp_path, behind, monkeypatch):
    scan(production[0] / "tiles/cumulative/1", tmp_path / "w")
    workspace, other = (
        Workspace(tmp_path / "w"),
        write_petal(tmp_path, make_spectra(2, tile=1, seed=5)),
    )
    before = workspace.table()
    shown = opening.add_file(workspace, f"../../{other.name}", other.read_bytes())
    behind[0]()
    assert workspace.result(shown["production"], shown["batch"]).to_pandas()["SCORE"].count() == 2
    assert workspace.lookup(before)["CHECKSUM"].equals(before["CHECKSUM"])
    monkeypatch.setattr(opening, "_MAX_UNPACKED", 2**20)
    fitsio.write(packed := tmp_path / "packed.fits", np.zeros((600, 600), "i4"), compress="RICE")
    for name, content, cause in [
        ("packed.fits", packed.read_bytes(), "unpacks to over"),
        ("notes.csv", b"a,b\n1,2\n", "^notes.csv: not a FITS file, nor a table"),
        ("big.fits", bytes(opening.MAX_FILE_BYTES + 1), "over 20 MB"),
        ("bomb.fits.gz", gzip.compress(bytes(2**21)), "unpacks to over"),
    ]:
        with pytest.raises(InputError, match=cause):
            opening.add_file(workspace, name, content)


def test_open_shows_a_folder_as_one_queue_and_its_scans_problems(tmp_path, page):
    folder, wave = tmp_path / "mine", np.arange(4000, 5000, 2)
    for number in range(21):  # more than are read at once, in three batches
        table = {"wave": wave, "flux": np.random.default_rng(number).normal(5, 1, len(wave))}
        (folder / str(number % 3)).mkdir(parents=True, exist_ok=True)
        pd.DataFrame(table).to_csv(folder / f"{number % 3}/{number:02}.csv", index=False)
    (folder / "2/broken.fits").write_text("not FITS")
    command = [FIBERSCOPE, "open", folder, "-w", tmp_path / "w", "--no-browser", "--port", "0"]
    with serving(None, command=[*command, "--seed", "3"]) as server:
        screen = Screen(page).open(server.url)
        expect(page.get_by_role("region", name="Viewer")).to_contain_text("00.csv")
        screen.press("a")
        workspace = Workspace(tmp_path / "w")
        wait_until(lambda: "list mine/" in workspace.maps(), "the map")
        wait_until(lambda: not read_progress(workspace), "the scan to end")
        screen.poll().click("The scan met 1 problem")
        expect(page.get_by_label("The scan's problems")).to_contain_text("broken.fits: not a FITS")
        expect(page.get_by_role("region", name="Spectra to inspect")).to_contain_text("2 of 21")
        assert "holds 21 spectra" in server.log.read_text()
    assert label_table(LabelStore(workspace))["NAME"].tolist() == ["00.csv"]
    assert workspace.record("", "files-2").settings["seed"] == 3


def test_a_scan_behind_says_why_it_did_not_begin_or_end(production, tmp_path):
    with pytest.raises(InputError, match="nowhere: no such file"):
        ScanBehind([tmp_path / "nowhere"], tmp_path / "w", previews=True).first_view()
    assert not (tmp_path / "w").exists()
    killed = ScanBehind([production[0]], tmp_path)
    killed._process.kill()
    killed.start()
    assert "was killed" in wait_until(lambda: problems_of(tmp_path), "its end")[0]


def test_a_list_of_our_own_scores_tells_a_blind_inspector_nothing():
    rows = pd.DataFrame({"TARGETID": [1, 2], "LIST_SCORE": [0.5, 0.9], "note": "a"})
    assert withhold(rows, [2]).count().tolist() == [2, 1, 2]


def test_arrays_keep_their_own_columns(tmp_path):
    spectra = make_spectra(2, colour=np.array([0.5, 1.5]))
    report = scan(spectra, tmp_path)
    assert Lists(tmp_path).joined(Workspace(tmp_path).table())["colour"].tolist() == [0.5, 1.5]
    assert report.batches["BATCH"].tolist() == Lists(tmp_path).names()
