"""Whether a result matches the reference's, entry by entry."""

import copy
import dataclasses
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np

from workloads.function.arrays import dtype_name, is_array, on_host

# Each leaves room for a long sum in another order.
TOLERANCES = {"float64": 1e-9, "float32": 1e-4, "float16": 1e-2, "bfloat16": 5e-2, "float8": 0.25}
_MOST_DENSE_ENTRIES = 2**22  # a larger sparse matrix is compared by its nonzero entries
_COMPONENTS = {"complex128": "float64", "complex64": "float32", "complex32": "float16"}


class Incomparable(Exception):
    """A value has no content to compare. The argument is the name of its type."""


def default_tolerance(arrays: Iterable[Any]) -> float:
    """Returns the tolerance of the coarsest floating-point type among `arrays`, or that of double precision."""
    names = (dtype_name(array).partition("_")[0] for array in arrays)
    return max([TOLERANCES["float64"], *(TOLERANCES.get(_COMPONENTS.get(name, name), 0.0) for name in names)])


def plain(value: Any) -> Any:
    """Returns a copy made of NumPy arrays, lists, dicts and other values with an equality. Raises Incomparable."""
    if is_array(value):
        return np.array(on_host(value))
    if isinstance(value, Number | np.generic):
        return np.array(value)
    if isinstance(value, Mapping):
        return {key: plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        if len({type(inner) for inner in value}) == 1 and isinstance(value[0], Number):
            return np.array(value)
        return [plain(inner) for inner in value]
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if hasattr(value, "tocoo") and math.prod(value.shape) > _MOST_DENSE_ENTRIES:
        rows = value.tocsr(copy=True)
        rows.sum_duplicates()
        rows.eliminate_zeros()
        return {name: plain(getattr(rows, name)) for name in ("shape", "indptr", "indices", "data")}
    for method in ("toarray", "to_dense", "to_numpy"):  # sparse matrices, and the tables of pandas
        if hasattr(value, method):
            return plain(getattr(value, method)())
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if value is not None and type(value).__eq__ is object.__eq__:
        raise Incomparable(type(value).__name__)
    return copy.deepcopy(value)


@dataclass(frozen=True)
class Tolerance:
    """An entry may be off by `absolute` + `relative` × (its size + the median size of its array's nonzero entries).

    The median stands in for the size of the terms in an entry where they cancel. Unlike a norm, it does not let one
    large entry hide errors in all the others.
    """

    relative: float
    absolute: float = 0.0

    def difference(self, actual: Any, expected: Any, name: str) -> str | None:
        """Says where the `plain` value called `name` first departs from `expected`, or gives None if it matches."""
        if isinstance(expected, dict) and isinstance(actual, dict):
            if actual.keys() != expected.keys():
                return f"{name} has the keys {list(actual)}, and the reference's has {list(expected)}"
            pairs = [(actual[key], expected[key], f"{name}[{key!r}]") for key in expected]
        elif _is_sequence(expected) and _is_sequence(actual) and list in (type(expected), type(actual)):
            if len(actual) != len(expected):
                return f"{name} has {len(actual):,} items, and the reference's has {len(expected):,}"
            pairs = [(plain(actual[at]), plain(expected[at]), f"{name}[{at}]") for at in range(len(expected))]
        elif isinstance(expected, np.ndarray) and isinstance(actual, np.ndarray):
            return self._of_arrays(actual, expected, name)
        elif isinstance(actual, np.ndarray) or isinstance(expected, np.ndarray) or actual != expected:
            return f"{name} is {_shown(actual)}, and the reference's is {_shown(expected)}"
        else:
            return None
        return next(filter(None, (self.difference(*pair) for pair in pairs)), None)

    def _of_arrays(self, actual: np.ndarray, expected: np.ndarray, name: str) -> str | None:
        if actual.shape != expected.shape:
            return f"{name} has the shape {actual.shape}, and the reference's has {expected.shape}"
        matches = np.asarray(actual == expected)
        if matches.all():
            return None
        kinds, cure = {actual.dtype.kind, expected.dtype.kind}, ""
        if kinds & set("fc") and kinds <= set("biufc"):
            wide = np.result_type(actual, expected, np.float64)
            actual, expected = actual.astype(wide), expected.astype(wide)
            sizes = np.abs(expected[np.isfinite(expected) & (expected != 0)])
            floor = self.absolute + self.relative * (float(np.median(sizes)) if sizes.size else 0.0)
            matches = np.asarray(np.isclose(actual, expected, self.relative, floor, equal_nan=True))
            cure = f"; if that is rounding, raise tolerance from {self.relative:g} or set absolute_tolerance"
            if matches.all():
                return None
        first = np.unravel_index(np.argmin(matches), matches.shape)
        place = f"[{', '.join(map(str, first))}]" if first else ""
        count = f", the first of {np.count_nonzero(~matches):,} wrong entries in {matches.size:,}" if first else ""
        return f"{name}{place} is {actual[first]} where the reference has {expected[first]}{count}{cure}"


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _shown(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of shape {value.shape}" if value.ndim else str(value)
    return f"{len(value):,} items" if isinstance(value, list) else repr(value)[:80]
