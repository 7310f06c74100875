"""Studies whose true failures are too rare to count, where the rate is known at every multiple of the noise."""

import logging
import random

import optuna
import pytest

from autotune.controller.clock import Clock
from autotune.measuring.bench import Bench
from autotune.objectives.count import comparison
from autotune.objectives.count.evidence import Evidence
from autotune.report.charts.search import best_so_far
from autotune.report.view import views_of
from autotune.store.writer import Store
from tests.autotune.studying import run_here

RATE = 1e-5  # the default's. With the fifth power of the multiple, it has 10 failures in 4,096 shots at 3, and 42 at 4.
DEFAULT = [[RATE, 5]]


def study(folder, laws, seed=0, db=":memory:", search=(), objective=(), fresh=False, **problem):
    search = {"seed": seed, "sampler": "random", "confirm_shots": 200_000, **dict(search)}
    problem = {"laws": [DEFAULT, *laws], **problem}
    return run_here(folder, "Noisy", db, fresh, problem=problem, search=search, objective=dict(objective))


def scaled(*factors):
    return [[[RATE * factor, 5]] for factor in factors]


def test_a_challenger_wins_on_amplified_shots_and_is_certified_on_true_ones(tmp_path, caplog):
    with caplog.at_level(logging.INFO, "autotune"):
        result = study(tmp_path, scaled(2, 0.25, 1, 0.25, 3))
    winner, verdict = result.winner, " ".join(result.winner.verdict)
    assert winner.parameters["k"] in (2, 4) and "the winner's lead is an extrapolation" in verdict
    assert winner.metrics["effort"] == 1 and winner.metrics["shots"] == 200_000 and winner.metrics["failures"] < 5
    assert all(each.metrics["effort"] == 1 for each in winner.finalists)
    assert "too few failures to rank by" in caplog.text
    assert "best 5 on 32,768 shots at 4 times the noise" in caplog.text and "65,536 shots at 3 times" in caplog.text


def test_amplified_figures_never_take_the_name_of_true_ones(tmp_path):
    result = study(tmp_path, scaled(2, 0.2), db=tmp_path / "s.db")
    for trial in result.stored.trials:
        assert trial.metrics["amplified_multiple"] == trial.metrics["amplified_effort"] == 4
        assert trial.metrics.get("effort", 1) == 1 and trial.metrics.get("failures", 0) < 3
    (figure,) = best_so_far(*views_of([result.stored]))
    assert "amplified_failure_rate" in figure.columns and "4 times the noise" in figure.note
    assert optuna.load_study(study_name=None, storage=f"sqlite:///{tmp_path}/s.db").metric_names == [
        "amplified_failures"
    ]


@pytest.mark.parametrize(
    ("law", "search", "shots", "multiple"),
    [
        ([0.02, 5], {}, 4096, None),
        ([2e-3, 5], {}, 4096, 1.5),
        ([1e-7, 3], {}, 4096, 48),
        ([0, 1], {}, 4096, None),
        ([RATE, 5], {"amplify": False}, 4096, None),
        ([RATE, 5], {"sampler": "grid"}, 4096, None),
        ([RATE, 5], {}, 512, None),
    ],
)
def test_the_least_multiple_that_gives_enough_failures_is_chosen(tmp_path, law, search, shots, multiple):
    result = run_here(tmp_path, "Noisy", ":memory:", problem={"laws": [[law], [law]], "shots": shots}, search=search)
    assert {trial.metrics.get("amplified_multiple") for trial in result.stored.trials} == {multiple}


def test_a_requirement_is_judged_on_true_shots(tmp_path):
    """At the search's multiple, every candidate's effort is over the limit."""
    result = study(tmp_path, scaled(0.01, 0.2), objective={"require": "effort < 2"}, efforts=[1, 2.5, 1.9])
    assert result.winner.parameters == {"k": 2}
    assert [trial.parameters["k"] for trial in result.stored.trials if trial.violation] == [1]


def test_a_lead_that_fades_with_the_noise_does_not_displace_the_default(tmp_path):
    """The challenger has half the default's failures at the search's multiple, and twice as many in truth."""
    winner = study(tmp_path, [[[2 * RATE, 4]]]).winner
    assert winner.parameters == {"k": 0} and "Its lead on amplified shots is not shown to last" in " ".join(
        winner.verdict
    )


@pytest.mark.parametrize(
    ("unshared", "is_shown"),
    [
        ({1: (0, 8)}, True),
        ({4: (100, 200), 1: (0, 0)}, False),
        ({4: (10, 200), 1: (0, 0)}, True),
        ({4: (100, 200), 2: (50, 100), 1: (1, 1)}, True),
        ({4: (100, 300), 2: (80, 100), 1: (1, 1)}, False),
        ({4: (10, 400), 2: (10, 400), 1: (5, 0)}, False),
        ({2: (3, 10), 1: (0, 3)}, False),
    ],
)
def test_what_counts_as_evidence(unshared, is_shown):
    assert Evidence(unshared).is_shown == is_shown


@pytest.mark.parametrize("stream", ["counts-32768-amplified-4", "counts-65536-amplified-3", "finals-0-amplified-3"])
def test_a_killed_study_resumes_at_its_multiple_and_measures_no_stored_part_again(tmp_path, monkeypatch, stream):
    db, laws, sample, calls = Store(":memory:"), scaled(2, 0.2, 0.25), Bench.sample, []

    def dying(bench, config, *arguments):
        if arguments[0] == stream and config["k"] and len(calls) < 2:
            calls.append(config)
            if len(calls) == 2:
                raise RuntimeError("killed")
        return sample(bench, config, *arguments)

    monkeypatch.setattr(Bench, "sample", dying)
    with pytest.raises(RuntimeError, match="killed"):
        study(tmp_path, laws, db=db)
    result = study(tmp_path, laws, db=db)
    assert result.winner.parameters["k"] in (2, 3)
    assert {trial.metrics["amplified_multiple"] for trial in result.stored.trials if trial.scores} == {4}
    parts = [(each.parameters["k"], each.stream, each.part) for each in db.samples(result.stored.study.id)]
    assert len(parts) == len(set(parts))


@pytest.mark.parametrize(("first", "second", "multiple"), [("grid", "random", None), ("random", "grid", 4)])
def test_a_study_goes_on_with_the_inputs_that_it_began_on(tmp_path, first, second, multiple):
    db, laws = Store(":memory:"), scaled(2, 0.2, 0.5)
    study(tmp_path, laws, db=db, search={"trials": 2, "sampler": first})
    trials = study(tmp_path, laws, db=db, search={"sampler": second}).stored.trials
    assert [trial.metrics.get("amplified_multiple") for trial in trials] == [multiple] * 4


def test_finals_that_run_out_of_time_keep_the_default_and_say_why(tmp_path, monkeypatch):
    monkeypatch.setattr(Clock, "finals_end", lambda *_: 0.0)
    winner = study(tmp_path, scaled(0.9, 0.9)).winner
    assert winner.parameters == {"k": 0} and "The time ran out during the finals" in " ".join(winner.verdict)
    assert [each.metrics["shots"] for each in winner.finalists] == [4096, 4096]


def test_the_search_leaves_amplified_finals_most_of_the_time(tmp_path, monkeypatch):
    shares, search_end = [], Clock.search_end
    monkeypatch.setattr(Clock, "search_end", lambda *given: shares.append(given[-1]) or search_end(*given))
    study(tmp_path, scaled(2, 0.5))
    assert shares[0] < 0.5 < shares[-1]


def test_a_multiple_stops_within_a_look_once_it_has_enough_events(tmp_path, monkeypatch):
    """Each part of 4,096 shots adds about 80 unshared events at the search's multiple, and a look doubles the parts."""
    monkeypatch.setattr(comparison, "part_size", lambda *_: 1)
    monkeypatch.setattr(comparison, "CLEAR_TREND", 100)
    db = Store(":memory:")
    result = study(tmp_path, scaled(0.8), db=db, search={"confirm_shots": 32_768})
    finals = [each for each in db.samples(result.stored.study.id) if each.stream == "finals-0-amplified-4"]
    assert 200 <= sum(each.metrics["failures"] for each in finals) < 280


def test_parts_grow_to_the_pace_of_their_own_multiple(tmp_path, monkeypatch):
    """The search's pace, here a second a shot, would keep every part at the stated 4,096 shots."""
    monkeypatch.setattr(comparison.CountTable, "seconds_per_unit", lambda self, _: float(self.amplification > 1))
    db = Store(":memory:")
    result = study(tmp_path, scaled(0.8), db=db)
    finals = [each for each in db.samples(result.stored.study.id) if each.stream == "finals-0-amplified-2"]
    assert finals[0].units == 4096 < max(each.units for each in finals)


def faithful(rng):
    return scaled(0.5, *(rng.choice([0.8, 1.06, 1.1, 1.3, 2]) for _ in range(4)))


def no_better(rng):
    return scaled(*(rng.choice([1.06, 1.1]) for _ in range(5)))


def shallower(rng):
    """Each is worse in truth, and with a lower power of the noise it is better at the search's multiple."""
    return [[[RATE * rng.choice([1.2, 1.5, 2]), rng.choice([3, 4])]] for _ in range(5)]


def floored(rng):
    """Each is far better at the search's multiple, but has an error floor that makes it worse in truth."""
    return [[[0.3 * RATE, 5], [RATE * rng.choice([1.5, 3]), 2]] for _ in range(5)]


@pytest.mark.parametrize("studies", [1, pytest.param(100, marks=pytest.mark.long)])
@pytest.mark.parametrize("rivals", [faithful, no_better, shallower, floored])
def test_amplification_finds_real_gains_and_hardly_ever_leaves_the_user_worse_off(tmp_path, studies, rivals):
    """The default has 10 true failures in a certificate, so true shots alone seldom show anything."""
    truths = []
    for seed in range(studies):
        laws = rivals(random.Random(seed))
        winner = study(tmp_path, laws, seed, search={"confirm_shots": 10**6}).winner
        truths.append(sum(factor for factor, _ in [DEFAULT, *laws][winner.parameters["k"]]) / RATE)
    assert sum(truth > 1.05 for truth in truths) <= studies / 100
    assert rivals is not faithful or truths.count(0.5) >= 0.9 * studies
