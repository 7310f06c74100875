"""A tensor network, and the checks on one that a user gives."""

import hashlib
import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from workloads.errors import BadInput
from workloads.tensor_network.torch_tensors import is_tensor, on_host

Term = tuple[Hashable, ...]
Shape = tuple[int, ...]

MAX_TENSORS = 500_000
MAX_ELEMENTS = 2**29  # of all inputs together, and of the result: both live on the host


@dataclass(frozen=True, eq=False)
class Network:
    """A tensor network: the einsum of `arrays`, times 2^`exponent`.

    Attributes:
        inputs: The indices of each tensor. An index is any hashable value, and may join any number of tensors.
        output: The open indices, in the order of the result's axes.
        arrays: The tensors' entries, with one axis for each index.
        exponent: The power of two that multiplies the value.
    """

    inputs: tuple[Term, ...]
    output: Term
    arrays: tuple[np.ndarray, ...]
    exponent: int = 0

    @property
    def size_dict(self) -> dict[Hashable, int]:
        """The size of each index, as cotengra takes it."""
        pairs = zip(self.inputs, self.arrays, strict=True)
        return {index: size for term, array in pairs for index, size in zip(term, array.shape, strict=True)}

    @property
    def is_complex(self) -> bool:
        """Whether any tensor has a complex type."""
        return any(array.dtype.kind == "c" for array in self.arrays)

    @property
    def content_hash(self) -> str:
        """A hash of the structure and the entries. The indices' names and the entries' last 28 bits do not count."""
        numbers = {index: number for number, index in enumerate(self.size_dict)}
        terms = [[numbers[index] for index in term] for term in (*self.inputs, self.output)]
        digest = hashlib.sha256(repr((terms, list(self.size_dict.values()), self.exponent)).encode())
        dtype = np.complex128 if self.is_complex else np.float64
        for array in self.arrays:
            bits = (array.astype(dtype).reshape(-1) + 0.0).view(np.uint64)  # adding 0 turns -0 into 0
            digest.update(((bits + np.uint64(2**27)) >> np.uint64(28)).data)
        return digest.hexdigest()


def from_tensors(
    tensors: Iterable[tuple[Sequence[Hashable], ArrayLike]], exponent: int = 0, output: Sequence[Hashable] = ()
) -> Network:
    """Returns the network of (indices, array) pairs, unchecked. With none, its value is 2^exponent."""
    terms, arrays = zip(*(list(tensors) or [((), 1.0)]), strict=True)
    return Network(tuple(map(tuple, terms)), tuple(output), tuple(map(np.asarray, arrays)), exponent)


def as_array(operand: Any, position: int) -> np.ndarray:
    """Returns a user's operand, which may be a torch tensor on any device, as a NumPy array of its own type.

    Raises BadInput, naming the array by its `position`, unless it holds numbers of at most double precision.
    """
    try:
        array = on_host(operand) if is_tensor(operand) else np.asarray(operand)
    except (TypeError, ValueError, RuntimeError) as error:
        raise BadInput(f"array {position} cannot be converted to a NumPy array: {error}") from None
    if array.dtype.kind not in "biufc":
        raise BadInput(f"array {position}, of type {array.dtype}, holds something other than finite numbers")
    if not np.can_cast(array.dtype, np.complex128):
        raise BadInput(f"array {position} has type {array.dtype}, which is wider than double precision; convert it")
    return array


def as_doubles(operands: Iterable[Any]) -> tuple[np.ndarray, ...]:
    """Returns a user's operands in double precision on the host. Raises BadInput unless they hold finite numbers."""
    arrays = [as_array(operand, position) for position, operand in enumerate(operands)]
    for position, array in enumerate(arrays):
        if not np.isfinite(array).all():
            raise BadInput(f"array {position}, of type {array.dtype}, holds something other than finite numbers")
    return tuple(array.astype(np.complex128 if array.dtype.kind == "c" else np.float64, copy=False) for array in arrays)


def checked(inputs: Sequence[Term], output: Term, operands: Sequence[ArrayLike]) -> Network:
    """Returns the network of a user's terms and arrays, in double precision. Raises BadInput if they do not fit."""
    arrays = as_doubles(operands)
    check_shapes(inputs, output, [array.shape for array in arrays])
    return Network(tuple(inputs), output, arrays)


def check_shapes(inputs: Sequence[Term], output: Term, shapes: Sequence[Shape]) -> None:
    """Raises BadInput unless there is one shape for each term, they fit together, and none is empty."""
    if len(inputs) != len(shapes) or not inputs:
        raise BadInput(f"the network has {len(inputs)} tensors, and {len(shapes)} arrays were given")
    if empty := [index for index, size in checked_sizes(inputs, output, shapes).items() if not size]:
        raise BadInput(f"index {empty[0]!r} has size 0, and a network cannot have an empty axis")


def checked_sizes(inputs: Sequence[Term], output: Term, shapes: Sequence[Shape]) -> dict[Hashable, int]:
    """Returns the size of each index. Raises BadInput where the shapes disagree with their terms or each other."""
    sizes: dict[Hashable, int] = {}
    for position, (term, shape) in enumerate(zip(inputs, shapes, strict=True)):
        if len(shape) != len(term):
            raise BadInput(f"array {position} has shape {tuple(shape)}, and its term needs {len(term)} axes")
        for index, size in zip(term, shape, strict=True):
            if sizes.setdefault(index, size) != size:
                raise BadInput(f"index {index!r} has size {size} in array {position}, and {sizes[index]} before it")
    check_output(output, sizes)
    return sizes


def check_output(output: Term, sizes: dict[Hashable, int]) -> None:
    """Raises BadInput if an output index is unknown or repeated, or if the result would be too large."""
    for index, count in Counter(output).items():
        if index not in sizes or count > 1:
            raise BadInput(f"the output index {index!r} {'is repeated' if count > 1 else 'is in no tensor'}")
    if (elements := math.prod(sizes[index] for index in output)) > MAX_ELEMENTS:
        raise BadInput(f"the result needs {16 * elements:,} bytes of memory, and the limit is {16 * MAX_ELEMENTS:,}")


def einsum(result: Sequence[Hashable], *operands: tuple[Sequence[Hashable], np.ndarray]) -> np.ndarray:
    """Returns `numpy.einsum` of (indices, array) pairs, whose indices may be any hashable values."""
    numbers: dict[Hashable, int] = {}
    arguments: list = []
    for term, array in operands:
        arguments += [array, [numbers.setdefault(index, len(numbers)) for index in term]]
    return np.asarray(np.einsum(*arguments, [numbers[index] for index in result]))
