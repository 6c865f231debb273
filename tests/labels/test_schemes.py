"""Classes of one's own, from the command that makes them to the table for a paper."""

import json

import pandas as pd
import pytest
from scipy import stats

from fiberscope.campaigns import campaigns, samples
from fiberscope.campaigns.paper_table import paper_table, write_paper_table
from fiberscope.campaigns.results import campaign_results
from fiberscope.errors import InputError
from fiberscope.labels.confusion import confusion
from fiberscope.labels.exports import export_labels, export_prospect, label_table
from fiberscope.labels.imports import import_labels
from fiberscope.labels.label import Entry, Label
from fiberscope.labels.schemes import make_scheme
from fiberscope.labels.tally import tally
from tests.labels.paper import TILES, VERDICTS, observation

KEYS = [observation(1406, fiber) for fiber in range(10)]
ONE, TWO = KEYS[:2]
TYPES = ["HiBAL"] * 5 + ["LoBAL"] * 3 + ["FeLoBAL", "Unsure"]


@pytest.fixture
def typed(store):
    """Ten spectra labelled in a scheme of three classes."""
    store.add_scheme(make_scheme("Mine", "HiBAL, LoBAL, FeLoBAL", tags="Deep"), inspector="ana")
    store.save_many(dict(zip(KEYS, TYPES, strict=True)), inspector="ana", scheme="mine")
    return store


def test_the_commands_follow_a_scheme_and_give_exact_intervals(command, store, tmp_path):
    said = command("scheme", "add", "types", "--classes", "HiBAL,LoBAL,FeLoBAL", "--keys", "h,l,f")
    assert said == "types: HiBAL [h], LoBAL [l], FeLoBAL [f], Unsure [d]\n"
    assert said in command("scheme", "list")
    rows = pd.DataFrame({"TARGETID": [key.targetid for key in KEYS], "LABEL": TYPES})
    rows.assign(LABEL=rows["LABEL"].str.lower()).to_csv(path := tmp_path / "l.csv", index=False)
    with pytest.raises(InputError, match=r"line 2: The label 'hibal' is none.*--scheme types"):
        command("import-labels", path)
    assert "Added 10 labels" in command("import-labels", path, "--scheme", "Types")

    counts = json.loads(command("tally", "--scheme", "types", "--json"))
    assert (list(counts["classes"]), counts["unsure"]) == (["HiBAL", "LoBAL", "FeLoBAL"], 1)
    for found, count in zip(counts["classes"].values(), (5, 3, 1), strict=True):
        exact = stats.binomtest(count, 9).proportion_ci()
        assert list(found.values()) == pytest.approx([count, count / 9, exact.low, exact.high])
    assert "LoBAL 3/9 = 33.3% (7.5–70.1)" in command("tally", "--scheme", "types")
    assert "has no labels. They are under --scheme types" in command("tally")
    assert "By ZWARN  0  4" in command("tally", "--scheme", "types", "--against", "zwarn")


def test_a_spectrum_has_a_label_in_each_scheme_and_each_has_its_own_undo(typed):
    typed.add(ONE, "Anomaly", inspector="ana")
    typed.save(ONE, Label("3"), inspector="ana", scheme="redshift")
    assert typed.own("ana") == {ONE: Label("Anomaly")}
    assert typed.own("ana", scheme="mine")[ONE] == Label("HiBAL")
    assert len(label_table(typed)) == 1
    undone = typed.undo(inspector="ana", scheme="mine")
    assert undone.change.startswith("HiBAL on 5 and LoBAL on 3")
    assert not typed.own("ana", scheme="mine")
    assert typed.own("ana", scheme="redshift") == {ONE: Label("3")}
    assert typed.undo(inspector="ana", scheme="redshift").change == "3"
    assert not typed.own("ana", scheme="redshift")


def test_many_verdicts_keep_notes_and_are_written_all_or_none(store):
    store.save(ONE, Label(comment="odd"), inspector="ana")
    with pytest.raises(InputError, match="none of"):
        store.save_many({ONE: "Average", TWO: "HiBAL"}, inspector="ana")
    assert store.save_many({ONE: "Average", TWO: "Average"}, inspector="ana") == 2
    assert store.own("ana")[ONE] == Label("Average", comment="odd")
    assert store.undo(inspector="ana").change == "Average on 2 spectra"
    assert store.own("ana") == {ONE: Label(comment="odd")}


def test_tags_are_tallied_whatever_their_case_and_with_no_verdict(store, command):
    for key, tags in zip(KEYS, [("HiBAL", "hibal"), ("hibal",), ("bal",)], strict=False):
        store.add(key, Label(tags=tags), inspector="ana")
    counts = tally(store)
    assert {tag: share[:2] for tag, share in counts.tags.items()} == {
        "HiBAL": (2, 3),
        "BAL": (1, 3),
    }
    assert "Of the 3 labelled" in command("tally")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": "A, Unsure"}, "2 to 10 classes"),
        ({"classes": "A, a"}, "class 'a' is taken"),
        ({"classes": "A, tied"}, "is taken"),
        ({"keys": "x"}, "a key for each of the 2"),
        ({"keys": "x, u"}, r"U \(Undo\)"),
        ({"colours": "blue, red;x"}, "a colour for each"),
        ({"colours": "blue, url(x)"}, "#rrggbb"),
    ],
)
def test_a_scheme_that_could_not_work_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        make_scheme(**{"name": "x", "classes": "A,B"} | options)


def test_a_scheme_can_gain_a_class_but_lose_none_in_use(typed):
    more = make_scheme("mine", "HiBAL,LoBAL,FeLoBAL,Mini")
    for scheme in (more, make_scheme("Anomaly", "A,B")):
        with pytest.raises(InputError, match="already a scheme"):
            typed.add_scheme(scheme, inspector="ana")
    with pytest.raises(InputError, match="class FeLoBAL, which must stay"):
        typed.add_scheme(make_scheme("mine", "HiBAL,LoBAL"), inspector="ana", replace=True)
    typed.add_scheme(more, inspector="ana", replace=True)
    assert [share.k for share in tally(typed, scheme="mine").classes.values()] == [5, 3, 1, 0]


@pytest.mark.parametrize("suffix", ["csv", "fits", "parquet", "xlsx"])
def test_a_scheme_travels_with_its_labels(typed, second, tmp_path, suffix):
    export_labels(typed.workspace, out := tmp_path / f"l.{suffix}", scheme="mine")
    assert import_labels(second.workspace, out, scheme="mine" * (suffix == "csv")).added == 10
    assert second.scheme("mine") == typed.scheme("mine")
    assert tally(second, scheme="mine") == tally(typed, scheme="mine")
    assert import_labels(typed.workspace, out).unchanged == 10


def test_prospects_grades_are_the_classes_of_the_redshift_scheme(typed, second, tmp_path):
    typed.add(ONE, "4", inspector="ana", scheme="redshift")
    export_prospect(typed.workspace, out := tmp_path / "vi.csv", scheme="redshift")
    table = pd.read_csv(out, dtype=str)
    assert table["VI_quality"].tolist() == ["4"]
    table.assign(VI_comment="").to_csv(out, index=False)  # as prospect itself writes it
    import_labels(second.workspace, out, scheme="redshift")
    assert second.own("ana", scheme="redshift") == typed.own("ana", scheme="redshift")

    export_prospect(typed.workspace, out := tmp_path / "mine.csv", scheme="mine")
    second.add_scheme(typed.scheme("mine"), inspector="ana")
    import_labels(second.workspace, out, scheme="mine")
    assert second.own("ana", scheme="mine") == typed.own("ana", scheme="mine")


def test_the_confusion_table_takes_any_column_and_keeps_a_blind_one_hidden(typed):
    assert confusion(typed, "zwarn", scheme="mine").to_dict("list") == {
        "0": [4, 3, 1, 1],
        "4": [1, 0, 0, 0],
    }
    typed.save_many({ONE: "LoBAL", TWO: "HiBAL"}, inspector="ben", scheme="bal-type")
    other = confusion(typed, "label_bal_type", scheme="mine")
    assert other.loc["HiBAL"].to_dict() == {"HiBAL": 1, "LoBAL": 1, "(none)": 3}

    typed.add_entries(Entry(key, Label(said), "ana") for key, said in VERDICTS.items())
    ranges = confusion(typed, "FIBER")
    assert (ranges.shape, ranges.sum(axis=1).tolist()) == ((2, 5), [261, 130])
    sample = samples.tile_sample(typed.workspace, [1406])
    campaigns.create_campaign(typed, "vi", sample, lead="lea", inspectors=["ana"], hide_score=True)
    assert confusion(typed, "SCORE", seen_by="ana").sum().to_dict() == {"9": 381, "(none)": 10}


def test_a_campaign_in_three_classes_from_its_conflicts_to_its_table(typed, command, tmp_path):
    team = ["--lead", "lea", "--inspectors", "ana,ben,chen", "--views", 3, "--scheme", "mine"]
    command("campaign", "create", "vi", "--tiles", ",".join(map(str, TILES)), *team)
    classes = typed.scheme("mine").names
    truth = {key: classes[number % 3] for number, key in enumerate(VERDICTS)}
    for name in ("ana", "ben", "chen"):
        typed.add_entries(Entry(k, Label(v), name, "vi", scheme="Mine") for k, v in truth.items())
    with pytest.raises(InputError, match="labelled in the scheme Mine, not anomaly"):
        typed.add(ONE, "Anomaly", inspector="ana", campaign="vi", scheme="anomaly")
    typed.add(ONE, "LoBAL", inspector="ben", campaign="vi")
    assert campaigns.conflicts(typed, "vi")[ONE].consensus == "HiBAL"
    typed.add(ONE, "FeLoBAL", inspector="chen", campaign="vi")
    assert tally(typed, "vi").tied == 1
    command("campaign", "settle", "vi", ONE.targetid, "hibal")

    results = campaign_results(typed, "vi", catalogue={"dark": 7900, "bright": 31200})
    assert (results.unanimous, round(results.alpha, 2)) == (390, 1.0)
    estimates = {name: each.value for name, each in results.extrapolation.classes.items()}
    assert estimates == {"HiBAL": 13100, "LoBAL": 13000, "FeLoBAL": 13000}
    whole = paper_table(results).iloc[-1]
    assert (whole["N_LOBAL"], whole["FRACTION_LOBAL"]) == (130, 130 / 391)
    write_paper_table(results, tmp_path / "vi.tex")
    assert r"HiBAL (\%) & LoBAL (\%) & FeLoBAL (\%)" in (tmp_path / "vi.tex").read_text()
    assert "FeLoBAL with the scatter" in command("campaign", "results", "vi")
    assert json.loads(command("campaign", "results", "vi", "--json"))["scheme"] == "Mine"


def test_a_filter_narrows_a_campaign_and_an_export(typed, command, tmp_path):
    where = ["--scheme", "mine", "--where", "tileid == 1406 and not labelled"]
    assert "all 5 spectra with tileid == 1406" in command("campaign", "create", "rest", *where)
    command("campaign", "create", "some", "--random", 3, "--where", "zwarn != 0")
    command("campaign", "extend", "some", 13)
    assert set(
        typed.workspace.lookup(campaigns.queue(typed, "some", typed.campaign("some").lead))["ZWARN"]
    ) == {4}

    out = tmp_path / "l.csv"
    export_labels(typed.workspace, out, scheme="mine", where="label == 'LoBAL' and fiber > 5")
    assert pd.read_csv(out)["FIBER"].tolist() == [6, 7]
