"""Which candidate wins a study on a noisy timing, where the true times are known."""

import random

import pytest

import autotune
from autotune.controller.clock import Clock
from autotune.measuring.bench import Bench
from autotune.measuring.failure import OutOfTime
from autotune.store.writer import Store
from tests.autotune.studying import run_here


def winner_of(folder, seed, db=":memory:", fresh=False, search=(), objective=(), **problem):
    search = {"seed": seed, "sampler": "random", "trials": 100, **dict(search)}
    return run_here(folder, "Clockwork", db, fresh, problem=problem, search=search, objective=dict(objective)).winner


@pytest.mark.parametrize("part", [0, 1])
def test_the_best_is_not_lost_to_one_slow_sample(tmp_path, part):
    seconds = [1 + 0.1 * abs(k - 9) for k in range(12)]
    assert {winner_of(tmp_path, seed, seconds=seconds, hiccup=[9, part]).parameters["k"] for seed in range(3)} == {9}


def test_stalls_do_not_let_less_memory_beat_twice_the_speed(tmp_path):
    problem = {"seconds": [8, 2, 1], "memory": [1e9, 1e9, 1.1e9], "stalls": 0.1}
    assert {winner_of(tmp_path, seed, **problem).parameters["k"] for seed in range(14)} == {2}


def test_under_a_noisy_bound_the_winner_is_truly_inside_and_near_it(tmp_path):
    batches = [16, *range(130, 200, 2)]
    problem = {"seconds": [1 / batch for batch in batches], "latencies": [batch / 17 for batch in batches]}
    for seed in range(4):
        winner = winner_of(tmp_path, seed, objective={"require": "latency < 10"}, **problem)
        assert 140 <= batches[winner.parameters["k"]] <= 170


@pytest.mark.parametrize(("seconds", "edge"), [([3, 2, 1], "k=2 is at the upper edge"), ([3, 1, 2], None)])
def test_a_winner_at_the_edge_of_its_range_says_so(tmp_path, seconds, edge):
    said = [sentence for sentence in winner_of(tmp_path, 0, seconds=seconds).verdict if "edge" in sentence]
    assert [sentence[: len(edge or "")] for sentence in said] == ([edge] if edge else [])


def test_an_edge_that_ties_with_a_value_inside_the_range_gets_no_remark(tmp_path):
    winner = winner_of(tmp_path, 0, seconds=[3, 1, 1], memory=[1e9, 2e9, 1e9])
    assert winner.parameters["k"] == 2
    assert "It ties with k=1." in winner.verdict
    assert not any("edge" in sentence for sentence in winner.verdict)


@pytest.mark.parametrize("time_ends_in", ["search", "finals"])
def test_with_no_time_to_compare_the_reigning_winner_stays(tmp_path, monkeypatch, caplog, time_ends_in):
    db, sample = tmp_path / "autotune.db", Bench.sample
    first = winner_of(tmp_path, 0, db, seconds=[50, 1])

    def until_the_end(bench, config, stream, part, *rest):
        if stream.startswith(time_ends_in) and (stream == "search" or part > 0):
            raise OutOfTime
        return sample(bench, config, stream, part, *rest)

    monkeypatch.setattr(Bench, "sample", until_the_end)
    assert winner_of(tmp_path, 0, db, True, {"trials": 1}, seconds=[50, 1]).id == first.id
    assert autotune.best("toy", db=db) == {"k": 1} and "so it stays" in caplog.text


def test_the_reigning_winner_keeps_its_place_in_finals_that_are_short_of_time(tmp_path, monkeypatch):
    db = tmp_path / "autotune.db"
    winner_of(tmp_path, 0, db, seconds=[50, 1])
    monkeypatch.setattr(Clock, "finals_end", lambda *_: 0.0)
    assert winner_of(tmp_path, 0, db, True, {"trials": 1}, seconds=[50, 1]).parameters == {"k": 1}


@pytest.mark.parametrize("studies", [6, pytest.param(200, marks=pytest.mark.long)])
@pytest.mark.parametrize("trouble", [{"noise": 0.15}, {"stalls": 0.15}, {"hiccup": [0, 0]}, {"bound": True}], ids=str)
def test_a_stored_winner_is_hardly_ever_worse_than_what_the_user_had(tmp_path, studies, trouble):
    """The slower a candidate, the less its memory. Each study is run twice, so the second meets a reigning winner."""
    worse = claims = uncovered = 0
    for seed in range(studies):
        rng, db = random.Random(seed), Store(":memory:")
        seconds = [1, *(rng.choice([0.6, 0.95, 1.06, 1.1, 1.3]) for _ in range(5))]
        latencies = [9, *(rng.uniform(9, 10.5) for _ in range(5))]
        problem = {"seconds": seconds, "memory": [1 / each for each in seconds], "latencies": latencies, **trouble}
        objective = {"require": "latency < 10"} if "bound" in trouble else {}
        had = 1
        for again in (0, 1):
            winner = winner_of(tmp_path, 2 * seed + again, db, True, {"trials": 6 - 2 * again}, objective, **problem)
            k = winner.parameters["k"]
            worse += seconds[k] > 1.05 * had or bool(objective and latencies[k] > 10.1)
            had = min(had, seconds[k])
            if gain := winner.finalists[0].gain:
                claims += 1
                uncovered += not gain[1] <= 1 / seconds[k] <= gain[2]
    assert worse <= 2 * studies / 100 and claims >= studies / 2 and uncovered <= 0.05 * claims + 2
