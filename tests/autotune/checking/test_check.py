"""`autotune check`, on workloads whose truth is known."""

import itertools
from dataclasses import replace
from pathlib import Path

import pytest

from autotune.checking import check
from autotune.checking.losses import count_has_risen, loss_of_figure
from autotune.study.binding import bind_here
from autotune.study.definition import define
from tests.autotune.studying import NO_WORKERS, run_here

KERNEL = """
from pathlib import Path

from autotune import Answer, Choice, Description, Knob, Metric, Sample, Workload


class Kernel(Workload):
    def describe(self, hardware):
        return Description({"block": Knob(1, Choice([1, 2]), searched=True)}, {"ms": Metric("timing")}, "ms")

    def measure(self, rank, config, inputs, effort):
        slowdown, answer = map(float, (self.folder / "state.txt").read_text().split())
        if config["block"] == 1:
            return Sample({"ms": 8.0}, answer=Answer(values=[1.0]))
        return Sample({"ms": 4.0 * slowdown / self.problem["size"]}, answer=Answer(values=[answer]))
"""


@pytest.fixture(autouse=True)
def seeded_inputs(monkeypatch):
    numbers = itertools.count()
    monkeypatch.setattr(check.secrets, "token_hex", lambda _: str(next(numbers)))


def checked(folder, result, tolerance=0.1, **problem):
    """Checks a run's winner after its problem has secretly changed."""
    tables = result.study.definition.tables
    study = bind_here(define({**tables, "problem": tables["problem"] | problem}, {}, "toy", "toy", folder), NO_WORKERS)
    winner = replace(result.winner, problem_hash=study.workload.fingerprint)
    return check.check_winner(study, winner, NO_WORKERS, tolerance)


@pytest.mark.parametrize("seeds", [4, pytest.param(100, marks=pytest.mark.long)])
def test_a_slowdown_of_a_fifth_is_caught_and_noise_is_not(tmp_path, seeds):
    caught = false_alarms = 0
    for seed in range(seeds):
        problem = {"seconds": [2, 1], "noise": 0.05}
        result = run_here(tmp_path, "Clockwork", ":memory:", problem=problem, search={"seed": seed})
        caught += bool(checked(tmp_path, result, seconds=[2, 1.2]).faults)
        false_alarms += bool(checked(tmp_path, result).faults)
    print(f"caught {caught}, false alarms {false_alarms}")
    assert caught >= 0.95 * seeds
    assert false_alarms <= 0.05 * seeds


def test_it_says_what_has_changed(tmp_path):
    result = run_here(tmp_path, "Clockwork", ":memory:", problem={"seconds": [2, 1]})
    assert not checked(tmp_path, result, seconds=[2, 1.05]).faults
    assert not checked(tmp_path, result, 0.5, seconds=[2, 1.3]).faults
    assert not checked(tmp_path, result, stalls=0.05).faults

    alone, both = checked(tmp_path, result, seconds=[2, 1.5]), checked(tmp_path, result, seconds=[20, 10])
    assert alone.metrics["seconds"] == pytest.approx(1.5, rel=0.02)
    assert ["than when it was confirmed" in fault for fault in [*alone.faults, *both.faults]] == [True, True]
    assert ["The default has lost as much" in " ".join(each.findings) for each in (alone, both)] == [False, True]
    (overtaken,) = checked(tmp_path, result, seconds=[0.5, 1]).faults
    assert overtaken.endswith("than the default's.")


def test_a_requirement_is_checked_and_excuses_trailing_the_default(tmp_path):
    problem = {"seconds": [1, 2], "memory": [9, 1]}
    result = run_here(
        tmp_path, "Clockwork", ":memory:", problem=problem, objective={"require": "peak_memory_bytes < 5"}
    )
    assert not checked(tmp_path, result).faults
    assert checked(tmp_path, result, memory=[9, 6]).faults == ["It misses the requirement peak_memory_bytes < 5."]


def test_a_count_is_compared_with_the_stored_one_and_the_defaults(tmp_path):
    result = run_here(tmp_path, "Coin", ":memory:", problem={"rates": [0.2, 0.05]})
    assert not checked(tmp_path, result).faults
    assert checked(tmp_path, result, rates=[0.2, 0.15]).faults == ["It has more failures than when it was confirmed."]
    assert checked(tmp_path, result, rates=[0.01, 0.05]).faults == ["It has more failures than the default."]


def test_a_winner_that_crashes_fails_and_a_default_that_does_is_only_noted(tmp_path):
    result = run_here(tmp_path, "Bowl", ":memory:", parameters={"x": [0, 6]})
    assert checked(tmp_path, result, faults={"6": "wrong"}).faults == ["It answers wrongly: off by one"]
    assert checked(tmp_path, result, faults={"6": "memory"}).faults == ["It no longer runs: no room"]
    without_default = checked(tmp_path, result, faults={"0": "memory"})
    assert not without_default.faults
    assert "The default could not be measured: no room" in without_default.findings


def test_losses_have_the_direction_of_their_metric():
    assert loss_of_figure([50.0], 100.0, -1, 0.0).low == pytest.approx(1.0)
    assert loss_of_figure([-90.0], -100.0, 1, 0.0).low == pytest.approx(0.1)
    assert count_has_risen(5, 1000, 0, 1000, 0.0) == pytest.approx(0.5**5)
    assert count_has_risen(0, 1000, 0, 1000, 0.1) == 1


def test_the_command_checks_each_question_from_a_winners_file(cli, monkeypatch):
    monkeypatch.setattr("autotune.study.allocation.checked_launcher", lambda *_: NO_WORKERS)
    Path("kernel.py").write_text(KERNEL)
    Path("state.txt").write_text("1 1")
    Path("k.toml").write_text('workload = "kernel:Kernel"\nproblem = { size = 1 }')
    assert "does not exist" in cli("check", "k.toml", status=2).err
    cli("run", "k.toml")
    cli("run", "k.toml", "--set", "problem.size=2")
    Path("winners.json").write_text(cli("best", "--format", "json").out)
    stored = Path("autotune.db").read_bytes()

    assert [(each["where"], each["passed"]) for each in cli("check", "k", "--json")] == [
        ({"size": 1}, True),
        ({"size": 2}, True),
    ]
    assert Path("autotune.db").read_bytes() == stored
    Path("autotune.db").unlink()
    Path("state.txt").write_text("1.5 1")
    printed = cli("check", "k.toml", "--db", "winners.json", status=3)
    assert "FAILED" in printed.out
    assert "Its ms is 50% worse than when it was confirmed." in printed.out
    assert "passed" in cli("check", "k.toml", "--db", "winners.json", "--tolerance", "60%").out
    assert "such as 10%" in cli("check", "k.toml", "--db", "winners.json", "--tolerance", "60", status=2).err
    Path("state.txt").write_text("1 2")
    (wrong,) = cli("check", "k.toml", "--where", "size=2", "--db", "winners.json", "--json", status=3)
    assert wrong["faults"][0].startswith("It answers wrongly")
