import logging
import re
from types import SimpleNamespace

import numpy as np
import pytest

import autotune
from autotune import BadInput
from autotune.controller import guides, stages
from autotune.controller.clock import Clock
from autotune.errors import StudyFailed, Unmet
from autotune.sweep import run as sweeping
from runners.launch.launcher import Launcher
from tests.autotune.studying import calls, sweep_here

GRID = {"sampler": "grid"}
REAL = Launcher("local", "cpu")


def tiles(result):
    return [each["best"] and each["best"]["parameters"]["tile"] for each in result.json()["problems"]]


def test_each_problem_gets_its_own_winner_and_a_rerun_measures_nothing(tmp_path, caplog):
    tables = {"sweep": {"size": [4, 32], "scale": [1, 3]}, "search": GRID}
    result = sweep_here(tmp_path, "Tiled", **tables)
    assert [each["problem"] for each in result.json()["problems"]] == [
        {"size": size, "scale": scale} for size in (4, 32) for scale in (1, 3)
    ]
    assert tiles(result) == [4, 4, 32, 32] and result.ending is None and result.json()["best"] is None
    assert autotune.best("toy", where={"size": 32, "scale": 1}, db=tmp_path / "autotune.db")["tile"] == 32
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]

    before = len(calls(tmp_path))
    assert not sweep_here(tmp_path, "Tiled", **tables).measured and len(calls(tmp_path)) == before
    wider = sweep_here(tmp_path, "Tiled", changes={"sweep.size": [4, 16], "problem.scale": 3}, **tables)
    assert tiles(wider) == [4, 16] and {call[0] for call in calls(tmp_path)[before:]} == {"16"}


def test_a_pattern_sweeps_files_in_natural_order_even_with_equal_content(tmp_path):
    (tmp_path / "in" / "folder.txt").mkdir(parents=True)
    for name, size in (("n10", 16), ("n9", 2), ("n11", 16)):
        (tmp_path / "in" / f"{name}.txt").write_text(str(size))
    result = sweep_here(tmp_path, "Tiled", sweep={"file": "in/*.txt"}, search=GRID)
    assert [each.label for each in result.problems] == ["file=in/n9.txt", "file=in/n10.txt", "file=in/n11.txt"]
    assert autotune.best("toy", where={"file": "in/n11.txt"}, db=tmp_path / "autotune.db")["tile"] == 16


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"sweep": {"sise": [1, 2]}}, "has no key 'sise'"),
        ({"sweep": {"size": []}}, "size is an empty list"),
        ({"sweep": {"size": 4}}, "a single value belongs under [problem]"),
        ({"sweep": {"size": {"low": 1, "high": 4}}}, "is a range"),
        ({"sweep": {"size": [4, 8, 4.0]}}, "the same value in places 1 and 3"),
        ({"sweep": {"file": "*.txt"}}, "matches no file"),
        ({"sweep": {"size": list(range(1, 144)), "scale": list(range(7))}}, "1,001 problems (143 of size × 7 of"),
        ({"sweep": {"size": [4]}, "problem": {"size": 8}}, "under both [problem] and [sweep]"),
        ({"sweep": {"repeats": [1, 2]}, "problem": {"size": 8}}, "only sets how much is measured"),
        ({"problem": {"size": 8}, "search": {"shared": True}}, "add one, or remove it"),
    ],
)
def test_a_faulty_sweep_is_refused_before_anything_runs(tmp_path, tables, message):
    with pytest.raises(BadInput, match=re.escape(message)):
        sweep_here(tmp_path, "Tiled", **tables)
    assert not list(tmp_path.iterdir())


@pytest.mark.long
def test_a_problem_that_fails_does_not_cost_the_others(tmp_path):
    tables = {"problem": {"broken": 8}, "search": GRID, "objective": {"require": "memory <= 32"}}
    result = sweep_here(tmp_path, "Tiled", sweep={"size": [0, 8, 64, 4]}, **tables, launcher=REAL)
    assert tiles(result) == [None, None, None, 4]
    assert [type(each.ending) for each in result.problems] == [BadInput, StudyFailed, Unmet, type(None)]
    assert isinstance(result.ending, StudyFailed) and "no winner for 3 of 4 problems" in str(result.ending)
    assert "the kernel broke" in result.json()["problems"][1]["error"]
    assert len({pid for size, *_, pid in calls(tmp_path) if size != "8"}) == 1  # the workers are kept
    assert isinstance(sweep_here(tmp_path, "Tiled", sweep={"size": [64, 4]}, **tables).ending, Unmet)


def test_a_workload_that_raises_over_one_problem_runs_the_others(tmp_path):
    (tmp_path / "four.txt").write_text("4")
    result = sweep_here(tmp_path, "Tiled", sweep={"file": ["lost.txt", "four.txt"]}, search=GRID)
    assert tiles(result) == [None, 4] and "No such file" in str(result.ending)
    with pytest.raises(FileNotFoundError):
        sweep_here(tmp_path, "Tiled", sweep={"file": ["lost.txt"]})


def test_the_nearest_problems_guide_the_search(tmp_path, monkeypatch):
    seen = []

    def spy(*arguments):
        found = guides.guides_for(*arguments)
        seen.append([min(guide, key=lambda trial: trial[1].scores)[0]["tile"] for guide in found])
        return found

    sweep_here(tmp_path, "Tiled", sweep={"size": [64, 2, 16, 256]}, search=GRID)
    monkeypatch.setattr(stages, "guides_for", spy)
    monkeypatch.setattr(guides, "MOST_GUIDES", 3)
    sweep_here(tmp_path, "Tiled", sweep={"size": [8]}, search={"trials": 2})
    assert seen == [[16, 2, 64]]


def test_the_time_is_shared_equally_and_a_rerun_starts_with_those_left_out(tmp_path, monkeypatch):
    now, shares, run_checked = [0.0], [], sweeping.run_checked

    def taking_time(study, *arguments):
        now[0] += {2: 6, 4: 20, 8: 100, 16: 1}[study.recipe.problem["size"]]
        return run_checked(study, *arguments)

    monkeypatch.setattr(sweeping, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(sweeping, "run_checked", taking_time)
    monkeypatch.setattr(sweeping, "Clock", lambda minutes, **_: shares.append(60 * minutes) or Clock(None))
    tables = {"sweep": {"size": [2, 4, 8, 16]}, "search": GRID | {"minutes": 1}}
    result = sweep_here(tmp_path, "Tiled", **tables)
    assert shares == pytest.approx([60 / 4, 54 / 3, 34 / 2]) and "no time was left" in str(result.ending)
    assert tiles(sweep_here(tmp_path, "Tiled", **tables)) == [2, 4, 8, 16]
    late = sweep_here(tmp_path, "Tiled", changes={"sweep.size": [8, 16]}, **tables)
    assert tiles(late) == [8, 16] and late.ending is None  # a winner stands without any time


def test_a_function_gets_the_problem_as_keywords():
    def distance(tile, size, data):
        return 1 + abs(tile - size) + data.sum()

    arguments = {"problem": {"data": np.ones(3)}, "db": ":memory:", "device": "cpu", "minimize": "value"}
    result = autotune.tune(distance, {"tile": [2, 8]}, sweep={"size": np.array([3, 7])}, **arguments)
    found = [(each["problem"]["size"], each["best"]["metrics"]["value"]) for each in result["problems"]]
    assert found == [(3, 5), (7, 5)]
    with pytest.raises(BadInput, match="takes no argument 'sise'; did you mean 'size'"):
        autotune.tune(distance, {"tile": [2, 8]}, sweep={"sise": [3]}, **arguments)
    with pytest.raises(BadInput, match="tile is both a key of the problem and a parameter"):
        autotune.tune(distance, {"tile": [2, 8]}, sweep={"tile": [3]}, **arguments)
