"""Independent, unbiased estimates of one rate, and the interval that they give.

A replicate is one shot in counting and in importance sampling, where most are zero, and one population of chains in
splitting.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, gammaincinv, ndtr, stdtrit

from workloads.relay.estimation.faults import Floats
from workloads.relay.estimation.result import AGREEING_REPLICATES

TAIL = 0.025  # on each side of an interval
_LARGEST = 11  # so many of the largest values show how heavy the tail is
_LEAST_STEP = 4  # even equal weights may hide a rarely drawn kind of failure, as on the benchmark's repetition code


@dataclass
class Replicates:
    """Running totals, which take the same memory however many replicates there are."""

    count: int = 0
    total: float = 0.0
    squares: float = 0.0
    largest: list[float] = field(default_factory=list)  # positive and descending
    by_weight: defaultdict[int, float] = field(default_factory=lambda: defaultdict(float))  # parts of `total`

    @classmethod
    def merged(cls, parts: Iterable[Self]) -> Self:
        """Returns the replicates of several devices together."""
        whole = cls()
        for part in parts:
            whole.count += part.count
            whole.total += part.total
            whole.squares += part.squares
            whole.largest = sorted(whole.largest + part.largest, reverse=True)[:_LARGEST]
            for weight, value in part.by_weight.items():
                whole.by_weight[weight] += value
        return whole

    def add(self, count: int, values: Floats) -> None:
        """Adds `count` replicates, of which those not among `values` are zero."""
        self.count += count
        if len(values):
            self.total += float(values.sum())
            self.squares += float(values @ values)
            self.largest = np.sort([*self.largest, *values[values > 0]])[::-1][:_LARGEST].tolist()

    def attribute(self, weights: NDArray[np.int64], values: Floats) -> None:
        """Records how much failing sets of these weights have added to the total."""
        sums = np.bincount(weights, values)
        for weight in np.flatnonzero(sums).tolist():
            self.by_weight[weight] += float(sums[weight])

    @property
    def mean(self) -> float:
        return self.total / self.count

    @property
    def effective(self) -> float:
        """Kish's effective sample size: so many equal values would carry the mean as evenly."""
        return self.total / self.squares * self.total if self.squares else 0.0

    @property
    def tail_index(self) -> float:
        """Hill's estimate from the largest values. Above 1/2 the variance is in doubt, and above 1 the mean.

        Where enough replicates agree, it reads only those. Below them may lie a wide gap to the failures with one more
        fault, which is no sign of a heavy tail.
        """
        agreeing = self.effective if self.effective >= AGREEING_REPLICATES else math.inf
        top = np.log(self.largest[: max(2, int(min(self.count / 2, agreeing)))])
        return float(np.mean(top[:-1] - top[-1])) if len(top) > 1 else math.inf

    def interval(self) -> tuple[float, float]:
        """Returns Fay and Feuer's gamma interval for a weighted sum of rare events, widened for a heavy tail.

        Its upper end allows for one more event than was seen. Here that event lies further above the mean than the
        largest, by the factor exp(`tail_index`), which is the typical step from one record to the next. An index above
        1 is squared, as for the mean of a log-normal. Few replicates widen the interval as Student's t does.
        """
        if len(self.largest) < 2 or not self.squares:  # or they are so small that their squares underflow
            return 0.0, 1.0
        tail = float(ndtr(stdtrit(self.count - 1, TAIL)))
        variance = max(self.count / self.effective - 1, 1e-12) / (self.count - 1)  # relative to the mean
        step = max(_LEAST_STEP, math.exp(min(max(self.tail_index, self.tail_index**2), 100)))
        unseen = (self.mean + step * (self.largest[0] - self.mean)) / self.total
        low, high = _gamma_quantile(tail, 1, variance), _gamma_quantile(1 - tail, 1 + unseen, variance + unseen**2)
        if self.effective < 2:  # one replicate carries the mean, which may then be any number of decades too low
            return min(low * self.mean, 1.0), 1.0
        return min(low * self.mean, 1.0), min(high * self.mean, 1.0)


def binomial_interval(failures: float, shots: int, tail: float = TAIL) -> tuple[float, float]:
    """Returns the Clopper-Pearson interval."""
    low = float(betaincinv(failures, shots - failures + 1, tail)) if failures else 0.0
    return low, float(betaincinv(failures + 1, shots - failures, 1 - tail)) if failures < shots else 1.0


def _gamma_quantile(probability: float, mean: float, variance: float) -> float:
    return float(gammaincinv(mean**2 / variance, probability)) * variance / mean
