"""The winners file: what `autotune best --format json` prints, which lookups read in place of a database.

It is a JSON list with an entry for each winner. An entry holds the winner, its evidence, and as much of its study as
a lookup and `autotune check` need. It holds no trials, samples or charts.
"""

import json
from collections.abc import Iterable, Mapping, Set
from functools import lru_cache
from typing import Any, TypeVar

from autotune.records import Finalist, StudyRecord, Winner
from autotune.store.location import DbLocation
from autotune.winners.promotion import Entry
from search_spaces.parameters import Value
from workloads.errors import BadInput

FORMAT = 1
MAX_BYTES = 2**28

T = TypeVar("T")
_CURE = "write the file again with `autotune best --format json`"
_NUMBERS = frozenset({int, float})
_VALUES = _NUMBERS | {str, bool}
_JSON_TYPES = {str: "a text", int: "a whole number", list: "a list", dict: "an object"}


def entry_json(entry: Entry, where: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a winner as the file holds it. `where` picks its question, and is there for people to read."""
    study, winner, fixed = entry.study, entry.winner, entry.fixed
    default = study.default and {name: value for name, value in study.default.items() if fixed.get(name) != value}
    return {
        "study": winner.name,
        "where": where,
        "problem": winner.problem_hash,
        "device": winner.device,
        "device_count": study.device_count,
        "parameters": winner.parameters,
        "metrics": winner.metrics,
        "evidence": {
            "confirmed": winner.created,
            "verdict": winner.verdict,
            "speedup": winner.finalist and winner.finalist.gain,
            "rounds": winner.finalist and winner.finalist.rounds,
            "decided_by": winner.objectives,
            "kernel_version": winner.kernel_version,
            "driver": winner.environment.get("driver"),
        },
        "source": {
            "file_format": FORMAT,
            "database_format": study.format,
            "shared_setting": study.identity.get("shared setting"),
            "workload": study.workload,
            "on_cpu": study.device == study.environment.get("host_cpu"),
            "definition": study.definition,
            "objectives": study.objectives,
            "default_objectives": study.default_objectives,
            "require": study.require,
            "metrics": _declarations(study),
            "searched": [name for name in study.space if name not in fixed],
            "fixed": fixed,
            "default": default,
            "answer_parameters": study.answer_parameters,
            "effort_keys": sorted(entry.effort_keys),
            "content_hash": study.content_hash,
            **_infinite_problem(study.problem),
        },
    }


def _declarations(study: StudyRecord) -> dict[str, dict[str, str]]:
    """Returns what is needed to write the counts, and the metrics that have a unit."""
    return {
        name: {key: declared[key] for key in ("kind", "out_of", "rate", "unit") if declared.get(key)}
        for name, declared in study.metrics.items()
        if declared.get("kind") == "count" or declared.get("unit")
    }


def _infinite_problem(problem: Mapping[str, Any]) -> dict[str, str]:
    """Strict JSON has null for infinity, so a problem with a limit such as `cutoff = inf` is also held as a text."""
    try:
        json.dumps(problem, allow_nan=False)
    except ValueError:
        return {"problem_text": json.dumps(problem)}
    return {}


def read_entries(location: DbLocation) -> list[dict[str, Any]]:
    """Returns the entries of a winners file, each with the name of its "study". Raises BadInput."""
    assert location.path is not None
    try:
        if (size := location.path.stat().st_size) > MAX_BYTES:
            raise BadInput(f"{location.shown} has {size:,} bytes, and the limit of a winners file is {MAX_BYTES:,}")
        entries = json.loads(location.path.read_bytes())
    except OSError as error:
        raise BadInput(f"{location.shown} cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{location.shown} is not valid JSON ({error}); {_CURE}") from None
    if not isinstance(entries, list) or not all(isinstance(each, dict) for each in entries):
        raise BadInput(f"{location.shown} is no winners file, which is a list with an object for each winner; {_CURE}")
    for number, entry in enumerate(entries, 1):
        if not isinstance(entry.get("study"), str):
            raise BadInput(f'{location.shown}: entry {number} has no text under "study"; {_CURE}')
    return entries


def records(location: DbLocation, name: str | None, entries: list[dict[str, Any]]) -> list[tuple[StudyRecord, Winner]]:
    """Returns the winners of `name`, or of every name, oldest first and each with its study. Raises BadInput."""
    found = []
    for number, entry in enumerate(entries, 1):
        if name in (None, entry["study"]):
            try:
                found.append(_records(entry, f"entry {number}"))
            except BadInput as error:
                raise BadInput(f"{location.shown}: entry {number} ({entry['study']!r}) {error}") from None
    return sorted(found, key=lambda pair: pair[1].created)


def _records(entry: Mapping[str, Any], record_id: str) -> tuple[StudyRecord, Winner]:
    source, evidence = _field(entry, "source", dict), _field(entry, "evidence", dict)
    if (version := _field(source, "file_format", int)) > FORMAT:
        raise BadInput(f"has the newer format {version}, and this release knows {FORMAT}; upgrade qhpc-autotune")
    fixed, definition = _values(source, "fixed"), _field(source, "definition", dict)
    if text := _optional(source, "problem_text", str):
        try:
            definition = definition | {"problem": json.loads(text)}
        except (ValueError, RecursionError):
            raise BadInput(f'holds no valid JSON under "problem_text"; {_CURE}') from None
    for table in definition.keys() & {"function", "problem", "parameters", "defaults", "objective", "search"}:
        _field(definition, table, dict)
    parameters = _values(entry, "parameters")
    space: dict[str, Mapping[str, Any]] = {name: {} for name in _texts(source, "searched")}
    space.update(zip(fixed, map(_fixed_range, fixed.values()), strict=True))
    study = StudyRecord(
        id=record_id,
        name=entry["study"],
        workload=_field(source, "workload", str),
        device=_field(entry, "device", str),
        device_count=_field(entry, "device_count", int),
        problem_hash=_field(entry, "problem", str),
        kernel_version=_field(evidence, "kernel_version", str),
        identity={"shared setting": source["shared_setting"]} if source.get("shared_setting") else {},
        definition=definition,
        space=space,
        default=None if source.get("default") is None else fixed | _field(source, "default", dict),
        objectives=_field(source, "objectives", dict),
        require=_texts(source, "require"),
        metrics=_declared(source),
        charts=(),
        snippet="",
        environment={"driver": evidence.get("driver"), "host_cpu": entry["device"] if source.get("on_cpu") else None},
        created=_field(evidence, "confirmed", str),
        effort_keys=_texts(source, "effort_keys"),
        answer_parameters=_texts(source, "answer_parameters"),
        content_hash=source.get("content_hash"),
        default_objectives=_field(source, "default_objectives", dict),
        format=_field(source, "database_format", int),
    )
    metrics = _field(entry, "metrics", dict)
    if not _are(metrics.values(), _NUMBERS):  # strict JSON has null for NaN and infinity
        metrics = {name: value for name, value in metrics.items() if type(value) in _NUMBERS}
    gain = _optional(evidence, "speedup", list)
    if gain and not (len(gain) == 3 and _are(gain, _NUMBERS)):
        gain = None
    finalist = Finalist(parameters, metrics, "winner", gain=gain, rounds=_optional(evidence, "rounds", int))
    winner = Winner.of(
        study,
        id=record_id,
        parameters=parameters,
        metrics=metrics,
        verdict=_texts(evidence, "verdict"),
        finalists=[finalist],
        details={},
        environment=study.environment,
        created=study.created,
        objectives=_optional(evidence, "decided_by", dict),
    )
    return study, winner


def _declared(source: Mapping[str, Any]) -> dict[str, dict[str, str]]:
    metrics = _optional(source, "metrics", dict) or {}
    if not all(type(each) is dict and "kind" in each and _are(each.values(), {str}) for each in metrics.values()):
        raise BadInput(f'holds something other than the kinds and units of metrics under "metrics"; {_CURE}')
    return metrics


def _field(table: Mapping[str, Any], key: str, kind: type[T]) -> T:
    value = table.get(key)
    if type(value) is not kind:
        raise BadInput(f'lacks {_JSON_TYPES[kind]} under "{key}"; {_CURE}')
    return value


def _optional(table: Mapping[str, Any], key: str, kind: type[T]) -> T | None:
    return None if table.get(key) is None else _field(table, key, kind)


def _values(table: Mapping[str, Any], key: str) -> dict[str, Value]:
    values = _field(table, key, dict)
    if not _are(values.values(), _VALUES):
        raise BadInput(f'holds something other than numbers, texts, true and false under "{key}"; {_CURE}')
    return values


def _texts(table: Mapping[str, Any], key: str) -> list[str]:
    values = _field(table, key, list)
    if not _are(values, {str}):
        raise BadInput(f'holds something other than texts under "{key}"; {_CURE}')
    return values


def _are(values: Iterable[Any], types: Set[type]) -> bool:
    return set(map(type, values)) <= types


@lru_cache(maxsize=1024, typed=True)  # a name's entries repeat these, and the garbage collector would visit every copy
def _fixed_range(value: Value) -> Mapping[str, Any]:
    return {"values": (value,)}
