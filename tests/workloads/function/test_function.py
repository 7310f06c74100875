"""`autotune.tune` on plain functions."""

import subprocess
import sys
import threading

import pytest

import autotune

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


def test_a_script_needs_no_main_guard_resumes_and_notices_an_edit(tmp_path):
    from autotune.store.reader import Reader

    for target, studies in (3, 1), (3, 1), (1, 2):
        (tmp_path / "mine.py").write_text(SCRIPT.format(target=target))
        ran = subprocess.run([sys.executable, "mine.py"], cwd=tmp_path, capture_output=True, text=True)
        assert (ran.stdout, ran.stderr) == (f"{target} {target}\n", "")
        with Reader(tmp_path / "autotune.db") as reader:
            assert len(reader.studies()) == studies


def test_a_function_that_always_fails_raises_its_cause():
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        autotune.tune(lambda x: x / 0, {"x": [1, 2]}, db=":memory:")


def test_what_cannot_be_sent_to_a_worker_is_named():
    lock = threading.Lock()
    with pytest.raises(autotune.BadInput, match="inside the function"):
        autotune.tune(lambda x: lock, {"x": [1, 2]}, db=":memory:")
