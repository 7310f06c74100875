"""A tensor network, and numbers that carry their own exponent."""

import hashlib
import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from workloads.errors import BadInput

Term = tuple[Hashable, ...]

MAX_TENSORS = 500_000
MAX_ELEMENTS = 2**29  # of all inputs together, and of the result: both live on the host


def times_power_of_two(array: np.ndarray, exponent: int) -> np.ndarray:
    """`array` × 2^exponent: exact, or zero or infinite past a float's range."""
    flat = np.ascontiguousarray(array).reshape(-1)
    with np.errstate(over="ignore"):
        scaled = np.ldexp(flat.view(flat.real.dtype), min(max(exponent, -5000), 5000))
    return scaled.view(flat.dtype).reshape(np.shape(array))


@dataclass(frozen=True, eq=False)
class Scaled:
    """`mantissa` × 2^`exponent`."""

    mantissa: np.ndarray
    exponent: int = 0

    def normalized(self) -> "Scaled":
        """The same value, with the largest modulus in the mantissa below 1 and at least 1/2."""
        shift = math.frexp(np.abs(self.mantissa).max())[1]
        return Scaled(times_power_of_two(self.mantissa, -shift), self.exponent + shift) if shift else self

    def __add__(self, other: "Scaled") -> "Scaled":
        if not (self.mantissa.any() and other.mantissa.any()):  # a zero's exponent means nothing
            return self if self.mantissa.any() else other
        top = max(self.exponent, other.exponent)
        ours, theirs = (times_power_of_two(term.mantissa, term.exponent - top) for term in (self, other))
        return Scaled(np.asarray(ours + theirs), top).normalized()

    def __sub__(self, other: "Scaled") -> "Scaled":
        return self + Scaled(np.asarray(-other.mantissa), other.exponent)

    @property
    def array(self) -> np.ndarray:
        return times_power_of_two(self.mantissa, self.exponent)

    @property
    def log10_magnitude(self) -> float:
        """Of the Euclidean norm."""
        unit = self.normalized()
        norm = float(np.linalg.norm(unit.mantissa.reshape(-1)))
        return math.log10(norm) + unit.exponent * math.log10(2) if norm else -math.inf


@dataclass(frozen=True, eq=False)
class Network:
    """The einsum of `arrays`, times 2^`exponent`. An index may join any number of tensors."""

    inputs: tuple[Term, ...]
    output: Term
    arrays: tuple[np.ndarray, ...]
    exponent: int = 0

    @property
    def size_dict(self) -> dict[Hashable, int]:
        pairs = zip(self.inputs, self.arrays, strict=True)
        return {index: size for term, array in pairs for index, size in zip(term, array.shape, strict=True)}

    @property
    def is_complex(self) -> bool:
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
            digest.update((bits + np.uint64(2**27)) >> np.uint64(28))
        return digest.hexdigest()


def from_tensors(tensors: Iterable[tuple[Sequence[Hashable], ArrayLike]], exponent: int = 0) -> Network:
    """The closed network of tensors that our own code made."""
    terms, arrays = zip(*(list(tensors) or [((), 1.0)]), strict=True)
    return Network(tuple(map(tuple, terms)), (), tuple(map(np.asarray, arrays)), exponent)


def checked(inputs: Sequence[Term], output: Term, arrays: Sequence[ArrayLike]) -> Network:
    """The network of a user's terms and arrays, or BadInput."""
    if len(inputs) != len(arrays) or not arrays:
        raise BadInput(f"the network has {len(inputs)} tensors, and {len(arrays)} arrays were given")
    sizes: dict[Hashable, int] = {}
    numeric = []
    for position, (term, array) in enumerate(zip(inputs, map(np.asarray, arrays), strict=True)):
        if array.dtype.kind not in "biufc" or not np.isfinite(array).all():
            raise BadInput(f"array {position} holds something other than finite numbers")
        if array.ndim != len(term) or not array.size:
            raise BadInput(f"array {position} has shape {array.shape}, and its term needs {len(term)} non-empty axes")
        for index, size in zip(term, array.shape, strict=True):
            if sizes.setdefault(index, size) != size:
                raise BadInput(f"index {index!r} has size {size} in array {position}, and {sizes[index]} before it")
        numeric.append(array.astype(np.complex128 if array.dtype.kind == "c" else np.float64, copy=False))
    check_output(output, sizes)
    return Network(tuple(inputs), output, tuple(numeric))


def check_output(output: Term, sizes: dict[Hashable, int]) -> None:
    for index, count in Counter(output).items():
        if index not in sizes or count > 1:
            raise BadInput(f"the output index {index!r} {'is repeated' if count > 1 else 'is in no tensor'}")
    if (elements := math.prod(sizes[index] for index in output)) > MAX_ELEMENTS:
        raise BadInput(f"the result needs {16 * elements:,} bytes of memory, and the limit is {16 * MAX_ELEMENTS:,}")


def einsum(result: Sequence[Hashable], *operands: tuple[Sequence[Hashable], np.ndarray]) -> np.ndarray:
    """`numpy.einsum` with any labels."""
    numbers: dict[Hashable, int] = {}
    arguments: list = []
    for term, array in operands:
        arguments += [array, [numbers.setdefault(index, len(numbers)) for index in term]]
    return np.asarray(np.einsum(*arguments, [numbers[index] for index in result]))
