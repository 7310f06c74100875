"""Timings on a simulated GPU: no batch size gains from its shots, and a study finds the knee."""

from pathlib import Path

import pytest

from autotune.controller.run import run_study
from autotune.study.definition import define
from runners.rank import single_rank
from tests.autotune.studying import NO_WORKERS
from workloads.contract import Effort, Inputs

pytest.importorskip("triton")

from tests.workloads.relay.experiment.simulated_gpu import KNEE, SimulatedRelay, iteration_seconds

PROBLEM = {"code": "surface", "distance": 3, "rounds": 5, "noise": 0.02, "shots": 2048}
SIZES = [KNEE // 4, KNEE // 2, KNEE, 2 * KNEE, 8 * KNEE]


@pytest.fixture(scope="module")
def measure():
    workload, rank = SimulatedRelay(PROBLEM, Path()), single_rank("cpu")
    workload.load(rank, b"")
    return lambda size, units=None: workload.measure(rank, {"batch_size": size}, Inputs(0, "a"), Effort(units=units))


def iteration_rate(sample):
    return sample.metrics["shots_per_second"] * sample.metrics["mean_iterations"]


def test_every_batch_size_shows_the_devices_steady_rate_and_the_same_counts(measure):
    timings = [measure(size) for size in SIZES]
    for size, timing in zip(SIZES, timings, strict=True):
        assert iteration_rate(timing) == pytest.approx(size / iteration_seconds(size), rel=0.02)
        assert timing.metrics["decode_shots_per_second"] == pytest.approx(timing.metrics["shots_per_second"])
        assert (timing.units, timing.events, timing.answer) == (2048, timings[0].events, measure(64, 2048).answer)
    # Whole runs of four batches fall far short at the knee, and put it too high.
    short, long = (iteration_rate(measure(size, 4 * size)) for size in (KNEE, 8 * KNEE))
    assert 2 * short < long < 0.9 * iteration_rate(timings[-1])


@pytest.mark.parametrize("size", [KNEE, 4 * KNEE])
def test_a_call_of_the_saturating_shots_reaches_nine_tenths_of_that_rate(measure, size):
    timing = measure(size)
    call = measure(size, timing.metrics["saturating_shots"])
    assert iteration_rate(call) / iteration_rate(timing) == pytest.approx(0.9, abs=0.03)


def test_a_study_finds_the_knee(tmp_path):
    study = {
        "workload": f"{SimulatedRelay.__module__}:SimulatedRelay",
        "problem": PROBLEM,
        "parameters": {"batch_size": SIZES},
    }
    result = run_study(define(study, {}, "knee", "knee.toml", tmp_path), tmp_path / "knee.db", NO_WORKERS, False)
    assert result.winner.parameters["batch_size"] == KNEE
    assert result.winner.metrics["saturating_shots"] > 4 * KNEE
