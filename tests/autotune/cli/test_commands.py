"""The commands, and the JSON keys and exit statuses that programs rely on."""

import re
import subprocess
import sys

import pytest

from runners.hardware.devices import device_model
from tests.autotune.studying import AUTOTUNE, write_study


def test_the_promised_json_keys(cli, tmp_path):
    study = write_study(tmp_path, "Bowl", parameters={"x": [0, 6]})
    parameters, metrics = {"x": 6, "y": 0, "devices": 1}, {"cost", "seconds", "memory"}
    measured = cli("measure", study, "--set", "x=6", "--json")
    assert (measured["parameters"], measured["metrics"]["cost"], measured["device"]) == (parameters, 5, device_model())
    assert not (tmp_path / "autotune.db").exists()
    ran = cli("run", study, "--json")
    assert (ran["study"], ran["device"], ran["best"]["parameters"]) == ("toy", device_model(), parameters)
    assert ran["trials"] == cli("trials", study, "--json") and set(ran["best"]["metrics"]) == metrics
    assert set(ran["trials"][0]) == {"number", "state", "parameters", "metrics", "error"}
    (best,) = cli("best", "toy", "--json")
    assert (best["study"], best["device"], best["parameters"]) == ("toy", device_model(), parameters)
    assert best["metrics"] == ran["best"]["metrics"]


def test_a_run_prints_its_winner_and_its_report(cli, tmp_path):
    printed = cli("run", write_study(tmp_path, "Bowl"), "--name", "bowl/1")
    assert re.search(r"\n  x +6 +0\n  y +2 +0\n", printed.out) and "41.00× as good as the default" in printed.out
    assert printed.out.endswith(f"Report: {tmp_path / 'bowl_1.report.html'}\n")
    assert "bowl/1" in (tmp_path / "bowl_1.report.html").read_text()


def test_an_unmet_requirement_is_status_3_with_no_best(cli, tmp_path):
    study = write_study(tmp_path, "Bowl", objective={"require": "cost < 1"}, search={"trials": 3})
    result = cli("run", study, "--json", "--db", ":memory:", status=3)
    assert result["best"] is None and len(result["trials"]) == 3


@pytest.mark.parametrize("command", ["run", "measure"])
def test_a_missing_gpu_is_never_a_cpu_run(cli, tmp_path, monkeypatch, command):
    for mask in ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"):
        monkeypatch.setenv(mask, "")
    assert "a GPU was asked for" in cli(command, write_study(tmp_path, "Bowl"), "--device", "gpu", status=2).err


def test_workloads_and_devices_are_listed(cli):
    listed = {entry["workload"]: entry for entry in cli("workloads", "--json")}
    assert set(listed) == {"relay", "tensor_network", "sci", "replay", "command"}
    for name, parameter in ("relay", "gamma_low"), ("tensor_network", "overlap_chunks"), ("sci", "infer_batch"):
        assert parameter in [entry["name"] for entry in listed[name]["parameters"]]
    assert "failure_rate_upper" in cli("workloads", "relay").out
    assert device_model() in cli("devices").out


def test_a_misspelt_example_is_corrected(cli):
    assert "did you mean 'relay_gross'" in cli("new", "relay_gros", status=2).err
    assert "relay_gross" in cli("new", "--list").out


def test_help_loads_nothing_heavy():
    ran = subprocess.run([sys.executable, "-X", "importtime", AUTOTUNE, "--help"], capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "typer" in loaded and not loaded & {"numpy", "optuna", "pydantic", "sqlalchemy", "torch"}


def test_the_shell_completes_commands_and_examples():
    def completed(line):
        env = {"_AUTOTUNE_COMPLETE": "complete_bash", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        return subprocess.run([AUTOTUNE], env=env, capture_output=True, text=True).stdout.split()

    assert completed("autotune me") == ["measure", "merge"]
    assert completed("autotune new quick") == ["quickstart"]
