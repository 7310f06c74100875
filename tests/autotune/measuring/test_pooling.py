"""Pooled figures are those of all the samples' units together."""

from collections import Counter

import numpy as np
import pytest

from autotune.measuring.pooling import pool
from autotune.objectives.timing.racing import scores
from autotune.records import SampleRecord
from autotune.store.encoding import decode, encode
from autotune.study.definition import ObjectiveTable
from autotune.study.goal import Goal
from workloads.contract import Description, Metric
from workloads.errors import BadInput
from workloads.support.metrics import quantile


def goal_for(share):
    metrics = {"tail": Metric("exact", quantile=("steps", share)), "misses": Metric("count", rate="miss_rate")}
    return Goal(ObjectiveTable(), Description({}, metrics, "tail"), [])


def stored(metrics, steps):
    histograms = {"steps": list(Counter(steps).items())}
    record = SampleRecord("", None, {}, 0, "", 0, metrics, len(steps), {}, {}, False, "", histograms=histograms)
    return decode(SampleRecord, encode(record))


@pytest.mark.parametrize(("share", "rank"), [(0.07, 70), (0.5, 500), (0.99, 990), (0.999, 999), (1, 1000)])
def test_a_quantile_pools_to_the_nearest_rank_of_all_the_units(share, rank):
    steps = np.random.default_rng(0).geometric(1e-4, 1000)
    parts = [part.tolist() for part in np.split(steps, [1, 10, 300])]
    samples = [stored({"tail": quantile(Counter(part).items(), share)}, part) for part in parts]
    assert [pool(samples, goal_for(share))["tail"]] == scores(goal_for(share), samples) == [np.sort(steps)[rank - 1]]


def test_a_count_or_a_quantile_of_only_some_samples_is_left_out():
    samples = [stored({"tail": 3, "misses": 1, "seconds": 2}, [3]), stored({}, [5])]
    assert pool(samples, goal_for(0.5)) == {"seconds": 2}


def test_a_bound_on_a_count_that_gets_no_certificate_is_refused():
    metrics = {name: Metric("count", rate=f"{name}_rate") for name in ("slips", "falls")}
    with pytest.raises(BadInput, match="certifies slips alone"):
        Goal(ObjectiveTable(require="falls_rate_upper < 1e-3"), Description({}, metrics, "slips"), [])
