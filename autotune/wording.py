"""Numbers, names and settings as a reader would write them, in a run's sentences and in reports."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from decimal import ROUND_CEILING, Context
from typing import Any

from autotune.records import AMPLIFIED, StudyRecord

HARTREE = "Ha"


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
    mantissa, exponent = f"{value:.{2 if digits <= 4 else digits - 1}e}".split("e")
    return f"{mantissa}e{int(exponent)}"


def bound(rate: float) -> str:
    """Writes two digits, rounded up so that the figure stays a bound."""
    return f"{Context(prec=2, rounding=ROUND_CEILING).create_decimal(str(rate)):.1e}"


def factor_text(factor: float) -> str:
    """Writes a ratio without its ×, as in "1.87" or "0.0042"."""
    return f"{factor:,.2f}" if factor >= 0.1 else f"{factor:.2g}"


def gain_text(gain: Sequence[float]) -> str:
    """Writes a gain over the default, given as (estimate, low, high), as in "0.80× (0.75 to 0.85), a loss"."""
    estimate, low, high = map(factor_text, gain)
    interval = f" ({low} to {high})" if low != high else ""
    return f"{estimate}×{interval}{', a loss' if gain[2] < 1 else ''}"


def rate_text(rate: float) -> str:
    """Writes a rate with two digits, as in "2.0e-2"."""
    if not finite(rate):
        return number(rate)
    mantissa, exponent = f"{rate:.1e}".split("e")
    return f"{mantissa}e{int(exponent)}"


def count_text(count: float, units: float, noun: str = "") -> str:
    """Writes a count with its total and its rate, as in "5 in 256 shots (2.0e-2)". A count of 0 is its own rate."""
    text = f"{count:,.0f} in {units:,.0f} {noun}".rstrip()
    return f"{text} ({rate_text(count / units)})" if count and units else text


def amount(name: str, value: float, digits: int = 4, unit: str = "") -> str:
    """Writes a metric's value for a place that also shows its name, which holds the unit unless `unit` does.

    An energy gets its microhartrees. It is known by its name too, since older databases hold no units.
    """
    if unit == HARTREE or (name.rpartition("_")[2] == "energy" and not unit and 0.1 <= abs(value) < 1e6):
        return f"{value:.6f} {unit}".rstrip()
    if name.endswith("_bytes"):
        for symbol, size in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
            if value >= size:
                return f"{number(value / size, 3)} {symbol}"
    return f"{number(value, digits)} {unit}".rstrip()


def quantity(name: str, value: float, unit: str = "", digits: int = 4) -> str:
    """Writes a metric's value with its unit, as in "9.74 µs", "42.6 MB" or "-107.651229 Ha"."""
    if unit or finite(value) is None:
        return amount(name, value, digits, unit)
    if name.rpartition("_")[2] == "seconds":
        symbol, size = next((each for each in (("s", 1), ("ms", 1e-3)) if abs(value) >= each[1]), ("µs", 1e-6))
        return f"{number(value / size, digits - 1)} {symbol}" if value else "0 s"
    if name.endswith("_per_second"):
        return f"{number(value, digits)}/s"
    is_few_bytes = name.endswith("_bytes") and value < 1e3
    return amount(name, value, digits, "B" if is_few_bytes else "J" if name == "joules" else "")


def is_rate(name: str, declared: Mapping[str, Any]) -> bool:
    """Returns whether `name` is one of the rates that the tuner derives from the count that is `declared`."""
    return name.removesuffix("_upper").removesuffix("_per_round") == declared.get("rate")


def plain_name(name: str, metrics: Mapping[str, float]) -> str:
    """Returns "seconds" for the `value` of a function that returns no number, which is its time, and else `name`."""
    return "seconds" if name == "value" and "seconds" in metrics and metrics.get(name) == metrics["seconds"] else name


def metric_text(name: str, metrics: Mapping[str, float], declared: Mapping[str, Any], digits: int = 4) -> str:
    """Writes the figure `name` of `metrics` with its unit, or a count with its total and rate. It is "" if missing.

    `declared` holds the fields of the metric's `Metric`, or none where it was not declared.
    """
    if name not in metrics:
        return ""
    if is_rate(name, declared):
        return bound(metrics[name]) if name.endswith("_upper") else rate_text(metrics[name])
    if declared.get("kind") == "count" and declared.get("out_of") in metrics:
        return count_text(metrics[name], metrics[declared["out_of"]], declared["out_of"].removeprefix(AMPLIFIED))
    return quantity(name, metrics[name], declared.get("unit", ""), digits)


def words(name: str) -> str:
    """Writes an identifier as words."""
    return name.replace("_", " ")


def goal_text(objectives: Mapping[str, str], require: Sequence[str] = ()) -> str:
    """Writes what a study wants, as in "maximize shots per second, subject to failures == 0"."""
    wanted = " and ".join(f"{direction} {words(name)}" for name, direction in objectives.items())
    return f"{wanted}, subject to {' and '.join(require)}" if require else wanted


def counted(count: int, noun: str) -> str:
    """Writes a count with its noun, as in "3 trials"."""
    return f"{count:,} {noun if count == 1 else noun + 's'}"


def hardware_text(study: StudyRecord) -> str:
    """Writes the hardware that a study had, as in "8 × NVIDIA H100" or "2 cores of AMD EPYC"."""
    count, model = study.device_count, study.device
    driver, host_cpu = study.environment.get("driver"), study.environment.get("host_cpu")
    if model == host_cpu or (host_cpu is None and driver == "" and count > 1):  # a winners file names no host
        return f"{counted(count, 'core')} of {model}"
    return f"{count} × {model}" if count > 1 or driver else model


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


def printable(text: str) -> str:
    """Returns `text` with its control characters escaped."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def shortened(text: str, length: int) -> str:
    """Returns at most `length` characters of `text`, with an ellipsis where it was cut."""
    return text if len(text) <= length else text[: length - 1] + "…"


def moment(iso: str) -> str:
    """Writes a stored time to the minute."""
    return f"{iso[:10]} {iso[11:16]} UTC"
