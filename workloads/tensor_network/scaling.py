"""Arrays whose values may lie beyond a float's range: with one exponent for all entries, or with one for each."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

# Doubles that lie at most this many bits below 1 are normal numbers, and so are their rounding errors.
SAFE_SPREAD_BITS = 960
_ZERO_EXPONENT = -(2**60)  # that of a zero in extended range, below every other


def times_power_of_two(array: np.ndarray, exponent: int | np.ndarray) -> np.ndarray:
    """Returns `array` × 2^exponent, which is exact, or else zero or infinite past a float's range."""
    flat = np.ascontiguousarray(array).reshape(-1)
    reals = flat.view(flat.real.dtype)
    if isinstance(exponent, np.ndarray):
        exponent = exponent.clip(-5000, 5000).astype(np.int32).repeat(flat.itemsize // reals.itemsize)
    else:
        exponent = min(max(exponent, -5000), 5000)
    with np.errstate(over="ignore", under="ignore"):
        return np.ldexp(reals, exponent).view(flat.dtype).reshape(np.shape(array))


def exponent_range(array: np.ndarray) -> tuple[int, int]:
    """Returns (low, high) with 2^low ≤ |x| < 2^high for every nonzero entry x, or (0, 0) if there is none."""
    moduli = np.abs(array)
    largest, smallest = moduli.max(), moduli.min()
    if not largest:
        return 0, 0
    if not smallest:
        smallest = np.where(moduli, moduli, largest).min()
    # The modulus of a finite complex number can overflow.
    return math.frexp(smallest)[1] - 1, math.frexp(largest)[1] if largest < math.inf else 1025


@dataclass(frozen=True, eq=False)
class Scaled:
    """`mantissa` × 2^`exponent`, in block floating point: entries far below the largest are lost."""

    mantissa: np.ndarray
    exponent: int = 0

    def normalized(self) -> "Scaled":
        """Returns the same value, with the largest modulus in the mantissa below 1 and at least 1/2."""
        shift = math.frexp(np.abs(self.mantissa).max())[1]
        return Scaled(times_power_of_two(self.mantissa, -shift), self.exponent + shift) if shift else self

    def __add__(self, other: "Scaled") -> "Scaled":
        if not (self.mantissa.any() and other.mantissa.any()):  # a zero's exponent means nothing
            return self if self.mantissa.any() else other
        exponent = max(self.exponent, other.exponent)
        ours, theirs = (times_power_of_two(term.mantissa, term.exponent - exponent) for term in (self, other))
        return Scaled(np.asarray(ours + theirs), exponent).normalized()

    def __sub__(self, other: "Scaled") -> "Scaled":
        return self + Scaled(np.asarray(-other.mantissa), other.exponent)

    @property
    def array(self) -> np.ndarray:
        """The value as floats."""
        return times_power_of_two(self.mantissa, self.exponent)

    @property
    def scaled(self) -> "Scaled":
        """The value itself, so that it can stand wherever an `Extended` does."""
        return self

    @property
    def log10_magnitude(self) -> float:
        """The logarithm of the Euclidean norm."""
        unit = self.normalized()
        norm = float(np.linalg.norm(unit.mantissa.reshape(-1)))
        return math.log10(norm) + unit.exponent * math.log10(2) if norm else -math.inf


@dataclass(frozen=True, eq=False)
class Extended:
    """`mantissa` × 2^`exponent` in extended range: each entry has its own exponent, so nothing underflows.

    It has the operations of an ndarray that `reference.contract` uses.
    """

    mantissa: np.ndarray
    exponent: np.ndarray

    @classmethod
    def of(cls, array: np.ndarray, exponent: int | np.ndarray = 0) -> "Extended":
        """Returns `array` × 2^exponent, with the larger part of each mantissa below 1 and at least 1/2."""
        size = np.maximum(abs(array.real), abs(array.imag)) if array.dtype.kind == "c" else array
        shift = np.asarray(np.frexp(size)[1], np.int64)
        return cls(times_power_of_two(array, np.asarray(-shift)), np.where(size, shift + exponent, _ZERO_EXPONENT))

    def reshape(self, shape: Sequence[int]) -> "Extended":
        return Extended(self.mantissa.reshape(shape), self.exponent.reshape(shape))

    def transpose(self, axes: Sequence[int]) -> "Extended":
        return Extended(self.mantissa.transpose(axes), self.exponent.transpose(axes))

    def __getitem__(self, key: Any) -> "Extended":
        return Extended(self.mantissa[key], self.exponent[key])

    def __setitem__(self, key: Any, value: "Extended") -> None:
        self.mantissa[key], self.exponent[key] = value.mantissa, value.exponent

    def __add__(self, other: "Extended") -> "Extended":
        exponent = np.asarray(np.maximum(self.exponent, other.exponent))
        return Extended.of(np.asarray(self._relative_to(exponent) + other._relative_to(exponent)), exponent)

    def __matmul__(self, other: "Extended") -> "Extended":
        """Splits both stacks of matrices by magnitude, as in the Ozaki scheme, so that BLAS multiplies the parts."""
        columns = list(other._bands(axis=-2))
        products = (Extended.of(a @ b, row + column) for a, row in self._bands(axis=-1) for b, column in columns)
        return sum(products, start=next(products))

    def _bands(self, axis: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields parts that add up to the array, each as floats and one exponent for every line along `axis`."""
        remaining = self.exponent
        while True:
            highest = remaining.max(axis, keepdims=True)
            in_band = remaining > np.maximum(highest - SAFE_SPREAD_BITS // 2, _ZERO_EXPONENT)
            yield np.where(in_band, self._relative_to(highest), 0), highest
            remaining = np.where(in_band, _ZERO_EXPONENT, remaining)
            if (remaining == _ZERO_EXPONENT).all():
                return

    def _relative_to(self, exponent: int | np.ndarray) -> np.ndarray:
        return times_power_of_two(self.mantissa, np.asarray(self.exponent - exponent))

    @property
    def array(self) -> np.ndarray:
        """The value as floats."""
        return self._relative_to(0)

    @property
    def scaled(self) -> Scaled:
        """The value under the exponent of its largest entry."""
        exponent = int(self.exponent.max()) if self.mantissa.any() else 0
        return Scaled(self._relative_to(exponent), exponent)
