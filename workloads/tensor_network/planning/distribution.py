"""Chooses the modes on which each step is split, and what moves before it, by dynamic programming with a beam."""

import functools
import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from workloads.tensor_network.paths.tree import Modes, Tree
from workloads.tensor_network.planning.machine import Machine, flops_of
from workloads.tensor_network.planning.shards import choose_split, most_rows
from workloads.tensor_network.settings import Settings

Fetch = Literal["", "all-gather", "exchange"]
Finish = Literal["", "all-reduce", "reduce-scatter"]

_BEAM = 8  # splits kept for each tensor
_OVERFULL_SECONDS = 1e9  # for each time that a step fills a device's memory, once it does


@dataclass(frozen=True)
class SplitChoice:
    """How one step is shared. A split of () means that every device has the whole."""

    split: Modes = ()  # of the work: all kept in the result, or all summed over
    operands: tuple[Modes, Modes] = ((), ())  # their splits
    fetches: tuple[Fetch, Fetch] = ("", "")
    finish: Finish = ""
    result: Modes = ()


@dataclass(frozen=True)
class StepCost:
    """The predicted cost of one step."""

    compute_seconds: float
    communication_seconds: float  # what overlap does not hide
    elements: float  # that one device holds during the step


class StepModel:
    """The cost model for the steps of one slice on one group of devices."""

    def __init__(
        self, tree: Tree, is_complex: bool, group_size: int, settings: Settings, machine: Machine, memory_bytes: int
    ) -> None:
        self.tree, self.graph, self.group_size = tree, tree.graph, group_size
        self.settings, self.machine, self.memory_bytes = settings, machine, memory_bytes
        self.is_complex, self.element_bytes = is_complex, settings.element_bytes(is_complex)
        self.leaves = len(tree.graph.inputs)
        # The step that sums over each mode. Along the way from a tensor to the root, steps come in this order.
        self.summed_at: dict[int, float] = dict.fromkeys(tree.graph.output, math.inf)
        for result, (left, right) in enumerate(tree.pairs, self.leaves):
            self.summed_at |= dict.fromkeys((tree.legs[left] & tree.legs[right]) - tree.legs[result], result)
        self._share = functools.cache(lambda split: self.rows(split) / self.graph.size(split))  # of the fullest device

    def operands(self, result: int) -> tuple[int, int]:
        """Returns the operands of a result, the larger first."""
        left, right = self.tree.pairs[result - self.leaves]
        return (left, right) if self.tree.elements[left] >= self.tree.elements[right] else (right, left)

    def longest_lived(self, modes: Iterable[int]) -> list[int]:
        """Returns `modes` with those that are summed over last in front."""
        return sorted(modes, key=lambda mode: (-self.summed_at[mode], mode))

    def rows(self, split: Modes) -> int:
        """Returns how many rows of a `split` the fullest device holds."""
        return most_rows(self.graph.size(split), self.group_size)

    def chunk_modes(self, result: int, choice: SplitChoice) -> Modes:
        """Returns the modes that cut each exchanged row into pieces, which arrive while others are multiplied."""
        pairs = zip(self.operands(result), choice.fetches, strict=True)
        if not (streamed := [self.tree.legs[tensor] for tensor, fetch in pairs if fetch == "exchange"]):
            return ()
        chunk: list[int] = []
        pieces = self.rows(choice.split)
        free = frozenset.intersection(*streamed).difference(choice.split, choice.result, *choice.operands)
        for mode in self.longest_lived(free):
            if pieces * self.graph.sizes[mode] <= self.settings.overlap_chunks:
                chunk.append(mode)
                pieces *= self.graph.sizes[mode]
        return tuple(chunk)

    def staging_elements(self, result: int, choice: SplitChoice) -> int:
        """Returns the elements that a sum over devices allocates beside the arena. NCCL needs none for equal shares."""
        elements, rows = self.tree.elements[result], self.graph.size(choice.result)
        if not choice.finish or (self.machine.kind == "gpu" and (rows == 1 or rows % self.group_size == 0)):
            return 0
        return elements // rows * self.rows(choice.result) * (self.group_size - 2) if choice.result else elements

    def estimate(self, result: int, choice: SplitChoice) -> StepCost:
        """Predicts the time and memory of making `result` by `choice`."""
        tree, size, machine, devices = self.tree, self.graph.size, self.machine, self.group_size
        operands, split, others = self.operands(result), choice.split, (self.group_size - 1) / self.group_size
        rows, share = self.rows(split), self._share(split)
        chunks = size(self.chunk_modes(result, choice))
        # Elements of one device: `touched` in memory, `held` at once, and sent `blocking`, or `packed` and `streamed`.
        touched = held = tree.elements[result] * (1 if choice.finish else share)
        touched *= rows if choice.finish else 1
        streamed = packed = blocking = 0.0
        for tensor, source, fetch in zip(operands, choice.operands, choice.fetches, strict=True):
            row = tree.elements[tensor] / size(tree.legs[tensor].intersection(split))
            touched += rows * row
            if tensor >= self.leaves:  # inputs are counted apart
                held += tree.elements[tensor] * self._share(source)
            if fetch == "all-gather":
                blocking += tree.elements[tensor] * others
                held += tree.elements[tensor]
            elif fetch == "exchange":
                streamed += rows * row * others
                packed += 2 * rows * row
                held += 2 * min(rows * chunks, 2) * row / chunks
        if choice.finish:
            blocking += tree.elements[result] * others * (1 if choice.result else 2)
            held += tree.elements[result] * self._share(choice.result) if choice.result else 0
            held += self.staging_elements(result, choice)
        flops = flops_of(size(tree.legs[operands[0]] | tree.legs[operands[1]]), self.is_complex) * share
        precision, pieces = self.settings.precision, rows * chunks
        compute = machine.compute_seconds(precision, flops, touched * self.element_bytes, pieces)
        if choice == SplitChoice():
            return StepCost(compute, 0.0, held)
        collectives = 1 + choice.fetches.count("all-gather") + bool(choice.finish)  # the first agrees on exponents
        moving = machine.transfer_seconds(devices, blocking * self.element_bytes, collectives)
        if exchanges := choice.fetches.count("exchange") * pieces:
            transfer = machine.transfer_seconds(devices, streamed * self.element_bytes, exchanges)
            moving += transfer - machine.hidden_seconds(compute, transfer, pieces)
            moving += machine.compute_seconds(precision, 0, packed * self.element_bytes, exchanges)
        return StepCost(compute, moving, held)


def distribute(model: StepModel) -> dict[int, SplitChoice]:
    """Returns the choice for each result that makes the slice fastest, among those that leave room in memory."""
    tree, leaves = model.tree, model.leaves
    results = range(leaves, len(tree.legs))
    if model.group_size == 1:
        return dict.fromkeys(results, SplitChoice())
    # Whatever the parameter says, a group shares its largest tensors, and those that would crowd a device.
    large = min(model.settings.distribute_from_bytes, model.memory_bytes / 64) / model.element_bytes
    large = min(large, tree.largest / 4)
    best: list[dict[Modes, tuple[float, SplitChoice]]] = [{(): (0.0, SplitChoice())} for _ in range(leaves)]
    for result in results:
        left, right = model.operands(result)
        sizes = [tree.elements[tensor] for tensor in (left, right, result) if tensor >= leaves]
        splits = _candidates(model, result, [*best[left], *best[right]]) if max(sizes) >= large else []
        options: dict[Modes, tuple[float, SplitChoice]] = {}
        for split in splits or [()]:
            finish: Finish = ""
            held = split
            if split and split[0] not in tree.legs[result]:
                scatter = model.longest_lived(tree.legs[result]) if tree.elements[result] >= large else []
                held = choose_split(model.graph, scatter, model.group_size)
                finish = "reduce-scatter" if held else "all-reduce"
            ways = [_ways_to_fetch(split, tree.legs[tensor], best[tensor]) for tensor in (left, right)]
            for (first, first_fetch), (second, second_fetch) in itertools.product(*ways):
                choice = SplitChoice(split, (first, second), (first_fetch, second_fetch), finish, held)
                estimate = model.estimate(result, choice)
                seconds = best[left][first][0] + best[right][second][0]
                seconds += estimate.compute_seconds + estimate.communication_seconds
                if (fullness := estimate.elements * model.element_bytes / model.memory_bytes) > 0.9:
                    seconds += _OVERFULL_SECONDS * fullness
                if held not in options or seconds < options[held][0]:
                    options[held] = (seconds, choice)
        best.append(dict(sorted(options.items(), key=lambda option: option[1][0])[:_BEAM]))
    chosen, wanted = {}, {results[-1]: next(iter(best[-1]))}
    for result in results[::-1]:
        chosen[result] = best[result][wanted[result]][1]
        wanted |= zip(model.operands(result), chosen[result].operands, strict=True)
    return chosen


def _candidates(model: StepModel, result: int, inherited: list[Modes]) -> list[Modes]:
    """Returns splits that an operand has, and those on the longest-lived modes, which put off the next exchange."""
    left, right = (model.tree.legs[tensor] for tensor in model.operands(result))
    kept = model.tree.legs[result]
    summed = (left & right) - kept
    left_only, right_only, both = (
        model.longest_lived(modes & kept) for modes in (left - right, right - left, left & right)
    )
    # Modes of each operand in turn make a grid, on which neither has to be gathered whole.
    grid = both + [mode for pair in itertools.zip_longest(left_only, right_only) for mode in pair if mode is not None]
    orders = [model.longest_lived(modes) for modes in (kept & left, kept & right, kept, summed)]
    fresh = [choose_split(model.graph, order, model.group_size) for order in (*orders, both, grid)]
    usable = [split for split in inherited if kept.issuperset(split) or summed.issuperset(split)]
    return [split for split in dict.fromkeys(usable + fresh) if split]


def _ways_to_fetch(split: Modes, modes: frozenset[int], sources: Iterable[Modes]) -> list[tuple[Modes, Fetch]]:
    """Returns (source, collective) pairs for an operand. `sources` come cheapest first, and cost alike to move."""
    ways: list[tuple[Modes, Fetch]] = [(source, "") for source in sources if source in ((), split)]
    for source in [source for source in sources if source not in ((), split)][:1]:
        ways.append((source, "all-gather"))
        if modes.intersection(split):
            ways.append((source, "exchange"))
    return ways
