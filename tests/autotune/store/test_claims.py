import shutil
from contextlib import ExitStack

import pytest

from autotune.store import claims
from autotune.store.errors import StoreError
from autotune.store.merging import merge
from autotune.store.reader import Reader
from autotune.store.writer import Store
from tests.autotune.store.examples import contents, fill, python, run_trial, study
from workloads.errors import BadInput

HOLD = """
from autotune.store import claims
claims.BEAT_SECONDS = 0.05
owner = study()
with Store(sys.argv[1]) as store, store.claim("gross", "the study 'gross'"):
    store.add_study(owner)
    print("held")
    sys.stdin.readline()
    try:
        run_trial(store, owner, 0)
    except Exception as error:
        print(type(error).__name__, error)
"""
ELSEWHERE = """
from autotune.store import claims
here = claims._this_process
claims._this_process = lambda *arguments: replace(here(*arguments), host="node17", pid_space="another kernel")
"""


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(claims, "BEAT_SECONDS", 0.05)
    monkeypatch.setattr(claims, "LAPSE_SECONDS", 0.3)


def test_a_second_controller_is_refused_until_the_first_is_killed(db, monkeypatch):
    with python(HOLD, db) as first:
        assert first.stdout.readline() == "held\n"
        with Store(db) as store:
            refused = pytest.raises(BadInput, match=f"'gross' is already running .*pid {first.pid}")
            with refused, store.claim("gross", "gross"):
                pass
            with store.claim("another study", "another study"):
                pass
            first.kill()
            first.wait()
            monkeypatch.setattr(claims, "LAPSE_SECONDS", 3600)  # a dead process of this host is not waited for
            with store.claim("gross", "gross"):
                assert run_trial(store, store.studies()[0], 0) == 0


def test_a_claim_holds_within_one_process_and_ends_with_its_block(db):
    with Store(db) as first, Store(db) as second:
        with first.claim("gross", "gross"), pytest.raises(BadInput, match="already running"), second.claim("gross", ""):
            pass
        with second.claim("gross", "gross"):
            pass


def test_the_copy_of_a_file_in_use_is_free(tmp_path):
    with Store(tmp_path / "a.db") as first, first.claim("gross", "gross"):
        with first.database.reading():
            shutil.copy(tmp_path / "a.db", tmp_path / "b.db")
        with Store(tmp_path / "b.db") as second, second.claim("gross", "gross"):
            second.add_study(study())
            assert (len(first.studies()), len(second.studies())) == (0, 1)


def test_sqlite_is_closed_to_writers_while_another_host_writes(tmp_path):
    db = tmp_path / "shared.db"
    fill(tmp_path / "other.db")
    with python(ELSEWHERE + HOLD, db) as holder:
        assert holder.stdout.readline() == "held\n"
        with Store(db) as store, pytest.raises(BadInput, match=r"another host .*node17"), store.claim("other", "other"):
            pass
        with pytest.raises(BadInput, match="another host"):
            merge([tmp_path / "other.db"], db)
        assert len(contents(db)) == 1


def test_postgresql_is_open_to_other_hosts_for_other_studies(postgres):
    db = postgres.new_database()
    with python(ELSEWHERE + HOLD, db) as holder:
        assert holder.stdout.readline() == "held\n"
        with Store(db) as store, store.claim("other", "other"):
            with pytest.raises(BadInput, match=r"already running .*node17"), store.claim("gross", "gross"):
                pass
            store.add_study(study("other"))
            assert [each.name for each in store.studies()] == ["gross", "other"]


def test_a_silent_host_loses_its_claim_and_cannot_write_when_it_wakes(db, impatient):
    with python(ELSEWHERE + HOLD.replace("0.05", "3600"), db) as holder:
        assert holder.stdout.readline() == "held\n"
        with Store(db) as store, store.claim("gross", "gross"):
            said, _ = holder.communicate("wake up\n")
            assert said.startswith(f"{StoreError.__name__} another controller took over the study 'gross'")
            assert store.trials(store.studies()[0].id) == []


def test_studies_that_create_a_database_together_share_it(db):
    code = """
print("ready")
sys.stdin.readline()
with Store(sys.argv[1]) as store, store.claim(sys.argv[2], sys.argv[2]):
    store.add_study(owner := study(sys.argv[2]))
    for x in range(10):
        run_trial(store, owner, x)
"""
    with ExitStack() as stack:
        processes = [stack.enter_context(python(code, db, name)) for name in "abc"]
        assert [process.stdout.readline() for process in processes] == ["ready\n"] * 3
        for process in processes:
            process.stdin.close()
        assert [process.wait() for process in processes] == [0] * 3
    with Reader(db) as reader:
        found = {each.name: [(t.number, t.state) for t in reader.trials(each.id)] for each in reader.studies()}
    assert found == {name: [(number, "complete") for number in range(10)] for name in "abc"}
