import itertools
import json
from dataclasses import replace

import pytest

import autotune
from autotune.controller.run import run_study
from autotune.study.binding import bind_here
from autotune.study.definition import define
from runners.hardware import Device
from tests.autotune.studying import NO_WORKERS
from workloads.replay.adapter import ReplayWorkload

TIMES = {
    (block, tile): None if block * tile == 256 else abs(block - 64) / 16 + abs(tile - 2) + 1.5
    for block, tile in itertools.product((16, 32, 64, 128), (1, 2, 4))
    if block * tile <= 256
}


def write(path, times, separator=","):
    rows = [("block", "tile", "time_ms"), *((*key, time or "") for key, time in times.items())]
    path.write_text("".join(separator.join(map(str, row)) + "\n" for row in rows))
    return {"table": str(path)}


def test_a_study_tries_each_row_once_and_names_the_fastest(tmp_path):
    study = {"workload": "replay", "problem": write(tmp_path / "t.csv", TIMES)}
    result = autotune.tune(study, trials=50, db=":memory:", device="cpu")
    tried = [(tuple(trial["parameters"].values()), trial["metrics"].get("time_ms")) for trial in result["trials"]]
    assert sorted(tried) == sorted(TIMES.items())
    assert [trial["state"] == "failed" for trial in result["trials"]] == [time is None for _, time in tried]
    assert result["best"]["parameters"] == {"block": 64, "tile": 2}
    assert result["best"]["metrics"]["time_ms"] == 1.5


def test_another_table_guides_a_study_by_its_ranking_alone(tmp_path):
    options = {"name": "kernel", "db": tmp_path / "a.db", "device": "cpu"}
    autotune.tune({"workload": "replay", "problem": write(tmp_path / "a.csv", TIMES)}, trials=50, **options)
    slower = write(tmp_path / "b.csv", {key: time and 10 * time for key, time in TIMES.items()})
    result = autotune.tune({"workload": "replay", "problem": slower}, trials=1, **options)
    assert [trial["metrics"]["time_ms"] for trial in result["trials"]] == [15]


def test_it_keeps_the_contract_and_refuses_a_missing_row(tmp_path):
    problem = write(tmp_path / "t.csv", TIMES)
    autotune.check_workload("replay", problem, {"block": 32, "tile": 2}, device="cpu")
    with pytest.raises(autotune.BadInput, match="valid configurations"):
        autotune.tune({"workload": "replay", "problem": problem}, {"block": 128, "tile": 4}, db=":memory:")


def test_the_fingerprint_follows_the_content_and_not_the_form(tmp_path):
    def fingerprint(*arguments):
        return ReplayWorkload(write(tmp_path / "t.csv", *arguments), tmp_path).fingerprint

    assert fingerprint(TIMES) == fingerprint(dict(reversed(TIMES.items())), "\t") != fingerprint(TIMES | {(16, 1): 9})


def test_a_column_called_devices_asks_for_none(tmp_path):
    (tmp_path / "t.csv").write_text("devices,time_ms\n1,8\n4096,1\n")
    definition = define({"workload": "replay", "problem": {"table": "t.csv"}}, {}, "t", "t", tmp_path)
    assert run_study(definition, ":memory:", NO_WORKERS).winner.parameters == {"devices": 4096}


def write_cache(folder, objective, **header):
    entries = {str(block): {"block": block, "time": 1.0, objective: block % 100} for block in (32, 64, 128)}
    cache = {"tune_params_keys": ["block"], "objective": objective, **header, "cache": entries}
    (folder / "cache.json").write_text(json.dumps(cache))


def replay(folder, problem, **tables):
    definition = define({"workload": "replay", "problem": problem, **tables}, {}, "t", "t", folder)
    return run_study(definition, ":memory:", NO_WORKERS).winner


@pytest.mark.parametrize(
    ("objective", "header", "block"),
    [
        *((name, {}, 64) for name in ("GFLOP/J", "TFLOPS/W", "GB/s", "fitness", "Rate (GB/s)", "shots_per_second")),
        *((name, {}, 128) for name in ("energy", "cost", "loss", "nvml_energy", "compile_time")),
        ("score", {"objective_higher_is_better": True}, 64),
        ("score", {"objective_higher_is_better": [False]}, 128),
        ("loss", {"objective_higher_is_better": True}, 64),
    ],
)
def test_the_file_or_the_name_gives_the_direction(tmp_path, objective, header, block):
    write_cache(tmp_path, objective, **header)
    assert replay(tmp_path, {"table": "cache.json"}).parameters == {"block": block}


@pytest.mark.parametrize("name", ["score", "flops", "time_speedup", "bytes/shot"])
def test_an_unknown_direction_is_asked_for(tmp_path, name):
    write_cache(tmp_path, name)
    (tmp_path / "t.csv").write_text(f"block,{name}\n32,1\n64,2\n")
    for table in "cache.json", "t.csv":
        with pytest.raises(autotune.BadInput, match=f'maximize = "{name}" or minimize'):
            replay(tmp_path, {"table": table})
        assert replay(tmp_path, {"table": table}, objective={"maximize": name}).parameters == {"block": 64}


def test_the_winner_belongs_to_the_recorded_device(tmp_path):
    write_cache(tmp_path, "cost", device_name="NVIDIA A100")
    assert replay(tmp_path, {"table": "cache.json"}).device == "NVIDIA A100"
    assert replay(tmp_path, write(tmp_path / "t.csv", TIMES) | {"device": "MI250X"}).device == "MI250X"
    results = [{"configuration": {"block": 32}, "times": {"runtimes": [1.0]}}]
    (tmp_path / "t4.json").write_text(json.dumps({"metadata": {"device": "Radeon VII"}, "results": results}))
    assert replay(tmp_path, {"table": "t4.json"}).device == "Radeon VII"


def test_a_recording_resumes_on_any_machine_and_not_for_another_device(tmp_path):
    def identity(device_name, **here):
        write_cache(tmp_path, "cost", device_name=device_name)
        definition = define({"workload": "replay", "problem": {"table": "cache.json"}}, {}, "t", "t", tmp_path)
        study = bind_here(definition, NO_WORKERS)
        return replace(study, hardware=replace(study.hardware, **here)).identity

    assert identity("A100") == identity("A100", devices=(Device("cpu", "another", 2**30),) * 99) != identity("H100")
