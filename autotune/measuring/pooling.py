"""One figure per metric from several samples."""

import math
import statistics
from collections.abc import Sequence

from autotune.rates import rates
from autotune.records import SampleRecord
from autotune.study.goal import Goal
from workloads.support.metrics import quantile


def total_units(samples: Sequence[SampleRecord]) -> int:
    return sum(sample.units for sample in samples)


def pool(samples: Sequence[SampleRecord], goal: Goal, alpha: float | None = None) -> dict[str, float]:
    """Gives each metric over all `samples`: counts add up, and the rest are pooled as their `Metric` says.

    Rates get their upper bounds only with an `alpha`: on inputs that were tuned on, a bound means nothing.
    A count or a quantile is left out unless every sample has it, since it would be read as that of all the units.
    """
    totals = {metric.out_of for metric in goal.metrics.values()}
    pooled: dict[str, float] = {}
    for name in dict.fromkeys(name for sample in samples for name in sample.metrics):
        having = [sample for sample in samples if name in sample.metrics]
        values, metric = [sample.metrics[name] for sample in having], goal.metric(name)
        if (metric.kind == "count" or metric.quantile) and len(having) < len(samples):
            continue
        if metric.quantile:
            key, share = metric.quantile
            pooled[name] = quantile((row for sample in samples for row in sample.histograms[key]), share)
        elif metric.kind == "count" or metric.pool == "sum" or name in totals:
            pooled[name] = sum(values)
        elif metric.pool == "max" or min(values) == max(values):
            pooled[name] = max(values)
        else:
            pooled[name] = statistics.fmean(values, [max(sample.units, 1) for sample in having])
    for name, metric in goal.metrics.items():
        if metric.kind == "count" and name in pooled and (units := total_units(samples)):
            pooled |= rates(metric, pooled[name], units, alpha)
    return pooled


def standard_errors(samples: Sequence[SampleRecord], goal: Goal) -> dict[str, float]:
    """Returns the standard error of the mean of each timing that was repeated."""
    errors = {}
    for name in samples[0].metrics if samples else ():
        values = [sample.metrics[name] for sample in samples if name in sample.metrics]
        if goal.metric(name).kind == "timing" and len(values) > 1:
            errors[name] = statistics.stdev(values) / math.sqrt(len(values))
    return errors


def timings(metrics: dict[str, float], goal: Goal) -> dict[str, float]:
    """Returns those of `metrics` that are timings."""
    return {name: value for name, value in metrics.items() if goal.metric(name).kind == "timing"}
