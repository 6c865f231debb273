"""A workspace knows its own label database."""

import shutil
from contextlib import closing

import pytest

from fiberscope.errors import InputError
from fiberscope.labels.accounts import Accounts
from fiberscope.labels.label import key_frame
from fiberscope.labels.store import LabelStore
from fiberscope.workspace import Workspace
from tests.labels.paper import observation, paper_workspace, store_tile

ONE, TWO = observation(1406, 0), observation(1406, 1)


def label(workspace, url=None):
    with closing(LabelStore(workspace, url)) as store:
        store.add(ONE, "Anomaly", inspector="ana")


def count(workspace, url=None):
    with closing(LabelStore(workspace, url)) as store:
        return len(store.entries())


def test_labels_kept_elsewhere_are_neither_missed_nor_lent(workspace, second, url, tmp_path):
    assert count(workspace) == 0  # looking commits it to nothing
    label(workspace, url)
    for wrong in (None, f"sqlite:///{tmp_path}/wrong.sqlite"):
        with pytest.raises(InputError, match="keeps its labels in"):
            count(workspace, wrong)
    with pytest.raises(InputError, match=f"labels of the workspace {workspace.path}"):
        count(second.workspace, url)
    assert count(workspace, url) == 1
    assert "tester" not in (workspace.path / "store.json").read_text()


def test_labels_kept_in_the_workspace_are_neither_missed_nor_lent(workspace, second, tmp_path):
    label(workspace)
    with pytest.raises(InputError, match=r"keeps its labels in labels\.sqlite"):
        count(workspace, f"sqlite:///{tmp_path}/new.sqlite")
    own = f"sqlite:///{workspace.path}/labels.sqlite"
    with pytest.raises(InputError, match="labels of the workspace"):
        count(second.workspace, own)
    assert count(workspace, own) == count(shutil.copytree(workspace.path, tmp_path / "copy")) == 1


def test_a_workspace_that_is_moved_or_rebuilt_on_a_wiped_disk_keeps_its_labels(workspace, tmp_path):
    url = f"sqlite:///{tmp_path}/kept.sqlite"
    label(workspace, url)
    assert count(shutil.move(workspace.path, tmp_path / "moved"), url) == 1
    assert count(paper_workspace(workspace.path), url) == 1

    shutil.rmtree(workspace.path)
    store_tile(Workspace(workspace.path, create=True), "dark", 7, 3)
    with pytest.raises(InputError, match="another workspace"):
        count(workspace, url)


def test_a_move_takes_everything_and_closes_the_old_database(store, url, command, monkeypatch):
    store.add(ONE, "Anomaly", inspector="ana")
    store.tag(key_frame([ONE, TWO]), "faint", inspector="ana")
    Accounts(store.database).add("ana", "correct horse")
    before = store.labels(bulk=True)
    command("store", "move", url)
    with pytest.raises(InputError, match="have moved"):
        store.add(TWO, "Average", inspector="ana")

    monkeypatch.setenv("DATABASE_URL", url)
    with closing(LabelStore(store.workspace)) as moved:
        assert moved.labels(bulk=True).equals(before)
        assert Accounts(moved.database).names() == ["ana"]
        moved.add(TWO, "Average", inspector="ana")
    with pytest.raises(InputError, match="in use"):
        command("store", "move", "workspace")
    (store.workspace.path / "labels.sqlite").unlink()
    command("store", "move", "workspace")
    monkeypatch.delenv("DATABASE_URL")
    assert count(store.workspace) == 2


def test_a_database_can_be_adopted(workspace, second, tmp_path, command, monkeypatch):
    url = f"sqlite:///{tmp_path}/theirs.sqlite"
    label(second.workspace, url)
    monkeypatch.setenv("DATABASE_URL", url)
    command("store", "adopt")
    assert count(workspace) == count(second.workspace) == 1
