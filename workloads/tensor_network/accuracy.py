"""Holds a trial's value against double precision on the same slices."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from runners.rank import Rank
from workloads.errors import WrongAnswer
from workloads.tensor_network.executor import Executor
from workloads.tensor_network.job import Job, on_first_rank
from workloads.tensor_network.network import Scaled
from workloads.tensor_network.paths.slicing import Ladder
from workloads.tensor_network.paths.tree import Factored
from workloads.tensor_network.planning.plan import Plan
from workloads.tensor_network.settings import Settings

_SHAKE = 2.0**-50  # a few roundings of a double
_LOG10_MARGIN = 2.0  # a value within 100 times its own rounding noise cannot be told from zero
_LOG10_COARSER = {"double": 0.0, "single": 29 * math.log10(2)}


class Referee:
    """All ranks of a trial call it together. Rank 0 remembers the values."""

    def __init__(self, job: Job, tolerance: float, memory_bytes: int) -> None:
        self._job, self._tolerance, self._memory_bytes = job, tolerance, memory_bytes
        self._values: dict[object, Scaled] = {}

    def check(self, rank: Rank, plan: Plan, slices: Sequence[int] | None, value: Scaled) -> float:
        """The relative error of the sum of `slices`, or of all. NaN where the right value is zero."""
        right = self._double(rank, plan, slices, shaken=False)
        miss, size = (value - right).log10_magnitude, right.log10_magnitude
        if miss <= size + math.log10(self._tolerance):
            return 10 ** (miss - size) if math.isfinite(size) else math.nan
        # No relative tolerance can hold for a value that is zero, and whose digits are all rounding.
        noise = (self._double(rank, plan, slices, shaken=True) - right).log10_magnitude + _LOG10_MARGIN
        precision = plan.settings.precision
        if size <= noise and miss <= noise + _LOG10_COARSER[precision]:
            return math.nan
        cure = 'use precision = "double", or raise tolerance' if precision == "single" else "raise it if that is enough"
        raise WrongAnswer(
            f"the value in {precision} precision strays from the double-precision reference by "
            f"{10 ** min(miss - size, 300):.2g} of its size, and tolerance = {self._tolerance:g}; {cure}"
        )

    def _double(self, rank: Rank, plan: Plan, slices: Sequence[int] | None, shaken: bool) -> Scaled:
        key = shaken, None if slices is None else (plan.tree.sliced, tuple(slices))
        if (known := on_first_rank(rank, lambda: self._values.get(key))) is not None:
            return known
        job, settings = self._job, Settings(devices=rank.size)
        if slices is not None:
            job = replace(job, ladder=Ladder([plan.tree], keep_order=True))
        double = on_first_rank(rank, lambda: job.plan(settings, self._memory_bytes))
        if slices is not None:
            # Doubles may need more sliced modes. These come last, so each slice becomes a run of finer ones.
            finer = double.tree.slices // plan.tree.slices
            slices = [number * finer + part for number in slices for part in range(finer)]
        executor = Executor(rank, double, _shaken(job.network) if shaken else job.network)
        value = executor.collect(executor.run(slices)).value
        if rank.index == 0:
            self._values[key] = value
        return value


def _shaken(network: Factored) -> Factored:
    rng = np.random.default_rng(0)
    leaves = (Scaled(leaf.mantissa * (1 - _SHAKE * rng.random(leaf.mantissa.shape))) for leaf in network.leaves)
    return replace(network, leaves=tuple(leaves))
