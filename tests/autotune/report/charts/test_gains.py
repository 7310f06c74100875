"""The table of each parameter's gain in its own metric, on a study whose stage times are known functions."""

from dataclasses import replace
from itertools import product

import pytest

from autotune.records import Finalist, StudyResults
from autotune.report.blocks import TableBlock
from autotune.report.charts import declared
from autotune.report.view import views_of
from search_spaces.parameters import Choice
from tests.autotune.report import examples
from workloads.contract import Chart, Metric

READ_SECONDS, WRITE_RATES = {1: 8.0, 2: 3.0, 4: 2.0}, {1: 1.0, 2: 5.0, 4: 4.0}
DEFAULT, BEST = {"read": 2, "write": 4}, {"read": 4, "write": 2}


def figures(config):
    seconds, rate = READ_SECONDS[config["read"]], WRITE_RATES[config["write"]]
    return {"read_seconds": seconds, "write_rate": rate, "seconds": 100 + seconds + 1 / rate}


def staged(won=BEST, tried=lambda config: True):
    curves = {"read": "read_seconds", "write": "write_rate", "fixed": "read_seconds"}
    charts = [Chart("curve", name, name, [metric]) for name, metric in [*curves.items(), ("read", "seconds")]]
    space = {"read": Choice([1, 2, 4]), "write": Choice([1, 2, 4]), "fixed": Choice([1])}
    metrics = {"read_seconds": Metric("timing"), "write_rate": examples.RATE, "seconds": Metric("timing")}
    record = examples.study("stages", space, metrics, {"seconds": "minimize"}, charts, default=DEFAULT)
    configs = filter(tried, (dict(zip(DEFAULT, values, strict=True)) for values in product([1, 2, 4], repeat=2)))
    trials = [examples.trial(n, one, figures(one), figures(one)["seconds"]) for n, one in enumerate(configs)]
    finalists = [Finalist(won, figures(won), "winner", is_default=won == DEFAULT)]
    if won != DEFAULT:
        finalists.append(Finalist(DEFAULT, figures(DEFAULT) | {"read_seconds": 2.8}, "beaten", is_default=True))
    (best,) = (trial for trial in trials if trial.parameters == won)
    return StudyResults(record, trials, [examples.winner(record, best, finalists=finalists)], [])


def table(results):
    (found,) = (block for block in declared.of_study(views_of([results])[0]) if isinstance(block, TableBlock))
    return {name: [row[index] for row in found.rows] for index, name in enumerate(found.columns)}


def test_each_parameter_has_its_gain_whichever_way_its_metric_points():
    found = table(staged())
    assert (found["parameter"], found["default"], found["best"]) == (["read", "write"], [2, 4], [4, 2])
    assert (found["gain"], found["gain_over_worst"], found["gain_in_finals"]) == ([1.5, 1.25], [4, 5], [1.4, 1.25])


@pytest.mark.parametrize("results", [staged(won=DEFAULT), replace(staged(), winners=[])])
def test_a_gain_that_made_no_winner_is_still_shown(results):
    assert table(results)["gain"] == [1.5, 1.25]


def test_a_value_that_misses_a_requirement_is_not_the_best():
    results = staged(won=DEFAULT)
    trials = [replace(trial, violation=float(trial.parameters["read"] == 4)) for trial in results.trials]
    assert table(replace(results, trials=trials))["best"] == [2, 2]


def test_trials_that_differ_in_other_parameters_are_not_compared():
    found = table(staged(tried=lambda config: config in (DEFAULT, BEST)))
    assert "gain" not in found and found["gain_in_finals"] == [1.4, 1.25]
