"""Which coin wins a study on a count, where the failure rates are known."""

import random

import pytest

from autotune.cli.side_by_side import SideBySide
from autotune.cli.winner_summary import print_summary
from autotune.controller.run import run_study
from autotune.objectives.count.comparison import PairedComparison
from autotune.store.writer import Store
from autotune.study.definition import define
from tests.autotune.studying import NO_WORKERS, run_here


def winner_of(folder, seed, db=":memory:", fresh=False, parameters=None, search=(), **problem):
    tables = {"problem": problem, "search": {"seed": seed, "sampler": "random", **dict(search)}}
    return run_here(folder, "Coin", db, fresh, **tables, **({"parameters": parameters} if parameters else {})).winner


@pytest.mark.parametrize("default", [0.002, 0.05])
def test_no_failures_beat_a_few_with_fewer_iterations(tmp_path, default):
    problem = {"rates": [default, 0.002, 0.002, 0.0], "efforts": [1.1, 1, 1.05, 1.8], "shots": 8192}
    assert [winner_of(tmp_path, seed, **problem).parameters["k"] for seed in range(12)] == [3] * 12


def test_the_tie_breaker_orders_challengers_that_the_count_cannot_separate(tmp_path):
    winner = winner_of(tmp_path, 0, rates=[0.05, 0, 0, 0], efforts=[1, 3, 2, 2.5])
    assert winner.parameters == {"k": 2}
    assert [(each.parameters["k"], each.role) for each in winner.finalists] == [(2, "winner"), (0, "beaten")]


def test_without_evidence_the_default_stays_and_the_run_says_what_would_give_some(tmp_path):
    winner = winner_of(tmp_path, 0, rates=[0, 0], efforts=[2, 1])
    assert winner.parameters == {"k": 0} and winner.metrics["default_failures"] == 0
    assert "so the default stays. Evidence needs failures to compare: raise confirm_shots" in " ".join(winner.verdict)


def test_a_misleading_tie_breaker_does_not_displace_the_default(tmp_path):
    problem = {"rates": [3e-5, 6e-5, 6e-5], "efforts": [2, 1, 1.2], "independent": True, "shots": 4096}
    winners = [winner_of(tmp_path, seed, search={"confirm_shots": 600_000}, **problem) for seed in range(6)]
    assert [winner.parameters["k"] for winner in winners] == [0] * 6


def test_a_default_that_the_certificate_shows_better_wins_with_a_stricter_bound(tmp_path, monkeypatch):
    monkeypatch.setattr(PairedComparison, "preference", lambda _: [{"k": 1}])  # as by a stroke of bad luck
    winner = winner_of(tmp_path, 0, search={"confirm_shots": 10_000}, rates=[0.0, 0.01])
    assert (winner.parameters, winner.metrics["failures"], winner.metrics["confidence"]) == ({"k": 0}, 0, 0.95)
    assert winner.metrics["failure_rate_upper"] == pytest.approx(1 - 0.025 ** (1 / 10_000))
    assert "The default wins: k=1 had" in " ".join(winner.verdict)


def test_the_reigning_winner_stays_against_a_challenger_that_only_beats_the_default(tmp_path):
    problem, db = {"rates": [0.2, 0.1, 0.01]}, tmp_path / "autotune.db"
    assert winner_of(tmp_path, 0, db, **problem).parameters == {"k": 2}
    later = winner_of(tmp_path, 0, db, parameters={"k": [0, 1]}, **problem)
    assert later.parameters == {"k": 2} and {each.parameters["k"] for each in later.finalists} == {0, 1, 2}


@pytest.mark.parametrize("studies", [15, pytest.param(300, marks=pytest.mark.long)])
@pytest.mark.parametrize("rate", [3e-4, 0.05], ids=["rare", "common"])
def test_a_stored_winner_is_hardly_ever_worse_than_what_the_user_had(tmp_path, studies, rate):
    """The worse a coin, the better its tie-breaker. Each study is run twice, so the second meets a reigning winner."""
    worse = uncovered = 0
    for seed in range(studies):
        rng, db = random.Random(seed), Store(":memory:")
        rates = [rate, *(rate * rng.choice([0.5, 1.06, 1.1, 1.3, 2]) for _ in range(5))]
        problem = {"rates": rates, "efforts": [rate / each for each in rates], "independent": True}
        had = rate
        for again in (0, 1):
            winner = winner_of(tmp_path, 2 * seed + again, db, True, search={"trials": 6 - 2 * again}, **problem)
            truth = rates[winner.parameters["k"]]
            worse += truth > 1.05 * had
            uncovered += truth > winner.metrics["failure_rate_upper"]
            had = min(had, truth)
    assert worse <= 2 * studies / 100 and uncovered <= 2 * studies * 0.05 + 2


@pytest.mark.parametrize(("rates", "cure"), [([0, 0, 0], "tune a noisier problem"), ([0.05, 0.2, 0.3], "more trials")])
def test_a_search_that_the_default_leads_says_what_would_give_evidence(tmp_path, rates, cure):
    (sentence,) = [each for each in winner_of(tmp_path, 0, rates=rates).verdict if "no challenger" in each]
    assert "than the default" in sentence and cure in sentence


def test_a_count_on_a_pareto_front_says_what_it_is_out_of(tmp_path, capsys):
    objective = {"minimize": ["failures", "seconds"]}
    result = run_here(tmp_path, "Coin", problem={"rates": [0.1, 0.01]}, objective=objective)
    print_summary(SideBySide(result.stored.study, result.winner), None)
    figures, front = result.winner.finalists[0].metrics, capsys.readouterr().out.partition("Pareto front")[2]
    assert f"{figures['failures']:,} in {figures['shots']:,} shots" in front


def test_failures_trade_against_a_percentile_of_iterations_on_a_pareto_front(tmp_path):
    """Over 1% of the shots use up one leg, and a shot has at most 10 iterations in each of its passes."""
    problem = {"code": "bb72", "noise": 0.006, "detectors": "basis", "rounds": 2, "shots": 256}
    tables = {
        "workload": "relay",
        "problem": problem,
        "parameters": {"legs": [0, 1, 8], "pre_iterations": 10, "leg_iterations": 10},
        "objective": {"minimize": ["failures", "p99_iterations"], "require": "p999_iterations <= 20"},
    }
    winner = run_study(define(tables, {}, "front", "front.toml", tmp_path), ":memory:", NO_WORKERS, False).winner
    front = [each for each in winner.finalists if each.role in ("winner", "front")]
    assert [(each.parameters["legs"], each.metrics["p99_iterations"]) for each in front] == [(1, 20), (0, 10)]
    assert front[0].metrics["failures"] < front[1].metrics["failures"]


def test_a_verdict_writes_a_count_of_several_words_as_words(tmp_path):
    tables = {
        "workload": "relay",
        "problem": {"code": "surface", "distance": 3, "noise": 0.01, "shots": 256},
        "parameters": {"legs": [0]},
        "objective": {"minimize": "wrong_observables"},
    }
    winner = run_study(define(tables, {}, "words", "words.toml", tmp_path), ":memory:", NO_WORKERS, False).winner
    assert winner.verdict[1].startswith("Wrong observables: ") and "_observables" not in " ".join(winner.verdict)
