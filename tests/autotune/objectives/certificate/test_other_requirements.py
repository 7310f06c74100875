"""A requirement on another figure than the count holds wherever the winner was measured."""

from dataclasses import replace

import pytest

from autotune.errors import Unmet
from tests.autotune.studying import run_here
from tests.autotune.toys import Coin

OBJECTIVE = {"minimize": "failures", "require": "effort <= 5"}


@pytest.fixture
def slow_where(monkeypatch):
    """Gives a coin an effort of 9, in place of 1, wherever `is_slow(k, inputs)`."""
    measure = Coin.measure

    def patch(is_slow):
        def patched(self, rank, config, inputs, effort):
            sample = measure(self, rank, config, inputs, effort)
            return replace(sample, metrics={**sample.metrics, "effort": 9 if is_slow(config["k"], inputs) else 1})

        monkeypatch.setattr(Coin, "measure", patched)

    return patch


@pytest.mark.parametrize("objective", ["failures", "seconds"])
def test_a_certificate_whose_own_shots_miss_it_fails(tmp_path, slow_where, objective):
    slow_where(lambda _, inputs: inputs.stream.startswith("certificate"))
    tables = {"objective": {"minimize": objective, "require": ["effort <= 5", "failures == 0"]}}
    result = run_here(tmp_path, "Coin", problem={"rates": [0.1, 0.0]}, **tables)
    assert result.winner is None and isinstance(result.ending, Unmet)
    assert "It misses effort <= 5 (effort=9)." in str(result.ending)


def test_a_challenger_that_misses_it_in_the_finals_spends_no_certificate(tmp_path, slow_where):
    slow_where(lambda k, inputs: k == 1 and not inputs.stream.startswith("counts"))
    result = run_here(tmp_path, "Coin", problem={"rates": [0.1, 0.0]}, objective=OBJECTIVE)
    assert (result.winner.parameters, result.winner.metrics["confidence"]) == ({"k": 0}, 0.95)
    assert "it misses effort <= 5 (effort=9)" in " ".join(result.winner.verdict)


def test_a_trial_that_met_it_on_few_shots_gives_way_to_one_that_meets_it_on_all(tmp_path, slow_where):
    slow_where(lambda k, inputs: k == 2 and (inputs.part > 2 or not inputs.stream.startswith("counts")))
    tables = {"problem": {"rates": [0.2, 0.1, 0.0], "shots": 8192}, "search": {"sampler": "random"}}
    winner = run_here(tmp_path, "Coin", objective=OBJECTIVE, **tables).winner
    assert (winner.parameters, winner.metrics["effort"]) == ({"k": 1}, 1)


def test_a_total_is_taken_per_stated_size(tmp_path):
    objective = {"minimize": "failures", "require": "failures + effort <= 50"}
    problem = {"rates": [0.2, 0.01], "efforts": [1, 1], "shots": 2048}
    winner = run_here(tmp_path, "Coin", problem=problem, objective=objective, search={"confirm_shots": 20_480}).winner
    assert winner.parameters == {"k": 1} and winner.metrics["failures"] > 50
