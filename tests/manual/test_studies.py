"""Every shipped study and worked example, in a short form."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

import autotune
from autotune.cli.new import examples
from tests.manual.short_forms import shortening

EXAMPLES = Path(__file__).parents[2] / "examples"
# One of each kind. The others are long.
QUICK = ("quickstart", "relay_laptop", "sci_batch_size", "tensor_network_circuit")
STUDIES = [name for name in examples() if not name.endswith(".sbatch")]


@pytest.mark.parametrize("name", [pytest.param(n, marks=() if n in QUICK else pytest.mark.long) for n in STUDIES])
def test_a_shipped_study_runs_from_an_empty_folder(cli, tmp_path, name):
    (tmp_path / "s.toml").write_text(cli("new", name).out)
    result = cli("run", "s.toml", "--json", *shortening("s.toml"))
    for each in result.get("problems", [result]):
        assert each["best"] and all(trial["state"] != "failed" for trial in each["trials"]), result


def test_the_command_example_rejects_the_inexact_precision(cli, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    result = cli("run", EXAMPLES / "blocked_matmul.toml", "--json", "--set", "block=128")
    assert result["best"]["parameters"]["dtype"] == "float64"
    assert sorted(trial["metrics"]["error"] < 1e-9 for trial in result["trials"]) == [False, True]


def test_the_class_example_keeps_the_contract_and_runs(cli):
    autotune.check_workload("chunked_sum:ChunkedSum", folder=EXAMPLES, device="cpu")
    result = cli("run", EXAMPLES / "chunked_sum.toml", "--json", "--trials", 3, "--set", "problem.count=30000")
    assert result["best"]["metrics"]["total"] == pytest.approx(10_000, rel=0.05)


@pytest.mark.long
def test_the_numba_example_is_tuned_on_three_sizes_and_used_at_a_fourth(cli):
    printed = subprocess.run([sys.executable, EXAMPLES / "numba_transpose.py"], capture_output=True, text=True)
    assert printed.returncode == 0 and "n=1500" in printed.stdout, printed.stderr
    checks = cli("check", EXAMPLES / "transpose.toml", "--tolerance", "1000%", "--json")
    assert [(each["where"]["n"], each["passed"]) for each in checks] == [(128, True), (512, True), (2048, True)]


def test_the_function_example_runs(tmp_path):
    printed = subprocess.check_output([sys.executable, EXAMPLES / "tune_function.py"], cwd=tmp_path, text=True)
    assert ast.literal_eval(printed).keys() == {"level", "memory_level"}
