"""One entry of [parameters], checked against the workload's knob."""

from collections.abc import Sequence
from typing import Any

from search_spaces.parameters import Choice, Integer, Parameter, PowerOfTwo, Real, Value
from workloads.contract import Knob
from workloads.errors import BadInput, nearest_spelling, suggest
from workloads.support.user_input import Table, parse_table

_CHECKED_VALUES = 4096  # of a longer range, only the ends are checked


class _Range(Table):
    low: float
    high: float
    step: float | None = None
    log: bool = False
    power_of_two: bool = False
    when: str | None = None


class _List(Table):
    values: list[Any]
    ordered: bool | None = None
    when: str | None = None


def is_auto(typed: Any, knob: Knob | None) -> bool:
    """Where "auto" is one of a knob's own values, it pins that value."""
    return isinstance(typed, str) and typed == "auto" and knob is not None and not _has_value(knob, "auto")


def parse_parameter(name: str, typed: Any, knob: Knob | None) -> tuple[Parameter, str | None]:
    """The parameter, and the condition under which it is active. A pinned value is a choice of one."""
    try:
        parameter = _parse(typed, knob)
        if knob is not None:
            for value in parameter.values if parameter.size <= _CHECKED_VALUES else _ends(parameter):
                _check(value, knob)
    except ValueError as error:
        raise BadInput(f"{name}: {error}") from None
    return parameter, typed.get("when") if isinstance(typed, dict) else None


def parse_value(name: str, typed: Any, knob: Knob | None) -> Value:
    if isinstance(typed, dict | list):
        raise BadInput(f"{name} = {typed!r} should be one value")
    return parse_parameter(name, [typed], knob)[0].values[0]


def describe_range(parameter: Parameter) -> str:
    if isinstance(parameter, Choice):
        return ", ".join(map(str, parameter.values[:12])) + ", …" * (parameter.size > 12)
    return f"{parameter.low:,} to {parameter.high:,}" + " in powers of two" * isinstance(parameter, PowerOfTwo)


def _parse(typed: Any, knob: Knob | None) -> Parameter:
    if isinstance(typed, Parameter):
        return typed
    if isinstance(typed, dict) and "values" in typed:
        table = parse_table(_List, typed, "the list")
        return _choice(table.values, table.ordered, knob)
    if isinstance(typed, dict):
        return _range(typed, knob)
    return _choice(typed if isinstance(typed, list | tuple | range) else [typed], None, knob)


def _range(typed: dict[str, Any], knob: Knob | None) -> Parameter:
    if stray := {"min", "max"} & typed.keys():
        raise BadInput(f"the range has no key {min(stray)!r}; its ends are 'low' and 'high'")
    table = parse_table(_Range, typed, "the range")
    low, high, step = typed["low"], typed["high"], typed.get("step")
    if table.power_of_two:
        if step is not None:
            raise BadInput("a range of powers of two takes no step; remove it")
        return PowerOfTwo(low, high)
    whole = _kind(knob) is int if knob else all(isinstance(number, int | None) for number in (low, high, step))
    return Integer(low, high, 1 if step is None else step, table.log) if whole else Real(low, high, step, table.log)


def _choice(typed: Sequence[Any], ordered: bool | None, knob: Knob | None) -> Choice:
    values = list(Choice(typed).values)
    if not all(type(value) in (int, float) for value in values):
        return Choice(values, bool(ordered))
    if knob is not None and (kind := _kind(knob)) in (int, float):
        values = [kind(value) if kind(value) == value else value for value in values]
    return Choice(sorted(values), True) if ordered is None else Choice(values, ordered)  # type: ignore[type-var]


def _kind(knob: Knob) -> type:
    """The type of the knob's values; `object` where they are mixed."""
    parameter = knob.allowed or knob.suggested
    if not isinstance(parameter, Choice):
        return float if isinstance(parameter, Real) else int
    kinds: set[type] = set(map(type, parameter.values))
    return kinds.pop() if len(kinds) == 1 else float if kinds == {int, float} else object


def _has_value(knob: Knob, value: Value) -> bool:
    return value == knob.default or value in (knob.allowed or knob.suggested)


def _ends(parameter: Parameter) -> Sequence[Value]:
    return parameter.values if isinstance(parameter, Choice) else (parameter.low, parameter.high)


def _check(value: Value, knob: Knob) -> None:
    kind, allowed = _kind(knob), knob.allowed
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
