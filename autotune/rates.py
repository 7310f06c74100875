"""Exact binomial statistics for counts."""

import math

from scipy.special import bdtr, betaincinv

from workloads.contract import Metric

ALPHA = 0.05


def upper_bound(count: float, units: int, alpha: float = ALPHA) -> float:
    """Returns the one-sided Clopper-Pearson upper bound on a rate, at confidence 1 - `alpha`."""
    return 1.0 if count >= units else float(betaincinv(count + 1, units - count, 1 - alpha))


def lower_bound(count: float, units: int, alpha: float = ALPHA) -> float:
    """Returns the one-sided Clopper-Pearson lower bound on a rate, at confidence 1 - `alpha`."""
    return 0.0 if count <= 0 else float(betaincinv(min(count, units), max(units - count, 0) + 1, alpha))


def interval(count: float, units: int, max_count: int | None = None) -> tuple[float, float]:
    """Returns the two-sided 95% Clopper-Pearson interval of a rate.

    Where measuring stopped on reaching `max_count`, the events past it must not raise the lower end, or it would not
    cover: every outcome that stops sooner has had `max_count` by these `units`, but need not have had `count`.
    """
    return lower_bound(min(count, max_count or count), units, ALPHA / 2), upper_bound(count, units, ALPHA / 2)


def sign_test(only_first: int, only_second: int) -> float:
    """Returns the exact one-sided p-value for the first having fewer events, from the units where only one had one."""
    return float(bdtr(only_first, only_first + only_second, 0.5)) if only_second else 1.0


def paired_p_value(only_first: int, only_second: int) -> float:
    """Returns the p-value of the exact two-sided sign test, which is McNemar's exact test."""
    return min(1.0, 2 * sign_test(*sorted((only_first, only_second))))


def rates(metric: Metric, count: float, units: int, alpha: float | None) -> dict[str, float]:
    """Returns the metrics that the tuner derives from a count, by name; none for a metric without a `rate`.

    They are <rate>, then <rate>_upper unless `alpha` is None, and <rate>_per_round of each if the metric has `rounds`.
    """
    if metric.rate is None:
        return {}
    found = {"": count / units} | ({"_upper": upper_bound(count, units, alpha)} if alpha else {})
    if metric.rounds:
        found |= {f"_per_round{suffix}": per_round(rate, metric.rounds) for suffix, rate in found.items()}
    return {metric.rate + suffix: rate for suffix, rate in found.items()}


def estimate_names(metric: Metric) -> list[str]:
    """Returns the names of a rate's estimate and of its interval's ends; none unless the count is `estimable`."""
    return [f"{metric.rate}_{end}" for end in ("estimate", "low", "high")] if metric.estimable and metric.rate else []


def per_round(rate: float, rounds: int) -> float:
    """Returns the rate of one round, given the `rate` at which at least one of `rounds` independent rounds fails."""
    return 1.0 if rate >= 1 else abs(math.expm1(math.log1p(-rate) / rounds))
