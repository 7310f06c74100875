"""The metrics that every kernel reports, as `runners.meters.team_metrics` measures them, and quantiles."""

import bisect
import itertools
from collections.abc import Iterable, Sequence
from fractions import Fraction

from workloads.contract import Metric


def common_metrics(seconds_help: str, memory_help: str) -> dict[str, Metric]:
    """Returns the metrics of time, memory and energy, given what a kernel's time and its peak memory cover."""
    return {
        "seconds": Metric("timing", help=seconds_help),
        "device_seconds": Metric("timing", help="seconds × devices"),
        "peak_memory_bytes": Metric("timing", pool="max", help=memory_help, shown=True),
        "joules": Metric("timing", help="where the devices report it"),
    }


def quantile(histogram: Iterable[Sequence[float]], share: float) -> float:
    """Returns the least value that `share` of the units do not exceed, which is the nearest-rank quantile.

    `histogram` has rows of a value and its number of units. They may come in any order, and a value may repeat.
    """
    values, units = zip(*sorted(map(tuple, histogram)), strict=True)
    cumulative = list(itertools.accumulate(map(int, units)))
    exact_share = Fraction(str(share))  # in floating point, 0.07 × 100 is above 7
    return float(values[bisect.bisect_left(cumulative, exact_share * cumulative[-1])])
