"""Kernel Tuner's cache files, and results in the T4 format."""

import json
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from search_spaces.parameters import Value
from workloads.errors import BadInput, suggest
from workloads.replay.direction import Better
from workloads.replay.recording import TIME, Recording, Row, collect, measured, milliseconds_per, time_factor

_ERRORS = ("ErrorConfig", "InvalidConfig", "CompilationFailedConfig", "RuntimeFailedConfig")
_NOUNS: Mapping[type, str] = {list: " as a list", dict: " as an object", str: " as a text", object: ""}
_OLD_ERROR_TIME = 1e20  # what early versions of Kernel Tuner recorded for a failure


def read_json(text: str, metrics: Sequence[str] | None) -> Recording:
    """Returns the table in either format, with `metrics` or else the file's own objective. Raises BadInput."""
    document = _parse(text.strip())
    if not document.keys() & {"cache", "results"}:
        raise BadInput('it has neither "cache", as a Kernel Tuner cache does, nor "results", as a T4 file does')
    rows = _cache_rows(document, metrics) if "cache" in document else _t4_rows(document, metrics)
    device = str(document.get("device_name") or _metadata(document).get("device") or "").strip()
    return replace(collect(rows), device=device or None, directions=_directions(document))


def _metadata(document: Mapping[str, Any]) -> Mapping[str, Any]:
    """Returns a T4 file's metadata, which may give its unit of time. That of a KTT file names its device."""
    metadata = document.get("metadata")
    return metadata if isinstance(metadata, dict) else {}


def _directions(document: Mapping[str, Any]) -> dict[str, Better]:
    """Returns the direction of each objective. Kernel Tuner has one flag, or a list of them for a list."""
    flags = document.get("objective_higher_is_better")
    pairs = zip(_objectives(document.get("objective")), flags if isinstance(flags, list) else [flags], strict=False)
    return {name: "higher" if flag else "lower" for name, flag in pairs if isinstance(flag, bool)}


def _parse(text: str) -> dict[str, Any]:
    # Kernel Tuner closes its cache only when a run ends well.
    unclosed = '"cache"' in text and text.endswith((",", "{"))
    try:
        return json.loads(text.removesuffix(",") + "}}" if unclosed else text)
    except json.JSONDecodeError as error:
        raise BadInput(f"line {error.lineno} is not JSON ({error.msg}); the file may be cut short") from None
    except (RecursionError, ValueError):
        raise BadInput("it nests too deeply, or has a number with thousands of digits") from None


def _cache_rows(document: Mapping[str, Any], metrics: Sequence[str] | None) -> Iterator[Row]:
    names = _field(document, "tune_params_keys", list, "the file")
    wanted = metrics or _objectives(document.get("objective"))
    for key, entry in _field(document, "cache", dict, "the file").items():
        place = f"the entry {key!r}"
        config = {str(name): _value(_field(entry, str(name), object, place)) for name in names}
        if error := next((value for value in entry.values() if isinstance(value, str) and value in _ERRORS), None):
            yield Row(config, {}, place, error)
        else:
            yield _row(config, {name: (figure, "") for name, figure in entry.items()}, wanted, place)


def _t4_rows(document: Mapping[str, Any], metrics: Sequence[str] | None) -> Iterator[Row]:
    usual_unit = str(_metadata(document).get("timeunit", ""))
    for count, result in enumerate(_field(document, "results", list, "the file"), 1):
        place = f"result {count}"
        config = {name: _value(value) for name, value in _field(result, "configuration", dict, place).items()}
        if (invalidity := result.get("invalidity", "correct")) == "constraints":
            continue
        if invalidity != "correct" or result.get("correctness") == 0:
            yield Row(config, {}, place, "correctness" if invalidity == "correct" else str(invalidity))
            continue
        figures = {
            _field(each, "name", str, place): (each.get("value"), str(each.get("unit") or usual_unit))
            for each in _field({"measurements": []} | result, "measurements", list, place)
        }
        times = result.get("times")
        if not figures and isinstance(times, dict) and "runtimes" in times:
            figures["time"] = times["runtimes"], usual_unit
        yield _row(config, figures, metrics or _objectives(result.get("objectives")), place)


def _row(config: Mapping[str, Value], figures: Mapping[str, tuple[Any, str]], wanted: Sequence[str], place: str) -> Row:
    """Returns the row of `figures`, which each have a value and a unit. A time is reported even if not `wanted`."""
    time = next((name for name in (TIME, *wanted, *figures) if name in figures and time_factor(name)), None)
    if time:  # the file's own name for the time
        wanted = [time if name == TIME else name for name in (*wanted, time)]
    metrics = {}
    for name in dict.fromkeys(wanted):
        if name not in figures:
            raise BadInput(f"{place} has no {name!r}; {suggest(name, figures)} (metrics in [problem] names them)")
        value, unit = figures[name]
        values = value if isinstance(value, list) else [value]
        if value is None or value == "" or not values or value in _ERRORS or value == _OLD_ERROR_TIME:
            return Row(config, {}, place, value if isinstance(value, str) else "")
        if not all(type(each) is float or (type(each) is int and abs(each) < 1e308) for each in values):
            raise BadInput(f"{place} has {name} = {str(value)[:50]!r}, which is not a number; correct it")
        if name != time:
            metrics[name] = statistics.fmean(values)
            continue
        factor = milliseconds_per(unit) if unit and name != TIME else time_factor(name)
        if not factor:
            raise BadInput(f"{place} gives its time in {unit!r}; use s, ms, us or ns")
        metrics[TIME] = statistics.fmean(values) * factor
    return measured(config, metrics, place)


def _objectives(named: Any) -> list[str]:
    return [str(name) for name in (named if isinstance(named, list) else [named]) if name] or [TIME]


def _field(holder: Any, key: str, kind: type, place: str) -> Any:
    if not isinstance(holder, dict) or key not in holder or not isinstance(holder[key], kind):
        raise BadInput(f"{place} lacks {key!r}{_NOUNS[kind]}; use the file as its tuner wrote it")
    return holder[key]


def _value(value: Any) -> Value:
    """Returns a parameter's value. A list, such as a block's shape, becomes its JSON text."""
    return value if isinstance(value, Value) else json.dumps(value)
