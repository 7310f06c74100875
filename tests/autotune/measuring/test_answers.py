"""A speed parameter must leave the answer as it is."""

import math

import pytest

from tests.autotune.studying import run_here


def wrong(result):
    return [trial.parameters for trial in result.stored.trials if trial.cause == "wrong_answer"]


@pytest.mark.parametrize("batches", [[1, 2, 3, 4], [3, 4]], ids=["with the default", "without it"])
@pytest.mark.parametrize("drift", [1e-4, math.nan, math.inf])
def test_a_faster_setting_with_another_answer_fails(tmp_path, batches, drift):
    problem = {"errors": [0.01], "broken_batch": 4, "drift": drift}
    result = run_here(tmp_path, "Shortcut", problem=problem, parameters={"batch": batches})
    assert wrong(result) == [{"batch": 4, "skip": 0}] and result.winner.parameters["batch"] == 3


def test_rounding_is_no_other_answer(tmp_path):
    result = run_here(tmp_path, "Shortcut", problem={"errors": [0.01], "broken_batch": 4, "drift": 1e-8})
    assert not wrong(result) and result.winner.parameters["batch"] == 4


def test_a_resumed_study_checks_its_new_trials(tmp_path):
    tables = {"problem": {"errors": [0.01], "broken_batch": 4}, "parameters": {"batch": [1, 4]}}
    run_here(tmp_path, "Shortcut", search={"trials": 1}, **tables)
    assert wrong(run_here(tmp_path, "Shortcut", search={"trials": 2}, **tables)) == [{"batch": 4, "skip": 0}]


@pytest.mark.parametrize("seed", range(3))
def test_a_wrong_setting_does_not_win_where_answer_parameters_are_searched_too(tmp_path, seed):
    tables = {"problem": {"errors": [0.01, 0.005], "broken_batch": 4}, "parameters": {"batch": [3, 4], "skip": [0, 1]}}
    winner = run_here(tmp_path, "Shortcut", search={"seed": seed, "sampler": "random"}, **tables).winner
    assert winner.parameters == {"batch": 3, "skip": 1}


@pytest.mark.parametrize("seed", range(6))
def test_a_wrong_setting_does_not_win_on_an_exact_figure(tmp_path, seed):
    problem = {"errors": [0.01, 0.005], "broken_batch": 4, "guarded": "error"}
    tables = {"problem": problem, "parameters": {"batch": [3, 4], "skip": [0, 1]}, "objective": {"minimize": "work"}}
    result = run_here(tmp_path, "Shortcut", search={"seed": seed, "sampler": "random", "trials": 3}, **tables)
    right = [trial for trial in result.stored.trials if trial.scores and trial.parameters["batch"] != 4]
    assert result.winner.parameters == min(right, key=lambda trial: trial.metrics["work"]).parameters
