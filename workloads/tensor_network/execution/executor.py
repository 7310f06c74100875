"""Runs a plan on one rank of a team."""

import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from runners.rank import Rank, single_rank
from workloads.tensor_network.engines.choice import make_engine
from workloads.tensor_network.engines.interface import SMALLEST_NONZERO, Call, Engine
from workloads.tensor_network.execution.shared_step import SharedStep, WorkDone
from workloads.tensor_network.execution.underflow import UnderflowBound
from workloads.tensor_network.paths.tree import Factored
from workloads.tensor_network.planning.distribution import SplitChoice
from workloads.tensor_network.planning.plan import ONE, Plan, Step
from workloads.tensor_network.planning.shards import row_bounds, strides_of
from workloads.tensor_network.reference import slice_values
from workloads.tensor_network.scaling import SAFE_SPREAD_BITS, Scaled, times_power_of_two


@dataclass(frozen=True)
class Contracted:
    """What the whole team has computed and done. `value` is the sum of the slices that were run."""

    value: Scaled
    may_have_underflowed: bool  # by more than the rounding of some entry
    multiply_adds: int
    communicated_bytes: int


@dataclass
class PartialSum:
    """One rank's part of the sum over slices."""

    rows: slice  # the elements of each slice's result that this rank holds
    sums: dict[tuple[int, ...], Scaled] = field(default_factory=dict)  # by the values of the sliced output modes
    work: WorkDone = field(default_factory=WorkDone)
    log2_error: float = -math.inf  # bounds what underflow in the slices has done to any entry of `sums`
    highest_exponent: float = -math.inf  # of the nonzero slices
    lowest_exponent: float = math.inf  # of their nonzero entries


def device_engine(rank: Rank, plan: Plan) -> Engine:
    """Returns the engine of the rank's device, with the plan's arena."""
    tensors = len(plan.tree.legs) + 2  # and two for packing: the number 1, and a result whose scale is ignored
    return make_engine(rank, plan.arena_elements, tensors, plan.is_complex, plan.settings)


def cpu_engine(rank: Rank, plan: Plan) -> Engine:
    """Returns the CPU engine with the plan's arena, whatever the rank's device is."""
    return device_engine(single_rank("cpu"), plan)


class Executor:
    """Runs one plan. All ranks make one, and call its methods together.

    It allocates everything when it is made, and raises MemoryError then if the memory is not free.
    """

    def __init__(
        self, rank: Rank, plan: Plan, network: Factored, engine: Callable[[Rank, Plan], Engine] = device_engine
    ) -> None:
        self.rank, self.plan, self.network = rank, plan, network
        self._group = rank if plan.group_size in (1, rank.size) else rank.split(plan.group_size)
        self._engine = engine(rank, plan)
        graph, sliced = plan.tree.graph, plan.tree.sliced
        self._engine.write(ONE, np.ones(1))
        for number, leaf in enumerate(network.leaves):
            self._engine.write(plan.offsets[number, ""], leaf.mantissa)
        strides = (strides_of(graph, term) if sliced else {} for term in graph.inputs)
        self._slice_strides = np.array([[each.get(mode, 0) for mode in sliced] for each in strides], np.int64)
        self._once = self._compile([step for step in plan.steps if step.once])
        self._each_slice = self._compile([step for step in plan.steps if not step.once])
        self._underflow = UnderflowBound(plan, network.leaves)
        self._root = plan.steps[-1]
        split = self._root.choice.result
        self._root_rows = slice(0, plan.tree.elements[-1] if rank.index % plan.group_size == 0 else 0)
        if split:
            bounds = row_bounds(graph.size(split), plan.group_size) * (plan.tree.elements[-1] // graph.size(split))
            self._root_rows = slice(int(bounds[self._group.index]), int(bounds[self._group.index + 1]))

    def _compile(self, steps: list[Step]) -> list[Callable[[WorkDone], Any]]:
        """Returns the actions that make `steps`. Steps in a row that need no communication become one action."""
        reset = self._engine.reset_bounds([step.result for step in steps])
        actions: list[Callable[[WorkDone], Any]] = [lambda _: reset()]
        for alone, run in itertools.groupby(steps, key=lambda step: step.choice == SplitChoice()):
            if alone:
                actions.append(self._compile_alone(list(run)))
            else:
                actions += [SharedStep(self._group, self._engine, self.plan, step) for step in run]
        return actions

    def _compile_alone(self, steps: list[Step]) -> Callable[[WorkDone], None]:
        calls = []
        for step in steps:
            tensors = (*step.operands, step.result)
            calls.append(Call(step.product, tensors, np.array([[*(self.plan.offsets[t, ""] for t in tensors), 0]])))
        program, multiply_adds = self._engine.compile(calls), sum(call.product.multiply_adds for call in calls)

        def run(work: WorkDone) -> None:
            program()
            work.multiply_adds += multiply_adds

        return run

    def run(self, slices: Iterable[int] | None = None) -> PartialSum:
        """Returns this rank's part of the sum of some `slices`, or of all. The groups take them in turn."""
        plan, engine, root = self.plan, self._engine, self._root.result
        graph, sliced, partial = plan.tree.graph, plan.tree.sliced, PartialSum(self._root_rows)
        numbers = range(plan.tree.slices) if slices is None else list(slices)
        count = partial.rows.stop - partial.rows.start
        for turn, number in enumerate(numbers[self.rank.index // plan.group_size :: plan.groups]):
            values = slice_values(plan.tree, number)
            engine.shifts[: len(graph.inputs)] = self._slice_strides @ np.array(values, np.int64)
            for action in self._each_slice if turn else self._once + self._each_slice:
                action(partial.work)
            stored, exponent = engine.read(plan.offsets[root, ""], count, root)
            partial.work.add_waits(engine)
            if count:
                term = Scaled(stored.astype(complex if plan.is_complex else float), exponent)
                key = tuple(value for mode, value in zip(sliced, values, strict=True) if mode in graph.output)
                partial.sums[key] = partial.sums[key] + term if key in partial.sums else term
                bounds = engine.read_bounds()
                partial.log2_error = np.logaddexp2(partial.log2_error, self._underflow.log2_error(bounds))
                if stored.any():
                    partial.highest_exponent = max(partial.highest_exponent, exponent)
                    partial.lowest_exponent = min(partial.lowest_exponent, -int(bounds[root, SMALLEST_NONZERO]))
        return partial

    def collect(self, own: PartialSum) -> Contracted:
        """Adds up what `run` gave on all ranks, and returns the whole to each."""
        plan, graph, partials = self.plan, self.plan.tree.graph, self.rank.gather(own)
        terms = [(key, each.rows, term.normalized()) for each in partials for key, term in each.sums.items()]
        exponent = max((term.exponent for *_, term in terms if term.mantissa.any()), default=0)
        outer = [mode for mode in plan.tree.sliced if mode in graph.output]
        shape = [*(graph.sizes[mode] for mode in outer), plan.tree.elements[-1]]
        total = np.zeros(shape, complex if plan.is_complex else float)
        for key, rows, term in terms:
            total[key][rows] += times_power_of_two(term.mantissa, term.exponent - exponent)
        layout = [*outer, *plan.layouts[self._root.result]]
        ordered = total.reshape([graph.sizes[mode] for mode in layout]).transpose([*map(layout.index, graph.output)])
        return Contracted(
            Scaled(ordered.reshape(self.network.shape), exponent + self.network.exponent),
            self._may_have_underflowed(partials, Scaled(total, exponent)),
            sum(each.work.multiply_adds for each in partials),
            sum(each.work.sent_elements for each in partials) * plan.settings.element_bytes(plan.is_complex),
        )

    def _may_have_underflowed(self, partials: list[PartialSum], total: Scaled) -> bool:
        """Says whether the bound on underflow exceeds the rounding of the smallest entry of `total`."""
        errors = [partial.log2_error for partial in partials]
        # Slices are added under one exponent, so the smallest entries can be lost there too.
        lost_below = max(partial.highest_exponent for partial in partials) - SAFE_SPREAD_BITS
        if min(partial.lowest_exponent for partial in partials) < lost_below:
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
    engine: Callable[[Rank, Plan], Engine] = device_engine,
) -> Contracted:
    """Runs some `slices` of a plan, or all, and frees its memory. All ranks call it together."""
    executor = Executor(rank, plan, network, engine)
    return executor.collect(executor.run(slices))
