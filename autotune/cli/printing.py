"""Stored results on a terminal. Users' text is printed as it is, with no markup and no control characters."""

import json
import sys
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Annotated, Any, TypeVar

import typer

from workloads.errors import BadInput

F = TypeVar("F", bound=StrEnum)

DeviceModel = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="Only this model: its full name, or cpu, gpu or auto for this machine's.",
        show_default=False,
    ),
]


def chosen_format(given: F | None, as_json: bool, formats: type[F]) -> F:
    if as_json and given not in (None, "json"):
        raise BadInput(f"--json and --format {given} exclude each other; give one of them")
    return given or formats("json" if as_json else "table")


def printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def note(text: str) -> None:
    print(printable(text), file=sys.stderr)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def settings(values: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={_cell(value)}" for name, value in values.items())


def print_table(rows: Sequence[Mapping[str, Any]]) -> None:
    """A line a row, however wide, so that grep works. Columns of numbers line up on the right."""
    columns = []
    for title in rows[0] if rows else ():
        values = [row[title] for row in rows]
        cells = [printable(title), *map(_cell, values)]
        pad = str.rjust if any(type(value) in (int, float) for value in values) else str.ljust
        width = max(map(len, cells))
        columns.append([pad(cell, width) for cell in cells])
    for line in zip(*columns, strict=True):
        print("  ".join(line).rstrip())


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if 1e5 <= abs(value) < 1e12 else f"{value:.6g}"
    return "" if value is None else printable(as_text(value))
