"""The label database: its tables, and transactions on SQLite or PostgreSQL."""

import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from fiberscope.errors import InputError
from fiberscope.migrations.labels import LABELS

FILE_NAME = "labels.sqlite"
WAIT_SECONDS = 10
_WRITE_LOCK = int.from_bytes(b"fibersco")  # any number that other programs are unlikely to use

_schema = sa.MetaData()


def _table(name: str, *columns: Any) -> sa.Table:
    return sa.Table(f"fiberscope_{name}", _schema, *columns)


def _column(name: str, kind: Any = sa.Text, index: bool = False) -> sa.Column:
    return sa.Column(name, kind, nullable=False, index=index)


def _deed() -> list[sa.Column]:
    """Events and labels take their ids from one sequence."""
    number = sa.Column("id", sa.Integer, primary_key=True, autoincrement=False)
    return [number, *map(_column, ("time", "inspector", "campaign", "action"))]


versions = _table("format", sa.Column("version", sa.Integer, primary_key=True, autoincrement=False))

# All that is not a label. Rows are only ever added, and `ledger.py` gives each action its meaning.
events = _table(
    "events",
    *_deed(),
    _column("details", sa.JSON),
    sa.Column("spectra", sa.LargeBinary),  # a campaign's sample or a bulk tag's, as Parquet
)

# Every label and ruling that was ever saved. Only the last three columns change.
labels = _table(
    "labels",
    *_deed(),
    _column("person", index=True),  # the inspector, in the letter case in which names are compared
    *map(_column, ("scheme", "production", "batch")),
    _column("targetid", sa.BigInteger, index=True),
    _column("slot", sa.BigInteger),
    sa.Column("verdict", sa.Text),
    *map(_column, ("tags", "comment")),
    sa.Column("z", sa.Double),
    sa.Column("spectype", sa.Text),
    sa.Column("quality", sa.Integer),
    _column("imported", sa.Boolean),
    _column("outside", sa.Boolean),
    _column("group", sa.Integer),
    _column("undone", sa.Boolean),
    _column("stands", sa.Boolean),  # see `standing.py`
    _column("changed", sa.Integer, index=True),  # the last id when either of those was set
)

# The labels that stood at some time, as Parquet. It only saves time, and may be emptied.
snapshot = _table("snapshot", _column("version", sa.Integer), _column("labels", sa.LargeBinary))

_lasts = sa.union_all(*(sa.select(sa.func.max(t.c.id).label("id")) for t in (events, labels)))
LAST_ID = sa.select(sa.func.coalesce(sa.func.max(_lasts.subquery().c.id), 0))

# The workspaces whose labels these are: see `ownership.py`.
workspaces = _table(
    "workspaces",
    sa.Column("id", sa.Text, primary_key=True),
    _column("path"),
)

users = _table(
    "users",
    sa.Column("name", sa.Text, primary_key=True),
    _column("password_hash"),
)

sign_ins = _table(
    "sign_ins",
    sa.Column("secret_hash", sa.Text, primary_key=True),
    _column("name"),
    _column("expires", sa.BigInteger),
)


class StoreError(InputError):
    """The database did not answer."""


def timestamp(time: datetime | None = None) -> str:
    """A time, by default the present, in the stored form, which sorts as text."""
    time = (time or datetime.now(UTC)).astimezone(UTC)
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def insert_rows(connection: sa.Connection, table: sa.Table, rows: list[tuple]) -> None:
    """Plain values for every column, straight to the driver: SQLAlchemy would triple the time."""
    mark = "?" if connection.dialect.paramstyle == "qmark" else "%s"
    names = ", ".join(f'"{column.name}"' for column in table.c)
    marks = ", ".join([mark] * len(table.c))
    connection.exec_driver_sql(f"INSERT INTO {table.name} ({names}) VALUES ({marks})", rows)


def local_url(folder: Path) -> sa.URL:
    """The database in a workspace's own folder."""
    return sa.URL.create("sqlite", database=str(folder.resolve() / FILE_NAME))


def database_url(folder: Path, url: str | None = None) -> sa.URL:
    """Where labels live: `url`, else DATABASE_URL, else a file in the workspace's folder."""
    url = url or os.environ.get("DATABASE_URL")
    if not url:
        return local_url(folder)
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        parsed = sa.URL.create("unknown")
    if parsed.get_backend_name() in ("postgres", "postgresql"):
        return parsed.set(drivername="postgresql+psycopg")
    if parsed.drivername == "sqlite" and Path(parsed.database or "").is_absolute():
        return parsed
    raise InputError(
        "DATABASE_URL must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:////ABSOLUTE/PATH; "
        "unset it to keep labels in the workspace"
    )


def _create_file(path: Path) -> None:
    """Private, as it holds blind labels and password hashes. SQLite would let everyone read it."""
    try:
        if not path.exists():
            path.touch(0o600)
    except OSError as error:
        raise StoreError(
            f"Cannot create {path} ({error.strerror}): to keep labels elsewhere, "
            "set DATABASE_URL=sqlite:////PATH/labels.sqlite"
        ) from error
    if not os.access(path, os.R_OK):
        raise StoreError(f"{path} is private: its owner can share it with `chmod g+rw`")


class Database:
    """An open label database, created if new and upgraded if old. Safe to share between threads."""

    def __init__(self, url: sa.URL) -> None:
        self.url = url
        self.is_sqlite = url.drivername == "sqlite"
        self.name = str(url.database) if self.is_sqlite else f"{url.database} on {url.host}"
        options: dict[str, Any]
        if self.is_sqlite:
            options = {"timeout": WAIT_SECONDS}
            _create_file(Path(self.name))
        else:
            options = {"connect_timeout": 5, "tcp_user_timeout": WAIT_SECONDS * 1000}
            options["prepare_threshold"] = None  # or a plan made for ten labels serves 100,000
        self._engine = sa.create_engine(
            url, connect_args=options, pool_pre_ping=not self.is_sqlite, hide_parameters=True
        )
        # SQLite's waiters poll, and so can starve; threads of one process queue here instead.
        self._writing = threading.Lock()
        self._copy: tempfile.TemporaryDirectory | None = None
        with self.read() as connection:
            found = _version(connection)
        LABELS.check(found, f"The label database {self.name}")
        if found < LABELS.version:
            self._upgrade(found)

    def _upgrade(self, found: int) -> None:
        """In one transaction, so a kill leaves the old version whole."""
        path, copy = Path(self.name), None
        if found and self.is_sqlite and not all(os.access(p, os.W_OK) for p in (path, path.parent)):
            copy = tempfile.TemporaryDirectory()  # an archive is read from an upgraded copy
            self._engine.dispose()
            self._engine = sa.create_engine(local_url(Path(copy.name)))
            shutil.copyfile(path, Path(copy.name, FILE_NAME))
        with self.write() as connection:
            if found := _version(connection):  # another process may have come first
                LABELS.upgrade(connection, found, f"The label database {self.name}")
                connection.execute(versions.delete())
            else:
                _schema.create_all(connection)
            connection.execute(versions.insert().values(version=LABELS.version))
        self._copy = copy

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except sa.exc.DBAPIError as error:
            cause = str(error.orig).strip().partition("\n")[0]
            raise StoreError(f"The label database {self.name} is not available: {cause}") from error

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """A transaction that is on disk when the block ends.

        Writers take turns, so events become visible in the order of their ids and a reader
        need only ask for those after the last it saw.
        """
        if self._copy:
            raise StoreError(f"The label database {self.name} is read-only")
        with self._writing, self.read() as connection:
            if self.is_sqlite:
                # The rollback journal, SQLite's default, works on network disks; WAL does not.
                connection.exec_driver_sql("PRAGMA synchronous = EXTRA")
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{WAIT_SECONDS}s'")
                connection.exec_driver_sql("SET LOCAL jit = off")  # it takes longer than the query
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_WRITE_LOCK})")
            yield connection
            connection.commit()

    def is_empty(self) -> bool:
        """Whether it has no label, campaign or account."""
        with self.read() as connection:
            return not (connection.scalar(LAST_ID) or connection.execute(users.select()).first())

    def copy_from(self, source: sa.Connection) -> None:
        """Take in all of another database, or nothing."""
        with self.write() as connection:
            connection.execute(workspaces.delete())
            for table in (events, labels, snapshot, workspaces, users, sign_ins):
                for rows in source.execute(table.select()).mappings().partitions(10_000):
                    connection.execute(table.insert(), [dict(row) for row in rows])

    def close(self) -> None:
        self._engine.dispose()
        if self._copy:
            self._copy.cleanup()


def _version(connection: sa.Connection) -> int:
    """0 for a new database."""
    if not sa.inspect(connection).has_table(versions.name):
        return 0
    return connection.execute(sa.select(sa.func.max(versions.c.version))).scalar_one()
