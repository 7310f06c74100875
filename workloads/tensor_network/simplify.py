"""Exact rewrites that shrink a network before its path is sought. They run on the host, in double precision."""

import functools
import itertools
import math
from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from workloads.tensor_network.network import Network, Term, einsum
from workloads.tensor_network.scaling import SAFE_SPREAD_BITS, Scaled, exponent_range, times_power_of_two
from workloads.tensor_network.structure import Structure

_SMALL_ELEMENTS = 4096  # elements; larger tensors are work for the devices
_NEIGHBOURS = 64  # looked at per index
_MANY_TENSORS = 2000  # the path search gains from every one that is absorbed
_MULTIPLY_ADDS_PER_TENSOR = 50_000  # take as long as simplifying does


def simplify(network: Network) -> Network:
    """Returns a network of the same value, with fewer tensors and indices.

    The rewrites are the rank simplification, column reduction and diagonal reduction of Gray and Kourtis. Tensors keep
    their order, which is often a good sweep. No product is made in which an entry could underflow.
    """
    return _Simplifier(network).run()


def is_worth_simplifying(structure: Structure, arrays: Sequence[np.ndarray]) -> bool:
    """Says whether a network has very many tensors, or is costly and has zeros that drop an index.

    Any other is contracted as it is, by a plan that holds for all arrays of its shapes.
    """
    if len(arrays) > _MANY_TENSORS:
        return True
    if structure.sweep_multiply_adds <= _MULTIPLY_ADDS_PER_TENSOR * len(arrays):
        return False
    return any(
        _index_to_drop(array, tuple([index in structure.output for index in term]))
        for term, array in zip(structure.inputs, arrays, strict=True)
        if array.size <= _SMALL_ELEMENTS and _is_sparse(array)
    )


def _is_sparse(array: np.ndarray) -> bool:
    return 0 < int(np.count_nonzero(array)) <= array.size // 2


class _Drop(NamedTuple):
    """An axis that a tensor's zeros fix to one `value`, or else tie to the axis `twin`."""

    axis: int
    value: int = 0
    twin: int | None = None


def _index_to_drop(array: np.ndarray, is_open: tuple[bool, ...]) -> _Drop | None:
    """Returns the first axis that is not open, and that the zeros of `array` make needless."""
    return _drop_of_pattern((array != 0).tobytes(), array.shape, is_open)


@functools.lru_cache(maxsize=4096)
def _drop_of_pattern(nonzero: bytes, shape: tuple[int, ...], is_open: tuple[bool, ...]) -> _Drop | None:
    places = [values.tolist() for values in np.nonzero(np.frombuffer(nonzero, bool).reshape(shape))]
    for axis, values in enumerate(places):
        if not is_open[axis] and len(set(values)) == 1:
            return _Drop(axis, values[0])
    for first, second in itertools.combinations(range(len(shape)), 2):
        if places[first] == places[second] and shape[first] == shape[second] and not is_open[first] & is_open[second]:
            return _Drop(first, twin=second) if is_open[second] else _Drop(second, twin=first)
    return None


class _Simplifier:
    """Rewrites tensors from a queue, to which each changed tensor returns, until none can be changed."""

    def __init__(self, network: Network) -> None:
        self.output = network.output
        self.sizes = network.size_dict
        self.exponent = network.exponent
        self.tensors: dict[int, tuple[Term, np.ndarray]] = {}
        self.spreads: dict[int, int] = {}  # of each small tensor: the bits between its largest and smallest entries
        # Dictionaries, not sets: the order of strings in a set differs between processes.
        self.holders: dict[Hashable, dict[int, None]] = defaultdict(dict)
        self.queue: deque[int] = deque()
        self.scalar = np.ones((), complex if network.is_complex else float)
        for position, (term, array) in enumerate(zip(network.inputs, network.arrays, strict=True)):
            self._put(position, term, array)

    def run(self) -> Network:
        while self.queue:
            position = self.queue.popleft()
            can_rewrite = self.spreads.get(position, math.inf) <= SAFE_SPREAD_BITS
            if can_rewrite and not self._sum_dangling(position) and not self._reduce_by_zeros(position):
                self._absorb(position)
        kept = [self.tensors[position] for position in sorted(self.tensors)] or [((), np.ones(()))]
        first_term, first_array = kept[0]
        if max(map(abs, exponent_range(first_array))) <= SAFE_SPREAD_BITS:
            kept[0] = (first_term, np.asarray(first_array * self.scalar))
        else:
            kept.append(((), self.scalar))
        return Network(tuple(term for term, _ in kept), self.output, tuple(array for _, array in kept), self.exponent)

    def _put(self, position: int, term: Term, array: np.ndarray) -> None:
        distinct = tuple(dict.fromkeys(term))
        if len(distinct) < len(term):
            term, array = distinct, einsum(distinct, (term, array))
        if array.size <= _SMALL_ELEMENTS:
            low, high = exponent_range(array)
            if high and high - low <= SAFE_SPREAD_BITS:
                array, self.exponent = times_power_of_two(array, -high), self.exponent + high
            if not term:
                unit = Scaled(np.asarray(array * self.scalar)).normalized()
                self.scalar, self.exponent = unit.mantissa, self.exponent + unit.exponent
                return
            self.spreads[position] = high - low
        self.tensors[position] = (term, array)
        for index in term:
            self.holders[index][position] = None
        self.queue.append(position)

    def _take(self, position: int) -> tuple[Term, np.ndarray]:
        for index in self.tensors[position][0]:
            del self.holders[index][position]
        self.spreads.pop(position, None)
        return self.tensors.pop(position)

    def _sum_dangling(self, position: int) -> bool:
        """Sums over the indices that no other tensor has, and says whether there were any."""
        term = self.tensors[position][0]
        kept = tuple(index for index in term if len(self.holders[index]) > 1 or index in self.output)
        if kept != term:
            self._put(position, kept, einsum(kept, self._take(position)))
        return kept != term

    def _reduce_by_zeros(self, position: int) -> bool:
        """Drops an index that the tensor's zeros fix to one value, or tie to another index. Says whether it did."""
        term, array = self.tensors[position]
        drop = _index_to_drop(array, tuple(index in self.output for index in term)) if _is_sparse(array) else None
        if drop is None:
            return False
        dropped = term[drop.axis]
        for holder in list(self.holders[dropped]):
            old, tensor = self._take(holder)
            if drop.twin is None:
                rest = tuple(index for index in old if index != dropped)
                self._put(holder, rest, np.asarray(tensor.take(drop.value, old.index(dropped))))
            else:
                self._put(holder, tuple(term[drop.twin] if index == dropped else index for index in old), tensor)
        return True

    def _absorb(self, position: int) -> None:
        """Contracts the tensor with a neighbour, if the result is no larger than the larger of the two."""
        term, array = self.tensors[position]
        nearby = {other: None for index in term for other in itertools.islice(self.holders[index], _NEIGHBOURS)}
        options = []
        for other in nearby:
            other_term, other_array = self.tensors[other]
            if other != position and self.spreads[position] + self.spreads.get(other, math.inf) <= SAFE_SPREAD_BITS:
                kept = tuple(
                    index
                    for index in dict.fromkeys(term + other_term)
                    if len(self.holders[index]) > (index in term) + (index in other_term) or index in self.output
                )
                size = math.prod(self.sizes[index] for index in kept)
                if size <= max(array.size, other_array.size):
                    options.append((size, abs(other - position), other, kept))
        if not options:
            return
        *_, other, kept = min(options)
        home = position if array.size > self.tensors[other][1].size else other
        self._put(home, kept, einsum(kept, self._take(position), self._take(other)))
