"""Narrowing a name's winners to one question, by `where` or by a study file, and saying how to pick each."""

import json
import os
import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from autotune.records import StudyRecord
from autotune.store.errors import NotFound
from autotune.study.sweep_table import value_at
from autotune.winners.nearest import is_size
from autotune.winners.question import (
    Asked,
    canonical,
    flattened,
    objective_terms,
    one_or_list,
    requirement_list,
    table_terms,
)
from workloads.errors import BadInput, suggest
from workloads.registry import find_workload, without_secrets

if TYPE_CHECKING:
    from autotune.study.definition import StudyDefinition

A = TypeVar("A", bound=Asked)
Where = Mapping[str, Any]
# Canonical JSON by a question's whole keys. None asks for a question that does not state the key.
WantedValues = Mapping[str, str | None]

_OWN_KEYS = ("workload", "objective", "objective.direction", "require")
_TABLES = ("problem.", "parameters.")


def matching(entries: Sequence[A], where: Where, file: Path | None = None, free: Collection[str] = ()) -> list[A]:
    """The entries whose question agrees with `where` and, on every other key but the `free` ones, with the study file.

    Raises:
        NotFound: A key of `where` is no part of any of the questions.
        BadInput: The study file cannot be read.
    """
    terms = _terms(where, entries)
    if file is None:
        return _agreeing(entries, terms)

    definition = _read(file)
    asked = [entry for entry in entries if _agrees(entry, _file_terms(definition, entry, free) | terms)]
    if not asked and not any(key.startswith("problem.") for key in [*terms, *free]):
        asked = _same_content(definition, entries, terms)
    return _agreeing(asked, terms)


def choices(entries: Sequence[Asked], also: Collection[str] = ()) -> list[dict[str, Any]]:
    """For each entry, a `where` that picks its question from among those of `entries`.

    It holds the keys on which the questions differ, so none for a lone question, and the whole keys in `also`.
    """
    stated = [question.stated for question in {entry.question for entry in entries}]
    keys = sorted({key for terms in stated for key in terms})
    differing = [key for key in keys if len({terms.get(key) for terms in stated}) > 1]
    objectives = {(terms["objective"], terms["objective.direction"]) for terms in stated}
    if len(dict(objectives)) == len(objectives):  # the metric implies its direction
        differing = [key for key in differing if key != "objective.direction"]
    known = _known_keys(entries)
    differing += sorted(known.intersection(also).difference(differing))
    short = {key: _short_key(key, known) for key in differing}
    found = []
    for entry in entries:
        # A default's value reads better than None, and serves unless another study pins the same value.
        terms = {key: _value(entry, key) for key in differing}
        written = {key: entry.question.stated.get(key) for key in differing}
        if terms != written and {each.question for each in _agreeing(entries, terms)} != {entry.question}:
            terms = written
        found.append({short[key]: None if value is None else json.loads(value) for key, value in terms.items()})
    return found


def differences(entries: Sequence[Asked], where: Where, file: Path | None) -> list[dict[str, Any]]:
    """The `choices`, with each entry's values for the keys on which `where` or the study file asks for others."""
    terms = _terms(where, entries)
    definition = None if file is None else _read(file)
    disputed = set()
    for entry in entries:
        wanted = terms if definition is None else _file_terms(definition, entry) | terms
        disputed |= {key for key, value in wanted.items() if not _agrees(entry, {key: value})}
    return choices(entries, disputed)


def split_sizes(entries: Sequence[Asked], where: Where) -> tuple[dict[str, Any], dict[str, Any]]:
    """Splits `where` into the problem's numbers, by which another problem can be near, and the rest."""
    wanted = {key: None if text is None else json.loads(text) for key, text in _terms(where, entries).items()}
    sizes = {key: value for key, value in wanted.items() if key.startswith("problem.") and is_size(value)}
    return sizes, {key: value for key, value in wanted.items() if key not in sizes}


def as_python(where: Where) -> str:
    """`where` as the keyword of a call."""
    return f"where={dict(where)!r}"


def as_options(where: Where) -> str:
    """`where` as options of the command line, which `parse_options` reads back."""
    return " ".join(f"--where {shlex.quote(f'{key}={option_text(value)}')}" for key, value in where.items())


def option_text(value: Any) -> str:
    """A value as --where takes it: JSON, or a text as it is where that reads as itself, or nothing for None."""
    if value is None:
        return ""
    return value if isinstance(value, str) and _option_value(value) == value else json.dumps(value, ensure_ascii=False)


def parse_options(texts: Sequence[str]) -> dict[str, Any]:
    """The `where` that options such as "noise=0.003" state.

    Raises:
        BadInput: One is not KEY=VALUE, or two give one key different values.
    """
    where: dict[str, Any] = {}
    for text in texts:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not (key and equals):
            raise BadInput(f"--where {text} should read key=value, as in noise=0.003 or objective=failures")
        if where.setdefault(key, _option_value(value)) != _option_value(value):
            raise BadInput(f"--where gives {key} two values; keep one")
    return where


def _option_value(text: str) -> Any:
    import tomllib

    if not text.strip():
        return None
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except (ValueError, RecursionError):
        pass
    try:
        value = tomllib.loads(f"value = {text}")["value"]  # as in the study file: 1_000, 'basis'
    except (ValueError, RecursionError):
        return text.strip()
    return value if isinstance(value, str | int | float | list | dict) else text


def _terms(where: Where, entries: Sequence[Asked]) -> dict[str, str | None]:
    if not isinstance(where, Mapping):
        raise BadInput(f"where should be a mapping, such as {{'noise': 0.003}}, not {where!r}")
    stated = _stated_keys(entries) if where else set()
    terms = {}
    for typed, table in where.items():
        for short, value in flattened(str(typed), table):
            key = _whole_key(short, stated) or _whole_key(short, _known_keys(entries))
            if key is None:
                raise _unknown_key(short, _known_keys(entries), entries)
            if key == "require" and value is not None:
                value = requirement_list(value)
            elif key in _OWN_KEYS:
                value = one_or_list(value)
            terms[key] = None if value is None else canonical(value)
    return terms


def _unknown_key(key: str, known: Collection[str], entries: Sequence[Asked]) -> NotFound:
    name = key.rpartition(".")[2]
    if any(name in entry.effort_keys for entry in entries):
        return NotFound(f"{key} only sets how much is measured, so it picks no winner; leave it out")
    if any(name in entry.study.space for entry in entries):
        return NotFound(f"{key} was searched and not pinned, so it picks no winner; leave it out")
    cure = suggest(key, sorted(_short_key(each, known) for each in known))
    return NotFound(f"no study with a winner states {key!r}; {cure}")


def _stated_keys(entries: Sequence[Asked]) -> set[str]:
    return {*_OWN_KEYS, *(key for entry in entries for key, _ in entry.question.terms)}


def _known_keys(entries: Sequence[Asked]) -> set[str]:
    """Returns the keys that the questions state, and those of the parameters that they leave at their defaults."""
    fixed = set[str]().union(*(entry.fixed for entry in entries))
    return _stated_keys(entries) | {f"parameters.{name}" for name in fixed}


def _whole_key(key: str, known: Collection[str]) -> str | None:
    return next((whole for whole in (key, *(table + key for table in _TABLES)) if whole in known), None)


def _short_key(key: str, known: Collection[str]) -> str:
    """Returns the key without its table, unless it would then mean another key."""
    short = key.partition(".")[2]
    return short if key.startswith(_TABLES) and _whole_key(short, known) == key else key


def _value(entry: Asked, key: str) -> str | None:
    """Returns the key's value as the question states it, or the default of a parameter that it leaves out."""
    name = key.removeprefix("parameters.")
    if key not in entry.question.stated and name != key and name in entry.fixed:
        return canonical(entry.fixed[name])
    return entry.question.stated.get(key)


def _agrees(entry: Asked, terms: WantedValues) -> bool:
    for key, wanted in terms.items():
        if wanted is None:
            if key in entry.question.stated:
                return False
            continue
        value = _value(entry, key)
        if value != wanted and value != _as_stored(entry, key, wanted):
            return False
    return True


def _as_stored(entry: Asked, key: str, wanted: str) -> str:
    """A secret of the problem is stored as a hash, and is matched by it."""
    table, *path = key.split(".", 2)
    if table != "problem" or len(path) != 2:
        return wanted
    return canonical(without_secrets(entry.study.workload, {path[0]: {path[1]: json.loads(wanted)}})[path[0]][path[1]])


def _agreeing(entries: Sequence[A], terms: WantedValues) -> list[A]:
    """Returns the entries that agree with `terms`.

    Where two questions differ only in whether they pin a default that `terms` names, it keeps the one that pins it.
    """
    if not terms:
        return list(entries)
    found = [entry for entry in entries if _agrees(entry, terms)]

    def rest(entry: Asked) -> tuple[Any, ...]:
        return entry.question.name, *(term for term in entry.question.terms if term[0] not in terms)

    def states_all(entry: Asked) -> bool:
        return all(key in entry.question.stated for key, wanted in terms.items() if wanted is not None)

    stated = {rest(entry) for entry in found if states_all(entry)}
    return [entry for entry in found if states_all(entry) or rest(entry) not in stated]


def _read(file: Path) -> "StudyDefinition":
    from autotune.study.definition import read_study  # pydantic is slow to import

    return read_study(file, {})


def _file_terms(definition: "StudyDefinition", entry: Asked, free: Collection[str] = ()) -> dict[str, str | None]:
    """What `entry` must agree with to answer the file's question, on all keys but the `free` ones."""
    workload = str(definition.tables["workload"]).rpartition(":")[2]
    if ":" in str(definition.tables["workload"]) and entry.study.workload == "function":
        workload = "function"  # all functions are stored under that name, whether a file or `tune` gave them
    tables: dict[str, Any] = {**definition.tables, "problem": without_secrets(workload, definition.tables["problem"])}
    terms: dict[str, str | None] = dict.fromkeys(entry.question.stated)
    if definition.tuned:  # only the stored study knows what that pinned
        terms = {key: value for key, value in terms.items() if not key.startswith("parameters.")}
        pinned = entry.study.definition.get("parameters", {})  # for these, [defaults] only gives the baseline
        tables["defaults"] = {name: value for name, value in tables["defaults"].items() if name not in pinned}
    terms |= table_terms(tables, entry.study, entry.effort_keys) | _swept_terms(definition, entry)
    terms |= objective_terms(_objectives(tables["objective"]) or _default_objective(entry.study))
    return {key: value for key, value in terms.items() if key not in free} | {"workload": canonical(workload)}


def _swept_terms(definition: "StudyDefinition", entry: Asked) -> dict[str, str]:
    """For each swept key, the entry's own value if the file sweeps it, and otherwise the file's first."""
    terms: dict[str, str] = {}
    for key, values in definition.sweep.items():
        own = value_at(entry.study.problem, key)
        if isinstance(values, str):
            wanted = own if _fits_pattern(own, values) else values
        else:
            is_swept = own is not None and (own in values or own in _stored_forms(entry.study.workload, key, values))
            wanted = own if is_swept else values[0]
        terms |= {inner: canonical(value) for inner, value in flattened(f"problem.{key}", wanted)}
    return terms


def _fits_pattern(path: Any, pattern: str) -> bool:
    """Judges by the name alone, since the files may be on another machine, and under another home folder."""
    loose = re.sub(r"^~[^/]*|\*\*/", "*", pattern)
    return isinstance(path, str) and fnmatchcase(os.path.normpath(path), os.path.normpath(loose))


def _stored_forms(workload: str, key: str, values: Sequence[Any]) -> Iterator[Any]:
    """Yields the swept `values` of an inner table, or of a key in one, with their secrets hidden."""
    table, _, inner = key.partition(".")
    for value in values:
        if inner or isinstance(value, Mapping):
            yield value_at(without_secrets(workload, {table: {inner: value} if inner else value}), key)


def _objectives(table: Mapping[str, Any]) -> dict[str, str]:
    found: dict[str, str] = {}
    for direction in ("maximize", "minimize"):
        names = table.get(direction, [])
        found |= dict.fromkeys([names] if isinstance(names, str) else names, direction)
    return found


def _default_objective(study: StudyRecord) -> Mapping[str, str]:
    """The objective that `study` would have had if it named none, as far as its record tells."""
    return study.default_objectives if _objectives(study.definition.get("objective", {})) else study.objectives


def _same_content(definition: "StudyDefinition", entries: Sequence[A], terms: WantedValues) -> list[A]:
    """A study resumes after its circuit has moved or a default was written out, so the file must still find it."""
    alike = []
    for entry in entries:
        others = {key: value for key, value in _file_terms(definition, entry).items() if not key.startswith("problem.")}
        if _agrees(entry, others | dict(terms)):
            alike.append(entry)
    if not alike or definition.sweep:
        return []
    try:
        workload = find_workload(definition.tables["workload"], definition.folder)
        content = workload(definition.tables["problem"], definition.folder).fingerprint
    except BadInput:  # the problem's files need not be on a machine that only looks winners up
        return []
    return [entry for entry in alike if entry.study.problem_hash == content]
