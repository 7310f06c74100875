"""Copies a call's arrays into the arena, and scales each while it is in the cache."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from workloads.support.jit import cached_njit
from workloads.tensor_network.engines.interface import FIELD_OF_HALF, INFINITE_FIELD

_GROUP_ELEMENTS = 2**12  # smaller arrays are joined up to this size, since each call into Numba takes a microsecond
_WITHOUT_SIGN = 2**63 - 1
_FRACTION_BITS = 52


class Loader:
    """The function that `Engine.compile_load` returns, for a `target` of real numbers, `width` to an element."""

    def __init__(self, target: np.ndarray, width: int, sizes: Sequence[int]) -> None:
        self._target, self._width, self._dtype = target, width, np.dtype(complex if width == 2 else float)
        self._starts = width * np.array([0, *itertools.accumulate(sizes)], np.int64)
        self._fields = np.zeros((len(sizes), 2), np.int32)
        # Each group has its first array, its end, and the buffer in which its arrays are joined, whole and as reals.
        self._groups: list[tuple[int, int, np.ndarray, np.ndarray]] = []
        buffer, first, elements = np.empty(min(sum(sizes), _GROUP_ELEMENTS), self._dtype), 0, 0
        for end, size in enumerate(sizes, 1):
            elements += size
            if end == len(sizes) or elements + sizes[end] > _GROUP_ELEMENTS:
                self._groups.append((first, end, buffer[:elements], buffer[:elements].view(np.float64)))
                first, elements = end, 0

    def __call__(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        for first, end, joined, reals in self._groups:
            if end - first > 1:
                np.concatenate(arrays[first:end], axis=None, out=joined)
            else:
                array = np.ascontiguousarray(arrays[first], self._dtype)
                reals = (array if array.flags.aligned else array.copy()).reshape(-1).view(np.float64)
            _load(reals, self._target, self._starts, first, end, self._width, self._fields)
        return self._fields


@cached_njit(nogil=True)
def _load(source: Any, target: Any, starts: Any, first: int, end: int, width: int, fields: Any) -> None:
    """Scales the arrays from `first` up to `end`, which `source` holds, into their places, and sets their `fields`."""
    for number in range(first, end):
        values = source[starts[number] - starts[first] : starts[number + 1] - starts[first]]
        # Without their signs, doubles order as their bits do. Less 1, a zero wraps round to the largest of all.
        bits, largest, below_smallest = values.view(np.int64), 0, _WITHOUT_SIGN
        if width == 2:
            for at in range(len(bits) // 2):
                size = max(bits[2 * at] & _WITHOUT_SIGN, bits[2 * at + 1] & _WITHOUT_SIGN)
                largest, below_smallest = max(largest, size), min(below_smallest, (size - 1) & _WITHOUT_SIGN)
        else:
            for at in range(len(bits)):
                size = bits[at] & _WITHOUT_SIGN
                largest, below_smallest = max(largest, size), min(below_smallest, (size - 1) & _WITHOUT_SIGN)
        fields[number, 0] = largest >> _FRACTION_BITS
        fields[number, 1] = (below_smallest + 1) >> _FRACTION_BITS if largest else INFINITE_FIELD
        scale, place = math.ldexp(1.0, np.int32(FIELD_OF_HALF - fields[number, 0])), target[starts[number] :]  # type: ignore[arg-type]
        for at in range(len(values)):
            place[at] = values[at] * scale
