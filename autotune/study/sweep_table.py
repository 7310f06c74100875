"""The [sweep] table: keys of [problem], each with the values to run."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from workloads.errors import BadInput


def parse_sweep(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, list[Any] | str]]:
    """Yields each key, with dots for an inner table, and its list of values or its pattern of files.

    Raises BadInput for anything else, and for an empty list.
    """
    for name, entry in table.items():
        key = f"{prefix}{name}"
        if isinstance(entry, Mapping) and {"low", "high"} <= entry.keys():
            raise BadInput(f"[sweep] {key} is a range, and a sweep runs the values that it is given; list them")
        if isinstance(entry, Mapping) and entry:
            yield from parse_sweep(entry, f"{key}.")
        elif isinstance(entry, str) and set(entry) & set("*?["):
            yield key, entry
        elif isinstance(entry, str | bytes | Mapping) or not isinstance(entry, Iterable):
            raise BadInput(
                f'[sweep] {key} = {entry!r} should be a list of values, or a pattern of files such as "circuits/*.stim"'
                "; a single value belongs under [problem]"
            )
        elif values := [each.item() if getattr(each, "ndim", None) == 0 else each for each in entry]:
            yield key, values
        else:
            raise BadInput(f"[sweep] {key} is an empty list, so there is no problem to run; give it a value or more")


def value_at(problem: Mapping[str, Any], key: str) -> Any:
    """Returns the value that a [problem] table has under a key with dots, or None."""
    value: Any = problem
    for step in key.split("."):
        value = value.get(step) if isinstance(value, Mapping) else None
    return value


def values_at(problem: Mapping[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    """Returns `value_at` for each of `keys`."""
    return {key: value_at(problem, key) for key in keys}
