import itertools

import pytest

import autotune
from autotune.controller.run import run_study
from autotune.study.definition import define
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
