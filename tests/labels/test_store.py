import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest.mock import patch

import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st

from fiberscope.errors import InputError
from fiberscope.labels import standing
from fiberscope.labels.database import StoreError, labels, snapshot, versions
from fiberscope.labels.frames import entry_frame
from fiberscope.labels.label import VERDICTS, Entry, Label, key_frame
from fiberscope.labels.standing import SNAPSHOT_AFTER
from fiberscope.labels.store import LabelStore
from fiberscope.labels.tally import tally
from fiberscope.spectra import Observation
from fiberscope.workspace import Workspace
from tests.forked import forks
from tests.labels.paper import observation

ONE, TWO = observation(1406, 0), observation(1406, 1)
HOSTILE = "Robert'); DROP TABLE fiberscope_events;-- <b>%s :x \\ Å😀"


def test_a_label_comes_back_whole_from_another_connection(either_store, workspace, url):
    label = Label("Anomaly", ("BAL", "arm_step"), f"{HOSTILE}\nline two", 2.3456789, "QSO", 3)
    extreme = Observation("", HOSTILE, -(2**63) + 1, 10**14)
    either_store.add(ONE, label, inspector=HOSTILE)
    either_store.add(extreme, "unsure", inspector="ana")
    with closing(LabelStore(workspace, url)) as other:
        assert other.own(HOSTILE) == {ONE: label}
        assert other.own("ANA") == {extreme: Label("Unsure")}
        assert other.labels()["TARGETID"].tolist() == [ONE.targetid, extreme.targetid]


def test_undo_restores_the_earlier_label_and_erases_no_event(either_store):
    store = either_store
    store.add(ONE, "Anomaly", inspector="ana")
    store.add(ONE, "Average", inspector="ana")
    theirs = store.add(TWO, "Anomaly", inspector="ben")
    assert store.undo(inspector="ana", event=theirs) is None
    assert store.undo(inspector="ana").label == Label("Average")
    assert store.own("ana") == {ONE: Label("Anomaly")}
    store.undo(inspector="ana")
    assert store.undo(inspector="ana") is None
    assert [entry.inspector for entry in store.entries()] == ["ben"]
    with store.database.read() as connection:
        assert len(connection.execute(sa.select(labels)).all()) == 3
    assert store.version() == 5


def test_a_bulk_tag_is_kept_but_never_counted(either_store):
    store = either_store
    store.tag(key_frame([ONE, TWO]), "BAL; faint", inspector="ana")
    assert tally(store).inspected == 0
    assert store.own("ana") == {}
    assert (
        store.labels(bulk=True)[["TAGS", "ACTION"]].to_numpy().tolist()
        == [["BAL;faint", "bulk"]] * 2
    )
    assert store.undo(inspector="ana").tags == ("BAL", "faint")
    assert store.labels(bulk=True).empty


@settings(max_examples=10)
@given(
    st.lists(
        st.tuples(st.sampled_from("ab"), st.integers(0, 2), st.sampled_from([*VERDICTS, "", None])),
        max_size=15,
    )
)
def test_any_run_of_labels_and_undos_acts_as_a_stack_for_each_inspector(tmp_path_factory, steps):
    workspace = Workspace(tmp_path_factory.mktemp("stack"), create=True)
    store, stacks = LabelStore(workspace), {"a": [], "b": []}
    with patch.object(standing, "SNAPSHOT_AFTER", 4):
        for who, fiber, verdict in steps:
            if verdict is None:
                store.undo(inspector=who)
                del stacks[who][-1:]
            else:
                store.add(observation(1, fiber), verdict, inspector=who)
                stacks[who].append((observation(1, fiber), Label(verdict)))
            table = store.labels()
            assert table.equals(entry_frame(store.entries()))
    for who, stack in stacks.items():
        assert store.own(who) == {key: label for key, label in dict(stack).items() if label.verdict}
    assert LabelStore(workspace).labels().equals(store.labels())


def test_a_reader_starts_from_the_snapshot_and_takes_in_what_came_after(either_store, url):
    store = either_store
    many = [Entry(observation(1, n), Label("Anomaly"), "ana") for n in range(SNAPSHOT_AFTER)]
    store.add_entries(many)
    store.undo(inspector="ana")
    store.add(many[0].observation, Label("Average", z=1 / 3), inspector="ANA")
    with closing(LabelStore(store.workspace, url)) as other, other.database.read() as connection:
        assert connection.scalar(sa.select(snapshot.c.version)) == SNAPSHOT_AFTER
        table = other.labels()
    assert table["LABEL"].tolist() == ["Anomaly"] * (SNAPSHOT_AFTER - 2) + ["Average"]
    assert table.equals(entry_frame(store.entries()))


@pytest.mark.parametrize(
    ("label", "message"),
    [
        (Label("Bad"), "none of Anomaly, Average, Unsure"),
        (Label(comment="x" * 10_001), "limit is 10,000"),
        (Label(tags=tuple(map(str, range(51)))), "limit is 50"),
        (Label(tags=("x" * 101,)), "limit is 100"),
        (Label(z=float("nan")), "corrected redshift"),
        (Label(quality=5), "quality grade"),
    ],
)
def test_a_label_past_a_limit_is_refused(store, label, message):
    with pytest.raises(InputError, match=message):
        store.add(ONE, label, inspector="ana")
    assert store.version() == 0


def test_characters_that_a_database_cannot_hold_do_not_cost_the_label(either_store):
    either_store.add(ONE, Label("Anomaly", comment="a\0b\ud800c"), inspector="an\0a")
    assert either_store.own("an a") == {ONE: Label("Anomaly", comment="abc")}


def expected_of(writer):
    return {
        observation(1, n): Label(VERDICTS[(writer + n) % 3], (), str(writer)) for n in range(15)
    }


def write_as(path, url, writers, barrier):
    barrier.wait()  # so that they also race to create the tables
    store = LabelStore(Workspace(path), url)

    def write(writer):
        for key, label in expected_of(writer).items():
            store.add(key, label, inspector=f"inspector {writer}")
            assert store.own(f"inspector {writer}")[key] == label

    with ThreadPoolExecutor(len(writers)) as pool:
        list(pool.map(write, writers))


def test_twenty_inspectors_in_four_processes_lose_and_double_nothing(workspace, url):
    context = forks()
    barrier = context.Barrier(4)
    processes = [
        context.Process(target=write_as, args=(workspace.path, url, range(n, 20, 4), barrier))
        for n in range(4)
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * 4
    with closing(LabelStore(workspace, url)) as store:
        assert store.version() == len(store.entries()) == 300
        assert all(store.own(f"inspector {n}") == expected_of(n) for n in range(20))


def test_a_crashed_database_confirms_nothing_and_the_store_recovers(workspace, postgres):
    url = postgres.new_database()
    with closing(LabelStore(workspace, url)) as store:
        store.add(ONE, "Anomaly", inspector="ana")
        postgres.crash()
        with pytest.raises(StoreError, match="not available") as failure:
            store.add(TWO, "Average", inspector="ana")
        assert sa.make_url(url).password not in str(failure.value)
        postgres.start()
        assert store.own("ana") == {ONE: Label("Anomaly")}
        store.add(TWO, "Average", inspector="ana")
        assert len(store.own("ana")) == 2


def test_a_deleted_sqlite_file_confirms_nothing(store, workspace):
    store.add(ONE, "Anomaly", inspector="ana")
    (workspace.path / "labels.sqlite").unlink()
    with pytest.raises(StoreError):
        store.add(TWO, "Anomaly", inspector="ana")


def test_sqlite_uses_no_shared_memory_and_syncs(store):
    with store.database.write() as connection:
        assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "delete"
        assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == 3


def test_the_database_is_created_private_and_stays_as_its_owner_shares_it(workspace):
    before, path = os.umask(0), workspace.path / "labels.sqlite"
    try:
        LabelStore(workspace).add(ONE, "Anomaly", inspector="ana")
    finally:
        os.umask(before)
    assert path.stat().st_mode & 0o777 == 0o600
    path.chmod(0o660)
    LabelStore(workspace).add(TWO, "Anomaly", inspector="ana")
    assert path.stat().st_mode & 0o777 == 0o660


def test_a_newer_format_is_refused(either_store, workspace, url):
    with either_store.database.write() as connection:
        connection.execute(versions.update().values(version=99))
    with pytest.raises(InputError, match=r"has format 99.*upgrade fiberscope"):
        LabelStore(workspace, url)


@pytest.mark.parametrize(
    "url", ["mysql://a:secret@127.0.0.1/x", "sqlite://", "sqlite:///x", "secret"]
)
def test_a_database_that_would_not_last_or_work_is_refused(workspace, url):
    with pytest.raises(InputError, match="DATABASE_URL must be") as failure:
        LabelStore(workspace, url)
    assert "secret" not in str(failure.value)
