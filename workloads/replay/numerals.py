"""Numbers as spreadsheets write them: 1234.5, 1,234.5, 1234,5 or 1.234,5."""

import re
from collections.abc import Iterable

_GAPS = " '’\u00a0\u202f"  # between thousands, beside either decimal mark


def _numeral(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{group}{_GAPS}]\d{{3}})+"
    return re.compile(rf"[-+−]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?", re.ASCII)


_NUMERALS = {".": _numeral(".", ","), ",": _numeral(",", ".")}
_PLAIN = {
    ".": str.maketrans("−", "-", "," + _GAPS),
    ",": str.maketrans("−,", "-.", "." + _GAPS),
}


def number(text: str, decimal: str) -> int | float | None:
    """Returns the number in `text`, or None if it is none with this decimal mark. 16.0 gives the int 16."""
    if len(text) > 100 or not _NUMERALS[decimal].fullmatch(text):
        return None
    plain = text.translate(_PLAIN[decimal])
    if plain.lstrip("+-").isdigit():
        return int(plain)
    value = float(plain)
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def is_number(text: str) -> bool:
    """Returns whether `text` is a number with either decimal mark."""
    return any(numeral.fullmatch(text) for numeral in _NUMERALS.values())


def decimal_mark(texts: Iterable[str]) -> str | None:
    """Returns the mark of the first number that only one mark can read, or None if there is no such number."""
    for text in texts:
        marks = [mark for mark, numeral in _NUMERALS.items() if numeral.fullmatch(text)]
        if len(marks) == 1:
            return marks[0]
    return None
