"""A table of measured configurations, whatever file it came from."""

import math
import re
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field

from search_spaces.parameters import Choice, Config, Value, value_key
from workloads.errors import BadInput
from workloads.replay.direction import Better

MAX_ROWS = 1_000_000
MAX_COLUMNS = 500
TIME = "time_ms"

_UNITS = {
    "|ms|msec|mill?iseconds?": 1.0,  # published T4 files spell it with one l
    "s|secs?|seconds?": 1e3,
    "us|µs|μs|usec|microseconds?": 1e-3,
    "ns|nsec|nanoseconds?": 1e-6,
}
_TIME_NAME = re.compile(r"(?:(?:run|kernel|exec|execution|wall)?[ _-]?time|duration|latency)?[\W_]*(\w*)\W*")


@dataclass(frozen=True)
class Row:
    """One configuration, and what was measured for it."""

    config: Config
    metrics: Mapping[str, float]  # empty where it failed
    place: str  # in messages, such as "line 7"
    failure: str = ""  # as the file words it


@dataclass(frozen=True)
class Recording:
    """A whole table, with each configuration once."""

    parameters: Mapping[str, Choice]
    metrics: tuple[str, ...]  # the first is the objective where the study names none
    rows: Mapping[Hashable, Row]
    device: str | None = None  # the model that it was measured on, where the file names one
    directions: Mapping[str, Better] = field(default_factory=dict)  # of the metrics for which the file gives one

    def find(self, config: Config) -> Row | None:
        """Returns the row of `config`, or None if the table has none."""
        return self.rows.get(_key(config, self.parameters)) if config.keys() >= self.parameters.keys() else None


def milliseconds_per(unit: str) -> float | None:
    """Returns the length of a unit such as "us" in milliseconds, or None if it is no unit of time."""
    return next((factor for names, factor in _UNITS.items() if re.fullmatch(names, unit.strip().lower())), None)


def time_factor(name: str) -> float | None:
    """Returns the factor that turns a column of this name into milliseconds, or None if it is not a time."""
    found = _TIME_NAME.fullmatch(name.strip().lower())
    # "s" or "ns" alone is more likely a parameter than a unit.
    return milliseconds_per(found[1]) if found and len(name.strip()) > 2 else None


def collect(rows: Iterable[Row]) -> Recording:
    """Returns the table of `rows`. Raises BadInput if it is empty, too large or has two results for a configuration."""
    names: list[str] = []
    distinct: dict[Hashable, Row] = {}
    for count, row in enumerate(rows):
        names = names or list(row.config)
        if not names or len(names) > MAX_COLUMNS:
            raise BadInput(f"{row.place} has {len(names):,} parameters; a table needs from 1 to {MAX_COLUMNS}")
        if count >= MAX_ROWS:
            raise BadInput(f"it has more than {MAX_ROWS:,} rows, which is the limit")
        if differing := row.config.keys() ^ set(names):
            raise BadInput(f"{row.place} and the first one differ in whether they have {min(differing)!r}; add it")
        first = distinct.setdefault(_key(row.config, names), row)
        if first.metrics != row.metrics:
            raise BadInput(f"{first.place} and {row.place} give one configuration two results; keep one, or their mean")
    if not distinct:
        raise BadInput("it has no rows; give one for each configuration")
    metrics = tuple(dict.fromkeys(name for row in distinct.values() for name in row.metrics)) or (TIME,)
    return Recording({name: _choice(name, distinct.values()) for name in names}, metrics, distinct)


def measured(config: Config, metrics: Mapping[str, float], place: str) -> Row:
    """Returns the row of a configuration that ran. It counts as failed if one of its figures is not finite."""
    if not all(map(math.isfinite, metrics.values())):
        return Row(config, {}, place, "a figure is not finite")
    if metrics.get(TIME, 0) < 0:
        raise BadInput(f"{place} has the negative time {metrics[TIME]:g}; leave it empty if the configuration failed")
    return Row(config, metrics, place)


def _key(config: Config, names: Iterable[str]) -> Hashable:
    return tuple(value_key(config[name]) for name in names)


def _choice(name: str, rows: Iterable[Row]) -> Choice:
    """Returns a parameter's values, sorted so that the order of the rows changes nothing."""
    values: list[Value] = list({value_key(row.config[name]): row.config[name] for row in rows}.values())
    numeric = not any(isinstance(value, str | bool) for value in values)
    try:
        return Choice(sorted(values, key=lambda value: (isinstance(value, str), value)), ordered=numeric)
    except ValueError as error:
        raise BadInput(f"{name}: {error}") from None
