"""A plan that stays on one rank between calls."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from runners.rank import Rank
from workloads.tensor_network.calls.request import Planned
from workloads.tensor_network.execution.executor import Executor
from workloads.tensor_network.execution.fallback import trusted_value
from workloads.tensor_network.network import as_doubles
from workloads.tensor_network.paths.factored import Factored
from workloads.tensor_network.scaling import Extended, Scaled


class ResidentPlan:
    """A plan with its arena and compiled steps. All ranks make one and call it together."""

    def __init__(self, rank: Rank, planned: Planned) -> None:
        self._rank, self._planned = rank, planned
        self._executor: Executor | None = self._new_executor()

    def __call__(self, arrays: Sequence[Any], exponent: int, on_device: bool = False) -> Scaled | Extended:
        """Returns the value for `arrays` × 2^`exponent`, in memory of its own.

        With `on_device`, the arrays are torch tensors on the rank's GPU. So is the value's mantissa, unless entries at
        the ends of a float's range took the contraction to the host.

        Raises:
            BadInput: An entry is not finite, or the value cannot be represented.
        """
        executor = self._executor = self._executor or self._new_executor()
        if not executor.load_arrays(arrays, exponent):
            executor.load_leaves(self._factored(arrays, exponent))
        contracted = executor.collect(executor.run(on_device=on_device), on_device)
        if not contracted.may_have_underflowed:
            return contracted.value
        del executor
        self._executor = None  # the second contraction may need all of the memory
        job = replace(self._planned.job, network=self._factored(arrays, exponent))
        return trusted_value(self._rank, job, self._planned.plan, contracted, self._planned.memory_bytes)

    def _new_executor(self) -> Executor:
        return Executor(self._rank, self._planned.plan, self._planned.job.network)

    def _factored(self, arrays: Sequence[Any], exponent: int) -> Factored:
        return self._planned.job.network.with_arrays(as_doubles(arrays), exponent)
