"""The points that a run measures for its report's curves, and the share of a gain that more devices give."""

import time

import pytest

from autotune.controller import curve_points
from autotune.errors import Stopped
from autotune.store.merging import merge
from autotune.store.reader import Reader
from search_spaces.parameters import Integer
from search_spaces.scales import Scale
from tests.autotune.studying import gpus, run_here, simulated_clock
from tests.autotune.toys import throughput
from workloads.errors import BadInput

SIZES = [16 << power for power in range(9)]


@pytest.fixture(autouse=True)
def _clock():
    with simulated_clock():
        yield


def run(folder, devices=4, fits=10**6, parameters=None, objective=None, **search):
    tables = {"problem": {"sleep": 1, "fits": fits}, "search": {"trials": 20, "sampler": "random", **search}}
    tables |= {"parameters": parameters or {"batch_size": "auto", "devices": "auto"}, "objective": objective or {}}
    return run_here(folder, "Pipeline", launcher=gpus(devices), **tables)


def interrupt_curves(monkeypatch, action):
    measure = curve_points._measured
    monkeypatch.setattr(curve_points, "_measured", lambda *arguments: action() or measure(*arguments))


def test_the_curves_through_the_winner_are_completed_and_no_trial_is_added(tmp_path):
    result = run(tmp_path, fits=2048)
    best, points, trials = result.winner.parameters, result.stored.winners[-1].curve_points, result.stored.trials
    assert len(trials) == 20 and len(result.stored.winners) == 1
    wanted = [{**best, "batch_size": size} for size in SIZES] + [{**best, "devices": count} for count in (1, 2, 3, 4)]
    missing = [config for config in wanted if config not in [trial.parameters for trial in trials]]
    assert missing and sorted(map(str, missing)) == sorted(str(point.parameters) for point in points)
    for point in points:
        if point.parameters["batch_size"] > 2048:
            assert point.cause == "out_of_memory"
        else:
            assert point.metrics["per_second"] == pytest.approx(throughput(**point.parameters), rel=0.01)


def test_a_second_run_measures_nothing(tmp_path):
    first = run(tmp_path)
    ended = time.monotonic()
    again = run(tmp_path)
    assert (again.measured, time.monotonic()) == (False, ended)
    assert [p.parameters for p in again.winner.curve_points] == [p.parameters for p in first.winner.curve_points]


@pytest.mark.long
def test_the_points_change_nothing_in_a_search_that_goes_on(tmp_path, monkeypatch):
    def outcome(name):
        (tmp_path / name).mkdir()
        first, second = (run(tmp_path / name, trials=trials, sampler="bandit") for trials in (8, 14))
        trials = [(trial.parameters, trial.state, trial.metrics) for trial in second.stored.trials]
        return bool(first.winner.curve_points), trials, second.winner.parameters, second.winner.metrics

    has_points, *with_points = outcome("with")
    monkeypatch.setattr(curve_points, "SEARCH_SHARE", 0)
    assert has_points and outcome("without") == (False, *with_points)


def test_a_wide_range_gets_points_that_are_even_on_its_scale():
    values = curve_points._curve_values(Scale(Integer(100, 10**10, log=True)), 555)
    assert values.pop(1) == 555
    assert values == pytest.approx([10**power for power in range(2, 11)], rel=0.01)


@pytest.mark.parametrize("minutes", [1, 1.5, *(pytest.param(each, marks=pytest.mark.long) for each in (2, 2.5))])
def test_the_points_keep_to_the_minutes(tmp_path, minutes):
    assert run(tmp_path, minutes=minutes).winner
    assert time.monotonic() <= 60 * minutes


def test_the_points_take_about_half_of_the_time_of_a_short_search(tmp_path):
    result = run(tmp_path, trials=4)
    with Reader(tmp_path / "autotune.db") as reader:
        samples = reader.samples(result.winner.study_id, "search")
    of_trials = sum(sample.trial is not None for sample in samples)
    assert 0 < len(samples) - of_trials <= of_trials / 2 + 3


def test_a_run_that_is_stopped_among_the_points_keeps_its_winner(tmp_path, monkeypatch):
    def stop():
        raise Stopped(2)

    interrupt_curves(monkeypatch, stop)
    stopped = run(tmp_path)
    assert isinstance(stopped.ending, Stopped) and len(stopped.stored.winners) == 1


def test_a_point_that_the_workload_refuses_does_not_end_the_run(tmp_path, monkeypatch, caplog):
    def refuse(*_):
        raise BadInput("no such size")

    interrupt_curves(monkeypatch, lambda: monkeypatch.setattr(curve_points.Measurement, "take", refuse))
    result = run(tmp_path, trials=4)
    assert result.winner and result.ending is None and "no such size" in caplog.text


def test_a_merge_brings_the_points_to_a_winner_that_it_took_without_them(tmp_path, monkeypatch):
    source, target = tmp_path / "autotune.db", tmp_path / "all.db"
    interrupt_curves(monkeypatch, lambda: merge([source], target) and None)
    points = run(tmp_path).winner.curve_points
    merge([source], target)
    with Reader(target) as reader:
        assert len(reader.winners()[0].curve_points) == len(points) > 0


def test_the_verdict_splits_the_gain_between_devices_and_settings(tmp_path):
    winner = run(tmp_path, parameters={"batch_size": [64, 128], "devices": [1, 4]}).winner
    estimate, low, high = winner.finalist.gain_on_equal_devices
    assert low < 4 / 3 < high and estimate == pytest.approx(4 / 3, rel=0.01)
    assert "4 devices where the default has 1 gives 3.0" in winner.verdict[1]
    assert "The rest, from batch_size, is 1.33×" in winner.verdict[1]


def test_the_control_is_measured_even_outside_the_ranges_and_is_no_finalist(tmp_path):
    winner = run(tmp_path, parameters={"batch_size": [128, 256], "devices": [1, 4]}).winner
    assert winner.finalist.gain_on_equal_devices[0] == pytest.approx(1.6, rel=0.01)
    assert [each.is_default for each in winner.finalists if each.parameters["batch_size"] == 64] == [True]


def test_finals_that_are_short_of_time_still_say_that_the_winner_has_more_devices(tmp_path):
    winner = run(tmp_path, minutes=1).winner
    assert winner.finalist.gain_on_equal_devices is None
    assert "The gain includes that of having 4 devices" in " ".join(winner.verdict)


def test_the_gain_of_an_exact_figure_is_split_too(tmp_path):
    parameters = {"batch_size": [16, 32], "devices": [1, 2]}
    winner = run(tmp_path, parameters=parameters, objective={"minimize": "memory"}).winner
    assert "having 2 devices where the default has 1 gives 2.00×" in " ".join(winner.verdict)


@pytest.mark.parametrize(
    ("parameters", "sentences"),
    [
        ({"devices": [1, 2]}, ["All of the gain comes from having 2 devices where the default has 1."]),
        ({"devices": 4, "batch_size": [64, 128]}, []),
    ],
)
def test_a_gain_of_one_source_is_not_split(tmp_path, parameters, sentences):
    verdict = run(tmp_path, parameters=parameters).winner.verdict
    assert [sentence for sentence in verdict if "where the default has" in sentence] == sentences
