"""A network's shape, and the order in which its tensors are paired."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property

from workloads.contract import fingerprint
from workloads.tensor_network.leaves import Leaf, make_leaf
from workloads.tensor_network.network import Network

Modes = tuple[int, ...]
Pairs = tuple[tuple[int, int], ...]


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
        return math.prod(map(self.sizes.__getitem__, modes))

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.inputs, self.output, self.sizes)


@dataclass(frozen=True)
class Tree:
    """Tensors are numbered: the graph's, then the result of each pair. A slice fixes the `sliced` modes."""

    graph: Graph
    pairs: Pairs
    sliced: Modes = ()

    @cached_property
    def legs(self) -> list[frozenset[int]]:
        """Each tensor's modes within one slice."""
        graph = self.graph
        total = Counter(mode for term in (*graph.inputs, graph.output) for mode in term)
        seen = [{mode: 1 for mode in term if mode not in self.sliced} for term in graph.inputs]
        for left, right in self.pairs:
            merged = seen[left] | {mode: count + seen[left].get(mode, 0) for mode, count in seen[right].items()}
            seen.append({mode: count for mode, count in merged.items() if count < total[mode]})
        return [frozenset(modes) for modes in seen]

    @cached_property
    def elements(self) -> list[int]:
        return [self.graph.size(modes) for modes in self.legs]

    @property
    def slices(self) -> int:
        return self.graph.size(self.sliced)

    @property
    def largest(self) -> int:
        """The elements of the largest result within one slice."""
        return max(self.elements[len(self.graph.inputs) :])

    @cached_property
    def multiply_adds(self) -> int:
        """Over all slices: what cotengra calls the contraction cost."""
        return self.slices * sum(self.graph.size(self.legs[left] | self.legs[right]) for left, right in self.pairs)


@dataclass(frozen=True, eq=False)
class Factored:
    """A network over modes."""

    graph: Graph
    leaves: tuple[Leaf, ...]
    exponent: int
    modes: dict[Hashable, Modes]  # of each index, the most significant first
    shape: tuple[int, ...]  # of the result
    is_complex: bool


def factor(network: Network) -> Factored:
    index_sizes = network.size_dict
    holders = Counter(index for term in (*network.inputs, network.output) for index in set(term))
    modes: dict[Hashable, Modes] = {}
    sizes: list[int] = []
    inputs, leaves = [], []
    for term, array in zip(network.inputs, network.arrays, strict=True):
        kept = tuple(index for index in dict.fromkeys(term) if holders[index] > 1)
        for index in kept:
            if index not in modes:
                primes = _primes(index_sizes[index])
                modes[index] = tuple(range(len(sizes), len(sizes) + len(primes)))
                sizes += primes
        inputs.append(tuple(mode for index in kept for mode in modes[index]))
        leaves.append(make_leaf(array, term, kept))
    if len(inputs) == 1:
        inputs.append(())
        leaves.append(make_leaf(leaves[0].mantissa[:1] * 0 + 1))
    graph = Graph(tuple(inputs), tuple(mode for index in network.output for mode in modes[index]), tuple(sizes))
    exponent = network.exponent + sum(leaf.exponent for leaf in leaves)
    shape = tuple(index_sizes[index] for index in network.output)
    return Factored(graph, tuple(leaves), exponent, modes, shape, network.is_complex)


def _primes(number: int) -> list[int]:
    """Largest first."""
    primes, divisor = [], 2
    while number > 1:
        if divisor * divisor > number:
            divisor = number
        while number % divisor == 0:
            primes.append(divisor)
            number //= divisor
        divisor += 1
    return primes[::-1]
