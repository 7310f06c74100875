"""format-1.db was written by release 0.1.0. Every later release must open it whole; never write it again."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import autotune
from autotune.store.reader import Reader
from tests.autotune.studying import NO_WORKERS, calls, run_here

MODEL = "Intel(R) Xeon(R) Processor @ 2.00GHz"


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


def test_a_study_resumes(tmp_path, monkeypatch):
    hardware = NO_WORKERS.hardware()
    same = tuple(replace(hardware.device, model=MODEL, index=index) for index in range(2))
    monkeypatch.setattr(NO_WORKERS, "_hardware", replace(hardware, devices=same))
    tables = {"problem": {"faults": {"0": "wrong"}}, "parameters": {"x": [0, 3, 6], "y": [1, 2]}}
    result = run_here(tmp_path, "Bowl", search={"sampler": "grid"}, **tables)
    assert len(result.stored.trials) == 6 and result.winner.parameters == {"x": 6, "y": 2, "devices": 1}
    default = ["0", "0"]  # outside the space, so it is measured as the baseline only
    assert [call[:2] for call in calls(tmp_path)] == [["3", "2"], ["6", "1"], ["6", "2"], default]
