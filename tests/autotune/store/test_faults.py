import logging
import os
import pwd
import random
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
import traceback
from contextlib import closing, contextmanager
from pathlib import Path

import optuna
import pytest

from autotune.store import database, schema
from autotune.store.errors import StoreError
from autotune.store.reader import Reader
from autotune.store.writer import Store
from autotune.winners.lookup import best
from tests.autotune.store.examples import H100, ROOT, contents, day, fill, parameters, python, run_trial, study, trial
from tests.postgres import PASSWORD
from workloads.errors import BadInput

UNTIL_IT_FAILS = """
from autotune.store.errors import StoreError
done = 0
try:
    with Store(sys.argv[1]) as store, store.claim("gross", "gross"):
        store.add_study(owner := study())
        while run_trial(store, owner, done, output="x" * 20_000) < 1000:
            done += 1
except StoreError as error:
    print(done, error)
"""


def sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def assert_resumes_after(db, done):
    with Store(db) as store, store.claim("gross", "gross"):
        (owner,) = store.studies()
        kept = store.trials(owner.id)
        assert [t.parameters for t in kept if t.state == "complete"] == [parameters(x) for x in range(done)]
        assert len(store.samples(owner.id)) == done > 0
        assert run_trial(store, owner, done) == len(kept)
    assert sql(db, "PRAGMA integrity_check") == [("ok",)]


@contextmanager
def as_an_ordinary_user():
    """File permissions do not bind root."""
    before = os.geteuid()
    os.seteuid(before or pwd.getpwnam("nobody").pw_uid)
    try:
        yield
    finally:
        os.seteuid(before)


def test_a_full_disk_stops_the_study_and_keeps_its_trials(tmp_path):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("a small disk needs a mount namespace, which this user cannot make")
    (tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=512k small "$1/disk" && "$2" -c "$3" "$1/disk/r.db" && cp "$1"/disk/* "$1"'
    code = f"from tests.autotune.store.examples import *{UNTIL_IT_FAILS}"
    command = ["unshare", "-rm", "sh", "-c", script, "sh", tmp_path, sys.executable, code]
    done, message = subprocess.check_output(command, cwd=ROOT, text=True).split(" ", 1)
    assert "r.db is full; finished trials are kept" in message
    assert_resumes_after(tmp_path / "r.db", int(done))


def test_a_spent_quota_stops_the_study_and_keeps_its_trials(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2**19, 2**19))"
    with python(limit + UNTIL_IT_FAILS, tmp_path / "r.db") as process:
        done, message = process.communicate()[0].split(" ", 1)
    assert "quota may be full; finished trials are kept" in message
    assert_resumes_after(tmp_path / "r.db", int(done))


@pytest.mark.parametrize(("file_mode", "folder_mode"), [(0o444, 0o777), (0o666, 0o555)])
def test_a_read_only_database_is_read_and_not_written(file_mode, folder_mode):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder, db = Path(name), Path(name, "r.db")
        fill(db)
        before, stored = files(folder), contents(db)
        db.chmod(file_mode)
        folder.chmod(folder_mode)
        with as_an_ordinary_user():
            assert contents(db) == stored
            with pytest.raises(BadInput, match=r"r\.db.* read-only"), Store(db) as store, store.claim("gross", "gross"):
                pass
        assert files(folder) == before


def cut_short(path):
    fill(path)
    os.truncate(path, path.stat().st_size // 2)


def newer(path):
    fill(path)
    sql(path, "UPDATE autotune_format SET version = version + 1")


@pytest.mark.parametrize("opener", [Reader, Store])
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: path.write_text("workload = 'relay'\n" * 100), "not an autotune database"),
        (lambda path: path.write_text("\n"), "not an autotune database"),
        (lambda path: sql(path, "CREATE TABLE photos (id)"), "not an autotune database"),
        (lambda path: optuna.create_study(storage=f"sqlite:///{path}"), "not an autotune database"),
        (newer, f"newer format {schema.FORMAT + 1}.*upgrade"),
        (cut_short, "is damaged"),
    ],
    ids=["text", "one byte", "other tables", "plain Optuna", "newer", "cut short"],
)
def test_a_file_that_is_not_ours_to_use_is_left_as_it_is(tmp_path, opener, make, message):
    make(tmp_path / "r.db")
    before = files(tmp_path)
    with pytest.raises(BadInput, match=message):
        opener(tmp_path / "r.db")
    assert files(tmp_path) == before


def test_reading_creates_nothing(db, tmp_path):
    for _ in range(2):
        with pytest.raises(LookupError, match="run a study first"):
            Reader(db)
    assert not files(tmp_path)


def test_a_folder_or_a_missing_one_is_named(tmp_path):
    with pytest.raises(BadInput, match="is a folder"):
        Store(tmp_path)
    with pytest.raises(BadInput, match=r"the folder of .*r\.db does not exist"):
        Store(tmp_path / "missing" / "r.db")


def test_a_lock_that_never_ends_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "PATIENCE_SECONDS", 0.05)
    owner = fill(tmp_path / "r.db")
    with Store(tmp_path / "r.db") as store:
        with closing(sqlite3.connect(tmp_path / "r.db")) as other:
            other.execute("BEGIN")
            other.execute("SELECT * FROM trials").fetchall()  # lets the write begin, and stops its commit
            with pytest.raises(StoreError, match=r"another program keeps .* locked"):
                run_trial(store, owner, 3)
        assert run_trial(store, owner, 3) == 3


def test_a_kill_with_the_file_half_written_loses_no_finished_trial(tmp_path):
    code = """
from autotune.store import rows
with Store(sys.argv[1]) as store, store.claim("gross", "gross"), store.database.writing() as connection:
    connection.exec_driver_sql("DELETE FROM autotune_trials")
    rows.save_prepared(connection, "any", bytes(2**23))  # more than SQLite holds in memory
    print("inside")
    sys.stdin.readline()
"""
    db = tmp_path / "r.db"
    fill(db)
    stored = contents(db)
    with python(code, db) as process:
        assert process.stdout.readline() == "inside\n"
    wreck = files(tmp_path)
    assert len(wreck["r.db"]) > 2**22
    assert "r.db-journal" in wreck
    assert contents(db) == stored
    assert best("gross", db=db, device=H100) == parameters(2)
    assert files(tmp_path) == wreck
    assert_resumes_after(db, 3)


@pytest.mark.parametrize("kills", [2, pytest.param(30, marks=pytest.mark.long)])
def test_kills_at_random_moments_lose_no_finished_trial(db, kills):
    code = """
with Store(sys.argv[1]) as store, store.claim("gross", "gross"):
    (owner,) = store.studies()
    while True:
        sys.stdout.write(f"{run_trial(store, owner, 1)}\\n")
"""
    owner, finished, chance = fill(db), [0, 1, 2], random.Random(0)
    for _ in range(kills):
        with python(code, db) as process:
            finished.append(int(process.stdout.readline()))
            time.sleep(chance.uniform(0, 0.1))
            process.kill()
            finished += map(int, process.stdout)
    results, samples, _ = contents(db)[owner.id]
    complete = [t.number for t in results.trials if t.state == "complete"]
    assert set(finished) <= set(complete)
    assert [t.number for t in results.trials] == list(range(len(results.trials)))
    assert [s.trial for s in samples] == complete


def test_a_lost_server_is_a_clear_error_and_the_study_resumes(postgres, caplog):
    caplog.set_level(logging.DEBUG)
    db = postgres.new_database()
    owner = fill(db)
    try:
        with pytest.raises(StoreError, match="lost the connection") as lost, Store(db) as store, store.claim("g", "g"):
            number = store.start_trial(owner.id, parameters(3), "random", day(2))
            postgres.stop()
            store.finish_trial(owner.id, trial(number, 3))
        with pytest.raises(BadInput, match="that the server runs") as down:
            Store(db)
    finally:
        postgres.start()
    with Store(db) as store, store.claim("g", "g"):
        assert [t.state for t in store.trials(owner.id)] == [*["complete"] * 3, "running"]
        assert run_trial(store, owner, 4) == 4
        claimed = postgres.execute("SELECT record FROM autotune_claims", db)
    said = [*traceback.format_exception(lost.value), *traceback.format_exception(down.value), caplog.text, claimed]
    assert PASSWORD[:4] not in str(said)


def test_a_connection_cut_inside_a_write_undoes_it_and_one_cut_between_writes_is_made_again(postgres):
    db = postgres.new_database()
    owner = fill(db)
    others = "FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
    cut = f"SELECT pg_terminate_backend(pid, 60000) {others}"
    with Store(db) as store:
        with pytest.raises(StoreError, match="lost the connection"), store.database.writing() as connection:
            connection.execute(schema.trials.delete())
            postgres.execute(cut, db)
        assert run_trial(store, owner, 3) == 3
        postgres.execute(cut, db)
        assert run_trial(store, owner, 4) == 4


def test_a_server_that_is_not_ours_to_use_is_left_as_it_is(postgres):
    foreign, closed = postgres.new_database(), postgres.new_database()
    postgres.execute("CREATE TABLE photos (id integer)", foreign)
    with pytest.raises(BadInput, match="not an autotune database"):
        Store(foreign)
    assert postgres.execute("SELECT tablename FROM pg_tables WHERE schemaname = current_schema", foreign) == [
        ("photos",)
    ]

    fill(closed)
    closed += "%20-cdefault_transaction_read_only%3Don"
    with pytest.raises(BadInput, match="read-only"), Store(closed) as store:
        store.add_study(study("other"))
    assert len(contents(closed)) == 1


def test_a_refused_login_says_why_without_the_password(postgres):
    with pytest.raises(BadInput, match="password authentication failed") as wrong:
        Store(postgres.url("postgres", "hunter2"))
    with pytest.raises(BadInput, match='"missing" does not exist') as missing:
        Store(postgres.url("missing"))
    assert "hunter2" not in str(wrong.value)
    assert PASSWORD[:4] not in str(missing.value)
    assert wrong.value.__context__ is None
