"""One connection to a database, used one transaction at a time."""

import os
import shutil
import sqlite3
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Connection, Engine, StaticPool, create_engine, event, select
from sqlalchemy.engine.interfaces import DBAPIConnection
from sqlalchemy.exc import ArgumentError, DBAPIError

from autotune.store import faults, schema
from autotune.store.errors import NotFound
from autotune.store.location import DbLocation
from workloads.errors import BadInput, require_extra, suggest

PATIENCE_SECONDS = 120  # for another program's lock
_CREATION_LOCK = int.from_bytes(b"autotune")
_LIBPQ = {
    "client_encoding": "utf8",  # a server set up in the C locale would otherwise answer in bytes
    "connect_timeout": 10,
    # With these, either end notices within half a minute that the other's host has vanished.
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
_SESSION = (
    f"SET lock_timeout = '{PATIENCE_SECONDS}s'; "
    "SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3"
)


class Database:
    """An open database. Opening checks its format and, if `writable`, creates it where there is none.

    A driver's error never gets past it: it becomes BadInput or StoreError.
    """

    def __init__(self, location: DbLocation, *, writable: bool) -> None:
        self.location = location
        self._writable = writable or location.is_memory
        self._lock = threading.RLock()  # claims beat from a thread of their own
        self._recovered: tempfile.TemporaryDirectory[str] | None = None
        self._opening = True
        if location.path is not None:
            _check_file(location, location.path, writable)
        self._engine = _server_engine(location) if location.url else _sqlite_engine(location.path, self._writable)
        try:
            self._check_format()
        except BaseException:
            self.close()
            raise
        self._opening = False

    def close(self) -> None:
        """Closes the connection, and removes any private copy."""
        with self._lock:
            self._engine.dispose()
            if self._recovered is not None:
                self._recovered.cleanup()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Opens a transaction that sees one state of the database."""
        with self._lock, self._translating_errors():
            if self.location.path is not None and not self._writable:
                self._recover(self.location.path)
            with self._engine.begin() as connection:
                if self._engine.name == "sqlite":
                    connection.exec_driver_sql("BEGIN")
                elif self._engine.name == "postgresql":
                    connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
                yield connection

    @contextmanager
    def writing(self, *, alone: bool = False) -> Iterator[Connection]:
        """Opens a transaction that is stored whole or not at all. While one runs `alone`, no other writes."""
        with self._lock, self._translating_errors(), self._engine.begin() as connection:
            if self._engine.name == "sqlite":
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            elif not self._opening:
                connection.execute(select(schema.format_version).with_for_update(read=not alone))
            elif self._engine.name == "postgresql":
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_CREATION_LOCK})")
            yield connection

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            fault = faults.explain(error, self.location, opening=self._opening)
            try:
                raise fault from None
            finally:
                fault.__context__ = None  # the driver's error holds the connection's settings

    def _check_format(self) -> None:
        with self.reading() as connection:
            if schema.exists(connection, self.location):
                return
        if not self._writable:
            raise NotFound(f"{self.location.shown} holds no results; run a study first, or choose another with --db")
        with self.writing(alone=True) as connection:
            if not schema.exists(connection, self.location):
                schema.create(connection)

    def _recover(self, path: Path) -> None:
        """A writer killed inside a transaction leaves a journal to roll back. A reader does that in a private copy."""
        journal = Path(f"{path.resolve()}-journal")
        while self._recovered is None:
            before = _inode_and_time(journal)
            if before is None or not self._needs_rollback():
                return
            folder = tempfile.TemporaryDirectory(prefix="autotune-")
            copy = Path(folder.name, "copy.db")
            try:
                shutil.copyfile(journal, f"{copy}-journal")
                shutil.copyfile(path, copy)
            except OSError as error:
                if _inode_and_time(journal) == before:
                    raise BadInput(
                        f"{self.location.shown} was left in the middle of a write, and cannot be copied to be read "
                        f"({error.strerror}); resume its study, which mends it"
                    ) from None
            if _inode_and_time(journal) != before:  # a writer came back meanwhile
                folder.cleanup()
                continue
            self._engine.dispose()
            self._engine, self._recovered = _sqlite_engine(copy, writable=True), folder

    def _needs_rollback(self) -> bool:
        try:
            with self._engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA schema_version").all()
        except DBAPIError as error:
            if faults.sqlite_code(error) == "READONLY_ROLLBACK":
                return True
            raise
        return False


def _inode_and_time(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


def _check_file(location: DbLocation, path: Path, writable: bool) -> None:
    if os.path.isdir(path):
        raise BadInput(f"{location.shown} is a folder; give the path of a database file")
    if location.is_winners_file:
        raise BadInput(
            f"{location.shown} is not an autotune database, and was left as it is. A winners file serves only "
            "`best`, `check` and tuned=; name the database with --db"
        )
    if os.path.exists(path):
        if not path.is_file() or path.stat().st_size == 1:  # SQLite takes a file of one byte for an empty one
            raise faults.foreign(location)
    elif not os.path.isdir(path.parent):
        raise NotFound(f"the folder of {location.shown} does not exist; create it, or choose another path")
    elif not writable:
        alike = sorted(file.name for file in path.parent.glob("*.json" if path.suffix == ".json" else "*.db"))[:20]
        cure = suggest(path.name, alike) if alike else "run a study first, or name a database with --db"
        raise NotFound(f"{location.shown} does not exist; {cure}")


def _sqlite_engine(path: Path | None, writable: bool) -> Engine:
    """SQLite's default rollback journal stays: WAL needs memory shared by all users, which NFS and Lustre lack."""
    uri = f"{path.as_uri()}?mode={'rwc' if writable else 'ro'}" if path else ":memory:"

    def connect() -> sqlite3.Connection:
        return sqlite3.connect(uri, timeout=PATIENCE_SECONDS, isolation_level=None, check_same_thread=False, uri=True)

    return create_engine("sqlite://", creator=connect, poolclass=StaticPool, hide_parameters=True)


def _server_engine(location: DbLocation) -> Engine:
    url = location.url
    assert url is not None
    if url.drivername == "postgresql+psycopg":
        require_extra("postgres", "psycopg")
        url = url.update_query_dict({key: str(value) for key, value in _LIBPQ.items() if key not in url.query})
    try:
        engine = create_engine(url, pool_size=1, pool_pre_ping=True, hide_parameters=True)
    except ImportError as error:
        fault = f"needs a driver that is not installed ({error}); install it with pip"
    except (ArgumentError, ValueError, TypeError):
        fault = "is no URL that SQLAlchemy knows; use postgresql://USER@HOST/DATABASE, or a path"
    else:
        if engine.name == "postgresql":
            event.listen(engine, "connect", _set_up_session)
        return engine
    raise BadInput(f"{location.shown} {fault}")


def _set_up_session(connection: DBAPIConnection, _: object) -> None:
    connection.cursor().execute(_SESSION)
    connection.commit()
