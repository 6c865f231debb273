"""Which database is a workspace's own, lest it count another's labels or miss its own.

Each keeps a note of the other from the first label on. The database lists its workspace's folder,
which recognises a workspace that was rebuilt on a wiped disk. A workspace whose labels are not in
its own folder says where they are in `store.json`, which survives a move or a copy.
"""

import json
import os
import secrets
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import sqlalchemy as sa

from fiberscope.errors import InputError
from fiberscope.files import atomic
from fiberscope.labels.database import (
    FILE_NAME,
    LAST_ID,
    Database,
    events,
    labels,
    local_url,
    timestamp,
    workspaces,
)
from fiberscope.labels.frames import SAMPLE_TYPES, unpacked
from fiberscope.workspace import Workspace

NOTE = "store.json"
_LAST_EVENT = sa.select(events.c.action, events.c.details).order_by(events.c.id.desc()).limit(1)
_ADOPT = "`fiberscope store adopt`"


def open_own(workspace: Workspace, url: sa.URL) -> Database:
    """The database at `url`; InputError if the workspace's labels are elsewhere."""
    folder, note = workspace.path, _note(workspace.path)
    local = _is_local(folder, url)
    if local and note:
        raise InputError(
            f"{folder} keeps its labels in {note['database']}: set DATABASE_URL to that. "
            f"To use the workspace's own file instead, run {_ADOPT}"
        )
    with ExitStack() as on_failure:
        database = on_failure.enter_context(closing(Database(url)))
        with database.read() as connection:
            refuse_moved(connection)
        if not (local or _are_paired(folder, database)):
            cause = _mismatch(workspace, database, note)
            if cause and not _are_paired(folder, database):  # another process may just have begun
                raise InputError(cause)
        on_failure.pop_all()
    return database


def claim(workspace: Workspace, database: Database) -> None:
    """Make the workspace and the database each other's."""
    folder, path = workspace.path, str(workspace.path.resolve())
    known = _workspaces(database)
    if path not in known:
        with database.write() as connection:
            known[path] = secrets.token_hex(16)
            connection.execute(workspaces.insert(), {"id": known[path], "path": path})
    note, wanted = _note(folder), {"id": known[path], "database": database.name}
    with suppress(OSError):  # a read-only workspace is known by its path alone
        if _is_local(folder, database.url):
            (folder / NOTE).unlink(missing_ok=True)
        elif note != wanted:
            with atomic(folder / NOTE) as partial:
                partial.write_text(json.dumps(wanted))


def move(workspace: Workspace, old: Database, new: Database) -> None:
    """Copy everything to an empty database, which becomes the workspace's. The old one is kept.

    It is closed to further labels, or a server that is still running would put them there.
    """
    if not new.is_empty():
        raise InputError(f"{new.name} is in use: move it away, or name a new database")
    with old.write() as source:
        new.copy_from(source)
        claim(workspace, new)
        last = source.execute(LAST_ID).scalar_one()
        moved = {"action": "moved", "inspector": "", "campaign": "", "details": {"to": new.name}}
        source.execute(events.insert(), moved | {"id": last + 1, "time": timestamp()})


def refuse_moved(connection: sa.Connection) -> None:
    """Raise if `move` has closed this database."""
    if (last := connection.execute(_LAST_EVENT).first()) and last.action == "moved":
        raise InputError(
            f"These labels have moved to {last.details['to']}: set DATABASE_URL, and restart"
        )


def _are_paired(folder: Path, database: Database) -> bool:
    return _note(folder).get("id") in _workspaces(database).values()


def _mismatch(workspace: Workspace, database: Database, note: dict[str, str]) -> str | None:
    """Why an outside database that the workspace has no note of cannot become its own."""
    folder, known = workspace.path, _workspaces(database)
    # Whoever can only read a workspace may keep labels of their own on it.
    if os.access(folder, os.W_OK) and (own := note.get("database") or _local_labels(folder)):
        return (
            f"{folder} keeps its labels in {own}, but DATABASE_URL names {database.name}. Point it "
            f"back; then `fiberscope store move` takes them along. Or leave them with {_ADOPT}"
        )
    elsewhere = known and str(folder.resolve()) not in known
    being_rebuilt = known and workspace.batches().empty
    if elsewhere or not (being_rebuilt or _may_be_about(workspace, database)):
        whose = f"the workspace {min(known)}" if elsewhere else "another workspace"
        return (
            f"{database.name} holds the labels of {whose}: "
            f"unset DATABASE_URL, or name another database. If they are this one's, run {_ADOPT}"
        )
    return None


def _may_be_about(workspace: Workspace, database: Database) -> bool:
    """False if the database names targets, and the workspace holds none of them."""
    samples = sa.select(events.c.spectra).where(events.c.spectra.is_not(None))
    with database.read() as connection:
        targetids = set(connection.scalars(sa.select(labels.c.targetid)))
        for content in connection.scalars(samples):
            targetids.update(unpacked(content, SAMPLE_TYPES)["TARGETID"].tolist())
    return not targetids or not workspace.find(list(targetids), columns=["TARGETID"]).empty


def _workspaces(database: Database) -> dict[str, str]:
    """Their ids, by path."""
    with database.read() as connection:
        return {row.path: row.id for row in connection.execute(sa.select(workspaces))}


def _is_local(folder: Path, url: sa.URL) -> bool:
    return (
        url.drivername == "sqlite"
        and Path(url.database or "").resolve() == (folder / FILE_NAME).resolve()
    )


def _local_labels(folder: Path) -> str | None:
    """The workspace's own file, if that has labels."""
    if not (folder / FILE_NAME).exists():
        return None
    with closing(Database(local_url(folder))) as database, database.read() as connection:
        return FILE_NAME if connection.scalar(LAST_ID) else None


def _note(folder: Path) -> dict[str, str]:
    try:
        note = json.loads((folder / NOTE).read_text())
        return {"id": note["id"], "database": note["database"]}
    except FileNotFoundError:
        return {}
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{folder / NOTE} is damaged, or is not fiberscope's: move it away"
        ) from None
