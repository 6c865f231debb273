"""Samples and tallies count each spectrum once, and tables overwrite nothing."""

import pytest

from fiberscope.campaigns import campaigns, samples
from fiberscope.campaigns.paper_table import paper_table, write_paper_table
from fiberscope.campaigns.results import campaign_results
from fiberscope.campaigns.samples import Population
from fiberscope.errors import InputError
from fiberscope.labels import exports
from fiberscope.labels.label import Entry, Label, key_frame
from fiberscope.labels.tally import tally
from tests.labels.paper import label_as_paper, observation, store_tile
from tests.samples import store_rows

FIRST = [observation(1406, fiber) for fiber in range(10)]


@pytest.fixture
def revisited(workspace):
    for night in (20220102, 20220103):
        store_tile(workspace, "dark", 1406, 10, night=night)
    return workspace


def test_a_sample_takes_each_tile_at_the_night_that_counts(revisited):
    def batches(sample):
        return {key.batch for key in sample.strata}

    tile = samples.tile_sample(revisited, [1406])
    assert (len(tile), batches(tile)) == (10, {"1406-thru20220103"})
    assert tile.design.sizes == {"dark": 79, "bright": 312}
    assert tile.design.description.endswith("twice: 2 batches of an earlier night")
    assert len({key.targetid for key in samples.random_sample(revisited, 391).strata}) == 391
    earlier = samples.tile_sample(revisited, [1406], Population(night=20220102))
    assert batches(earlier) == {"1406-thru20220102"}
    assert len(samples.tile_sample(revisited, [1406], Population(everything=True))) == 30


def test_a_tile_in_two_productions_needs_a_choice_which_an_extension_keeps(store, command):
    rows = store.workspace.table(where="TILEID = 1406")
    store_rows(store.workspace, "1406-thru20220101", rows, production="iron")
    with pytest.raises(InputError, match=r"'iron', 'test'.*--production"):
        command("campaign", "create", "vi", "--random", 5)
    said = command("campaign", "create", "vi", "--random", 5, "--production", "iron")
    assert "from the 10 candidates (iron)" in said
    command("campaign", "extend", "vi", 5)
    assert {key.production for key in store.members(store.campaign("vi").id)} == {"iron"}


def test_a_tally_says_when_it_counts_a_target_twice_or_a_superseded_night(revisited, store):
    label_as_paper(store, FIRST)
    assert "All 10 candidates of one batch, which Survey leaves out" in tally(store).describes
    later = [key._replace(batch="1406-thru20220103") for key in FIRST]
    store.add_entries(Entry(key, Label("Anomaly"), "ana") for key in later)
    assert "10 of them repeat a target of the same tile" in tally(store).describes


def test_a_census_does_not_tell_a_blind_inspector_which_are_candidates(store):
    sample = samples.selection_sample(key_frame(FIRST[:2]))
    campaigns.create_campaign(store, "vi", sample, lead="lea", inspectors=["ana"], hide_score=True)
    label_as_paper(store, FIRST)
    assert "candidates" in tally(store, seen_by="lea").describes
    assert "candidates" not in tally(store, seen_by="ana").describes


def test_weighted_rows_say_so(store, command, tmp_path):
    sample = samples.stratified_sample(store.workspace, 30, "program")
    campaigns.create_campaign(store, "vi", sample, lead="ana")
    label_as_paper(store, sample.strata, campaign="vi")
    results = campaign_results(store, "vi")
    table = paper_table(results)
    plain = table["N_ANOMALY"] / table["N_OUT"]
    assert table["WEIGHTED"].tolist() == ((table["FRACTION"] - plain).abs() > 1e-9).tolist()
    write_paper_table(results, tmp_path / "vi.tex")
    assert (tmp_path / "vi.tex").read_text().count(r"\mathrm{w}") == table["WEIGHTED"].sum() == 1
    lines = command("tally").splitlines()
    rows = [line for line in lines if line.startswith(("program", "ZWARN 0"))]
    assert ["weighted" in row for row in rows] == [False, False, True]


def test_no_writer_replaces_an_input(store, tmp_path):
    campaigns.create_campaign(store, "vi", samples.selection_sample(key_frame(FIRST)), lead="ana")
    label_as_paper(store, FIRST, campaign="vi")
    writers = [
        ("csv", lambda out: exports.export_labels(store.workspace, out)),
        ("csv", lambda out: exports.export_prospect(store.workspace, out)),
        ("fits", lambda out: exports.export_labelled_spectra(store.workspace, out)),
        ("tex", lambda out: write_paper_table(campaign_results(store, "vi"), out)),
    ]
    for suffix, write in writers:
        (path := tmp_path / f"input.{suffix}").write_text("precious")
        store.workspace.note_input(path)
        with pytest.raises(InputError, match="not replaced"):
            write(path)
        assert path.read_text() == "precious"


def test_a_float_is_refused_as_a_targetid(store):
    rounded = key_frame(FIRST).astype({"TARGETID": float})
    for call in (
        lambda: samples.selection_sample(rounded),
        lambda: store.tag(rounded, "faint", inspector="ana"),
        lambda: store.add(FIRST[0]._replace(targetid=3.9e16), "Anomaly", inspector="ana"),
    ):
        with pytest.raises(InputError, match="not an integer"):
            call()
    assert store.version() == 0
