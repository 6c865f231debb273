import shutil

import pytest
from typer.testing import CliRunner

from fiberscope.cli import app
from fiberscope.labels.store import LabelStore
from fiberscope.workspace import Workspace
from tests.labels.paper import paper_workspace
from tests.services import Postgres


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.remove()


@pytest.fixture(scope="session")
def _paper(tmp_path_factory):
    return paper_workspace(tmp_path_factory.mktemp("paper"))


@pytest.fixture
def workspace(_paper, tmp_path):
    """The six tiles of the DR2 paper's Table 2, with no labels."""
    return Workspace(shutil.copytree(_paper.path, tmp_path / "workspace"))


@pytest.fixture
def store(workspace):
    return LabelStore(workspace)


@pytest.fixture
def second(_paper, tmp_path):
    """The store of another workspace of the same tiles."""
    return LabelStore(shutil.copytree(_paper.path, tmp_path / "second"))


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/labels.sqlite"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def either_store(workspace, url):
    """A store on SQLite, and then one on PostgreSQL."""
    store = LabelStore(workspace, url)
    yield store
    store.close()


@pytest.fixture
def command(workspace):
    """Runs a fiberscope command on the workspace, and gives what it printed."""

    def run(*words, status=0, typed=None):
        words = [*map(str, words), "-w", str(workspace.path)]
        result = CliRunner().invoke(app, words, input=typed, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run
