"""Numbers, names and settings as a reader would write them, in a run's sentences and in reports."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from decimal import ROUND_CEILING, Context
from typing import Any


def finite(value: Any) -> float | None:
    """Returns `value` where it is a number that can be drawn, and otherwise None."""
    return value if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < math.inf else None


def number(value: float, digits: int = 4) -> str:
    """Writes a number with about `digits` significant digits, and with an exponent only if it is huge or tiny."""
    if finite(value) is None:
        return str(value)
    if abs(value) < 1e9 and (value == int(value) or abs(value) >= 10 ** (digits - 1)):
        return f"{value:,.0f}"
    if 1e-3 <= abs(value) < 1e9:
        return f"{value:.{digits}g}"
    mantissa, exponent = f"{value:.2e}".split("e")
    return f"{mantissa}e{int(exponent)}"


def figure(value: float) -> str:
    """Writes a number for a run's sentences: whole from a thousand up, and otherwise with four digits."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def bound(rate: float) -> str:
    """Writes two digits, rounded up so that the figure stays a bound."""
    return f"{Context(prec=2, rounding=ROUND_CEILING).create_decimal(str(rate)):.1e}"


def gain_text(gain: Sequence[float]) -> str:
    """Writes a gain over the default, given as (estimate, low, high), as in "0.80× (0.75 to 0.85), a loss"."""
    estimate, low, high = gain
    interval = f" ({low:.2f} to {high:.2f})" if low < high else ""
    return f"{estimate:.2f}×{interval}{', a loss' if high < 1 else ''}"


def amount(name: str, value: float, digits: int = 4) -> str:
    """Writes a metric's value. Its unit is in its name, and only bytes need another."""
    if name.endswith("_bytes"):
        for unit, size in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
            if value >= size:
                return f"{number(value / size, 3)} {unit}"
    return number(value, digits)


def words(name: str) -> str:
    """Writes an identifier as words."""
    return name.replace("_", " ")


def counted(count: int, noun: str) -> str:
    """Writes a count with its noun, as in "3 trials"."""
    return f"{count:,} {noun if count == 1 else noun + 's'}"


def duration(seconds: float) -> str:
    """Writes an estimate of a wait, as in "about 3 minutes"."""
    return "under a minute" if seconds < 45 else f"about {counted(round(seconds / 60), 'minute')}"


def literal(value: Any) -> str:
    """Writes a value in full, as a study file has it, but for the quotes around a text."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def settings(parameters: Mapping[str, Any], names: Iterable[str], separator: str = ", ") -> str:
    """Writes those of `parameters` that are among `names`, as in "legs = 20, gamma0 = 0.125"."""

    def brief(value: Any) -> str:
        return f"{value:.4g}" if isinstance(value, float) else literal(value)

    return separator.join(f"{name} = {brief(parameters[name])}" for name in names if name in parameters)


def assignments(config: Mapping[str, Any]) -> str:
    """Writes a configuration for a run's sentences, as in "legs=20, gamma0=0.125"."""
    return ", ".join(
        f"{key}={value:.4g}" if type(value) is float else f"{key}={value}" for key, value in config.items()
    )


def differing(tables: Sequence[Mapping[str, Any]]) -> list[str]:
    """Returns the keys on which the tables do not all agree."""
    keys = dict.fromkeys(key for table in tables for key in table)
    return [key for key in keys if any(table.get(key) != tables[0].get(key) for table in tables)]


def shortened(text: str, length: int) -> str:
    """Returns at most `length` characters of `text`, with an ellipsis where it was cut."""
    return text if len(text) <= length else text[: length - 1] + "…"


def moment(iso: str) -> str:
    """Writes a stored time to the minute."""
    return f"{iso[:10]} {iso[11:16]} UTC"
