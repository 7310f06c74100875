"""Answer parameters are searched only where a study names them, and the answer's quality is then guarded."""

import pytest

from tests.autotune.studying import run_here

BOTH = {"batch": "auto", "skip": "auto"}
SAID = "the workload's guard applies"


def winner_of(folder, parameters=BOTH, objective=(), **problem):
    return run_here(
        folder, "Shortcut", ":memory:", problem=problem, parameters=parameters, objective=dict(objective)
    ).winner


def test_an_answer_parameter_is_not_searched_by_default(tmp_path):
    result = run_here(tmp_path, "Shortcut", problem={"errors": [0.01, 0.01]})
    assert {trial.parameters["skip"] for trial in result.stored.trials} == {0}
    assert result.winner.parameters == {"batch": 4, "skip": 0} and SAID not in " ".join(result.winner.verdict)


@pytest.mark.parametrize("objective", ["seconds", "work"])
@pytest.mark.parametrize(
    ("rule", "skip"),
    [
        ({"guarded": "failures"}, 1),
        ({"guarded": "error"}, 1),
        ({"guarded": "error", "margin": 0.05}, 2),
        ({"guarded": "error", "enough": 0.2}, 3),
    ],
    ids=str,
)
def test_the_fastest_that_keeps_the_quality_wins(tmp_path, objective, rule, skip):
    winner = winner_of(tmp_path, objective={"minimize": objective}, errors=[0.01, 0.01, 0.05, 0.2, 0.94], **rule)
    assert winner.parameters == {"batch": 4, "skip": skip} and SAID in " ".join(winner.verdict)


@pytest.mark.parametrize("guarded", ["failures", "error"])
def test_where_nothing_in_the_ranges_keeps_the_quality_the_default_wins(tmp_path, guarded):
    winner = winner_of(tmp_path, {"skip": [1, 2]}, errors=[0.01, 0.5, 0.9], guarded=guarded)
    assert winner.parameters == {"batch": 1, "skip": 0}


def test_a_study_that_asks_for_its_own_quality_gets_no_guard(tmp_path):
    winner = winner_of(tmp_path, objective={"require": "failure_rate < 0.3"}, errors=[0.01, 0.2, 0.9])
    assert winner.parameters == {"batch": 4, "skip": 1} and SAID not in " ".join(winner.verdict)


def test_the_guard_is_checked_again_on_as_many_new_shots_as_are_asked_for(tmp_path):
    """The stated 1,024 shots seldom show either candidate a failure."""
    tables = {"problem": {"errors": [0, 1e-4]}, "parameters": {"skip": "auto"}}
    assert run_here(tmp_path, "Shortcut", ":memory:", **tables).winner.parameters["skip"] == 1
    assert run_here(tmp_path, "Shortcut", search={"confirm_shots": 100_000}, **tables).winner.parameters["skip"] == 0
