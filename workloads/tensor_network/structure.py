"""The structure of a network: all that a plan depends on, whatever the arrays hold and the indices are called."""

import functools
import weakref
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from workloads.tensor_network.network import Network, Shape, Term, check_shapes
from workloads.tensor_network.paths.factored import Factored, factor_shape
from workloads.tensor_network.paths.tree import Graph, Tree, sweep_pairs


@dataclass(frozen=True, eq=False)
class Structure:
    """Terms whose indices are numbered as they first appear, and the arrays' shapes.

    `numbered` gives equal structures as one object, so that they compare and hash in constant time.
    """

    inputs: tuple[Term, ...]
    output: Term
    shapes: tuple[Shape, ...]

    @functools.cached_property
    def size_dict(self) -> dict[Hashable, int]:
        """The size of each index."""
        pairs = zip(self.inputs, self.shapes, strict=True)
        return {index: size for term, shape in pairs for index, size in zip(term, shape, strict=True)}

    @functools.cached_property
    def is_empty(self) -> bool:
        """Whether some axis has length 0, which leaves nothing to contract."""
        return not all(self.size_dict.values())

    @functools.cached_property
    def graph(self) -> Graph:
        """The structure over modes of prime size."""
        return self.factored(is_complex=False).graph

    @functools.cached_property
    def sweep_multiply_adds(self) -> int:
        """The cost of taking the tensors as they come, which bounds that of a searched path."""
        tensors = len(self.graph.inputs)
        return Tree(self.graph, sweep_pairs(range(tensors), tensors)).multiply_adds

    def factored(self, is_complex: bool) -> Factored:
        """Returns the structure over modes of prime size, with no leaves."""
        return factor_shape(self.inputs, self.output, self.size_dict, is_complex)


_IN_USE: "weakref.WeakValueDictionary[tuple, Structure]" = weakref.WeakValueDictionary()


def numbered(inputs: Sequence[Term], output: Term, shapes: Sequence[Shape]) -> Structure:
    """Returns the structure of terms and shapes that are known to fit together."""
    numbers: dict[Hashable, int] = {}
    terms = tuple(tuple(numbers.setdefault(index, len(numbers)) for index in term) for term in inputs)
    fields = terms, tuple(numbers[index] for index in output), tuple(map(tuple, shapes))
    return _IN_USE.setdefault(fields, Structure(*fields))


@functools.lru_cache(maxsize=16)
def checked_structure(inputs: tuple[Term, ...], output: Term, shapes: tuple[Shape, ...]) -> Structure:
    """Returns the structure of a user's terms and shapes. Raises BadInput if they do not fit together."""
    check_shapes(inputs, output, shapes)
    return numbered(inputs, output, shapes)


def structure_of(network: Network) -> Structure:
    """Returns the structure of a network that is known to be sound."""
    return numbered(network.inputs, network.output, [array.shape for array in network.arrays])
