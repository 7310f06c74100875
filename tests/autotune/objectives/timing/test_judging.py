"""Finals on synthetic timings whose truth is known."""

import math
import random
from types import SimpleNamespace

import pytest

from autotune.measuring.failure import Failure, OutOfTime
from autotune.objectives.timing.judging import judge
from autotune.objectives.timing.rounds import Candidate, hold_rounds
from autotune.records import SampleRecord
from autotune.study.definition import ObjectiveTable
from autotune.study.goal import Goal
from workloads.contract import Description, Metric

GOAL = Goal(ObjectiveTable(), Description({}, {"seconds": Metric("timing")}, "seconds"), ["k", "devices"])


def sample(config, part, **metrics):
    return SampleRecord("", None, config, 0, "finals", part, metrics, 1, {}, {}, False, "")


def measure_rounds(candidates, rounds, measure):
    bench = SimpleNamespace(sample=lambda config, stream, part, *_: measure(config, part))
    setting = SimpleNamespace(deadline=math.inf, bench=bench, keep=lambda _: None)
    hold_rounds(setting, candidates, "finals", rounds)


def finals(seed, truths, rounds):
    """Noise of 10%, on a machine that slows by up to a third over the finals and wanders besides."""
    rng, drift = random.Random(seed), 0.0
    slope = rng.uniform(0, 0.3) / (rounds * len(truths))

    def measure(config, part):
        nonlocal drift
        drift += slope + rng.gauss(0, 0.01)
        return sample(config, part, seconds=truths[config["k"]] * math.exp(drift + rng.gauss(0, 0.1)))

    candidates = [Candidate({"k": k}, is_default=k == len(truths) - 1) for k in range(len(truths))]
    measure_rounds(candidates, rounds, measure)
    return judge(GOAL, candidates)


@pytest.mark.parametrize(
    "truths", [(0.7, 0.7, 0.7, 0.7, 1.0), pytest.param((0.8, 0.85, 0.9, 0.95, 1.0), marks=pytest.mark.long)]
)
def test_the_winners_interval_covers_its_true_speedup(truths):
    winners = [finals(seed, truths, (6, 12)[seed % 2]).finalists[0] for seed in range(1000)]
    gains = [(each.gain, 1 / truths[each.parameters["k"]]) for each in winners if not each.is_default]
    assert len(gains) > 700 and sum(low <= truth <= high for (_, low, high), truth in gains) >= 0.93 * len(gains)


def test_equal_candidates_are_rarely_said_to_gain():
    assert sum(finals(seed, [1.0] * 5, (6, 12)[seed % 2]).over_default.low > 0 for seed in range(1000)) <= 60


def test_a_real_gain_is_found():
    assert sum(finals(seed, (0.7, 1, 1, 1, 1), 12).over_default.low > 0 for seed in range(100)) >= 98


@pytest.mark.parametrize(
    ("noise", "roles"),
    [(0.01, ["tie", "tie", "winner", "beaten", "beaten"]), (0.05, ["winner", "tie", "tie", "beaten", "beaten"])],
)
def test_a_tie_that_is_shown_to_be_close_goes_to_the_fewest_devices_and_then_the_least_memory(noise, roles):
    field = [(1.00, 4, 1), (1.002, 2, 9), (1.004, 2, 5), (1.5, 1, 1), (2.0, 1, 1)]
    candidates = [Candidate({"k": k, "devices": each[1]}, is_default=k == 4) for k, each in enumerate(field)]

    def measure(config, part):
        seconds, _, memory = field[config["k"]]
        wobble = noise * (config["k"] > 0) * (part % 3 - 1)
        return sample(config, part, seconds=seconds * (1 + wobble), peak_memory_bytes=memory)

    measure_rounds(candidates, 6, measure)
    found = {each.parameters["k"]: each.role for each in judge(GOAL, candidates).finalists}
    assert found == dict(enumerate(roles))


def test_a_failed_finalist_is_out_and_a_round_cut_short_counts_for_none():
    def measure(config, part):
        if config["k"] == 0 and part == 1:
            raise Failure("wrong_answer", "off by one")
        if config["k"] == 1 and part == 3:
            raise OutOfTime
        return sample(config, part, seconds=1.0 + config["k"])

    candidates = [Candidate({"k": k}) for k in range(3)]
    measure_rounds(candidates, 6, measure)
    assert [len(each.samples) for each in candidates] == [1, 3, 3]
    assert [(each.parameters["k"], each.role) for each in judge(GOAL, candidates).finalists][::2] == [
        (1, "winner"),
        (0, "failed"),
    ]
