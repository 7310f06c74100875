import shutil
from dataclasses import replace

import optuna
import pytest

from autotune.store.merging import merge
from autotune.store.reader import Reader
from autotune.store.writer import Store
from tests.autotune.store.examples import attempt, contents, day, fill, parameters, python, run_trial, sample, trial
from workloads.errors import BadInput

MI300X = "AMD Instinct MI300X"


def test_a_merge_is_the_union_and_a_second_changes_nothing(db, tmp_path):
    a, b, back = tmp_path / "a.db", tmp_path / "b.db", tmp_path / "back.db"
    owner = fill(a)
    fill(b, device=MI300X)
    with Store(a) as store:
        store.save_prepared(owner.id, b"a path")
        store.save_attempt(attempt(owner))
        store.add_samples(owner.id, [sample(None, 2, stream="finals")])
    sources = a.read_bytes(), b.read_bytes()

    added = merge([a, b, a], db)
    assert added == {
        "studies": 2,
        "trials": 6,
        "samples": 7,
        "winners": 2,
        "preparations": 1,
        "certificate attempts": 1,
    }
    assert not merge([a, b], db)
    merge([db], back)
    assert contents(back) == contents(db) == contents(a) | contents(b)

    merged = back.read_bytes()
    assert not merge([b, back, db, a], back)
    assert (a.read_bytes(), b.read_bytes(), back.read_bytes()) == (*sources, merged)
    seen = optuna.load_study(study_name=f"gross #2 ({MI300X})", storage=f"sqlite:///{back}")
    assert [t.params for t in seen.trials] == [parameters(x) for x in range(3)]


def test_a_source_that_has_grown_is_caught_up_with_and_an_older_one_undoes_nothing(db, tmp_path):
    source, older = tmp_path / "a.db", tmp_path / "older.db"
    owner = fill(source)
    with Store(source) as store:
        number = store.start_trial(owner.id, parameters(3), "random", day(2))
        store.save_attempt(tried := attempt(owner))
        shutil.copy(source, older)
        merge([source], db)
        store.finish_trial(owner.id, trial(number, 3), [sample(number, 3)])
        store.save_attempt(replace(tried, state="passed"))
        run_trial(store, owner, 4)
    assert merge([source], db) == {"trials": 2, "samples": 2, "certificate attempts": 1}
    assert not merge([older], db)
    assert contents(db) == contents(source)


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_a_copy_continued_on_two_machines_loses_nothing(db, tmp_path, order):
    a, b = tmp_path / "a", tmp_path / "b"
    owner = fill(a)
    with Store(a) as store:
        number = store.start_trial(owner.id, parameters(3), "random", day(2))
        shutil.copy(a, b)
        store.finish_trial(owner.id, trial(number, 3), [sample(number, 3)])
        for x in (10, 11):
            run_trial(store, owner, x)
    with Store(b) as store:
        store.finish_trial(owner.id, trial(number, 3, state="failed", cause="interrupted", finished=day(9)))
        for x in (20, 21, 22):
            run_trial(store, owner, x)

    merge([tmp_path / name for name in order], db)
    assert not merge([a, b], db)
    merge([db], a)
    for joined in (db, a):
        results, samples, _ = contents(joined)[owner.id]
        assert [(t.number, t.state) for t in results.trials] == [(number, "complete") for number in range(9)]
        assert sorted(t.metrics["shots_per_second"] - 100 for t in results.trials) == [0, 1, 2, 3, 10, 11, 20, 21, 22]
        assert sorted(s.trial for s in samples) == list(range(9))
        assert all(results.trials[s.trial].parameters == s.parameters for s in samples)
        assert len(results.winners) == 1


def test_the_newest_winner_is_the_last_confirmed_and_not_the_last_merged(tmp_path):
    fill(tmp_path / "new.db", created=day(9))
    fill(tmp_path / "old.db", created=day(5))
    merge([tmp_path / "old.db"], tmp_path / "new.db")
    with Reader(tmp_path / "new.db") as reader:
        assert [winner.created for winner in reader.winners()] == [day(5), day(9)]


def test_a_killed_merge_leaves_the_target_as_it_was(db, tmp_path):
    code = """
from autotune.store import merging, rows
add_winner = rows.add_winner
def pause_at_the_last(connection, winner):
    add_winner(connection, winner)
    if winner.name == "second":
        print("inside")
        sys.stdin.readline()
rows.add_winner = pause_at_the_last
merging.merge(sys.argv[2:], sys.argv[1])
"""
    a, b = tmp_path / "a.db", tmp_path / "b.db"
    with Store(a) as store:
        store.save_prepared(fill(a, "first").id, bytes(2**22))  # more than SQLite holds in memory
    fill(b, "second")
    fill(db)
    before = contents(db)
    with python(code, db, a, b) as process:
        assert process.stdout.readline() == "inside\n"
    assert contents(db) == before
    merge([a, b], db)
    assert contents(db) == before | contents(a) | contents(b)


def test_a_bad_source_is_refused_before_the_target_is_made(tmp_path):
    fill(tmp_path / "a.db")
    with pytest.raises(BadInput, match=r"b\.db does not exist"):
        merge([tmp_path / "a.db", tmp_path / "b.db"], tmp_path / "all.db")
    with pytest.raises(BadInput, match="into itself"):
        merge([tmp_path / "a.db"], f"sqlite:///{tmp_path}/./a.db")
    with pytest.raises(BadInput, match="would keep nothing"):
        merge([tmp_path / "a.db"], ":memory:")
    assert [path.name for path in tmp_path.iterdir()] == ["a.db"]
