import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from autotune.records import StudyResults
from autotune.store import rows, schema
from autotune.store.errors import StoreError
from autotune.store.reader import Reader
from autotune.store.writer import Store
from tests.autotune.store.examples import attempt, day, fill, parameters, run_trial, sample, study, trial, winner
from workloads.errors import BadInput


def test_what_is_stored_comes_back(db, monkeypatch):
    monkeypatch.setattr(schema, "PIECE_BYTES", 100)
    owner, samples = study(), [sample(0, 5), sample(None, 5, stream="finals")]
    won, tried = winner(owner, 5), attempt(owner)
    with Store(db) as store:
        store.add_study(owner)
        assert store.prepared(owner.id) is None
        store.save_prepared(owner.id, bytes(range(256)))
        assert store.start_trial(owner.id, parameters(5), "random", day(2)) == 0
        assert [t.state for t in store.trials(owner.id)] == ["running"]
        store.finish_trial(owner.id, trial(0, 5), samples[:1])
        store.add_samples(owner.id, samples[1:])
        store.add_winner(won)
        store.save_attempt(tried)
        store.save_attempt(tried := replace(tried, state="passed"))
    with Reader(db) as reader:
        assert reader.results(owner.id) == StudyResults(owner, [trial(0, 5)], [won], [tried])
        assert reader.samples(owner.id) == samples
        assert reader.samples(owner.id, "finals") == samples[1:]
        assert reader.prepared(owner.id) == bytes(range(256))
        assert (reader.winners("gross"), reader.attempts("gross")) == ([won], [tried])
        assert (reader.winners("other"), reader.attempts("other"), reader.studies("other")) == ([], [], [])


def test_any_text_and_any_number_is_kept(db):
    name = "é'); DROP TABLE trials; -- %s \0 \udcff 🙂" + "x" * 600
    owner = fill(db, name)
    metrics = {"shots_per_second": math.inf, name: np.float32(0.5), "count": np.int64(2**62), "ratio": math.nan}
    with Store(db) as store:
        run_trial(store, owner, 3, parameters={name: name, "batch_size": 2**80}, metrics=metrics, error=name)
        assert store.named(name) == [owner]
        kept = store.trials(owner.id)[-1]
    assert (kept.parameters, kept.error) == ({name: name, "batch_size": 2**80}, name)
    assert math.isnan(kept.metrics.pop("ratio"))
    assert kept.metrics == {"shots_per_second": math.inf, name: 0.5, "count": 2**62}


def test_a_trial_and_its_samples_are_stored_together_or_not_at_all(db):
    owner = fill(db)
    with Store(db) as store:
        number = store.start_trial(owner.id, parameters(3), "random", day(2))
        with pytest.raises(StoreError):
            store.finish_trial(owner.id, trial(number, 3), [sample(number, 3)] * 2)
        assert store.trials(owner.id)[-1].state == "running"
        assert len(store.samples(owner.id)) == 3


def test_threads_share_a_store(db):
    owner = study()
    with Store(db) as store, store.claim("gross", "gross"), ThreadPoolExecutor(4) as pool:
        store.add_study(owner)
        numbers = list(pool.map(lambda x: run_trial(store, owner, x), range(20)))
        assert sorted(numbers) == list(range(20))
        assert store.trials(owner.id) == [
            trial(number, x) for number, x in sorted(zip(numbers, range(20), strict=True))
        ]


def test_a_study_is_found_by_its_name_or_its_file(tmp_path):
    old, new = fill(tmp_path / "r.db", "gross.v2", created=day(5)), fill(tmp_path / "r.db", "gross.v2", created=day(6))
    with Reader(tmp_path / "r.db") as reader:
        assert reader.named("gross.v2") == reader.named(tmp_path / "gross.v2.toml") == [old, new]
        with pytest.raises(BadInput, match=r"did you mean 'gross\.v2'"):
            reader.named("gros.v2")


def test_memory_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    owner = study()
    with Store(":memory:") as store, store.claim("gross", "gross"):
        store.add_study(owner)
        run_trial(store, owner, 0)
        assert store.trials(owner.id) == [trial(0, 0)]
    assert not list(tmp_path.iterdir())


def test_a_trial_takes_sqlite_no_more_steps_in_a_long_study_than_in_a_short_one():
    def steps_of_a_trial():
        steps = []
        sqlite.set_progress_handler(lambda: steps.append(1), 1)
        run_trial(store, owner, 1)
        sqlite.set_progress_handler(None, 1)
        return len(steps)

    def grow(count):
        with store.database.writing() as connection:
            first = rows.next_number(connection, owner.id)
            rows.add_trials(connection, owner, {str(n): trial(n, n) for n in range(first, count)})
            rows.add_samples(connection, owner.id, [sample(n, n) for n in range(first, count)])

    owner = study()
    with Store(":memory:") as store:
        store.add_study(owner)
        with store.database.reading() as connection:
            sqlite = connection.connection.driver_connection
        grow(20)
        early = steps_of_a_trial()
        grow(2000)
        assert 0 < steps_of_a_trial() <= early * 1.05
