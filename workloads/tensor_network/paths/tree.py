"""A network's shape, and the order in which its tensors are paired."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from workloads.contract import fingerprint

Modes = tuple[int, ...]
Pairs = tuple[tuple[int, int], ...]

WRITE_COST = 8  # multiply-adds that take as long as writing one element and reading it again


@dataclass(frozen=True)
class Graph:
    """At least two tensors, over modes numbered from 0. Every mode is in the output or in several tensors.

    A mode's size is a prime: an index of size 12 is three modes and one of size 1 is none, so that slices, splits and
    tiles can all be made of whole modes.
    """

    inputs: tuple[Modes, ...]
    output: Modes
    sizes: tuple[int, ...]

    def size(self, modes: Iterable[int]) -> int:
        """Returns the elements of a tensor over `modes`."""
        return math.prod(map(self.sizes.__getitem__, modes))

    @cached_property
    def appearances(self) -> Counter[int]:
        """How many tensors hold each mode. The output counts as one, so that its modes are never summed over."""
        return Counter(mode for term in (*self.inputs, self.output) for mode in term)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the shape, which names its cached trees."""
        return fingerprint(self.inputs, self.output, self.sizes)


@dataclass(frozen=True)
class _SliceTotals:
    """The elements of one slice's largest result and of all its results, and its multiply-adds."""

    largest: int
    written: int
    multiply_adds: int


@dataclass(frozen=True)
class Tree:
    """A contraction tree in static single assignment form: tensors are numbered, the graph's and then each result.

    Its costs take memory in proportion to the graph however wide it is. Only `legs` and `elements` grow faster.

    Attributes:
        graph: The network's shape.
        pairs: The two operands of each step.
        sliced: The modes that a slice fixes.
    """

    graph: Graph
    pairs: Pairs
    sliced: Modes = ()

    @cached_property
    def legs(self) -> list[frozenset[int]]:
        """Each tensor's modes within one slice."""
        return [*map(frozenset, self._input_legs()), *(frozenset(modes) for modes, _, _ in self._walk())]

    @cached_property
    def elements(self) -> list[int]:
        """Each tensor's elements within one slice."""
        return [self.graph.size(modes) for modes in self.legs]

    @property
    def slices(self) -> int:
        """The number of slices."""
        return self.graph.size(self.sliced)

    @property
    def largest(self) -> int:
        """The elements of the largest result within one slice."""
        return self._totals.largest

    @property
    def multiply_adds(self) -> int:
        """The multiply-adds of all slices, which cotengra calls the contraction cost."""
        return self.slices * self._totals.multiply_adds

    @property
    def log2_cost(self) -> float:
        """The log₂ of what the path search minimises: multiply-adds, plus WRITE_COST for each element written."""
        return math.log2(self.multiply_adds + WRITE_COST * self.slices * self._totals.written)

    def _walk(self) -> Iterator[tuple[Iterable[int], int, int]]:
        """Yields each step's result modes, result elements and multiply-adds, within one slice.

        The modes are valid only until the next step. Each step merges its operand with fewer modes into the other,
        in place, so a step that absorbs a small tensor into a wide one is quick.
        """
        sizes, appearances = self.graph.sizes, self.graph.appearances
        # For each tensor that is still to be contracted: how many inputs inside it hold each mode, and its elements.
        waiting = {
            tensor: (dict.fromkeys(modes, 1), self.graph.size(modes)) for tensor, modes in enumerate(self._input_legs())
        }
        for result, (left, right) in enumerate(self.pairs, len(self.graph.inputs)):
            if len(waiting[left][0]) < len(waiting[right][0]):
                left, right = right, left
            (counts, multiply_adds), (absorbed, _) = waiting.pop(left), waiting.pop(right)
            summed = 1
            for mode, count in absorbed.items():
                if mode not in counts:
                    multiply_adds *= sizes[mode]
                counts[mode] = counts.get(mode, 0) + count
                if counts[mode] == appearances[mode]:
                    summed *= sizes[mode]
                    del counts[mode]
            elements = multiply_adds // summed
            waiting[result] = counts, elements
            yield counts, elements, multiply_adds

    @cached_property
    def _totals(self) -> _SliceTotals:
        largest = written = all_multiply_adds = 0
        for _, elements, multiply_adds in self._walk():
            largest = max(largest, elements)
            written += elements
            all_multiply_adds += multiply_adds
        return _SliceTotals(largest, written, all_multiply_adds)

    def _input_legs(self) -> list[list[int]]:
        sliced = set(self.sliced)
        return [[mode for mode in term if mode not in sliced] for term in self.graph.inputs]


def sweep_pairs(order: Iterable[int], first_result: int) -> Pairs:
    """Returns the steps that absorb tensors one at a time in `order`, with results numbered from `first_result`."""
    so_far, *others = order
    pairs = []
    for result, tensor in enumerate(others, first_result):
        pairs.append((so_far, tensor))
        so_far = result
    return tuple(pairs)


def checked_pairs(path: object, tensors: int) -> Pairs:
    """Returns a path that was read from JSON as pairs.

    Raises:
        ValueError: It does not contract that many tensors into one, two at a time.
    """
    if not isinstance(path, list) or len(path) != tensors - 1:
        raise ValueError(f"ssa_path should list {tensors - 1} pairs; write the file with save_tree")
    waiting = set(range(tensors))
    for result, pair in enumerate(path, tensors):
        is_pair = isinstance(pair, list) and [type(tensor) for tensor in pair] == [int, int]
        if not is_pair or len(waiting.intersection(pair)) != 2:
            raise ValueError(f"{pair!r} in ssa_path is not a pair of tensors that are still to be contracted")
        waiting.difference_update(pair)
        waiting.add(result)
    return tuple((left, right) for left, right in path)
