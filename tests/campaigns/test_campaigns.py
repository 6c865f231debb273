from collections import Counter

import pandas as pd
import pytest
from scipy import stats

from fiberscope.campaigns import campaigns, samples
from fiberscope.campaigns.results import campaign_results
from fiberscope.errors import InputError
from fiberscope.labels.exports import export_prospect, label_table
from fiberscope.labels.label import observations_of
from fiberscope.labels.schemes import make_scheme
from fiberscope.labels.tally import tally
from tests.labels.paper import TABLE_2, VERDICTS, observation, store_tile
from tests.samples import store_rows

TEAM = ["ana", "ben", "chen"]


def start(store, size=6, **options):
    sample = samples.random_sample(store.workspace, size)
    return campaigns.create_campaign(store, "c", sample, lead="lea", inspectors=TEAM, **options)


def queue(store, who):
    return observations_of(campaigns.queue(store, "c", who))


def label_all(store, who, verdict, count=None):
    for key in queue(store, who)[:count]:
        store.add(key, verdict, inspector=who, campaign="c")


def test_a_random_draw_is_repeatable_and_fair(workspace):
    first, again, *others = (samples.random_sample(workspace, 100, seed=n) for n in (0, *range(20)))
    assert list(first.strata) == list(again.strata) != list(others[0].strata)
    assert len(first) == 100
    assert first.strata.keys() <= VERDICTS.keys()
    drawn = Counter(key.batch.partition("-")[0] for sample in others for key in sample.strata)
    observed = [drawn[str(row[1])] for row in TABLE_2]
    assert stats.chisquare(observed, [1900 * row[2] / 391 for row in TABLE_2]).pvalue > 0.01


def test_each_kind_of_sample_holds_what_it_says(workspace):
    dark = samples.random_sample(workspace, 94, samples.Population("all", program="DARK"))
    assert {key.batch[:4] for key in dark.strata} == {"1406", "3473", "3833"}
    by_tile = samples.stratified_sample(workspace, 110, "TILE")
    assert Counter(by_tile.strata.values()) == {str(row[1]): min(20, row[2]) for row in TABLE_2}
    assert samples.tile_sample(workspace, [1406]).strata == {
        observation(1406, fiber): "dark" for fiber in range(10)
    }
    tiles = samples.random_tile_sample(workspace, 2).strata
    batches = {key.batch: program for key, program in tiles.items()}
    assert Counter(batches.values()) == {"dark": 2, "bright": 2}
    assert tiles.keys() == {key for key in VERDICTS if key.batch in batches}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "Choose the sample"),
        ("--random 392", "Cannot draw 392 from 391 candidates"),
        ("--random 100001", "1 to 100,000"),
        ("--random 5 --program x'--", "from 0 x'-- candidates"),
        ("--random 5 --stratify tile", "each needs two"),
        ("--random 5 --stratify 1;DROP", "Cannot stratify"),
        ("--tiles 1406,99", "Tile 99 is not in the workspace"),
        ("--random-tiles 1 --of fof", "no friends-of-friends candidates"),
        ("--random 5 --inspectors a,b --views 3", "cannot be seen by 3"),
    ],
)
def test_a_campaign_that_cannot_be_is_refused(command, store, words, message):
    with pytest.raises(InputError, match=message):
        command("campaign", "create", "c", *words.split())
    assert store.campaigns() == []


def test_a_tile_is_found_inside_a_batch_of_several(workspace):
    rows = pd.DataFrame({"TARGETID": [1, 2, 3], "TILEID": [8, 9, 9], "CANDIDATE": True})
    store_rows(workspace, "spectra-main-dark-1", rows)
    assert {key.targetid for key in samples.tile_sample(workspace, [9]).strata} == {2, 3}


def test_a_target_list_must_match_in_full(workspace, tmp_path):
    path, keys = tmp_path / "targets.csv", [observation(1406, 12), observation(3473, 0)]
    path.write_text(f"My list\n\nTarget ID\n{keys[0].targetid}\n\n{keys[1].targetid}\n")
    assert samples.list_sample(workspace, path).strata.keys() == set(keys)
    path.write_text(f"TARGETID\n{keys[0].targetid}\n{keys[0].targetid + 1}\n")
    with pytest.raises(InputError, match=f"line 3: TARGETID {keys[0].targetid + 1} is not in"):
        samples.list_sample(workspace, path)


@pytest.mark.parametrize("views", [1, 2, 3])
def test_each_spectrum_goes_to_as_many_as_asked_and_shares_are_even(store, views):
    start(store, 100, views=views)
    queues = [queue(store, who) for who in TEAM]
    assert list(Counter(key for own in queues for key in set(own)).values()) == [views] * 100
    assert max(map(len, queues)) - min(map(len, queues)) <= 1


def test_only_the_team_labels_and_only_the_sample(either_store):
    store = either_store
    start(store)
    with pytest.raises(InputError, match="already a campaign"):
        campaigns.create_campaign(store, "C", samples.random_sample(store.workspace, 1), lead="x")
    with pytest.raises(InputError, match="eve is not an inspector"):
        store.add(queue(store, "ana")[0], "Anomaly", inspector="eve", campaign="c")
    with pytest.raises(InputError, match="not in the sample"):
        store.add(observation(1406, 12), "Anomaly", inspector="ana", campaign="c")


def test_inspectors_are_blind_everywhere_until_the_lead_unblinds(either_store, tmp_path):
    store = either_store
    start(store, hide_score=True)
    label_all(store, "ana", "Anomaly")
    label_all(store, "ben", "Average")
    for name in ("c", None):
        assert tally(store, name, seen_by="ben").anomaly == 0
        assert tally(store, name, inspector="ana", seen_by="ben").inspected == 0
        table = label_table(store, name, seen_by="ben")
        assert set(table["INSPECTOR"]) == {"ben"}
        assert set(table["CONSENSUS"]) == {"Average"}
        assert table["SCORE"].isna().all()
        assert (
            export_prospect(store.workspace, tmp_path / "p.csv", name, seen_by="eve", store=store)
            == 0
        )
    for deed in (
        lambda: campaign_results(store, "c", seen_by="ben"),
        lambda: campaigns.unblind(store, "c", lead="ben"),
        lambda: campaigns.conflict_queue(store, "c", "ben"),
        lambda: campaigns.settle(store, "c", queue(store, "ben")[0], "Average", lead="ben"),
        lambda: campaigns.hand_over(store, "c", "chen", "ben", lead="ben"),
        lambda: campaigns.extend(store, "c", 1, lead="ben"),
    ):
        with pytest.raises(InputError, match=r"lea, (the|its) lead"):
            deed()
    assert len(label_table(store, seen_by="lea")) == 8
    campaigns.unblind(store, "c", lead="lea")
    assert label_table(store, seen_by="ben")["SCORE"].tolist() == [9] * 8


def test_conflicts_wait_for_every_verdict_and_a_ruling_decides_them(store, command):
    start(store, 2, views=3)
    first, second = queue(store, "ana")
    label_all(store, "ana", "Anomaly")
    label_all(store, "ben", "Average")
    assert campaigns.conflicts(store, "c") == {}
    store.add(first, "Anomaly", inspector="chen", campaign="c")
    store.add(second, "Unsure", inspector="chen", campaign="c")
    assert command("campaign", "conflicts", "c").count("ana: Anomaly, ben: Average") == 2
    results = campaign_results(store, "c")
    assert (results.tally.anomaly, results.tally.tied) == (1, 1)
    assert "Settle the conflicts" in results.obstacle

    assert "1 conflict left" in command("campaign", "settle", "c", first.targetid, "average")
    campaigns.settle(store, "c", second, "Average", lead="lea")
    after = campaign_results(store, "c")
    assert (after.tally.average, after.conflicts, after.settled) == (2, 0, 2)
    assert (after.alpha, after.compared, after.unanimous) == (results.alpha, 2, 0)
    assert store.own("ana", "c")[first].verdict == "Anomaly"


def test_unfinished_work_can_be_handed_over(store, command):
    start(store, 30)
    label_all(store, "ana", "Anomaly", 5)
    assert "Moved 15" in command("campaign", "hand-over", "c", "ana", "dev")
    assert "Moved 10" in command("campaign", "hand-over", "c", "ben", "chen")
    assert [row.total for row in campaigns.progress(store, "c")] == [5, 10, 30, 15]
    seen = Counter(key for who in [*TEAM, "dev"] for key in queue(store, who))
    assert list(seen.values()) == [2] * 30
    campaigns.extend(store, "c", 6, lead="lea")
    assert [row.total for row in campaigns.progress(store, "c")] == [5, 12, 36, 19]


def test_a_discarded_campaign_frees_the_name_of_its_own_classes(store):
    start(store, scheme=make_scheme("c", "Disk,Elliptcal"))
    campaigns.discard(store, "c", lead="lea")
    start(store, scheme=(mended := make_scheme("c", "Disk,Elliptical")))
    assert store.scheme("c").names == mended.names
    with pytest.raises(InputError, match="already a scheme"):
        sample = samples.random_sample(store.workspace, 3)
        campaigns.create_campaign(store, "d", sample, lead="lea", scheme=make_scheme("c", "A,B"))


def test_an_extended_sample_is_the_larger_draw_and_keeps_the_queues(store, workspace, command):
    start(store, 30)
    before = queue(store, "ana")
    assert "Added 12 spectra" in command("campaign", "extend", "c", 12)
    assert queue(store, "ana")[:20] == before
    larger = samples.random_sample(workspace, 42)
    assert store.members(store.campaign("c").id).keys() == larger.strata.keys()
    store_tile(workspace, "dark", 7, 1)
    with pytest.raises(InputError, match="have changed"):
        campaigns.extend(store, "c", 1, lead="lea")


def test_a_campaign_can_be_discarded_only_before_its_first_label(either_store):
    store = either_store
    start(store)
    campaigns.discard(store, "c", lead="lea")
    assert store.campaigns() == []
    assert start(store, 3).size == 3
    label_all(store, "ana", "Anomaly", 1)
    with pytest.raises(InputError, match="has labels"):
        campaigns.discard(store, "c", lead="lea")


def test_a_draw_across_many_tiles_is_printed_by_program(command, workspace, tmp_path):
    for tile in range(20):
        store_tile(workspace, "dark", tile, 1)
    command("campaign", "create", "c", "--random", 411)
    assert "3 rows" in command("campaign", "table", "c", tmp_path / "table.tex")
    assert "29 rows" in command("campaign", "table", "c", tmp_path / "table.csv")


def test_results_and_the_table_work_before_any_label(command, tmp_path):
    for name, words in enumerate(
        ["--random 9", "--random 9 --stratify program", "--random-tiles 2"]
    ):
        command("campaign", "create", name, *words.split())
        assert "no verdict yet" in command("campaign", "results", name)
        command("campaign", "table", name, tmp_path / "table.tex")
        command("campaign", "table", name, tmp_path / "table.csv")
        assert pd.read_csv(tmp_path / "table.csv")["FRACTION"].isna().all()
    assert "0/9" in command("campaign", "list")
