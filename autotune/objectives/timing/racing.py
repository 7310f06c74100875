"""The pruning rule for timings, by racing: a trial is repeated until its error is small, or it has clearly lost.

After each sample, `has_lost` says whether to prune the trial, and `is_settled` whether it is complete. Its rivals are
the best trials so far: the leader, or with several objectives the Pareto front. Every figure is multiplied by
`goal.sign`, so that lower is better. Counts, such as logical failures, are pruned in `count/halving.py`.
"""

import math
import statistics
from collections.abc import Sequence

from scipy.special import stdtrit

from autotune.measuring.pooling import pool
from autotune.records import SampleRecord
from autotune.study.goal import Goal, unmet
from search_spaces.parameters import Config

MOST_REPEATS = 7
SMALL_ERROR = 0.02  # a standard error, relative to the mean
CLEAR_MISS = 0.25  # the sum of the requirements' violations, each as a fraction of its limit


def scores(goal: Goal, samples: Sequence[SampleRecord]) -> list[float]:
    """A trial's score in each objective: the mean, or for a timing the lower median, which one stall cannot move.

    A quantile is that of all the samples' units together.
    """
    found = []
    for name in goal.objectives:
        if goal.metric(name).quantile:
            found.append(goal.sign(name) * pool(samples, goal)[name])
            continue
        signed = [goal.sign(name) * value for value in values(goal, name, samples)]
        found.append(statistics.median_low(signed) if goal.metric(name).kind == "timing" else statistics.fmean(signed))
    return found


def is_settled(goal: Goal, samples: Sequence[SampleRecord]) -> bool:
    """Whether every noisy figure that the study names has a small standard error, or has had all its repeats."""
    for name in goal.noisy:
        seen = values(goal, name, samples)
        if len(seen) > 1 and min(seen) == max(seen):
            continue
        if len(seen) < 3 or statistics.stdev(seen) / math.sqrt(len(seen)) > SMALL_ERROR * abs(statistics.fmean(seen)):
            return len(seen) >= MOST_REPEATS
    return True


def has_lost(
    goal: Goal, config: Config, samples: Sequence[SampleRecord], rivals: Sequence[Sequence[SampleRecord]]
) -> bool:
    """Whether a trial clearly misses a requirement, or is clearly behind a rival in every objective.

    One sample may be a stall, so it never decides: there must be two, and even the best of them must lose.
    """
    if len(samples) < 2:
        return False
    violations = [sum(unmet(goal.other_requirements, config, sample.metrics).values()) for sample in samples]
    if min(violations) > CLEAR_MISS:
        return True
    for rival in rivals:
        deficits = [_least_deficit(goal, name, samples, rival) for name in goal.objectives]
        if min(deficits) >= 0 and max(deficits) > 0:
            return True
    return False


def values(goal: Goal, name: str, samples: Sequence[SampleRecord]) -> list[float]:
    """Returns each sample's value of one metric. A count is given as a rate."""
    return [goal.value(name, sample.metrics, sample.units) for sample in samples]


def _least_deficit(goal: Goal, name: str, samples: Sequence[SampleRecord], rival: Sequence[SampleRecord]) -> float:
    """A lower bound on how far the rival is ahead, on logs where possible. It is positive if the trial has lost.

    It is the one-sided 97.5% bound of Student's two-sample t-test with pooled variance, but at most the distance from
    the rival's median to the trial's best sample.
    """
    ours, theirs = values(goal, name, samples), values(goal, name, rival)
    if min(ours + theirs) > 0:
        ours, theirs = list(map(math.log, ours)), list(map(math.log, theirs))
    ours, theirs = [goal.sign(name) * value for value in ours], [goal.sign(name) * value for value in theirs]
    gap = statistics.fmean(ours) - statistics.fmean(theirs)
    if name not in goal.noisy:
        return gap
    degrees_of_freedom = len(ours) + len(theirs) - 2
    pooled_variance = sum(statistics.pvariance(side) * len(side) for side in (ours, theirs)) / degrees_of_freedom
    margin = stdtrit(degrees_of_freedom, 0.975) * math.sqrt(pooled_variance * (1 / len(ours) + 1 / len(theirs)))
    return min(gap - margin, min(ours) - statistics.median(theirs))
