"""What an engine computes: C[batch, m, n] = Σₖ A[batch, m, k] B[batch, k, n], with A and B strided anyhow.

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
# Inputs are described by the exponent fields of their entries as doubles: 2^(field - 1023) ≤ |x| < 2^(field - 1022).
FIELD_OF_HALF = 1022
INFINITE_FIELD = 2047  # also that of NaN, and the smallest field of a tensor of zeros


class Axis(NamedTuple):
    """One loop of a product: its length, and how far a turn moves in A, B and C."""

    extent: int
    a: int  # strides; 0 in a tensor that lacks the axis
    b: int
    c: int


Axes = tuple[Axis, ...]


@dataclass(frozen=True)
class Product:
    """A batched matrix product, whose four dimensions each consist of axes, outermost first."""

    batch: Axes
    m: Axes
    n: Axes
    k: Axes

    @property
    def looped(self) -> bool:
        """Whether it is too thin for a GEMM. Every axis of C is then a batch axis, and each element a short sum."""
        return not self.m and not self.n and extent(self.k) <= LONGEST_LOOP

    @property
    def multiply_adds(self) -> int:
        return extent(self.batch + self.m + self.n + self.k)


@dataclass(frozen=True, eq=False)
class ProductCall:
    """One product, made at several places in the arena."""

    product: Product
    tensors: tuple[int, int, int]  # the numbers of A, B and C, under which their exponents, bounds and shifts are kept
    rows: np.ndarray  # (count, 4), one product each: the offsets of A, B and C, and 1 to add to C


class Engine(Protocol):
    """An arena on one device, and the kernels that multiply in it. Exponents and bounds start at 0."""

    # On the host: added to every offset into a tensor, to select a slice of an input. A shift moves along axes that the
    # products lack, so it is a multiple of any contiguous run that starts at stride 1.
    shifts: np.ndarray

    def write(self, offset: int, values: np.ndarray) -> None:
        """Copies flat `values` into the arena, in its precision."""

    def compile_load(self, offset: int, sizes: Sequence[int]) -> Callable[[Sequence[Any]], np.ndarray]:
        """Returns a function that copies arrays of these `sizes` into the arena, one after another from `offset`.

        It scales each by 2^(FIELD_OF_HALF - its largest field), where that is a normal number, so that its largest real
        or imaginary part is below 1 and at least 1/2. It returns a row for each array: the largest and the smallest
        field of its nonzero entries, each entry counting by its larger part. A GPU takes its own torch tensors too.
        """

    def read(self, offset: int, count: int, tensor: int) -> tuple[np.ndarray, int]:
        """Returns `count` stored values on the host, and the exponent of `tensor`."""

    def view(self, offset: int, count: int) -> "Tensor":
        """Returns part of the arena in place, for a collective to send or fill."""

    def view_bounds(self) -> "Tensor":
        """Returns the bounds of all tensors, flat, for a collective to combine."""

    def read_bounds(self) -> np.ndarray:
        """Returns the bounds on the host, with a row for each tensor."""

    def reset_bounds(self, tensors: Sequence[int]) -> Callable[[], None]:
        """Returns a function that makes these tensors ready to be written anew."""

    def compile(self, calls: Sequence[ProductCall]) -> Callable[[], None]:
        """Returns a function that makes these `calls` in order."""

    def now(self) -> Any:
        """Returns a mark of this moment in the device's queue."""

    def seconds(self, start: Any, end: Any) -> float:
        """Returns the time between two marks, once the device has reached them."""


def extent(axes: Iterable[Axis]) -> int:
    """Returns the number of elements that `axes` span."""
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
    """Returns the outer axes, and the innermost that span at most `limit` elements, or more to pass a large prime."""
    at, size = len(axes), 1
    while at and (size * axes[at - 1].extent <= limit or size * 8 <= limit or size == 1):
        at -= 1
        size *= axes[at].extent
    return axes[:at], axes[at:]


def offsets(axes: Iterable[Axis]) -> np.ndarray:
    """Returns where each element lies in A, B and C, with shape (3, extent). The last axis runs fastest."""
    table = np.zeros((3, 1), np.int64)
    for size, *strides in axes:
        table = (table[:, :, None] + np.outer(strides, np.arange(size))[:, None, :]).reshape(3, -1)
    return table
