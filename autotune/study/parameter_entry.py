"""One entry of [parameters], checked against the workload's knob."""

from collections.abc import Sequence
from typing import Any

from search_spaces.parameters import Choice, Integer, Parameter, PowerOfTwo, Real, Value
from workloads.contract import Knob
from workloads.errors import BadInput, nearest_spelling, suggest
from workloads.support.user_input import Table, parse_table

_CHECKED_VALUES = 4096  # of a longer range, only the ends are checked
_SHOWN_VALUES = 12


class _RangeEntry(Table):
    low: float
    high: float
    step: float | None = None
    log: bool = False
    power_of_two: bool = False
    when: str | None = None


class _ListEntry(Table):
    values: list[Any]
    ordered: bool | None = None
    when: str | None = None


def is_auto(entry: Any, knob: Knob | None) -> bool:
    """Returns whether `entry` asks for the knob's suggested range. Where "auto" is a value of the knob, it does not."""
    if knob is None or not isinstance(entry, str) or entry != "auto":
        return False
    return knob.default != "auto" and "auto" not in (knob.allowed or knob.suggested)


def parse_parameter(name: str, entry: Any, knob: Knob | None) -> tuple[Parameter, str | None]:
    """Reads one entry of [parameters].

    Args:
        name: The parameter's name, for messages.
        entry: A value, a list, a table with `values` or with `low` and `high`, or a ready Parameter.
        knob: The workload's declaration of it, or None if the workload declares none.

    Returns:
        The parameter, and its `when` condition or None. A pinned value is a choice of one.

    Raises:
        BadInput: The entry is malformed, or holds a value that the knob does not allow.
    """
    try:
        parameter = _parse(entry, knob)
        if knob is not None:
            for value in _values_to_check(parameter):
                _check(value, knob)
    except ValueError as error:
        raise BadInput(f"{name}: {error}") from None
    return parameter, entry.get("when") if isinstance(entry, dict) else None


def parse_value(name: str, entry: Any, knob: Knob | None) -> Value:
    """Reads an entry that must be a single value. Its arguments and errors are those of `parse_parameter`."""
    if isinstance(entry, dict | list):
        raise BadInput(f"{name} = {entry!r} should be one value")
    return parse_parameter(name, [entry], knob)[0].values[0]


def describe_range(parameter: Parameter) -> str:
    """Returns a range in words for messages and listings, such as "1 to 1,024 in powers of two"."""
    if isinstance(parameter, Choice):
        shown = ", ".join(map(str, parameter.values[:_SHOWN_VALUES]))
        return f"{shown}, …" if parameter.size > _SHOWN_VALUES else shown
    ends = f"{parameter.low:,} to {parameter.high:,}"
    return f"{ends} in powers of two" if isinstance(parameter, PowerOfTwo) else ends


def _parse(entry: Any, knob: Knob | None) -> Parameter:
    if isinstance(entry, Parameter):
        return entry
    if isinstance(entry, dict) and "values" in entry:
        table = parse_table(_ListEntry, entry, "the list")
        return _choice(table.values, table.ordered, knob)
    if isinstance(entry, dict):
        return _range(entry, knob)
    return _choice(entry if isinstance(entry, list | tuple | range) else [entry], None, knob)


def _range(entry: dict[str, Any], knob: Knob | None) -> Parameter:
    if stray := {"min", "max"} & entry.keys():
        raise BadInput(f"the range has no key {min(stray)!r}; its ends are 'low' and 'high'")
    table = parse_table(_RangeEntry, entry, "the range")
    low, high, step = entry["low"], entry["high"], entry.get("step")
    if table.power_of_two:
        if step is not None:
            raise BadInput("a range of powers of two takes no step; remove it")
        return PowerOfTwo(low, high)
    whole = _value_type(knob) is int if knob else all(isinstance(number, int | None) for number in (low, high, step))
    return Integer(low, high, 1 if step is None else step, table.log) if whole else Real(low, high, step, table.log)


def _choice(entry: Sequence[Any], ordered: bool | None, knob: Knob | None) -> Choice:
    values = list(Choice(entry).values)
    if not all(type(value) in (int, float) for value in values):
        return Choice(values, bool(ordered))
    kind = _value_type(knob) if knob else object
    if kind in (int, float):
        values = [kind(value) if kind(value) == value else value for value in values]
    return Choice(sorted(values), True) if ordered is None else Choice(values, ordered)  # type: ignore[type-var]


def _value_type(knob: Knob) -> type:
    """Returns the type of the knob's values, or `object` where they are mixed."""
    parameter = knob.allowed or knob.suggested
    if not isinstance(parameter, Choice):
        return float if isinstance(parameter, Real) else int
    kinds: set[type] = set(map(type, parameter.values))
    if kinds == {int, float}:
        return float
    return kinds.pop() if len(kinds) == 1 else object


def _values_to_check(parameter: Parameter) -> Sequence[Value]:
    if isinstance(parameter, Choice) or parameter.size <= _CHECKED_VALUES:
        return parameter.values
    return parameter.low, parameter.high


def _check(value: Value, knob: Knob) -> None:
    kind, allowed = _value_type(knob), knob.allowed
    if isinstance(allowed, Choice) and value not in allowed:
        raise BadInput(f"{value!r} is not allowed; {suggest(str(value), map(str, allowed.values))}")
    if kind is not object and type(value) is not kind and not (kind is float and type(value) is int):
        noun = {int: "a whole number", float: "a number", bool: "true or false"}.get(kind, "a text")
        hint = "; did you mean 'auto'?" if nearest_spelling(str(value), ["auto"]) else ""
        raise BadInput(f"{value!r} should be {noun}{hint}")
    if allowed is not None and value not in allowed:
        raise BadInput(f"{value!r} is not allowed; use {describe_range(allowed)}")
    if knob.check is not None:
        knob.check(value)
