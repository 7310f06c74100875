"""Searching, resuming and siblings, on a bowl whose bottom is known."""

import json
from dataclasses import replace

import pytest

import autotune
from autotune.controller.history import _kind_of_failure
from autotune.controller.run import run_study
from autotune.errors import Unmet
from autotune.measuring.bench import Bench
from autotune.measuring.failure import OutOfTime
from autotune.records import TrialRecord
from autotune.store.encoding import decode
from autotune.store.reader import Reader
from autotune.study.definition import define
from runners.errors import WorkerFailure
from tests.autotune.studying import NO_WORKERS, calls, run_here
from tests.autotune.toys import FAULTS, Bowl, _raise, cost

BOTTOM = {"x": 6, "y": 2, "devices": 1}
TIMED = {"minimize": "seconds"}


def points(result):
    return [(trial.parameters["x"], trial.parameters["y"]) for trial in result.stored.trials]


@pytest.mark.parametrize("sampler", ["bandit", "tpe", "random", "grid"])
def test_a_finite_space_is_used_up_once_with_the_default_first(tmp_path, sampler):
    result = run_here(tmp_path, "Bowl", search={"sampler": sampler, "trials": 100})
    assert points(result)[0] == (0, 0) and sorted(points(result)) == [(x, y) for x in range(10) for y in range(4)]
    assert (result.winner.parameters, result.winner.metrics["cost"]) == (BOTTOM, 1)
    assert len(calls(tmp_path)) == 1 + 40  # an exact figure is measured once


def test_a_rerun_tops_up_and_prepares_nothing_again(tmp_path):
    first = run_here(tmp_path, "Bowl", search={"trials": 5})
    same = run_here(tmp_path, "Bowl", search={"trials": 5})
    more = run_here(tmp_path, "Bowl", search={"trials": 12})
    assert same.winner.id == first.winner.id and more.stored.trials[:5] == first.stored.trials
    assert len(set(points(more))) == 12 and calls(tmp_path).count(["prepare"]) == 1


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"problem": {"noise": 0.1}}, "the problem"),
        ({"parameters": {"x": [1, 6]}}, "the parameters"),
        ({"objective": {"minimize": "memory"}}, "the objective"),
        ({"fresh": True}, "--fresh"),
    ],
)
def test_a_changed_study_starts_a_sibling_and_says_why(tmp_path, caplog, change, reason):
    caplog.set_level("INFO", "autotune")
    first, second = (run_here(tmp_path, "Bowl", search={"trials": 2}, **tables) for tables in ({}, change))
    assert first.stored.study.id != second.stored.study.id and reason in caplog.text
    with Reader(tmp_path / "autotune.db") as reader:
        assert reader.results(first.stored.study.id) == first.stored


@pytest.mark.parametrize("warm", [True, False])
def test_another_model_guides_the_search_and_lends_no_timing(tmp_path, monkeypatch, warm):
    wide = {"x": {"low": 0, "high": 30}, "y": {"low": 0, "high": 30}}
    first = run_here(tmp_path, "Bowl", parameters=wide, search={"trials": 40})
    hardware = NO_WORKERS.hardware()
    other = replace(hardware, devices=tuple(replace(device, model="Other") for device in hardware.devices))
    monkeypatch.setattr(NO_WORKERS, "_hardware", other)
    second = run_here(tmp_path, "Bowl", parameters=wide, search={"trials": 4, "warm_start": warm, "seed": 1})
    assert (second.winner.device, len(second.stored.trials)) == ("Other", 4)
    assert (second.winner.metrics["cost"] <= first.winner.metrics["cost"] + 2) == warm


@pytest.mark.parametrize(
    ("sampler", "is_warm"),
    [(autotune.BanditSampler(1), True), ("autotune:BanditSampler", True), ("optuna.samplers:RandomSampler", False)],
)
def test_the_bandit_gets_a_warm_start_however_it_is_given(tmp_path, caplog, sampler, is_warm):
    first = run_here(tmp_path, "Bowl", search={"trials": 6, "sampler": "random"})
    with caplog.at_level("INFO", "autotune"):
        second = run_here(tmp_path, "Bowl", search={"trials": 3, "sampler": sampler, "seed": 1}, fresh=True)
    guided = [trial.parameters for trial in second.stored.trials if trial.proposer == "warm_start"]
    assert (bool(guided), "Warm start" in caplog.text) == (is_warm, is_warm)
    assert all(config in [trial.parameters for trial in first.stored.trials] for config in guided)


def test_the_reigning_winner_joins_a_siblings_finals(tmp_path):
    run_here(tmp_path, "Bowl", objective=TIMED, search={"sampler": "grid"})
    later = run_here(tmp_path, "Bowl", objective=TIMED, search={"trials": 1}, fresh=True)
    assert points(later) == [(0, 0)] and later.winner.parameters == BOTTOM


def test_losers_are_cut_off_and_the_winner_is_reported_from_the_finals_alone(tmp_path):
    result = run_here(tmp_path, "Bowl", objective=TIMED)
    with Reader(tmp_path / "autotune.db") as reader:
        samples = reader.samples(result.stored.study.id)
    pruned = [trial.number for trial in result.stored.trials if trial.state == "pruned"]
    assert len(pruned) > 20 and sum(sample.trial in pruned for sample in samples) < 2.1 * len(
        pruned
    )  # one sample loses nothing
    finals = [s.metrics["seconds"] for s in samples if s.trial is None and s.parameters == BOTTOM]
    assert result.winner.metrics["seconds"] == pytest.approx(sum(finals) / len(finals))
    assert {s.stream for s in samples if s.trial is None}.isdisjoint(s.stream for s in samples if s.trial is not None)
    _, low, high = result.winner.finalists[0].gain
    assert low < cost(0, 0) < high < 1.15 * low and len(result.stored.trials) == 40


def test_when_nothing_beats_the_default_it_says_so(tmp_path):
    result = run_here(tmp_path, "Bowl", objective=TIMED, defaults={"x": 6, "y": 2}, search={"trials": 8})
    assert result.winner.parameters == BOTTOM and "Nothing beats the default" in result.winner.verdict[0]


def test_requirements_hold_before_and_after_running(tmp_path):
    result = run_here(tmp_path, "Bowl", objective={"require": ["x + y != 9", "memory <= 3", "y > 1"]})
    assert all(x + y != 9 and y > 1 for x, y in points(result))
    assert result.winner.parameters == {"x": 7, "y": 3, "devices": 1}


def test_an_unmet_requirement_names_the_nearest(tmp_path):
    result = run_here(tmp_path, "Bowl", objective={"require": "memory < 1"})
    assert result.winner is None and isinstance(result.ending, Unmet) and "x=9" in str(result.ending)


@pytest.mark.parametrize("first", ["cost", "seconds"])
def test_two_objectives_give_the_pareto_front(tmp_path, first):
    winner = run_here(tmp_path, "Bowl", problem={"noise": 0.005}, objective={"minimize": [first, "memory"]}).winner
    front = [each.parameters for each in winner.finalists if each.role in ("winner", "front")]
    assert sorted((each["x"], each["y"]) for each in front) == [(x, 2) for x in (6, 7, 8, 9)]


def test_minutes_end_an_endless_search_with_a_winner(tmp_path):
    endless = {"x": {"low": 0, "high": 10**6}}
    result = run_here(tmp_path, "Bowl", parameters=endless, objective=TIMED, search={"minutes": 0.03})
    assert result.winner is not None and result.winner.finalists


def test_a_used_up_space_in_which_all_failed_is_tried_again(tmp_path, monkeypatch):
    tables = {"parameters": {"x": [0, 1, 2, 3, 4, 5]}, "objective": {"require": "x < 3"}}
    with monkeypatch.context() as broken:
        broken.setattr(Bowl, "measure", lambda *_: FAULTS["wrong"]())
        assert "off by one" in str(run_here(tmp_path, "Bowl", **tables).ending)
    assert run_here(tmp_path, "Bowl", **tables).winner.parameters["x"] == 2


def test_a_study_whose_winner_a_sibling_superseded_is_confirmed_again(tmp_path):
    first, _, again = (run_here(tmp_path, "Bowl", parameters={"x": xs}) for xs in ([0, 1], [0, 6], [0, 1]))
    assert again.stored.trials == first.stored.trials and again.winner.id != first.winner.id
    assert autotune.best("toy", db=tmp_path / "autotune.db")["x"] == again.winner.parameters["x"] == 1
    assert any("outside this study's ranges" in sentence for sentence in again.winner.verdict)


def test_a_default_too_slow_for_the_finals_does_not_cost_the_winner(tmp_path, monkeypatch):
    sample = Bench.sample

    def slow_default(bench, config, *rest, **more):
        if config["x"] == 0:
            raise OutOfTime
        return sample(bench, config, *rest, **more)

    monkeypatch.setattr(Bench, "sample", slow_default)
    winner = run_here(tmp_path, "Bowl", parameters={"x": [3, 6]}, objective=TIMED).winner
    assert winner.parameters["x"] == 6 and "The default is out: there was no time left." in winner.verdict


def test_a_default_that_timed_out_is_not_waited_for_again(tmp_path, monkeypatch):
    monkeypatch.setitem(FAULTS, "hang", lambda: _raise(WorkerFailure("timeout", "no result after 600 s")))
    result = run_here(tmp_path, "Bowl", problem={"faults": {"0": "hang"}}, parameters={"x": [0, 6]}, objective=TIMED)
    assert [call[0] for call in calls(tmp_path)].count("0") == 1
    assert "The default is out: no result after 600 s." in result.winner.verdict


@pytest.mark.parametrize(("error", "killed"), [("rank 0 was killed by SIGKILL", True), ("killed by SIGSEGV", False)])
def test_a_trial_of_format_1_still_says_whether_it_was_killed_from_outside(error, killed):
    stored = {"number": 0, "state": "failed", "parameters": {}, "proposer": "", "started": "", "cause": "crash"}
    assert decode(TrialRecord, json.dumps(stored | {"error": error})).killed == killed


def test_programs_of_format_1_still_fail_alike_by_their_status_and_last_words():
    def kind(status, words):
        stored = {"number": 0, "state": "failed", "parameters": {}, "proposer": "", "started": "", "cause": "error"}
        stored |= {"error": f"the command exited with status {status}: {words}", "output": f"starting\n{words}"}
        return _kind_of_failure(decode(TrialRecord, json.dumps(stored)))

    assert kind(1, "size 16 is bad") == kind(1, "size 32 is bad")
    assert len({kind(1, "size 16 is bad"), kind(2, "size 16 is bad"), kind(1, "no such file")}) == 3


def test_a_better_reigning_winner_outside_the_ranges_is_no_tie(tmp_path):
    run_here(tmp_path, "Bowl", parameters={"x": [5, 6], "y": [0, 2]}, objective=TIMED)
    winner = run_here(tmp_path, "Bowl", parameters={"x": [5, 6]}, objective=TIMED).winner
    assert "tie" not in [finalist.role for finalist in winner.finalists]
    assert "The reigning winner x=6, y=2 is out: it lies outside this study's ranges" in " ".join(winner.verdict)


def test_where_time_ends_in_the_first_round_a_worse_trial_does_not_beat_the_default(tmp_path, monkeypatch):
    sample, taken = Bench.sample, []

    def one_sample_of_finals(bench, config, stream, *rest):
        taken.append(stream)
        if taken.count("finals-0") > 1:
            raise OutOfTime
        return sample(bench, config, stream, *rest)

    monkeypatch.setattr(Bench, "sample", one_sample_of_finals)
    assert run_here(tmp_path, "Clockwork", problem={"seconds": [1, 2, 3]}).winner.parameters == {"k": 0}


def test_a_run_with_no_winner_says_what_lookups_still_give(tmp_path, caplog):
    objective = {"minimize": "cost", "require": "memory < 5"}
    run_here(tmp_path, "Bowl", parameters={"x": [6, 7]}, objective=objective)
    assert run_here(tmp_path, "Bowl", parameters={"x": [1, 2]}, objective=objective).winner is None
    assert "lookups still give" in caplog.text and caplog.text.rstrip().endswith("x=6")


def tune_here(folder, function, **parameters):
    tables = {"workload": function, "parameters": parameters, "objective": {"minimize": "value"}}
    return run_study(define(tables, {}, "toy", "toy", folder), folder / "autotune.db", NO_WORKERS)


def distance(a=0, b=0, c=0):
    return 1 + abs(a - 2) + abs(b - 2) + abs(c - 2)


@pytest.mark.parametrize(
    ("later", "sentence"),
    [({"a": [1, 2]}, "compared without its b=2"), ({"a": [1, 2], "c": [1, 2]}, "(a=2, b=2) cannot run in this study")],
)
def test_a_reigning_winner_with_other_parameters_is_not_superseded_in_silence(tmp_path, later, sentence):
    tune_here(tmp_path, distance, a=[1, 2], b=[1, 2])
    assert sentence in " ".join(tune_here(tmp_path, distance, **later).winner.verdict)


def test_a_reigning_winner_with_other_parameters_can_be_shown_where_it_stays(tmp_path, monkeypatch):
    def no_time(*_):
        raise OutOfTime

    tune_here(tmp_path, distance, a=[1, 2], b=[1, 2])
    monkeypatch.setattr(Bench, "sample", no_time)
    result = tune_here(tmp_path, distance, a=[1, 2])
    assert result.study.searched(result.winner.parameters) == {"a": 2, "b": 2}
