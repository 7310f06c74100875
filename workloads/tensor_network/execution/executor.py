"""Runs a plan on one rank of a team."""

import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from runners.rank import Rank
from workloads.tensor_network.engines.choice import kernels_on, kernels_on_cpu
from workloads.tensor_network.engines.interface import SMALLEST_NONZERO, Call, Kernels
from workloads.tensor_network.execution.shared_step import SharedStep, Tally
from workloads.tensor_network.execution.underflow import UnderflowBound
from workloads.tensor_network.paths.tree import Factored
from workloads.tensor_network.planning.distribution import Choice
from workloads.tensor_network.planning.plan import ONE, Plan, Step
from workloads.tensor_network.planning.shards import row_bounds, strides_of
from workloads.tensor_network.reference import slice_values
from workloads.tensor_network.scaling import SAFE_SPREAD_BITS, Scaled, times_power_of_two


@dataclass(frozen=True)
class Contracted:
    """Of the whole team. `value` is the sum of the slices that were run."""

    value: Scaled
    may_have_underflowed: bool  # by more than the rounding of some entry
    multiply_adds: int
    communicated_bytes: int
    communication_seconds: float  # the mean over ranks of the time spent packing and waiting


@dataclass
class Share:
    """One rank's part of an outcome."""

    sums: dict[tuple[int, ...], Scaled] = field(default_factory=dict)  # by the values of the sliced output modes
    tally: Tally = field(default_factory=Tally)
    log2_error: float = -math.inf  # bounds what underflow in the slices has done to any entry of `sums`
    highest_exponent: float = -math.inf  # of the nonzero slices
    lowest_exponent: float = math.inf  # of their nonzero entries


def device_kernels(rank: Rank, plan: Plan) -> Kernels:
    """The engine of the rank's device, with the plan's arena."""
    return kernels_on(rank, plan.arena_elements, _tensor_count(plan), plan.is_complex, plan.settings)


def cpu_kernels(rank: Rank, plan: Plan) -> Kernels:
    """The CPU engine with the plan's arena, whatever the rank's device is."""
    return kernels_on_cpu(plan.arena_elements, _tensor_count(plan), plan.is_complex, plan.settings)


def _tensor_count(plan: Plan) -> int:
    return len(plan.tree.legs) + 2  # and two for packing: the number 1, and a result whose scale is ignored


class Executor:
    """Allocates everything when it is made. All ranks make one, and call its methods together."""

    def __init__(
        self, rank: Rank, plan: Plan, network: Factored, kernels: Callable[[Rank, Plan], Kernels] = device_kernels
    ) -> None:
        self.rank, self.plan, self.network = rank, plan, network
        self._group = rank if plan.group_size in (1, rank.size) else rank.split(plan.group_size)
        self._kernels = kernels(rank, plan)
        graph, sliced = plan.tree.graph, plan.tree.sliced
        self._kernels.write(ONE, np.ones(1))
        for number, leaf in enumerate(network.leaves):
            self._kernels.write(plan.offsets[number, ""], leaf.mantissa)
        strides = (strides_of(graph, term) if sliced else {} for term in graph.inputs)
        self._slice_strides = np.array([[each.get(mode, 0) for mode in sliced] for each in strides], np.int64)
        self._first, self._each = (self._compile([s for s in plan.steps if s.once == once]) for once in (True, False))
        self._underflow = UnderflowBound(plan, network.leaves)
        self._root = plan.steps[-1]
        split = self._root.choice.result
        self._root_rows = slice(0, plan.tree.elements[-1] if rank.index % plan.group_size == 0 else 0)
        if split:
            bounds = row_bounds(graph.size(split), plan.group_size) * (plan.tree.elements[-1] // graph.size(split))
            self._root_rows = slice(*bounds[self._group.index :][:2].tolist())

    def _compile(self, steps: list[Step]) -> list[Callable[[Tally], Any]]:
        forget = self._kernels.reset_bounds([step.result for step in steps])
        actions: list[Callable[[Tally], Any]] = [lambda _: forget()]
        for alone, run in itertools.groupby(steps, key=lambda step: step.choice == Choice()):
            if alone:
                actions.append(self._compile_alone(list(run)))
            else:
                actions += [SharedStep(self._group, self._kernels, self.plan, step) for step in run]
        return actions

    def _compile_alone(self, steps: list[Step]) -> Callable[[Tally], None]:
        calls = []
        for step in steps:
            tensors = (*step.operands, step.result)
            calls.append(Call(step.product, tensors, np.array([[*(self.plan.offsets[t, ""] for t in tensors), 0]])))
        program, work = self._kernels.compile(calls), sum(call.product.multiply_adds for call in calls)

        def run(tally: Tally) -> None:
            program()
            tally.multiply_adds += work

        return run

    def run(self, slices: Iterable[int] | None = None) -> Share:
        """This rank's part of some slices, or of all. A slice's number has its last sliced mode running fastest."""
        plan, share = self.plan, Share()
        graph, sliced = plan.tree.graph, plan.tree.sliced
        numbers = range(plan.tree.slices) if slices is None else list(slices)
        count = self._root_rows.stop - self._root_rows.start
        for turn, number in enumerate(numbers[self.rank.index // plan.group_size :: plan.groups]):
            values = slice_values(plan.tree, number)
            self._kernels.shifts[: len(graph.inputs)] = self._slice_strides @ np.array(values, np.int64)
            for action in self._each if turn else self._first + self._each:
                action(share.tally)
            stored, exponent = self._kernels.read(plan.offsets[self._root.result, ""], count, self._root.result)
            share.tally.settle(self._kernels)
            if count:
                term = Scaled(stored.astype(complex if plan.is_complex else float), exponent)
                key = tuple(value for mode, value in zip(sliced, values, strict=True) if mode in graph.output)
                share.sums[key] = share.sums[key] + term if key in share.sums else term
                bounds = self._kernels.read_bounds()
                share.log2_error = np.logaddexp2(share.log2_error, self._underflow.log2_error(bounds))
                if stored.any():
                    share.highest_exponent = max(share.highest_exponent, exponent)
                    share.lowest_exponent = min(
                        share.lowest_exponent, -int(bounds[self._root.result, SMALLEST_NONZERO])
                    )
        return share

    def collect(self, share: Share) -> Contracted:
        plan, graph = self.plan, self.plan.tree.graph
        shares = self.rank.gather((share, self._root_rows))
        terms = [(key, rows, term.normalized()) for each, rows in shares for key, term in each.sums.items()]
        top = max((term.exponent for *_, term in terms if term.mantissa.any()), default=0)
        outer = [mode for mode in plan.tree.sliced if mode in graph.output]
        total = np.zeros([*(graph.sizes[mode] for mode in outer), plan.tree.elements[-1]], terms[0][2].mantissa.dtype)
        for key, rows, term in terms:
            total[key][rows] += times_power_of_two(term.mantissa, term.exponent - top)
        layout = [*outer, *plan.layouts[self._root.result]]
        ordered = total.reshape([graph.sizes[mode] for mode in layout]).transpose([*map(layout.index, graph.output)])
        tallies = [each.tally for each, _ in shares]
        return Contracted(
            Scaled(ordered.reshape(self.network.shape), top + self.network.exponent),
            self._may_have_underflowed([each for each, _ in shares], Scaled(total, top)),
            sum(tally.multiply_adds for tally in tallies),
            sum(tally.sent_elements for tally in tallies) * plan.settings.element_bytes(plan.is_complex),
            sum(tally.communication_seconds for tally in tallies) / len(tallies),
        )

    def _may_have_underflowed(self, shares: list[Share], total: Scaled) -> bool:
        errors = [share.log2_error for share in shares]
        # Slices are added under one exponent, so the smallest entries can be lost there too.
        lost_below = max(share.highest_exponent for share in shares) - SAFE_SPREAD_BITS
        if min(share.lowest_exponent for share in shares) < lost_below:
            errors.append(lost_below + math.log2(self.plan.tree.slices))
        if max(errors) == -math.inf:
            return False
        smallest = float(np.abs(total.mantissa).min())
        log2_error = float(np.logaddexp2.reduce(errors))
        return not smallest or log2_error + self._underflow.digits > math.log2(smallest) + total.exponent


def execute(
    rank: Rank,
    plan: Plan,
    network: Factored,
    slices: Iterable[int] | None = None,
    kernels: Callable[[Rank, Plan], Kernels] = device_kernels,
) -> Contracted:
    """Runs some `slices` of a plan, or all, and frees its memory. All ranks call it together."""
    executor = Executor(rank, plan, network, kernels)
    return executor.collect(executor.run(slices))
