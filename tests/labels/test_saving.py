"""What a screen relies on: notes saved as they are made, Undo, and what stays hidden."""

import pytest

from fiberscope.campaigns import campaigns, samples
from fiberscope.columns import HIDDEN_COLUMNS
from fiberscope.errors import InputError
from fiberscope.labels.accounts import Accounts
from fiberscope.labels.exports import label_table
from fiberscope.labels.label import Label, key_frame, observations_of
from fiberscope.labels.tally import tally
from tests.labels.paper import observation

ONE, TWO, OTHER = observation(1406, 0), observation(1406, 1), observation(1406, 2)


def start(store, inspectors=("ana", "ben"), **options):
    sample = samples.selection_sample(key_frame([ONE, TWO]))
    campaigns.create_campaign(store, "vi", sample, lead="lea", inspectors=inspectors, **options)


def test_undo_takes_back_one_thing_at_a_time_and_names_it(store):
    def save(*fields):
        return store.save(ONE, Label(*fields), inspector="ana").change

    assert save(None, ("BAL",)) == "the tag BAL"
    assert [save(None, ("BAL",), text) for text in ("o", "odd", "odd")] == [
        *["the comment"] * 2,
        "",
    ]
    assert save("Anomaly", (), "odd", 2.5) == (
        "Anomaly, the corrected redshift and the removal of the tag BAL"
    )
    assert store.undo(inspector="ana").change == "Anomaly"
    assert store.own("ana") == {ONE: Label(None, (), "odd", 2.5)}
    assert [store.undo(inspector="ana").change for _ in range(3)] == [
        "the corrected redshift and the removal of the tag BAL",
        "the comment",
        "the tag BAL",
    ]
    assert store.undo(inspector="ana") is None


def test_a_removed_tag_leaves_no_row(store):
    store.save(ONE, Label(tags=("BAL",)), inspector="ana")
    store.save(ONE, Label(), inspector="ana")
    assert label_table(store).empty
    store.undo(inspector="ana")
    assert label_table(store)["TAGS"].tolist() == ["BAL"]


def test_a_campaigns_verdict_changed_outside_its_queue_changes_in_the_campaign(store):
    start(store)
    store.save(ONE, Label("Anomaly"), inspector="ana", campaign="vi")
    assert store.undo(inspector="ana") is None
    assert store.save(ONE, Label("Average"), inspector="Ana").campaign == "vi"
    assert (tally(store, "vi").average, len(store.entries())) == (1, 1)
    assert store.undo(inspector="ana").change == "Average"
    assert store.own("ana", "vi") == {ONE: Label("Anomaly")}


def test_scores_and_free_labels_are_hidden_from_inspectors_until_unblinding(store):
    start(store, hide_score=True)
    for key in (ONE, OTHER):
        store.add(key, "Anomaly", inspector="ana")
        store.add(key, "Average", inspector="dora")
    store.tag(key_frame([ONE, OTHER]), "faint", inspector="dora")

    table = label_table(store, seen_by="ana").set_index("TARGETID")
    assert table.loc[[ONE.targetid], "INSPECTOR"].tolist() == ["ana"]
    assert table.filter(HIDDEN_COLUMNS).loc[ONE.targetid].isna().all()
    assert table.loc[OTHER.targetid, "CANDIDATE"].tolist() == [True] * 3
    assert [len(store.bulk_entries(key, seen_by="ana")) for key in (ONE, TWO, OTHER)] == [0, 0, 1]
    people = ["ana", "BEN", "", "lea", "dora", None]
    assert [store.blinding(p).hides(ONE.targetid) for p in people] == [True] * 3 + [False] * 3

    campaigns.unblind(store, "vi", lead="lea")
    assert label_table(store, seen_by="ana").equals(label_table(store))


def test_a_spectrum_that_was_handed_over_takes_no_more_labels_from_the_giver(store):
    start(store, ["ana", "ben", "chen"])
    first, second = observations_of(campaigns.queue(store, "vi", "ana"))
    moved = campaigns.hand_over(store, "vi", "ana", "ben", lead="lea")
    said = campaigns.describe_hand_over(store, "vi", "ana", "ben", moved)
    assert said.startswith("Moved 1 spectrum from ana to ben. ana keeps 1 that ben already has")
    with pytest.raises(InputError, match="no longer in ana's share"):
        store.add(second, "Anomaly", inspector="ana", campaign="vi")
    store.add(first, "Anomaly", inspector="ana", campaign="vi")
    campaigns.hand_over(store, "vi", "ben", "ana", lead="lea")
    store.add(second, "Anomaly", inspector="ana", campaign="vi")
    assert tally(store, "vi").anomaly == 2


def test_a_ruling_can_be_reviewed_and_withdrawn_once_the_inspectors_agree(store):
    start(store)
    store.add(ONE, "Anomaly", inspector="ana", campaign="vi")
    store.add(ONE, "Average", inspector="ben", campaign="vi")
    campaigns.settle(store, "vi", ONE, "Anomaly", lead="lea")
    store.add(ONE, "Average", inspector="ana", campaign="vi")
    assert observations_of(campaigns.conflict_queue(store, "vi", "lea")) == [ONE]
    assert store.undo(inspector="lea", campaign="vi", action="settle").change == "Anomaly"
    assert tally(store, "vi").average == 1


def test_where_there_are_accounts_a_mistyped_name_is_refused(store):
    for name in ("lea", "ana"):
        Accounts(store.database).add(name, "correct horse")
    with pytest.raises(InputError, match="no account 'anna': did you mean ana"):
        start(store, ["anna"])
    start(store, ["ANA"])
    with pytest.raises(InputError, match="no account 'ben'"):
        campaigns.hand_over(store, "vi", "ana", "ben", lead="lea")
