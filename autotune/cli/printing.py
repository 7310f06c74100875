"""Text, tables and JSON on a terminal. Users' text is printed as it is, with no markup and no control characters."""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any

from autotune.wording import literal, printable


@contextmanager
def working() -> Iterator[None]:
    """Shows progress within the block, and keeps stray prints off standard output."""
    from autotune.progress import ProgressBar

    with ProgressBar(), redirect_stdout(sys.stderr):
        yield


def note(text: str) -> None:
    """Prints a line on standard error."""
    print(printable(text), file=sys.stderr)


def settings(values: Mapping[str, Any]) -> str:
    """Returns values as "name=value name=value"."""
    return " ".join(f"{name}={_cell(value)}" for name, value in values.items())


def print_table(rows: Sequence[Mapping[str, Any]]) -> None:
    """Prints one line for each row, however wide, so that grep works. Numbers line up on the right."""
    columns = []
    for title in rows[0] if rows else ():
        values = [row[title] for row in rows]
        cells = [printable(title), *map(_cell, values)]
        pad = str.rjust if any(type(value) in (int, float) for value in values) else str.ljust
        width = max(map(len, cells))
        columns.append([pad(cell, width) for cell in cells])
    for line in zip(*columns, strict=True):
        print("  ".join(line).rstrip())


def print_json(value: Any) -> None:
    """Prints strict JSON, in which NaN and infinity become null."""
    print(json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None), indent=2))


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if 1e5 <= abs(value) < 1e12 else f"{value:.6g}"
    return "" if value is None else printable(literal(value))
