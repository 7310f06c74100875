"""The kinds of value that a parameter can range over."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

Value = bool | int | float | str
Config = Mapping[str, Value]


@dataclass(frozen=True)
class Integer:
    """Whole numbers from `low` to `high`, both included."""

    low: int
    high: int
    step: int = 1
    log: bool = False


@dataclass(frozen=True)
class Real:
    """Numbers from `low` to `high`, both included; with a `step`, only those on its grid."""

    low: float
    high: float
    step: float | None = None
    log: bool = False


@dataclass(frozen=True)
class PowerOfTwo:
    """The powers of two from `low` to `high`, both included."""

    low: int
    high: int


@dataclass(frozen=True)
class Choice:
    """One of `values`. Neighbours in an `ordered` choice are expected to behave alike."""

    values: Sequence[Value]
    ordered: bool = False


Parameter = Integer | Real | PowerOfTwo | Choice
