import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fiberscope import InputError, Workspace, export_candidates, export_findings, export_tiles
from fiberscope.workspace.counting import count_once
from tests.samples import quick_workspace, write_tile

ALL = list(range(10))


def batches(*names, petals=None, nights=None):
    table = pd.DataFrame({"PRODUCTION": "iron", "BATCH": names, "PART": None})
    table["PETALS"] = [(petals or {}).get(name, ALL) for name in names]
    return table.assign(NIGHT=pd.array([(nights or {}).get(name) for name in names], "Int64"))


def counted(*names, each_night=False, **about):
    return count_once(batches(*names, **about), each_night=each_night).batches["BATCH"].tolist()


def test_a_cumulative_coadd_stands_for_all_else_of_its_tile():
    others = "7-thru20220101", "7-20220102", "7-exp00000001", "spectra-7-thru20220102"
    names = *others, "7-1xsubset1", "7-thru20220102", "8-20220102"
    assert counted(*names) == ["7-thru20220102", "8-20220102"]


def test_without_one_each_night_counts_as_its_coadd_or_its_exposures():
    nights = {"7-exp00000001": 20220101, "7-exp00000002": 20220102, "7-exp00000003": 20220102}
    found = counted("7-20220101", "7-1xsubset1", *nights, nights=nights)
    assert found == ["7-20220101", "7-exp00000002", "7-exp00000003"]


def test_a_spectra_file_counts_only_without_its_coadd():
    names = "main-dark-9144", "spectra-main-dark-9144", "spectra-16-3", "7102-56666", "7102-56667"
    assert counted(*names) == [names[0], *names[2:]]


@pytest.mark.parametrize(
    ("petals", "expected"),
    [
        ([[3]], 0),
        ([ALL, [3]], 0),
        ([[3], ALL], 1),
        ([ALL, ALL, ALL[1:]], 1),
        ([ALL, ALL[1:], ALL[1:]], 2),  # a petal that is lost for good
    ],
)
def test_a_night_needs_every_petal_of_the_night_before(petals, expected):
    names = [f"7-thru2022010{night + 1}" for night in range(len(petals))]
    assert counted(*names, petals=dict(zip(names, petals, strict=True))) == [names[expected]]


def test_the_note_names_the_night_that_is_still_arriving():
    table = batches("7-thru20220101", "7-thru20220102", petals={"7-thru20220102": [3]})
    assert count_once(table).note.endswith("a night that lacks petals (7-thru20220102).")


def test_a_part_of_a_batch_bends_no_rate():
    table = batches("7-thru20220101", "7-thru20220102", "8-thru20220101", "9-thru20220101")

    def kept(*kinds, **options):
        return count_once(table.assign(PART=kinds), **options).batches.index.tolist()

    assert kept(None, "quasars", "listed", "preview") == [0]
    assert kept(None, "quasars", "listed", "preview", parts=True) == [0, 2]
    assert kept(None, "quasars", "listed", "preview", each_night=True) == [0, 1]
    assert kept("quasars", "quasars", "listed", "preview") == [1, 2]


def test_a_plate_counts_as_its_spec_files_or_its_spplate_whichever_has_more():
    table = batches("1372-53062", "spPlate-1372-53062", "spPlate-1373-53062")

    def kept(spec_files, **options):
        sized = table.assign(SPECTRA=[spec_files, 600, 600])
        return count_once(sized, **options).batches.index.tolist()

    assert (kept(600), kept(3), kept(3, parts=True)) == ([0, 2], [1, 2], [0, 1, 2])


def test_each_production_counts():
    table = batches("7-thru20220101", "7-thru20220102").assign(PRODUCTION=["iron", "loa"])
    assert count_once(table).left_out.empty and count_once(table).note == ""


NIGHTS = {f"{tile}-{group}": 20220101 + n for tile in (7, 8) for n in range(3) for group in
          (f"thru{20220101 + n}", f"{20220101 + n}", f"exp0000{n}1", f"exp0000{n}2")}  # fmt: skip


def exposures(name):
    """What is in a batch, as (tile, night, number)."""
    tile, night = name[0], NIGHTS[name]
    nights = range(20220101, night + 1) if "thru" in name else [night]
    return [(tile, n, k) for n in nights for k in "12" if "exp" not in name or name[-1] == k]


@settings(max_examples=50)
@given(st.lists(st.sampled_from(sorted(NIGHTS)), min_size=1, unique=True))
def test_no_exposure_counts_twice_and_no_tile_is_lost(names):
    kept = counted(*names, nights=NIGHTS)
    seen = [exposure for name in kept for exposure in exposures(name)]
    assert len(seen) == len(set(seen))
    assert {name[0] for name in kept} == {name[0] for name in names}
    by_night = [
        name
        for night in {NIGHTS[name] for name in names}
        for name in counted(*(name for name in names if NIGHTS[name] == night), nights=NIGHTS)
    ]
    assert sorted(counted(*names, nights=NIGHTS, each_night=True)) == sorted(by_night)


def test_exports_count_a_tile_once_and_say_what_they_left_out(tmp_path):
    for night, petals in [(20220101, (0, 1)), (20220102, (0, 1)), (20220103, (1,))]:
        folder = write_tile(tmp_path, night=night, petals=petals, count=20)
        workspace = quick_workspace(tmp_path / "w", folder)
    out = tmp_path / "out.csv"

    def nights(**which):
        export_candidates(workspace, out, **which)
        return sorted(set(pd.read_csv(out)["NIGHT"]))

    assert nights() == [20220102]
    about = pd.read_json(f"{out}.json", typ="series")["left_out"]
    assert "1 batch of an earlier night" in about and "1 batch of a night that lacks" in about
    assert nights(night=20220103) == [20220103]
    assert nights(everything=True) == [20220101, 20220102, 20220103]


@pytest.mark.parametrize("export", [export_candidates, export_findings, export_tiles])
@pytest.mark.parametrize("which", [{"tile": 5}, {"night": 20200101}, {"production": "lao"}])
def test_what_was_never_scanned_is_an_error(tmp_path, export, which):
    with pytest.raises(InputError, match="Nothing of"):
        export(Workspace(tmp_path, create=True), tmp_path / "out.csv", **which)
    assert not (tmp_path / "out.csv").exists()
