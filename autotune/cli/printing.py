"""Text, tables and JSON on a terminal. Users' text is printed as it is, with no markup and no control characters.

Lines are fitted to a terminal's width. A file or a pipe gets one line for each row or sentence, so that grep works.
"""

import json
import shutil
import sys
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any

from autotune.wording import literal, printable, shortened

_PROSE_WIDTH = 100  # longer lines are hard to read, however wide the terminal
_VALUE_WIDTH = 60  # a problem's key may hold a whole geometry or circuit
_UNBOUNDED = 10**9
_GAP = "  "


class NumberText(str):
    """A number that is written out already, such as "42.6 MB". It lines up on the right like any other."""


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
    """Returns values as "name=value name=value", with the long ones cut short."""
    pairs = []
    for name, value in values.items():
        # A number that someone typed, such as a target energy, keeps its digits. A sampled one has far more.
        is_typed = isinstance(value, float) and float(cell(value)) != value == float(f"{value:.12g}")
        text = shortened(repr(value) if is_typed else cell(value), _VALUE_WIDTH)
        pairs.append(f'{name}="{text}"' if isinstance(value, str) and " " in text else f"{name}={text}")
    return " ".join(pairs)


def cell(value: Any) -> str:
    """Returns a value as a table shows it."""
    if isinstance(value, float):
        return f"{value:.0f}" if 1e5 <= abs(value) < 1e12 else f"{value:.6g}"
    return "" if value is None else printable(literal(value))


def full_digits(metric: str) -> int:
    """Returns the digits of a metric where it is listed as a result. A time or a speed has no more to give."""
    return 4 if metric.endswith(("seconds", "_per_second")) else 7


def print_paragraph(text: str, first: str = "") -> None:
    """Prints `text` after `first`, such as a bullet or a label, under which its further lines are indented."""
    width = min(_width(), _PROSE_WIDTH) if sys.stdout.isatty() else _UNBOUNDED
    indent = " " * (len(first) if len(first) < width // 3 else len(first) - len(first.lstrip()) + 2)
    wrapper = textwrap.TextWrapper(width, first, indent, break_long_words=False, break_on_hyphens=False)
    print(wrapper.fill(printable(text)))


def print_table(rows: Sequence[Mapping[str, Any]], indent: str = "") -> None:
    """Prints rows under their keys, less the columns that are empty. Numbers line up on the right.

    Where a terminal is too narrow, the last columns of text go on lines of their own under each row.
    """
    columns, numeric = _columns(rows)

    def line(number: int) -> str:
        return (indent + _GAP.join(cells[number] for cells in columns.values())).rstrip()

    below: dict[str, list[str]] = {}
    for title in reversed(list(columns)[1:]):
        if title in numeric or max(len(line(number)) for number in range(len(rows) + 1)) <= _width():
            break
        below = {title: columns.pop(title), **below}
    for number in range(len(rows) + 1) if columns else ():
        print(line(number))
        for title, cells in below.items():
            if number and (text := cells[number].strip()):
                print_paragraph(text, f"{indent}    {printable(title)}: ")


def fits(rows: Sequence[Mapping[str, Any]]) -> bool:
    """Returns whether `print_table` has room for all the columns of `rows` on one line."""
    columns, _ = _columns(rows)
    return len(_GAP.join(cells[0] for cells in columns.values())) <= _width()


def print_json(value: Any) -> None:
    """Prints strict JSON, in which NaN and infinity become null."""
    print(json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None), indent=2))


def _columns(rows: Sequence[Mapping[str, Any]]) -> tuple[dict[str, list[str]], set[str]]:
    """Returns each column's heading and cells, padded alike, and the titles of the columns of numbers."""
    columns, numeric = {}, set()
    for title in dict.fromkeys(title for row in rows for title in row):
        values = [row.get(title) for row in rows]
        cells = [printable(title), *map(cell, values)]
        if any(type(value) in (int, float, NumberText) for value in values):
            numeric.add(title)
        if any(cells[1:]):
            width = max(map(len, cells))
            columns[title] = [each.rjust(width) if title in numeric else each.ljust(width) for each in cells]
    return columns, numeric


def _width() -> int:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else _UNBOUNDED
