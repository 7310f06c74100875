"""The kinds of value that a parameter can range over.

Every kind has `size` (math.inf for a continuous range), `values` (a sequence, where the size is finite) and `in`.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from decimal import Decimal
from functools import cached_property
from numbers import Real as Number
from typing import Any

Value = bool | int | float | str
Config = Mapping[str, Value]

MAX_SIZE = 2**53  # the search holds a value's position in a float


def value_key(value: Value) -> Any:
    """Returns a key that is equal for equal values. 1 and 1.0 are equal, but True and 1 are not."""
    return (value,) if value is True or value is False else value


@dataclass(frozen=True)
class Integer:
    """Whole numbers in a range, such as `Integer(1, 64)`.

    Args:
        low: The first value.
        high: The upper end, which is included if a step lands on it.
        step: The distance between neighbouring values.
        log: Whether to search on a logarithmic scale, where 1 to 10 is as wide as 10 to 100.

    Raises:
        ValueError: A number is not whole, the range is empty or has over 2^53 values, the step is not positive or is
            wider than the range, or a log scale starts at or below 0.
    """

    low: int
    high: int
    step: int = 1
    log: bool = False

    def __post_init__(self) -> None:
        _keep_whole(self, "low", "high", "step")
        _check_range(self.low, self.high, self.step, self.log)

    @property
    def size(self) -> int:
        """The number of values."""
        return len(self.values)

    @property
    def values(self) -> Sequence[int]:
        """The values, in increasing order."""
        return range(self.low, self.high + 1, self.step)

    def __contains__(self, value: Any) -> bool:
        return _is_whole(value) and int(value) in self.values


@dataclass(frozen=True)
class Real:
    """Real numbers in a range, such as `Real(1e-4, 1, log=True)`.

    Args:
        low: The lower end, included.
        high: The upper end, included.
        step: If given, only `low`, `low + step`, … are values. They are worked out in decimals, so 0.15 is 0.15.
        log: Whether to search on a logarithmic scale, where 1 to 10 is as wide as 10 to 100.

    Raises:
        ValueError: A number is not finite, the range is empty or has over 2^53 steps, the step is not positive or is
            wider than the range, or a log scale starts at or below 0.
    """

    low: float
    high: float
    step: float | None = None
    log: bool = False

    def __post_init__(self) -> None:
        for name in ("low", "high") if self.step is None else ("low", "high", "step"):
            value = getattr(self, name)
            if not _is_number(value):
                raise ValueError(f"{name} = {value!r} is not a finite number; give one")
            object.__setattr__(self, name, float(value))
        _check_range(self.low, self.high, self.step, self.log)

    @property
    def size(self) -> int | float:
        """The number of values, or math.inf without a step."""
        return math.inf if self.step is None and self.low < self.high else len(self.values)

    @cached_property
    def values(self) -> Sequence[float]:
        """The values, in increasing order. A range without a step raises ValueError."""
        if self.step is not None:
            return _Steps(self.low, self.high, self.step)
        if self.low < self.high:
            raise ValueError(f"the numbers from {self.low} to {self.high} cannot be listed; give a step")
        return (self.low,)

    def __contains__(self, value: Any) -> bool:
        return _is_number(value) and (self.low <= value <= self.high if self.step is None else value in self.values)


@dataclass(frozen=True)
class PowerOfTwo:
    """The powers of two in a range: `PowerOfTwo(3, 16)` is 4, 8 and 16.

    Args:
        low: The lower end, included. Neither end need be a power of two.
        high: The upper end, included.

    Raises:
        ValueError: An end is not whole, `low` is below 1, or no power of two lies between them.
    """

    low: int
    high: int

    def __post_init__(self) -> None:
        _keep_whole(self, "low", "high")
        if self.low < 1:
            raise ValueError(f"powers of two start at 1, and low = {self.low}; raise it")
        if not self.values:
            raise ValueError(f"no power of two lies between {self.low} and {self.high}; widen the range")

    @property
    def size(self) -> int:
        """The number of values."""
        return len(self.values)

    @cached_property
    def values(self) -> Sequence[int]:
        """The values, in increasing order."""
        return tuple(2**power for power in range((self.low - 1).bit_length(), max(self.high, 0).bit_length()))

    def __contains__(self, value: Any) -> bool:
        return _is_whole(value) and value in self.values


@dataclass(frozen=True)
class Choice:
    """One of a list of values, such as `Choice(["float32", "float64"])`.

    Args:
        values: Finite numbers, strings or booleans. 1 and 1.0 are the same value, but True and 1 are not.
        ordered: Whether neighbours in the list are expected to behave alike.

    Raises:
        ValueError: The list is empty or a bare string, repeats a value, or holds anything else.
    """

    values: Sequence[Value]
    ordered: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.values, str):
            raise ValueError(f"a choice needs a list of values; write [{self.values!r}]")
        # NumPy's scalars become Python's, so that configurations are JSON values.
        object.__setattr__(self, "values", tuple(v.item() if hasattr(v, "item") else v for v in self.values))
        if not self.values:
            raise ValueError("the list of values is empty; give at least one")
        seen = set()
        for value in self.values:
            if not isinstance(value, bool | str) and not _is_number(value):
                raise ValueError(f"{value!r} cannot be a value; use finite numbers, strings, true or false")
            if value_key(value) in seen:
                raise ValueError(f"{value!r} is listed twice; remove one")
            seen.add(value_key(value))

    @property
    def size(self) -> int:
        """The number of values."""
        return len(self.values)

    @cached_property
    def _positions(self) -> Mapping[Any, int]:
        return {value_key(value): position for position, value in enumerate(self.values)}

    def index(self, value: Value) -> int:
        """Returns the position of `value` in `values`, or raises KeyError."""
        return self._positions[value_key(value)]

    def __contains__(self, value: Any) -> bool:
        return isinstance(value, str | Number) and value_key(value) in self._positions  # type: ignore[arg-type]


Parameter = Integer | Real | PowerOfTwo | Choice

_KINDS: Mapping[str, type[Parameter]] = {"integer": Integer, "real": Real, "power_of_two": PowerOfTwo, "choice": Choice}


def to_table(parameter: Parameter) -> dict[str, Any]:
    """Returns the parameter as JSON values: its "kind" (integer, real, power_of_two or choice) and its fields."""
    table: dict[str, Any] = {"kind": next(name for name, kind in _KINDS.items() if isinstance(parameter, kind))}
    for field in fields(parameter):
        value = getattr(parameter, field.name)
        table[field.name] = list(value) if isinstance(value, tuple) else value
    return table


def from_table(table: Mapping[str, Any]) -> Parameter:
    """Returns the parameter that `to_table` described. An unknown kind or a bad range raises ValueError."""
    if table.get("kind") not in _KINDS:
        raise ValueError(f"kind = {table.get('kind')!r} is not known; use one of: {', '.join(_KINDS)}")
    return _KINDS[table["kind"]](**{key: value for key, value in table.items() if key != "kind"})


class _Steps(Sequence[float]):
    """A grid worked out in decimals, so that it holds 0.15 and not 0.15000000000000002."""

    _SLACK = 1e-9  # of a step: what float arithmetic may have cost a value that lies on the grid

    def __init__(self, low: float, high: float, step: float) -> None:
        self._low, self._high, self._step = Decimal(repr(low)), high, Decimal(repr(step))
        self._size = int((Decimal(repr(high)) - self._low) / self._step + Decimal(self._SLACK)) + 1

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, position: Any) -> Any:
        picked = range(self._size)[position]
        if isinstance(picked, range):
            return [self[one] for one in picked]
        return min(float(self._low + picked * self._step), self._high)

    def index(self, value: Any, start: int = 0, stop: int | None = None) -> int:
        position = round((Decimal(repr(float(value))) - self._low) / self._step)
        slack = self._SLACK * float(self._step)
        if position not in range(self._size)[start:stop] or abs(self[position] - value) > slack:
            raise ValueError(f"{value} is not on the grid")
        return position

    def __contains__(self, value: Any) -> bool:
        try:
            self.index(value)
        except ValueError:
            return False
        return True


def _is_number(value: Any) -> bool:
    return isinstance(value, Number) and not isinstance(value, bool) and abs(value) < 1e308  # type: ignore[operator]


def _is_whole(value: Any) -> bool:
    return _is_number(value) and value == int(value)


def _keep_whole(parameter: Parameter, *names: str) -> None:
    for name in names:
        value = getattr(parameter, name)
        if not _is_whole(value):
            raise ValueError(f"{name} = {value!r} is not a whole number; give one")
        object.__setattr__(parameter, name, int(value))


def _check_range(low: float, high: float, step: float | None, log: bool) -> None:
    if low > high:
        raise ValueError(f"the range is empty, since low = {low} is above high = {high}; swap them")
    if step is not None and step <= 0:
        raise ValueError(f"step = {step} is not positive; give a step above 0")
    if step is not None and 0 < high - low < step * (1 - 1e-9):
        raise ValueError(f"step = {step} is wider than the range from {low} to {high}; make it smaller")
    if step is not None and (high - low) / step >= MAX_SIZE:
        raise ValueError(f"the range from {low} to {high} has more than 2^53 values; narrow it or widen the step")
    if not isinstance(log, bool):
        raise ValueError(f"log = {log!r} is neither true nor false; give one of them")
    if log and low <= 0:
        raise ValueError(f"a log scale needs positive numbers, and low = {low}; raise it or drop log")
