"""Each format-N.db was written when N was the format. Every later release must open them; never write them again."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import autotune
from autotune.controller.run import run_study
from autotune.store.reader import Reader
from autotune.study.definition import read_study
from tests.autotune.studying import NO_WORKERS, calls, write_study

MODEL = "Intel(R) Xeon(R) Processor @ 2.00GHz"
COSTS = "x,y,cost\n1,1,3\n1,2,4\n2,1,5\n2,2,1\n"
REPLAY = """
workload = "replay"
problem = { table = "costs.csv", metrics = ["cost"] }
objective = { minimize = "cost" }
"""


@pytest.fixture(autouse=True)
def released(tmp_path):
    return shutil.copy(Path(__file__).with_name("format-1.db"), tmp_path / "autotune.db")


@pytest.mark.parametrize("db", ["autotune.db", "merged.db"])
def test_every_record_is_read_and_reported(cli, tmp_path, db):
    cli("merge", "autotune.db", "-o", "merged.db")
    with Reader(db) as reader:
        speed, strengths, toy = studies = reader.studies()
        assert [len(reader.trials(study.id)) for study in studies] == [3, 3, 3]
        assert sum(len(reader.samples(study.id)) for study in studies) == 49
        assert reader.prepared(toy.id) == b"kept"
        assert [finalist.role for finalist in reader.winners(speed.name)[0].finalists] == ["winner", "tie", "tie"]
        assert [(a.state, a.units, a.metrics["failures"]) for a in reader.attempts(strengths.name)] == [
            ("passed", 1000, 14)
        ]
    assert autotune.best("toy", db=db, device=MODEL) == {"x": 3, "y": 1, "devices": 1}
    assert cli("best", "speed", "--db", db, "--json")[0]["metrics"]["shots_per_second"] == 5364.238939922125
    assert "off by one" in cli("trials", "toy", "--db", db, "--json")[0]["error"]
    cli("report", "--db", db)
    assert "14 in 1,000 shots" in (tmp_path / "report.html").read_text()


def two_cores(monkeypatch, model):
    hardware = NO_WORKERS.hardware()
    same = tuple(replace(hardware.device, model=model, index=index) for index in range(2))
    monkeypatch.setattr(NO_WORKERS, "_hardware", replace(hardware, devices=same, versions={}))


def test_a_study_resumes(tmp_path, monkeypatch):
    two_cores(monkeypatch, MODEL)
    tables = {"problem": {"faults": {"0": "wrong"}}, "parameters": {"x": [0, 3, 6], "y": [1, 2]}}
    study = tmp_path / write_study(tmp_path, "Bowl", search={"sampler": "grid"}, **tables)
    os.utime(tmp_path / "toys.py", (0, 0))  # not edited since the study began
    result = run_study(read_study(study, {}), tmp_path / "autotune.db", NO_WORKERS)
    assert len(result.stored.trials) == 6 and result.winner.parameters == {"x": 6, "y": 2, "devices": 1}
    default = ["0", "0"]  # outside the space, so it is measured as the baseline only
    assert [call[:2] for call in calls(tmp_path)] == [["3", "2"], ["6", "1"], ["6", "2"], default]
    assert result.stored.study.format == 1


def test_a_database_of_format_2_is_read_reported_and_resumed(cli, tmp_path, monkeypatch):
    shutil.copy(Path(__file__).with_name("format-2.db"), "autotune.db")
    Path("costs.csv").write_text(COSTS)
    Path("costs.toml").write_text(REPLAY)
    with Reader() as reader:
        whole, pinned = reader.studies()
    assert (whole.format, pinned.definition["parameters"]["y"]) == (2, 1)
    assert autotune.best("costs.toml", device=whole.device) == {"x": 2, "y": 2}
    assert autotune.best("costs", where={"y": 1}, device=whole.device) == {"x": 1, "y": 1}
    cli("report")
    assert "costs (y = 1)" in Path("report.html").read_text()
    two_cores(monkeypatch, whole.environment["device"])
    assert run_study(read_study(Path("costs.toml"), {}), None, NO_WORKERS).stored.study.id == whole.id
