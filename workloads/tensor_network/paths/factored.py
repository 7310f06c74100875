"""A network whose indices are split into modes of prime size, from which its graph is made."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from workloads.tensor_network.leaves import Leaf, make_leaf
from workloads.tensor_network.network import Network, Term
from workloads.tensor_network.paths.tree import Graph, Modes


@dataclass(frozen=True, eq=False)
class Factored:
    """A network as a graph over modes, with its leaves.

    Attributes:
        graph: Its shape.
        leaves: Its tensors, in the graph's order, or none where the arrays come later.
        exponent: The power of two by which the contraction of the leaves' mantissas is multiplied.
        modes: The modes of each index, the most significant first.
        shape: The result's shape, by index.
        is_complex: Whether any tensor is complex.
        terms: The indices of each array as it is given.
        kept: Those that its leaf keeps, once diagonals are taken and the indices of no other tensor summed over.
    """

    graph: Graph
    leaves: tuple[Leaf, ...]
    exponent: int
    modes: dict[Hashable, Modes]
    shape: tuple[int, ...]
    is_complex: bool
    terms: Sequence[Term]
    kept: Sequence[Term]

    def with_arrays(self, arrays: Sequence[np.ndarray], exponent: int) -> "Factored":
        """Returns the same shape with the leaves of `arrays` in double precision, times 2^`exponent`."""
        leaves = list(map(make_leaf, arrays, self.terms, self.kept))
        if len(leaves) == 1:
            leaves.append(make_leaf(leaves[0].mantissa[:1] * 0 + 1))
        return replace(self, leaves=tuple(leaves), exponent=exponent + sum(leaf.exponent for leaf in leaves))


def factor(network: Network) -> Factored:
    """Splits a network's indices into modes, after taking diagonals and summing over indices of one tensor alone."""
    shape = factor_shape(network.inputs, network.output, network.size_dict, network.is_complex)
    return shape.with_arrays(network.arrays, network.exponent)


def factor_shape(terms: Sequence[Term], output: Term, index_sizes: Mapping[Any, int], is_complex: bool) -> Factored:
    """Does what `factor` does, for a network that has no arrays yet.

    A network of one tensor gets the scalar 1 as its second, so that every tree has a step.
    """
    holders = Counter(index for term in (*terms, output) for index in set(term))
    kept = [tuple(index for index in dict.fromkeys(term) if holders[index] > 1) for term in terms]
    modes: dict[Hashable, Modes] = {}
    sizes: list[int] = []
    for index in dict.fromkeys(index for term in kept for index in term):
        primes = _primes(index_sizes[index])
        modes[index] = tuple(range(len(sizes), len(sizes) + len(primes)))
        sizes += primes
    inputs = [tuple(mode for index in term for mode in modes[index]) for term in kept]
    if len(inputs) == 1:
        inputs.append(())
    graph = Graph(tuple(inputs), tuple(mode for index in output for mode in modes[index]), tuple(sizes))
    return Factored(graph, (), 0, modes, tuple(index_sizes[index] for index in output), is_complex, terms, kept)


def _primes(number: int) -> list[int]:
    """Returns the prime factors, largest first."""
    primes, divisor = [], 2
    while number > 1:
        if divisor * divisor > number:
            divisor = number
        while number % divisor == 0:
            primes.append(divisor)
            number //= divisor
        divisor += 1
    return primes[::-1]
