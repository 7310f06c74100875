"""Who may write: one controller a study, and one host a SQLite file.

A claim is a lease: a row that its holder renews with a heartbeat every few seconds and with every write. A holder on
this machine is judged by its process, and any other by whether the row still changes. A holder that was given up for
dead and wakes again finds its row gone, and its write is undone.
"""

import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from sqlalchemy import Connection, bindparam, select

from autotune.store import schema
from autotune.store.database import Database
from autotune.store.encoding import decode, encode
from autotune.store.errors import StoreError
from workloads.contract import fingerprint
from workloads.errors import BadInput

log = logging.getLogger("autotune")

BEAT_SECONDS = 2.0
LAPSE_SECONDS = 15.0  # of silence, after which a holder counts as dead
SKEW_SECONDS = 600.0  # the most that two hosts' clocks are taken to differ

_RENEW = schema.claims.update().where(schema.claims.c.token == bindparam("holder"))
_held_here: set[str] = set()  # tokens; a release can fail, and leave a row that names this living process


@dataclass(frozen=True)
class Holder:
    """The process that holds a claim on the study `key`, which messages call `label`."""

    key: str
    label: str
    host: str
    pid: int
    pid_space: str  # equal where two processes can see each other by pid
    born: float  # tells the process from a later one with its pid
    inode: int | None  # of the SQLite file: a copy holds the claims, but nobody holds the copy


@dataclass(frozen=True)
class _ClaimRow:
    token: str
    beat: float
    holder: Holder


@dataclass(frozen=True)
class StudyClaim:
    """A claim that this process holds."""

    token: str
    label: str

    def renew(self, connection: Connection) -> None:
        """Records a heartbeat. Raises StoreError if the claim has been taken over, which undoes the transaction."""
        if not connection.execute(_RENEW, {"holder": self.token, "beat": time.time()}).rowcount:
            raise StoreError(f"another controller took over {self.label} while this one was silent, so this one stops")


def key_of(name: str, identity: Mapping[str, str]) -> str:
    """Returns the key under which a run claims the study of this name and identity."""
    return fingerprint(name, identity)


@contextmanager
def held(database: Database, key: str, label: str) -> Iterator[StudyClaim]:
    """Holds the claim on `key` for the length of the block. Raises BadInput where a living controller has it."""
    claim, released = StudyClaim(uuid.uuid4().hex, label), threading.Event()
    heartbeat = threading.Thread(target=_send_heartbeats, args=(database, claim, released), name="claim", daemon=True)
    _held_here.add(claim.token)
    try:
        with unrivalled(database, key) as connection:
            row = {"token": claim.token, "beat": time.time(), "record": encode(_this_process(database, key, label))}
            connection.execute(schema.claims.insert(), row)
        heartbeat.start()
        try:
            yield claim
        finally:
            released.set()
            heartbeat.join()
            # A claim that stays behind lapses, and its error must not hide the one that ended the study.
            with suppress(StoreError, BadInput), database.writing() as connection:
                connection.execute(schema.claims.delete().where(schema.claims.c.token == claim.token))
    finally:
        _held_here.discard(claim.token)


@contextmanager
def unrivalled(database: Database, key: str = "") -> Iterator[Connection]:
    """Opens a transaction in which no living controller holds `key`, nor a SQLite file from another host."""
    me = _this_process(database, key, "")
    while True:
        with database.reading() as connection:
            rivals = _rivals(connection, me)
        if living := _first_living(database, rivals, me):
            raise _refusal(living, me, database.location.shown)
        with database.writing(alone=True) as connection:
            if _rivals(connection, me) == rivals:  # else one came or woke meanwhile
                if rivals:
                    connection.execute(schema.claims.delete().where(schema.claims.c.token.in_(r.token for r in rivals)))
                yield connection
                return


def running_keys(database: Database) -> set[str]:
    """Returns the keys that a controller holds now. It waits for nothing, and writes nothing."""
    me = _this_process(database, "", "")
    with database.reading() as connection:
        rows = _rows(connection)
    verdicts = {row: _is_alive(row, me) for row in rows}
    recent = time.time() - 4 * LAPSE_SECONDS  # leaves room for another host's clock to be behind
    return {row.holder.key for row, alive in verdicts.items() if alive or (alive is None and row.beat > recent)}


def _send_heartbeats(database: Database, claim: StudyClaim, released: threading.Event) -> None:
    while not released.wait(BEAT_SECONDS):
        # The controller's next write meets the same fault, if it lasts, and reports it.
        with suppress(StoreError, BadInput), database.writing() as connection:
            claim.renew(connection)


def _this_process(database: Database, key: str, label: str) -> Holder:
    host, path = socket.gethostname(), database.location.path
    try:
        kernel = Path("/proc/sys/kernel/random/boot_id").read_text().strip() + os.readlink("/proc/self/ns/pid")
    except OSError:
        kernel = host
    pid_space = f"{kernel} {os.getuid()}"  # a cluster may hide other users' processes
    inode = path.stat().st_ino if path else None
    return Holder(key, label, host, os.getpid(), pid_space, psutil.Process().create_time(), inode)


def _rows(connection: Connection) -> set[_ClaimRow]:
    stored = connection.execute(select(schema.claims))
    return {_ClaimRow(token, beat, decode(Holder, text)) for token, beat, text in stored}


def _rivals(connection: Connection, me: Holder) -> set[_ClaimRow]:
    rows = _rows(connection)
    one_host_only = connection.dialect.name == "sqlite"
    return {row for row in rows if row.holder.key == me.key or (one_host_only and row.holder.host != me.host)}


def _first_living(database: Database, rivals: set[_ClaimRow], me: Holder) -> Holder | None:
    """Returns a rival that is alive, or None. It waits for a heartbeat from those that cannot be seen from here."""
    doubtful = {}
    for row in rivals:
        alive = _is_alive(row, me)
        if alive:
            return row.holder
        if alive is None:
            doubtful[row.token] = row
    if not doubtful:
        return None
    silence = max(0.0, time.time() - max(row.beat for row in doubtful.values()))
    # However old a beat looks, watch for a few more: the other host's clock may be behind.
    wait_seconds = max(LAPSE_SECONDS - silence, 3 * BEAT_SECONDS)
    hosts = ", ".join(sorted({row.holder.host for row in doubtful.values()}))
    log.info("waiting up to %.0f s to see if a controller on %s still runs", wait_seconds, hosts)
    deadline = time.monotonic() + wait_seconds
    while time.monotonic() < deadline:
        time.sleep(BEAT_SECONDS / 8)
        with database.reading() as connection:
            for row in _rivals(connection, me):
                if row.token in doubtful and row != doubtful[row.token]:
                    return row.holder
    return None


def _is_alive(row: _ClaimRow, me: Holder) -> bool | None:
    """Returns whether the row's holder still runs, or None where only waiting for a heartbeat can tell."""
    holder, silence = row.holder, time.time() - row.beat
    if holder.pid_space != me.pid_space:
        return False if silence > SKEW_SECONDS else None
    if holder.inode != me.inode:
        return False
    if holder.pid == me.pid:
        return row.token in _held_here
    try:
        process = psutil.Process(holder.pid)
        status, born = process.status(), process.create_time()
    except psutil.Error:
        return False
    if status == psutil.STATUS_ZOMBIE:
        return False
    # A different birth is a later process with the same pid, or else a step of the system's clock.
    if abs(born - holder.born) < 2 and (status == psutil.STATUS_STOPPED or silence < LAPSE_SECONDS):
        return True
    return False if silence > SKEW_SECONDS else None


def _refusal(holder: Holder, me: Holder, shown: str) -> BadInput:
    who = f"pid {holder.pid} on {holder.host}"
    if holder.key == me.key:
        return BadInput(f"{holder.label} is already running in {shown} ({who}); wait for that controller, or stop it")
    return BadInput(
        f"{shown} is being written from another host ({who}, for {holder.label}), and SQLite is safe on one host "
        "only; give each host its own --db and merge them afterwards, or use PostgreSQL"
    )
