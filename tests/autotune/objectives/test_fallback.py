"""A function's returned number is a cost, unless every configuration returns the same."""

import time

import autotune
from autotune.report.view import views_of
from autotune.store.reader import Reader


def total(chunk):
    time.sleep(0.02 if chunk != 3 else 0.002)
    return 1e6 + 1e-9 * chunk


def plateau(chunk):
    time.sleep(0.02 if chunk == 5 else 0.002)
    return 1.0 if chunk == 5 else 2.0


def best(function, db=":memory:", **keywords):
    return autotune.tune(function, {"chunk": [1, 2, 3, 4, 5]}, defaults={"chunk": 1}, db=db, **keywords)["best"]


def test_numbers_that_agree_to_rounding_are_a_result_and_time_decides(tmp_path):
    winner = best(total, tmp_path / "autotune.db")
    assert winner["parameters"] == {"chunk": 3} and "a result and not a cost" in winner["verdict"][-1]
    with Reader(tmp_path / "autotune.db") as reader:
        (view,) = views_of([reader.results(study.id) for study in reader.studies()])
    assert (view.objective, view.leader.parameters) == ("seconds", {"chunk": 3})
    assert best(total, tmp_path / "autotune.db", fresh=True, trials=1)["parameters"] == {"chunk": 3}


def test_a_cost_that_is_level_at_first_still_decides():
    assert best(plateau)["parameters"] == {"chunk": 5}


def test_a_study_that_names_the_number_gets_it():
    assert best(total, maximize="value")["parameters"] == {"chunk": 5}
