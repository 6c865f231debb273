import json
import math
from collections import defaultdict
from statistics import multimode

import krippendorff
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from fiberscope.campaigns import samples
from fiberscope.campaigns.campaigns import create_campaign, extend
from fiberscope.campaigns.results import campaign_results, parse_catalogue
from fiberscope.errors import InputError
from fiberscope.labels.consensus import Voting
from fiberscope.labels.estimates import Share, Unit, krippendorff_alpha, weighted_share
from fiberscope.labels.frames import entry_frame
from fiberscope.labels.label import Entry, Label, key_frame
from fiberscope.labels.standing import place
from fiberscope.labels.store import LabelStore
from fiberscope.labels.tally import tally
from tests.labels.paper import (
    CATALOGUE,
    TABLE_2,
    TILES,
    VERDICTS,
    label_as_paper,
    observation,
    store_tile,
)


def labelled(store, sample, **options):
    """The results of a campaign in which one inspector gives the paper's verdicts."""
    create_campaign(store, "c", sample, lead="ana")
    label_as_paper(store, sample.strata, campaign="c")
    return campaign_results(store, "c", **options)


def test_the_papers_counts_give_the_papers_figures(store, workspace):
    results = labelled(store, samples.tile_sample(workspace, TILES), catalogue=CATALOGUE)
    counts = results.tally
    assert str(counts.share) == "66.8% (61.8–71.4)"
    assert str(counts.groups["program"]["dark"].share) == "79.7% (69.2–88.0)"
    assert str(counts.groups["program"]["bright"].share) == "63.5% (57.9–68.8)"
    assert str(counts.flagged) == "4.1% (2.4–6.6)"
    table = results.table[["PROGRAM", "TILEID", "N_OUT", "N_ANOMALY", "N_ZWARN"]]
    assert sorted(map(tuple, table.astype({"TILEID": int}).to_numpy())) == sorted(TABLE_2)

    estimate = results.extrapolation
    assert (estimate.total, estimate.average.value) == (654_954, 208_138)
    pooled = estimate.pooled_average  # the paper's 218,000 +32,000 −31,000
    assert pooled == pytest.approx((218_000, 187_000, 250_000), abs=500)
    assert estimate.average.low < pooled.low < pooled.high < estimate.average.high
    assert estimate.share == results.between_tiles["all"]


def test_the_commands_take_the_papers_counts_to_its_table(command, tmp_path):
    typed = tmp_path / "labels.csv"
    typed.write_text(
        "TARGETID,LABEL\n" + "".join(f"{k.targetid},{v}\n" for k, v in VERDICTS.items())
    )
    command("campaign", "create", "r&d_1", "--tiles", ",".join(map(str, TILES)))
    assert "Added 391 labels" in command("import-labels", typed, "--campaign", "R&D_1")
    assert "261/391 = 66.8% (61.8–71.4)" in command("tally")
    counts = json.loads(command("tally", "--json"))
    assert [counts[name] for name in ("n", "anomaly", "fraction")] == [391, 261, 261 / 391]
    assert (counts["low"], counts["high"]) == pytest.approx((0.6184, 0.7141), abs=1e-4)
    assert counts["describes"].startswith("The sample is all candidates of tiles 1406, ")

    results = ("campaign", "results", "r&d_1", "--catalogue", "dark=191,411 bright=463543")
    assert "208,138" in command(*results)
    assert json.loads(command(*results, "--json"))["extrapolation"]["average"]["value"] == 208_138
    command("campaign", "table", "r&d_1", tmp_path / "table.tex")
    latex = (tmp_path / "table.tex").read_text()
    for figure in ("66.8^{+4.6}_{-5.0}", "79.7^{+8.3}_{-10.5}", "63.5^{+5.3}_{-5.6}", r"95\%"):
        assert figure in latex


def test_an_empty_tally_is_valid_json(command):
    counts = json.loads(command("tally", "--json"), parse_constant=pytest.fail)
    assert (counts["n"], counts["fraction"], counts["low"]) == (0, None, None)


def test_a_spectrum_counts_once_and_unsure_stands_apart(store):
    said = ["AAA", "AAS", "AD", "SS", "AS", "DD"]
    for fiber, letters in enumerate(said):
        for who, letter in zip(("ana", "ben", "chen"), letters, strict=False):
            verdict = {"A": "Anomaly", "S": "Average", "D": "Unsure"}[letter]
            store.add(observation(1406, fiber), verdict, inspector=who)
    counts = tally(store)
    assert (counts.anomaly, counts.average, counts.tied, counts.unsure, counts.n) == (3, 1, 1, 1, 4)
    assert "not one random draw" in counts.describes
    assert tally(store, inspector="Chen").n == 2


@settings(max_examples=40)
@given(
    st.lists(st.tuples(*map(st.sampled_from, ([0, 1, 2], "aAb*", "xy", [*"PQR", "Unsure", None]))))
)
def test_the_consensus_is_the_ruling_or_the_commonest_of_each_persons_latest(said):
    entries = [
        Entry(
            observation(1, fiber),
            Label(verdict),
            who,
            campaign,
            "settle" if who == "*" else "label",
        )
        for fiber, who, campaign, verdict in said
    ]
    entries = list({place(entry): entry for entry in entries}.values())
    latest, expected = defaultdict(dict), {}
    for entry in filter(lambda entry: entry.label.verdict, entries):
        latest[entry.observation.targetid][entry.inspector.lower()] = entry.label.verdict
    for targetid, votes in latest.items():
        leading = multimode(v for v in votes.values() if v != "Unsure") or ["Unsure"]
        expected[targetid] = votes.get("*") or ("Tied" if leading[1:] else leading[0])
    table = Voting(entry_frame(entries)).table()
    assert dict(zip(table["TARGETID"], table["VERDICT"], strict=True)) == expected


def test_a_tally_knows_when_every_candidate_of_its_tiles_is_labelled(store):
    label_as_paper(store)
    assert tally(store).describes.startswith("All 391 candidates of 6 batches")
    store.add(observation(1406, 12), "Average", inspector="ana")
    assert "not one random draw" in tally(store).describes


def test_what_one_command_remembers_for_the_next_follows_a_rescan_and_may_be_damaged(store):
    def programs():
        counts = tally(LabelStore(store.workspace.path)).groups["program"]
        return {name: count.n for name, count in counts.items()}

    label_as_paper(store)
    assert programs() == {"bright": 312, "dark": 79}
    remembered = store.workspace.path / "cache/labelled.parquet"
    assert remembered.exists()
    store_tile(store.workspace, "backup", 1406, 10)
    assert programs() == {"backup": 10, "bright": 312, "dark": 69}
    remembered.write_bytes(remembered.read_bytes()[:-50])
    assert programs() == {"backup": 10, "bright": 312, "dark": 69}


def test_a_rescan_reaches_an_open_tally_and_keeps_the_labels(store, workspace):
    store.add(observation(1406, 0), "Anomaly", inspector="ana")
    assert list(tally(store).groups["program"]) == ["dark"]
    store_tile(workspace, "bright", 1406, 3)
    assert list(tally(store).groups["program"]) == ["bright"]
    workspace.result_path(*observation(1406, 0)[:2]).unlink()
    assert tally(store).groups["program"]["unknown"].anomaly == 1


@settings(max_examples=40)
@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=4), min_size=1, max_size=30))
def test_alpha_matches_an_independent_library(ratings):
    ours = krippendorff_alpha(np.array([np.bincount(row, minlength=3) for row in ratings]))
    if len({value for row in ratings if len(row) > 1 for value in row}) < 2:
        assert math.isnan(ours)
    else:
        matrix = np.array([row + [np.nan] * (4 - len(row)) for row in ratings]).T
        assert ours == pytest.approx(krippendorff.alpha(matrix, level_of_measurement="nominal"))


@given(st.integers(0, 40), st.integers(1, 40))
def test_intervals_match_statsmodels_and_weighting_one_stratum_changes_little(k, misses):
    n, theirs = k + misses, proportion_confint(k, k + misses, method="beta")
    assert Share.of(k, n)[3:] == pytest.approx(theirs)
    share = weighted_share([Unit("", 1, 1, i < k) for i in range(n)], {"": 1000})
    assert share[3:] == pytest.approx(theirs, abs=1 / n)


def test_many_equal_tiles_give_the_t_interval_of_their_fractions():
    hits = np.random.default_rng(0).integers(30, 71, 60)
    share = weighted_share([Unit("", 100, 100, k) for k in hits], {"": 10**6})
    theirs = stats.ttest_1samp(hits / 100, 0).confidence_interval()
    assert share[3:] == pytest.approx(tuple(theirs), abs=1e-3)


def test_the_between_tile_interval_covers_the_truth_where_the_pooled_one_does_not():
    rng, tiles = np.random.default_rng(1), {}
    for program, mean in (("dark", 29), ("bright", 90)):
        sizes = 2 + rng.gamma(3.5, mean / 3.5, 5000).astype(int)
        tiles[program] = np.c_[sizes, rng.binomial(sizes, rng.beta(3, 1.7, 5000))]
    total, hits = sum(rows.sum(axis=0) for rows in tiles.values())
    catalogue, covered = {program: rows[:, 0].sum() for program, rows in tiles.items()}, []
    for _ in range(1000):
        units = [Unit(name, n, n, k) for name in tiles for n, k in rng.choice(tiles[name], 3)]
        between = weighted_share(units, catalogue)
        covered.append([s.low <= hits / total <= s.high for s in (between, Share.of(*between[:2]))])
    between, pooled = np.mean(covered, axis=0)
    assert between > 0.92
    assert pooled < 0.5


def test_the_stratified_interval_covers_the_truth():
    rng, sizes, rates = np.random.default_rng(2), {"a": 9000, "b": 900, "c": 100}, (0.9, 0.4, 0.1)
    truth, covered = np.average(rates, weights=list(sizes.values())), 0
    for _ in range(400):
        draws = zip(sizes, (rng.random((20, 3)) < rates).T, strict=True)
        share = weighted_share([Unit(name, 1, 1, hit) for name, row in draws for hit in row], sizes)
        covered += share.low <= truth <= share.high
    assert covered / 400 > 0.95


def test_a_stratified_fraction_is_weighted_by_the_strata(store, workspace):
    results = labelled(store, samples.stratified_sample(workspace, 60, "zwarn"))
    counts, groups = results.tally, results.tally.groups["zwarn"]
    assert (groups["0"].n, groups["≠ 0"].n) == (44, 16)
    assert counts.fraction == pytest.approx((375 * groups["0"].fraction + 16) / 391)
    assert counts.flagged.fraction == pytest.approx(16 / 391)
    assert results.extrapolation.anomaly.value == round(391 * counts.fraction)
    assert results.extrapolation.pooled_anomaly.value == round(391 * counts.anomaly / 60)


def test_the_labels_said_to_be_needed_are_just_enough(store, workspace):
    results = labelled(store, samples.random_sample(workspace, 100), precision=0.06)
    size, fraction = 100 + results.needed.spectra, results.tally.fraction
    widths = [np.ptp(proportion_confint(fraction * n, n, method="beta")) for n in (size - 1, size)]
    assert widths[0] > 0.12 >= widths[1]
    assert "more than are left" in str(campaign_results(store, "c", precision=0.01).needed)
    assert "already" in str(campaign_results(store, "c", precision=0.2).needed)


@pytest.mark.parametrize(
    ("draw", "reason"),
    [
        (lambda w: samples.selection_sample(key_frame(list(VERDICTS)[:50])), "not a random draw"),
        (lambda w: samples.tile_sample(w, [1406, 3473, 25300]), "One bright tile"),
        (lambda w: samples.tile_sample(w, TILES), "all of the candidates"),
    ],
)
def test_no_extrapolation_from_a_sample_that_cannot_bear_it(store, workspace, draw, reason):
    results = labelled(store, draw(workspace))
    assert results.extrapolation is None
    assert reason in results.obstacle


def test_extrapolation_waits_for_the_whole_sample_and_keeps_to_its_catalogue(store, workspace):
    assert labelled(store, samples.random_sample(workspace, 50)).extrapolation.total == 391
    with pytest.raises(InputError, match="no other catalogue"):
        campaign_results(store, "c", catalogue=CATALOGUE)
    extend(store, "c", 5, lead="ana")
    assert "5 of the sample's spectra have no verdict" in campaign_results(store, "c").obstacle


def test_tiles_speak_only_for_their_own_program_and_survey(store, workspace):
    store_tile(workspace, "dark", 80605, 500, survey="sv1")
    estimate = labelled(store, samples.tile_sample(workspace, [1406, 3473])).extrapolation
    assert estimate.total == 79
    assert "leaves out bright" in estimate.basis


@pytest.mark.parametrize("text", ["dark", "dark=1.5e5", "dark=191.411", "191411"])
def test_an_unclear_catalogue_is_refused(text):
    with pytest.raises(InputError, match="Give the catalogue as"):
        parse_catalogue(text)
