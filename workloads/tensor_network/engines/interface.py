"""What a kernel computes: C[batch, m, n] = Σₖ A[batch, m, k] B[batch, k, n], with A and B strided anyhow.

All tensors lie in one arena, and strides and offsets count its elements. C is contiguous.

Tensors are in block floating point: the true values are the stored ones × 2^exponent. Each also has three `bounds` on
the real and imaginary parts x of its true values:

    |x| < 2^bounds[LARGEST]
    |x| ≥ 2^-bounds[SMALLEST_NONZERO], unless x is zero
    |x| ≥ 2^-bounds[SMALLEST], which is UNBOUNDED where some x is zero

The signs are such that the bounds of parts of a tensor combine by their maximum. A kernel scales its operands by their
LARGEST, so that the largest stored value stays near 1, and widens the bounds of its result. The other two serve to
detect underflow.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

LONGEST_LOOP = 64  # a longer sum goes to the GEMM
LARGEST, SMALLEST_NONZERO, SMALLEST = range(3)
UNBOUNDED = 2**30  # and its negative is the bound of a tensor that has no entries yet
# One step takes a tensor's scale down by at most this, so that the product of two scales is a float.
LOWEST_SHIFT = {4: -60, 8: -500}  # by the bytes of a real number


class Axis(NamedTuple):
    extent: int
    a: int  # strides; 0 in a tensor that lacks the axis
    b: int
    c: int


Axes = tuple[Axis, ...]


@dataclass(frozen=True)
class Product:
    batch: Axes
    m: Axes
    n: Axes
    k: Axes

    @property
    def looped(self) -> bool:
        """Too thin for a GEMM: every axis of C counts as a batch, and each element is a short sum."""
        return not self.m and not self.n and extent(self.k) <= LONGEST_LOOP

    @property
    def multiply_adds(self) -> int:
        return extent(self.batch + self.m + self.n + self.k)


@dataclass(frozen=True, eq=False)
class Call:
    product: Product
    tensors: tuple[int, int, int]  # the numbers of A, B and C, under which their exponents, bounds and shifts are kept
    rows: np.ndarray  # (count, 4), one product each: the offsets of A, B and C, and 1 to add to C


class Kernels(Protocol):
    """An arena on one device. Exponents and bounds start at 0."""

    shifts: np.ndarray  # on the host: added to every offset into a tensor, to select a slice of an input

    def write(self, offset: int, values: np.ndarray) -> None: ...

    def read(self, offset: int, count: int, tensor: int) -> tuple[np.ndarray, int]:
        """Stored values, and the exponent of `tensor`."""

    def view(self, offset: int, count: int) -> "Tensor": ...

    def view_bounds(self) -> "Tensor":
        """Returns the bounds of all tensors, flat, for a collective to combine."""

    def read_bounds(self) -> np.ndarray:
        """Returns the bounds on the host, with a row for each tensor."""

    def reset_bounds(self, tensors: Sequence[int]) -> Callable[[], None]:
        """A function that makes these tensors ready to be written anew."""

    def compile(self, calls: Sequence[Call]) -> Callable[[], None]: ...

    def now(self) -> Any:
        """A moment in the device's queue."""

    def seconds(self, start: Any, end: Any) -> float: ...


def extent(axes: Iterable[Axis]) -> int:
    return math.prod(axis.extent for axis in axes)


def fuse(axes: Iterable[Axis]) -> Axes:
    """Joins neighbours that every tensor walks as one axis."""
    fused: list[Axis] = []
    for axis in axes:
        size, a, b, c = axis
        if fused and fused[-1][1:] == (size * a, size * b, size * c):
            axis = Axis(fused.pop().extent * size, a, b, c)
        fused.append(axis)
    return tuple(fused)


def split_off(axes: Axes, limit: int) -> tuple[Axes, Axes]:
    """The outer axes, and the innermost ones that have at most `limit` elements, or more to get past a large prime."""
    at, size = len(axes), 1
    while at and (size * axes[at - 1].extent <= limit or size * 8 <= limit or size == 1):
        at -= 1
        size *= axes[at].extent
    return axes[:at], axes[at:]


def offsets(axes: Iterable[Axis]) -> np.ndarray:
    """(3, extent): where each element lies in A, B and C, with the last axis running fastest."""
    table = np.zeros((3, 1), np.int64)
    for size, *strides in axes:
        table = (table[:, :, None] + np.outer(strides, np.arange(size))[:, None, :]).reshape(3, -1)
    return table
