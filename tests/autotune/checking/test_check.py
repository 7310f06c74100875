"""`autotune check`, on workloads whose truth is known."""

import itertools
from dataclasses import replace
from pathlib import Path

import pytest
import tomli_w

import autotune
from autotune.checking import check
from autotune.checking.losses import count_has_risen, loss_of_figure
from autotune.checking.stored_study import definition_of
from autotune.errors import StudyFailed
from autotune.study.binding import bind_here
from autotune.study.definition import define
from autotune.winners.lookup import Candidates
from tests.autotune.store.examples import fill
from tests.autotune.studying import NO_WORKERS, run_here, write_study
from workloads.errors import BadInput
from workloads.registry import without_secrets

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


@pytest.fixture
def no_workers(monkeypatch):
    monkeypatch.setattr("autotune.study.allocation.checked_launcher", lambda *_: NO_WORKERS)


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


def test_a_default_outside_the_ranges_is_a_rival_once_it_has_been_beaten(tmp_path):
    tables = {"problem": {"seconds": [2, 1, 3]}, "parameters": {"k": [1, 2]}}
    result = run_here(tmp_path, "Clockwork", ":memory:", **tables)
    (overtaken,) = checked(tmp_path, result, seconds=[0.5, 1, 3]).faults
    assert overtaken.endswith("than the default's.")
    trailing = run_here(tmp_path, "Clockwork", ":memory:", problem={"seconds": [0.5, 1]}, parameters={"k": 1})
    assert not checked(tmp_path, trailing).faults


def test_a_loss_that_the_noise_hides_passes_and_is_named(tmp_path):
    result = run_here(tmp_path, "Clockwork", ":memory:", problem={"seconds": [9, 1]})
    noisy = checked(tmp_path, result, seconds=[9, 1.5], noise=1.0)
    assert not noisy.faults
    assert "the noise leaves that unproven" in noisy.findings[-1]
    assert "unproven" not in " ".join(checked(tmp_path, result).findings)


def test_a_requirement_is_checked_and_excuses_trailing_the_default(tmp_path):
    problem = {"seconds": [1, 2], "memory": [9, 1]}
    result = run_here(
        tmp_path, "Clockwork", ":memory:", problem=problem, objective={"require": "peak_memory_bytes < 5"}
    )
    assert not checked(tmp_path, result).faults
    assert checked(tmp_path, result, memory=[9, 6]).faults == ["It misses the requirement peak_memory_bytes < 5."]


@pytest.mark.parametrize("unlisted", [False, True], ids=["paired", "counts alone"])
def test_a_count_is_compared_with_the_stored_one_and_the_defaults(tmp_path, unlisted):
    result = run_here(tmp_path, "Coin", ":memory:", problem={"rates": [0.2, 0.05], "unlisted": unlisted})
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


def test_a_problem_that_no_longer_loads_fails_its_check(tmp_path, monkeypatch):
    def ready(_):
        raise StudyFailed("the workers could not load the workload: no such table")

    result = run_here(tmp_path, "Clockwork", ":memory:", problem={"seconds": [2, 1]})
    monkeypatch.setattr(check.Bench, "ready", ready)
    (fault,) = checked(tmp_path, result).faults
    assert fault == "It no longer runs: the workers could not load the workload: no such table"


def test_losses_have_the_direction_of_their_metric():
    assert loss_of_figure([50.0], 100.0, -1, 0.0).low == pytest.approx(1.0)
    assert loss_of_figure([-90.0], -100.0, 1, 0.0).low == pytest.approx(0.1)
    assert count_has_risen(5, 1000, 0, 1000, 0.0) == pytest.approx(0.5**5)
    assert count_has_risen(0, 1000, 0, 1000, 0.1) == 1


def test_the_command_checks_each_question_from_a_winners_file(cli, no_workers):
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


def test_a_study_with_tuned_is_found_by_its_file_and_keeps_its_baseline(cli, no_workers, tmp_path):
    Path("cost.py").write_text("def cost(a, b):\n    return 10.0 - a - b\n")
    common = 'workload = "cost:cost"\ndefaults = { a = 0, b = 0 }\n'
    Path("first.toml").write_text(common + "parameters = { a = [0, 5] }")
    Path("second.toml").write_text(common + 'tuned = "first"\nparameters = { b = [0, 2] }')
    cli("run", "first.toml", "--set", "b=[0, 0.5]")
    cli("run", "second.toml")
    Path("winners.json").write_text(cli("best", "--format", "json").out)
    for db in ("autotune.db", "winners.json"):
        assert autotune.best("second.toml", db=db, device="cpu") == {"a": 5, "b": 2}
        (result,) = cli("check", "second.toml", "--db", db, "--json")
        assert (result["metrics"]["value"], result["default_metrics"]["value"]) == (3, 10)


def test_a_sweep_names_its_problems_without_a_winner_and_its_shared_search_is_refused(cli, no_workers, tmp_path):
    seconds = [[2, 1], [4, 1]]
    study = write_study(tmp_path, "Clockwork", sweep={"seconds": seconds}, search={"shared": True})
    cli("run", study)
    assert "Warning" not in cli("check", study).err
    assert "check 'toy'" in cli("check", "toy (shared)", status=2).err
    write_study(tmp_path, "Clockwork", sweep={"seconds": [*seconds, [8, 1]]})
    printed = cli("check", study)
    assert printed.out.count("passed") == 2
    assert "1 problem with no winner" in printed.err
    assert "seconds=[8, 1]" in printed.err


def test_swept_tables_of_secrets_come_from_the_file(cli):
    tables = [{"TOKEN": "first-5ecret"}, {"TOKEN": "second-5ecret"}]
    Path("job.toml").write_text(
        tomli_w.dumps({"workload": "command", "problem": {"command": ["true"]}, "sweep": {"env": tables}})
    )
    for env in tables:
        problem = without_secrets("command", {"command": ["true"], "env": env})
        stored = {"workload": "command", "problem": problem}
        fill(None, "job", workload="command", definition=stored, objectives={"seconds": "minimize"})
    entries = Candidates.read("job.toml", None).entries
    assert [definition_of(entry, Path("job.toml")).tables["problem"]["env"] for entry in entries] == tables
    with pytest.raises(BadInput, match="give its study file in place of the name"):
        definition_of(entries[0], None)
