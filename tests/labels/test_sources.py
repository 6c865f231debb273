"""Imports that must not cost a label, and campaigns that travel with their labels."""

import shutil

import pandas as pd
import pytest

from fiberscope.campaigns import campaigns, samples
from fiberscope.campaigns.results import campaign_results
from fiberscope.errors import InputError
from fiberscope.labels.exports import export_labels, label_table
from fiberscope.labels.imports import import_labels
from fiberscope.labels.label import Label, key_frame
from fiberscope.labels.tally import tally
from tests.labels.paper import label_as_paper, observation, store_tile

ONE, TWO = observation(1406, 0), observation(1406, 1)


@pytest.fixture
def bring(store, tmp_path):
    """Writes a table of ONE's and TWO's cells, and imports it."""

    def run(name, *cells, head="LABEL", **options):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        rows = (f"{key.targetid},{cell}" for key, cell in zip((ONE, TWO), cells, strict=False))
        path.write_text("\n".join([f"TARGETID,{head}", *rows]))
        return import_labels(store.workspace, path, store=store, **options)

    return run


def test_tables_without_an_inspector_replace_only_their_own_labels(store, bring, tmp_path):
    assert bring("ana/labels.csv", "Anomaly", "Anomaly").added == 2
    assert "'imported (labels.csv)'" in bring("ben/labels.csv", "Average", "Anomaly").notes[0]
    assert bring("chen/labels.csv", "Unsure").added == 1
    assert (len(store.entries()), tally(store).tied) == (5, 1)

    version = store.version()
    assert bring("ben/labels.csv", "Average", "Anomaly").unchanged == 2
    copy = shutil.copy(tmp_path / "ana/labels.csv", tmp_path / "copy.csv")
    assert import_labels(store.workspace, copy).unchanged == 2
    assert store.version() == version

    assert bring("ben/labels.csv", "Anomaly", "Anomaly").replaced == 1
    assert (len(store.entries()), tally(store).anomaly) == (5, 2)


def test_blank_cells_erase_no_verdict_and_nothing_typed_on_screen(store, bring):
    store.add(ONE, Label("Anomaly", comment="a step"), inspector="ana")
    bring("a.csv", ",BAL,", "Average,,oops", head="LABEL,TAGS,COMMENT", inspector="ana")
    assert store.own("ana")[ONE] == Label("Anomaly", ("BAL",), "a step")
    bring("a.csv", ",BAL,", ",DLA,", head="LABEL,TAGS,COMMENT", inspector="ana")
    assert store.own("ana") == {
        ONE: Label("Anomaly", ("BAL",), "a step"),
        TWO: Label("Average", ("DLA",)),
    }


def test_a_row_goes_to_the_night_that_counts_and_stays_there(store, bring):
    store_tile(store.workspace, "dark", 1406, 10, night=20220102)
    assert "2 of the rows fit several nights" in bring("a.csv", "Anomaly", "Average").notes[0]
    assert set(store.labels()["BATCH"]) == {"1406-thru20220102"}
    store_tile(store.workspace, "dark", 1406, 10, night=20220103)
    assert bring("a.csv", "Anomaly", "Average").unchanged == 2

    sample = samples.selection_sample(key_frame([ONE]))
    campaigns.create_campaign(store, "old", sample, lead="lea")
    bring("b.csv", "Anomaly", campaign="old")
    assert store.own("lea", "old") == {ONE: Label("Anomaly")}


def start(store, name="vi", seed=0):
    sample = samples.stratified_sample(store.workspace, 40, "zwarn", seed=seed)
    campaigns.create_campaign(store, name, sample, lead="lea", inspectors=["ana", "ben"])
    return list(sample.strata)


@pytest.mark.parametrize(("first", "then"), [("xlsx", "csv"), ("parquet", "fits")])
def test_a_campaign_gives_the_same_result_in_a_second_workspace(
    store, second, tmp_path, first, then
):
    def send(suffix):
        out = tmp_path / f"labels.{suffix}"
        export_labels(store.workspace, out)
        out.with_name(f"{out.name}.json").unlink(missing_ok=True)  # as from the dashboard
        assert not import_labels(second.workspace, out).refused
        assert tally(second).to_dict() == tally(store).to_dict()
        return out.rename(out.with_stem(str(store.version())))

    keys = start(store)
    label_as_paper(store, keys[:25], campaign="vi")
    early = send(first)
    assert "have no verdict yet" in campaign_results(second, "vi").obstacle

    campaigns.extend(store, "vi", 4, lead="lea")
    for name in ("ana", "ben"):
        label_as_paper(store, store.members(store.campaign("vi").id), inspector=name, campaign="vi")
    campaigns.settle(store, "vi", keys[0], "Unsure", lead="lea")
    send(then)
    version = second.version()
    assert import_labels(second.workspace, early).unchanged == 25
    assert second.version() == version
    here, there = (campaign_results(each, "vi") for each in (store, second))
    assert there.tally.weighted
    assert there.tally.fraction != there.tally.anomaly / there.tally.n
    assert there.extrapolation is not None
    assert there.to_dict() == here.to_dict()


def test_labels_that_come_without_their_design_claim_no_more_than_themselves(
    store, second, tmp_path
):
    label_as_paper(store, start(store), campaign="vi")
    assert label_table(store, seen_by="ana")[["STRATUM", "DESIGN"]].isna().all(axis=None)
    export_labels(store.workspace, tmp_path / "blind.csv", seen_by="ana")
    import_labels(second.workspace, tmp_path / "blind.csv")
    assert "describes these spectra only" in tally(second, "vi").describes

    export_labels(store.workspace, tmp_path / "whole.csv")
    import_labels(second.workspace, tmp_path / "whole.csv")
    assert tally(second, "vi").share == tally(store, "vi").share


def test_another_campaign_of_the_same_name_or_a_damaged_design_is_refused(store, second, tmp_path):
    label_as_paper(store, start(store), campaign="vi")
    start(second, seed=1)
    export_labels(store.workspace, out := tmp_path / "labels.csv")
    refused = import_labels(second.workspace, out).refused
    assert ["has another sample" in cause for cause in refused.values()] == [True] * 40

    table = pd.read_csv(out, dtype=str)
    table.assign(DESIGN=table["DESIGN"].str.replace('"size": 40', '"size": "40"')).to_csv(
        out, index=False
    )
    with pytest.raises(InputError, match="line 2: DESIGN is not as fiberscope wrote it"):
        import_labels(second.workspace, out)
    assert not second.entries()
