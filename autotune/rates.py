"""Exact binomial statistics for counts."""

import math

from scipy.special import bdtr, betaincinv

from workloads.contract import Metric

ALPHA = 0.05


def upper_bound(count: float, units: int, alpha: float = ALPHA) -> float:
    """The one-sided Clopper-Pearson bound."""
    return 1.0 if count >= units else float(betaincinv(count + 1, units - count, 1 - alpha))


def lower_bound(count: float, units: int, alpha: float = ALPHA) -> float:
    return 0.0 if count <= 0 else float(betaincinv(min(count, units), max(units - count, 0) + 1, alpha))


def sign_test(only_first: int, only_second: int) -> float:
    """The one-sided exact p-value for the first having fewer events, from the units where just one had an event."""
    return float(bdtr(only_first, only_first + only_second, 0.5)) if only_second else 1.0


def paired_p_value(only_first: int, only_second: int) -> float:
    """The two-sided exact sign test, which is McNemar's exact test."""
    return min(1.0, 2 * sign_test(*sorted((only_first, only_second))))


def rates(metric: Metric, count: float, units: int, alpha: float | None) -> dict[str, float]:
    if metric.rate is None:
        return {}
    found = {"": count / units} | ({"_upper": upper_bound(count, units, alpha)} if alpha else {})
    if metric.rounds:
        found |= {f"_per_round{suffix}": _per_round(rate, metric.rounds) for suffix, rate in found.items()}
    return {metric.rate + suffix: rate for suffix, rate in found.items()}


def _per_round(rate: float, rounds: int) -> float:
    """The rate at which `rounds` independent rounds fail, at least one of them, at `rate`."""
    return 1.0 if rate >= 1 else abs(math.expm1(math.log1p(-rate) / rounds))
