"""Runs a plan on one rank of a team."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from runners.progress import report_progress
from runners.rank import Rank, single_rank
from workloads.tensor_network.engines.choice import make_engine
from workloads.tensor_network.engines.interface import SMALLEST_NONZERO, Engine, ProductCall
from workloads.tensor_network.execution.new_arrays import ArrayLoader
from workloads.tensor_network.execution.shared_step import SharedStep, WorkDone
from workloads.tensor_network.execution.underflow import UnderflowBound
from workloads.tensor_network.paths.factored import Factored
from workloads.tensor_network.planning.distribution import SplitChoice
from workloads.tensor_network.planning.plan import ONE, Plan, Step
from workloads.tensor_network.planning.shards import row_bounds, strides_of
from workloads.tensor_network.reference import slice_values
from workloads.tensor_network.scaling import SAFE_SPREAD_BITS, Scaled
from workloads.tensor_network.torch_tensors import permuted_copy, widened_copy

_NO_EXPONENT = 2**40  # beyond that of any slice


class Contracted(NamedTuple):
    """What the whole team has computed and done. `value` is the sum of the slices that were run."""

    value: Scaled
    may_have_underflowed: bool  # by more than the rounding of some entry
    multiply_adds: int
    communicated_bytes: int


@dataclass
class PartialSum:
    """One rank's part of the sum over slices."""

    rows: slice  # the elements of each slice's result that this rank holds
    # By the values of the sliced output modes: arrays or torch tensors of doubles, to be multiplied by 2^exponent.
    sums: dict[tuple[int, ...], Any] = field(default_factory=dict)
    exponent: int = -_NO_EXPONENT  # the highest of the nonzero slices
    lowest_exponent: int = _NO_EXPONENT  # of their nonzero entries
    log2_error: float = -math.inf  # bounds what underflow in the slices has done to any entry of `sums`
    work: WorkDone = field(default_factory=WorkDone)

    def add(self, key: tuple[int, ...], term: Any, exponent: int) -> None:
        """Adds `term` × 2^exponent, and may keep or change `term`."""
        self.raise_exponent(exponent)
        if exponent < self.exponent:
            term *= math.ldexp(1.0, exponent - self.exponent)
        if key in self.sums:
            self.sums[key] += term
        else:
            self.sums[key] = term

    def raise_exponent(self, exponent: int) -> None:
        """Rescales the sums to `exponent`, if that is above theirs."""
        if exponent > self.exponent:
            for each in self.sums.values():
                each *= math.ldexp(1.0, self.exponent - exponent)
            self.exponent = exponent


def device_engine(rank: Rank, plan: Plan) -> Engine:
    """Returns the engine of the rank's device, with the plan's arena."""
    tensors = len(plan.tree.legs) + 2  # and two for packing: the number 1, and a result whose scale is ignored
    return make_engine(rank, plan.arena_elements, tensors, plan.is_complex, plan.settings)


def cpu_engine(rank: Rank, plan: Plan) -> Engine:
    """Returns the CPU engine with the plan's arena, whatever the rank's device is."""
    return device_engine(single_rank("cpu"), plan)


class Executor:
    """Runs one plan, as often as wanted. All ranks make one, and call its methods together.

    It allocates everything when it is made, and raises MemoryError then if the memory is not free.
    """

    def __init__(
        self, rank: Rank, plan: Plan, network: Factored, engine: Callable[[Rank, Plan], Engine] = device_engine
    ) -> None:
        self.rank, self.plan, self._network = rank, plan, network
        self._group = rank if plan.group_size in (1, rank.size) else rank.split(plan.group_size)
        self._engine = engine(rank, plan)
        graph, sliced = plan.tree.graph, plan.tree.sliced
        self._engine.write(ONE, np.ones(1))
        self._underflow = UnderflowBound(plan)
        if network.leaves:
            self.load_leaves(network)
        strides = (strides_of(graph, term) if sliced else {} for term in graph.inputs)
        self._slice_strides = np.array([[each.get(mode, 0) for mode in sliced] for each in strides], np.int64)
        self._once = self._compile([step for step in plan.steps if step.once])
        self._each_slice = self._compile([step for step in plan.steps if not step.once])
        self._root = plan.steps[-1]
        self._element_bytes = plan.settings.element_bytes(plan.is_complex)
        self._dtype = np.dtype(complex if plan.is_complex else float)
        # The result lies with its sliced modes outermost.
        self._outer = [mode for mode in sliced if mode in graph.output]
        layout = [*self._outer, *plan.layouts[self._root.result]]
        self._result_sizes = [graph.sizes[mode] for mode in layout]
        self._result_order = [layout.index(mode) for mode in graph.output]
        split = self._root.choice.result
        self._root_rows = slice(0, plan.tree.elements[-1] if rank.index % plan.group_size == 0 else 0)
        if split:
            bounds = row_bounds(graph.size(split), plan.group_size) * (plan.tree.elements[-1] // graph.size(split))
            self._root_rows = slice(int(bounds[self._group.index]), int(bounds[self._group.index + 1]))

    def load_leaves(self, network: Factored) -> None:
        """Replaces the inputs by the leaves of a `network` of the same shape."""
        for number, leaf in enumerate(network.leaves):
            self._engine.write(self.plan.offsets[number, ""], leaf.mantissa)
            self._underflow.leaf_lows[number] = leaf.lowest_exponent
        self._exponent = network.exponent

    def load_arrays(self, arrays: Sequence[Any], exponent: int) -> bool:
        """Replaces the inputs by `arrays` as a user gives them, times 2^`exponent`, far faster than `load_leaves`.

        Returns:
            False, with the inputs spoilt, if an entry is not finite or lies near the ends of a double's range.
        """
        scale = self._loader.load(arrays, self._underflow.leaf_lows)
        self._exponent = exponent + (scale or 0)
        return scale is not None

    @cached_property
    def _loader(self) -> ArrayLoader:
        return ArrayLoader(self._engine, self.plan.offsets[0, ""], self._network)

    def _compile(self, steps: list[Step]) -> list[Callable[[WorkDone], Any]]:
        """Returns the actions that make `steps`. Steps in a row that need no communication become one action."""
        if not steps:
            return []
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
            calls.append(
                ProductCall(step.product, tensors, np.array([[*(self.plan.offsets[t, ""] for t in tensors), 0]]))
            )
        program, multiply_adds = self._engine.compile(calls), sum(call.product.multiply_adds for call in calls)

        def run(work: WorkDone) -> None:
            program()
            work.multiply_adds += multiply_adds

        return run

    def run(self, slices: Iterable[int] | None = None, on_device: bool = False) -> PartialSum:
        """Returns this rank's part of the sum of some `slices`, or of all. The groups take them in turn.

        With `on_device`, which is for a rank that is alone, the sum is made of torch tensors on its device.
        """
        plan, engine, root = self.plan, self._engine, self._root.result
        graph, sliced, partial = plan.tree.graph, plan.tree.sliced, PartialSum(self._root_rows)
        numbers = range(plan.tree.slices) if slices is None else list(slices)
        offset, count = plan.offsets[root, ""], partial.rows.stop - partial.rows.start
        key: tuple[int, ...] = ()
        for turn, number in enumerate(numbers[self.rank.index // plan.group_size :: plan.groups]):
            if sliced:
                report_progress(turn * plan.groups, plan.tree.slices, "slices")
                values = slice_values(plan.tree, number)
                engine.shifts[: len(graph.inputs)] = self._slice_strides @ np.array(values, np.int64)
                key = tuple(value for mode, value in zip(sliced, values, strict=True) if mode in graph.output)
            for action in self._each_slice if turn else self._once + self._each_slice:
                action(partial.work)
            stored, exponent = engine.read(offset, 0 if on_device else count, root)
            if partial.work.waits:
                partial.work.add_waits(engine)
            if count:
                bounds = engine.read_bounds()
                if (log2_error := self._underflow.log2_error(bounds)) > -math.inf:
                    partial.log2_error = float(np.logaddexp2(partial.log2_error, log2_error))
                term = widened_copy(engine.view(offset, count)) if on_device else stored.astype(self._dtype)
                if term.any() if on_device else np.count_nonzero(term):
                    partial.add(key, term, exponent)
                    partial.lowest_exponent = min(partial.lowest_exponent, -int(bounds[root, SMALLEST_NONZERO]))
        return partial

    def collect(self, own: PartialSum, on_device: bool = False) -> Contracted:
        """Adds up what `run` gave on all ranks, and returns the whole to each, in memory of its own."""
        partials = self.rank.gather(own)
        if len(partials) == 1 and () in own.sums:
            summed, total = own, own.sums[()]
        else:
            summed, total = self._added(partials, on_device)
        unfolded, order = total.reshape(self._result_sizes), self._result_order
        ordered: Any = permuted_copy(unfolded, order) if on_device else unfolded.transpose(order)
        exponent = summed.exponent + self._exponent if summed.exponent > -_NO_EXPONENT else 0
        return Contracted(
            Scaled(ordered.reshape(self._network.shape), exponent),
            self._may_have_underflowed(summed, total),
            summed.work.multiply_adds,
            summed.work.sent_elements * self._element_bytes,
        )

    def _added(self, partials: list[PartialSum], on_device: bool) -> tuple[PartialSum, Any]:
        """Returns the whole of `partials`, and its sums in one array whose first axes are the sliced output modes."""
        shape = [*self._result_sizes[: len(self._outer)], self.plan.tree.elements[-1]]
        total = widened_copy(self._engine.view(0, 0)).new_zeros(shape) if on_device else np.zeros(shape, self._dtype)
        whole = PartialSum(
            slice(None),
            exponent=max(each.exponent for each in partials),
            lowest_exponent=min(each.lowest_exponent for each in partials),
            log2_error=float(np.logaddexp2.reduce([each.log2_error for each in partials])),
        )
        for each in partials:
            whole.work.multiply_adds += each.work.multiply_adds
            whole.work.sent_elements += each.work.sent_elements
            each.raise_exponent(whole.exponent)
            for key, term in each.sums.items():
                total[key][each.rows] += term
        return whole, total

    def _may_have_underflowed(self, whole: PartialSum, total: Any) -> bool:
        """Says whether the bound on underflow exceeds the rounding of the smallest entry of the `total` of `whole`."""
        log2_error = whole.log2_error
        # Slices are added under one exponent, so the smallest entries can be lost there too.
        lost_below = whole.exponent - SAFE_SPREAD_BITS
        if whole.lowest_exponent < lost_below:
            log2_error = float(np.logaddexp2(log2_error, lost_below + math.log2(self.plan.tree.slices)))
        if log2_error == -math.inf:
            return False
        smallest = float(abs(total).min())
        return not smallest or log2_error + self._underflow.digits > math.log2(smallest) + whole.exponent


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
