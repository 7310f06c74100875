"""The workload: alone, on a team, and through the command line."""

import subprocess
import sys
from pathlib import Path

import pytest
import tomli_w

import autotune
from runners.rank import single_rank
from tests.workloads.tensor_network.cases import state_vector
from workloads.contract import Effort, Inputs
from workloads.errors import Infeasible, WrongAnswer
from workloads.tensor_network.adapter import TensorNetworkWorkload
from workloads.tensor_network.execution import timing
from workloads.tensor_network.inputs.qsim import sycamore_like

CIRCUIT = {"generator": "sycamore", "rows": 4, "columns": 4, "cycles": 10, "path_seconds": 0.1}
INPUTS = Inputs(0, "test")
SINGLE = {"precision": "single"}


def loaded(problem, rank=None, folder=Path()):
    rank, workload = rank or single_rank("cpu"), TensorNetworkWorkload(problem, folder)
    workload.load(rank, rank.gather(workload.prepare(rank))[0])
    return lambda config, **effort: workload.measure(rank, config, INPUTS, Effort(**effort))


def test_a_measurement_gives_the_value_and_its_error():
    metrics, wanted = loaded(CIRCUIT)(SINGLE).metrics, state_vector(sycamore_like(4, 4, 10, 0))[0]
    error = abs(complex(metrics["value_real"], metrics["value_imag"]) / wanted - 1)
    assert 0 < error < 1e-4 and metrics["relative_error"] == pytest.approx(error, rel=1e-3)
    assert 10 ** metrics["log10_magnitude"] == pytest.approx(abs(wanted), rel=1e-4)


def test_single_precision_fails_where_terms_cancel():
    measure = loaded({"generator": "surface_code", "noise": 0.002, "bitstring": "0" * 16 + "1", "parities": "fourier"})
    assert measure({}).metrics["value_real"] > 0
    with pytest.raises(WrongAnswer, match='use precision = "double"'):
        measure(SINGLE)


def test_an_amplitude_of_zero_is_no_wrong_answer(reference_data):
    metrics = loaded({"file": "tn/qasm/qf21_n15.qasm"}, folder=reference_data)(SINGLE).metrics
    assert abs(metrics["value_real"]) < 1e-6


def test_a_count_beyond_a_float_is_given_as_its_logarithm(tmp_path):
    (tmp_path / "f.cnf").write_text("p cnf 2000 1\n1 2 0\n")
    sample = loaded({"file": "f.cnf"}, folder=tmp_path)({})
    assert sample.metrics["log10_magnitude"] == pytest.approx(601.9350525)
    assert "value_real" not in sample.metrics and "log10_magnitude" in sample.warnings[0]


def test_a_long_job_is_sampled_and_says_so():
    problem = CIRCUIT | {"device_memory": "60kB", "sample_above_seconds": 1e-6}
    sample = loaded(problem)(SINGLE | {"cpu_tile_bytes": 1024})
    assert sample.metrics["timed_slices"] == 1 < sample.metrics["slices"] and sample.metrics["relative_error"] < 1e-4
    assert not {"value_real", "log10_magnitude"} & sample.metrics.keys() and "sample" in sample.warnings[0]


def test_a_plan_that_does_not_fit_is_never_run(tmp_path, monkeypatch):
    (tmp_path / "n.json").write_text('{"inputs": ["ab", "ab"], "output": "", "size_dict": {"a": 512, "b": 256}}')
    measure = loaded({"file": "n.json", "device_memory": "2MB"}, folder=tmp_path)
    monkeypatch.delattr(timing, "Executor")
    with pytest.raises(Infeasible, match="2,097,152 bytes"):
        measure({})


def measure_capped(rank, cap):
    problem = {"generator": "ising", "rows": 5, "columns": 4, "steps": 6, "device_memory": cap, "path_seconds": 2.0}
    return loaded(problem, rank)({"plan": "distribute"}, stated=True)


@pytest.mark.long
def test_real_memory_keeps_to_the_cap_and_the_prediction(team):
    sample = team.run(measure_capped, 32_000_000)[0]
    metrics, planned = sample.metrics, sample.details["plan"][-1]
    assert metrics["peak_memory_bytes"] <= 32_000_000
    assert metrics["peak_memory_bytes"] == pytest.approx(metrics["predicted_memory_bytes"], rel=0.15)
    assert (metrics["flops"], metrics["communicated_bytes"]) == (planned["flops"], planned["communicated_bytes"])


def test_the_fingerprint_follows_the_content(tmp_path):
    def of(name, text):
        (tmp_path / name).write_text(text)
        return TensorNetworkWorkload({"file": name}, tmp_path).fingerprint

    assert (
        of("a.cnf", "p cnf 2 1\n1 2 0") == of("b.cnf", "c same\np cnf 2 1\n2 1 0") != of("a.cnf", "p cnf 2 1\n1 -2 0")
    )


def test_the_controller_loads_no_kernel():
    code = "import sys, pathlib, workloads.tensor_network.adapter as a; w = a.TensorNetworkWorkload; "
    code += "w(w.example, pathlib.Path()); assert not {'torch', 'numba', 'cotengra', 'qiskit'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)


def study(problem, **tables):
    Path("s.toml").write_text(tomli_w.dumps({"workload": "tensor_network", "problem": problem, **tables}))
    return "s.toml"


@pytest.mark.long
def test_a_study_finds_a_winner_that_the_library_takes(cli):
    problem = CIRCUIT | {"tolerance": 1e-10}
    file = study(problem, parameters={"precision": ["single", "double"], "devices": [1, 2]}, search={"trials": 4})
    trials = cli("run", file, "--device", "cpu", "--json")["trials"]
    assert {(trial["parameters"]["precision"], trial["state"] == "failed") for trial in trials} == {
        ("single", True),
        ("double", False),
    }
    source = autotune.tensor_network.network(generator="sycamore", rows=4, columns=4, cycles=10)
    value = autotune.tensor_network.contract(source, device="cpu", **autotune.best("s", device="cpu") | {"devices": 1})
    assert value == pytest.approx(state_vector(sycamore_like(4, 4, 10, 0))[0])


@pytest.mark.parametrize(
    ("change", "message"), [({"device_memory": "1kB"}, "its inputs alone need"), ({"bitstring": "01"}, "needs 16")]
)
def test_bad_input_exits_with_2(cli, change, message):
    assert message in cli("measure", study(CIRCUIT | change), "--device", "cpu", status=2).err
