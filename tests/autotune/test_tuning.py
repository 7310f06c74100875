"""`autotune.tune` on plain functions."""

import subprocess
import sys
import threading

import numpy as np
import optuna
import pytest

import autotune
from tests.autotune.studying import NO_WORKERS
from tests.autotune.toys import Bowl

SCRIPT = """
import autotune

def miss(x):
    return abs(x - {target})

result = autotune.tune(miss, {{"x": range(5)}}, trials=5)
print(result["best"]["parameters"]["x"], autotune.best("miss")["x"])
"""


def test_a_closure_is_tuned_on_what_it_returns(tmp_path):
    target = 3

    def kernel(tile, layout):
        return {"loss": abs(tile - target) + (layout == "rows"), "bytes": tile}

    parameters = {"tile": autotune.Integer(1, 4), "layout": ["rows", "columns"]}
    result = autotune.tune(kernel, parameters, minimize="loss", require="bytes < 3", db=tmp_path / "a.db")
    assert result["best"]["parameters"] == autotune.best("kernel", db=tmp_path / "a.db")
    assert result["best"]["parameters"] == {"tile": 2, "layout": "columns"}


@pytest.mark.long
def test_a_script_needs_no_main_guard_resumes_and_notices_an_edit(tmp_path):
    from autotune.store.reader import Reader

    for target, studies, resumed in (3, 1, False), (3, 1, True), (1, 2, False):
        (tmp_path / "mine.py").write_text(SCRIPT.format(target=target))
        ran = subprocess.run([sys.executable, "mine.py"], cwd=tmp_path, capture_output=True, text=True)
        assert ran.stdout == f"{target} {target}\n"
        assert ran.stderr.startswith("Nothing was measured") if resumed else ran.stderr == ""
        with Reader(tmp_path / "autotune.db") as reader:
            assert len(reader.studies()) == studies


def test_a_function_that_always_fails_raises_its_cause():
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        autotune.tune(lambda x: x / 0, {"x": [1, 2]}, db=":memory:")


def test_what_cannot_be_sent_to_a_worker_is_named():
    lock = threading.Lock()
    with pytest.raises(autotune.BadInput, match="inside the function"):
        autotune.tune(lambda x: lock, {"x": [1, 2]}, db=":memory:")


@pytest.fixture
def no_workers(monkeypatch):
    monkeypatch.setattr("autotune.tuning.checked_launcher", lambda *_: NO_WORKERS)


def test_numpy_values_are_taken_as_python_ones(no_workers):
    parameters = {"x": 2 ** np.arange(3), "y": [np.int64(1)]}
    result = autotune.tune(lambda x, y: -x, parameters, trials=np.int64(3), db=":memory:")
    assert result["best"]["parameters"] == {"x": 4, "y": 1}


def test_a_class_is_searched_over_the_given_parameters_alone(no_workers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trials = autotune.tune(Bowl, {"x": [0, 6]}, db=":memory:")["trials"]
    assert [(trial["parameters"]["x"], trial["parameters"]["y"]) for trial in trials] == [(0, 0), (6, 0)]


def test_it_says_when_it_resumed_without_measuring(no_workers, tmp_path, caplog):
    def run(**options):
        caplog.clear()
        result = autotune.tune(lambda x: x, {"x": [1, 2]}, db=tmp_path / "a.db", **options)
        return result["measured"], "Nothing was measured" in caplog.text

    assert [run(), run(), run(fresh=True)] == [(True, False), (False, True), (True, False)]


def test_a_sampler_object_proposes_the_trials_and_its_study_resumes(tmp_path):
    def run(trials, sampler):
        def cost(x):
            return (x - 6) ** 2

        return autotune.tune(cost, {"x": {"low": 0, "high": 9}}, sampler=sampler, trials=trials, db=tmp_path / "a.db")

    first = run(3, optuna.samplers.GridSampler({"x": [1, 5, 8]}, seed=0))
    assert sorted(trial["parameters"]["x"] for trial in first["trials"]) == [1, 5, 8]
    result = run(50, "nsga2")
    assert sorted(trial["parameters"]["x"] for trial in result["trials"]) == list(range(10))
    assert autotune.best("cost", db=tmp_path / "a.db") == {"x": 6}
