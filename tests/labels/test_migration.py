"""labels-1.sql is a dump of a database that the first release wrote. Never remake it."""

import os
import signal
import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa

from fiberscope.campaigns import campaigns, samples
from fiberscope.errors import InputError
from fiberscope.labels.accounts import Accounts
from fiberscope.labels.database import StoreError, database_url
from fiberscope.labels.label import Label, key_frame
from fiberscope.labels.store import LabelStore
from fiberscope.labels.tally import tally
from fiberscope.migrations import labels as migration
from fiberscope.workspace import Workspace
from tests.forked import forks
from tests.labels.paper import observation, store_tile
from tests.samples import FORMATS

ONE, TWO = observation(1406, 0), observation(1406, 1)
DUMP = (FORMATS / "labels-1.sql").read_text("utf-8")


def restore(workspace, url=None, more=""):
    url = database_url(workspace.path, url)
    with closing(sa.create_engine(url, poolclass=sa.NullPool).raw_connection()) as connection:
        driver = connection.driver_connection
        (driver.executescript if url.drivername == "sqlite" else driver.execute)(DUMP + more)
        driver.commit()


def assert_whole(store):
    assert store.own("zoë") == {ONE: Label("Anomaly", ("BAL", "DLA"), "Å, “odd”", 2.5, "QSO", 3)}
    assert store.bulk_tags()[["TARGETID", "TAGS"]].to_numpy().tolist() == [[TWO.targetid, "faint"]]
    campaign = store.campaign("first")
    assert (campaign.lead, campaign.blind, campaign.hide_score) == ("lea", False, True)
    assert (campaign.size, campaign.design.sizes) == (6, {"bright": 312, "dark": 79})
    assert campaigns.progress(store, "first") == [("ana", 6, 6), ("ben", 2, 2), ("chen", 0, 4)]
    counts = tally(store, "first")
    assert (counts.anomaly, counts.average, counts.tied) == (4, 1, 1)


def test_format_1_opens_whole_and_goes_on(workspace, url):
    restore(workspace, url)
    with closing(LabelStore(workspace, url)) as store:
        assert_whole(store)
        assert Accounts(store.database).verify("lea", "correct horse") == "lea"
        assert campaigns.extend(store, "first", 2, lead="lea") == 2
        assert store.add(TWO, "Average", inspector="zoë") == 20  # the hand-over goes on too


def test_an_upgraded_database_has_the_tables_of_a_new_one(workspace, tmp_path):
    def layout(store):
        found = sa.MetaData()
        with store.database.read() as connection:
            found.reflect(connection)
        columns = (column for table in found.tables.values() for column in table.c)
        indexes = (index.name for table in found.tables.values() for index in table.indexes)
        return {*indexes, *((str(c), str(c.type), c.nullable, c.primary_key) for c in columns)}

    restore(workspace)
    new = LabelStore(Workspace(tmp_path / "new", create=True))
    assert layout(LabelStore(workspace)) == layout(new)


def test_an_unrelated_workspace_does_not_take_over_a_format_1_store(workspace, url, tmp_path):
    restore(workspace, url)
    other = Workspace(tmp_path / "other", create=True)
    store_tile(other, "dark", 7, 3)
    with pytest.raises(InputError, match="labels of another workspace"):
        LabelStore(other, url)
    with closing(LabelStore(workspace, url)) as store:
        assert_whole(store)


def die_while_upgrading(path):
    migration._add_missing_campaigns = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
    LabelStore(path)


def test_a_kill_during_the_upgrade_leaves_format_1_as_it_was(workspace):
    def dump():
        with closing(sqlite3.connect(workspace.path / "labels.sqlite")) as database:
            return list(database.iterdump())

    restore(workspace)
    before, context = dump(), forks()
    process = context.Process(target=die_while_upgrading, args=[workspace.path])
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    assert dump() == before
    assert_whole(LabelStore(workspace))


def test_a_read_only_archive_opens_unchanged(workspace, monkeypatch):
    restore(workspace)
    before = (workspace.path / "labels.sqlite").read_bytes()
    monkeypatch.setattr(os, "access", lambda path, mode: mode == os.R_OK)  # chmod cannot stop root
    with closing(LabelStore(workspace)) as store:
        assert_whole(store)
        with pytest.raises(StoreError, match="read-only"):
            store.add(TWO, "Average", inspector="zoë")
    assert (workspace.path / "labels.sqlite").read_bytes() == before


def test_a_name_that_an_import_left_stuck_can_be_used_and_created(workspace, url):
    stuck = """INSERT INTO fiberscope_events
        SELECT id + 100, token || 'x', time, inspector, 'stuck', action, production, batch,
            targetid, slot, details
        FROM fiberscope_events WHERE id BETWEEN 7 AND 15;"""
    restore(workspace, url, stuck)
    with closing(LabelStore(workspace, url)) as store:
        counts, found = tally(store, "stuck"), store.campaign("stuck")
        assert (counts.anomaly, counts.average, counts.tied) == (4, 1, 1)
        assert "imported without its design" in counts.describes
        assert (found.lead, found.views) == ("lea", 2)
        with pytest.raises(InputError, match="outside this sample"):
            campaigns.create_campaign(
                store, "stuck", samples.selection_sample(key_frame([ONE])), lead="lea"
            )
        again = samples.stratified_sample(workspace, 6, "program")
        campaigns.create_campaign(store, "Stuck", again, lead="lea")
        assert tally(store, "stuck").share == tally(store, "first").share
