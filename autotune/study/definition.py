"""A study as its user wrote it: a TOML file or the same tables from Python, with changes applied."""

import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from autotune.search.samplers import checked_sampler
from autotune.study.sweep_table import parse_sweep, value_at, values_at
from workloads.errors import BadInput, suggest
from workloads.function.table import FunctionTable
from workloads.registry import without_secrets
from workloads.support.json_values import json_value
from workloads.support.user_input import Table, parse_table, read_text

MAX_STUDY_BYTES = 2**22
MAX_NESTING = 32
MAX_NAME_CHARACTERS = 200
DEFAULT_TRIALS = 40


class SearchTable(Table):
    """The [search] table: the budget and the sampler."""

    trials: int | None = Field(None, ge=1)
    minutes: float | None = Field(None, gt=0, le=1e6)
    trial_timeout: float = Field(600.0, gt=0, le=1e6)
    sampler: Annotated[Any, AfterValidator(checked_sampler)] = "bandit"
    seed: int = Field(0, ge=0, lt=2**63)
    warm_start: bool = True
    shared: bool = False
    amplify: bool = True
    parallel: int = Field(1, ge=1, le=1024)
    confirm_shots: int | None = Field(None, ge=1, le=10**15)
    max_failures: int | None = Field(None, ge=1, le=10**15)
    estimate_minutes: float | None = Field(None, gt=0, le=1e4)

    @property
    def trial_budget(self) -> int | None:
        """The most trials, or None where only the time or the space's end stops the search."""
        return self.trials or (None if self.minutes or self.sampler == "grid" else DEFAULT_TRIALS)

    @property
    def prunes(self) -> bool:
        """Whether a trial that has lost is cut short. A grid is asked for to see the whole curve, so none is there."""
        return self.sampler != "grid"

    def devices_per_trial(self, devices: int) -> int:
        """Returns how many of so many `devices` each of the parallel trials may use."""
        return max(1, devices // self.parallel)


class ObjectiveTable(Table):
    """The [objective] table: what to optimise, and what a winner must meet."""

    maximize: str | list[str] = Field(default_factory=list)
    minimize: str | list[str] = Field(default_factory=list)
    require: str | list[str] = Field(default_factory=list)


class _StudyTable(Table):
    workload: Any
    tuned: str | list[str] = Field(default_factory=list)
    function: dict[str, Any] = Field(default_factory=dict)
    problem: dict[str, Any] = Field(default_factory=dict)
    sweep: dict[str, Any] = Field(default_factory=dict)
    parameters: dict[str, Any] = Field(default_factory=dict)
    defaults: dict[str, Any] = Field(default_factory=dict)
    objective: dict[str, Any] = Field(default_factory=dict)
    search: dict[str, Any] = Field(default_factory=dict)


TABLES = ("function", "problem", "sweep", "parameters", "defaults", "objective", "search")


@dataclass(frozen=True)
class StudyDefinition:
    """A study whose form has been checked, before it meets its workload and the hardware."""

    name: str
    origin: str  # what messages call it
    folder: Path
    tables: Mapping[str, Any]  # all of TABLES, and "workload": a name, or from Python a class or a function
    objective: ObjectiveTable
    search: SearchTable
    search_suggested: bool  # it had no [parameters] table, and no `tuned`
    tuned: Sequence[str] = ()  # the studies, by name or file, whose winners it pins
    tuned_parameters: Sequence[str] = ()  # once those are looked up, the entries of [parameters] that they gave
    swept: Sequence[str] = ()  # where it is one problem of a sweep, the keys in which it differs from the others

    @property
    def sweep(self) -> Mapping[str, list[Any] | str]:
        """The values of each swept key of [problem], or a pattern of files. Inner tables' keys have dots."""
        return self.tables["sweep"]

    @property
    def shown_problem(self) -> dict[str, Any]:
        """The [problem] table as JSON values, with its secrets hidden."""
        return json_value(without_secrets(str(self.tables["workload"]), self.tables["problem"]))

    @property
    def swept_values(self) -> dict[str, Any]:
        """The part of `shown_problem` that tells it from the other problems of its sweep."""
        return values_at(self.shown_problem, self.swept)

    @property
    def trials(self) -> int | None:
        """The trial budget, or None where only the time or the space's end stops the search."""
        return self.search.trial_budget


@contextmanager
def naming(origin: str) -> Iterator[None]:
    """Puts `origin` before the message of any bad input."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{origin}: {error}") from None


def read_study(path: Path, changes: Mapping[str, Any], name: str | None = None) -> StudyDefinition:
    """Reads a study file and applies `changes`, as `define` does. The name is the file's stem unless it is given.

    Raises BadInput for a file that is missing, too large, not TOML or not a study.
    """
    text = read_text(path, MAX_STUDY_BYTES)
    try:
        tables = tomllib.loads(text)
    except ValueError as error:
        at = re.search(r"at line (\d+)", str(error))
        lines = text.split("\n")
        quoted = f": {lines[int(at[1]) - 1][:80]!a}" if at else ""  # ASCII shows up curly quotes and odd spaces
        raise BadInput(f"{path} is not valid TOML: {error}{quoted}") from None
    except RecursionError:
        raise BadInput(f"{path} is nested more than {MAX_NESTING} deep") from None
    return define(tables, changes, path.stem if name is None else name, str(path), path.absolute().parent)


def define(
    tables: Mapping[str, Any], changes: Mapping[str, Any], name: str, origin: str, folder: Path
) -> StudyDefinition:
    """Checks a study's tables and returns its definition. Raises BadInput for a faulty key or value.

    Args:
        tables: The study, as a TOML file would give it. It is not modified.
        changes: Values that replace the study's, under keys such as "problem.noise". A bare key is a parameter.
        name: The name under which the study is stored.
        origin: What messages call the study, such as its path.
        folder: Where its relative paths start.
    """
    with naming(origin):
        if not name.strip() or not name.isprintable() or len(name) > MAX_NAME_CHARACTERS:
            raise BadInput(f"{name!r} cannot be a study's name; use 1 to {MAX_NAME_CHARACTERS} printable characters")
        _refuse_misplaced(tables)
        study = parse_table(_StudyTable, tables, "the study")
        changed = {"workload": study.workload} | {table: dict(getattr(study, table)) for table in TABLES}
        changed["sweep"] = dict(parse_sweep(study.sweep))
        if twice := [key for key in changed["sweep"] if value_at(study.problem, key) is not None]:
            raise BadInput(f"{twice[0]} stands under both [problem] and [sweep]; keep one")
        for key, value in changes.items():
            change(changed, key, value)
        _check_nesting(changed, 0)
        objective = parse_table(ObjectiveTable, changed["objective"], "[objective]")
        search = parse_table(SearchTable, changed["search"], "[search]")
        if search.shared and not changed["sweep"]:
            raise BadInput("[search] shared finds one setting for the problems of a [sweep]; add one, or remove it")
        changed["search"] |= search.model_dump(exclude_unset=True)  # so that a seed written as 1e3 is stored as 1000
    tuned = (study.tuned,) if isinstance(study.tuned, str) else tuple(study.tuned)
    search_suggested = "parameters" not in tables and not tuned
    return StudyDefinition(name, origin, folder, changed, objective, search, search_suggested, tuned)


def parse_changes(texts: Sequence[str] | None, **search: Any) -> dict[str, Any]:
    """Returns the changes in a command line's `--set` options and its flags for [search]. Raises BadInput."""
    flags = {f"search.{key}": value for key, value in search.items() if value is not None}
    return dict(map(_parse_change, texts or ())) | flags


def _parse_change(text: str) -> tuple[str, Any]:
    """Parses one `--set key=value`. The value is TOML where it can be, and otherwise text."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals and value):
        raise BadInput(f"--set {text} should read key=value, as in legs=20 or problem.noise=0.002")
    if key.startswith("sweep.") and value[0] not in "[{\"'" and "," in value:
        raise BadInput(f"--set {key} takes a TOML list, as in {key}=[{value[:80]}]")
    if key == "problem.bitstring":  # 0110 is no TOML and 1001 would be a number
        return key, value.strip("'\"")
    try:
        return key, tomllib.loads(f"value = {value.lower() if value in ('True', 'False') else value}")["value"]
    except (ValueError, RecursionError) as error:
        if value[0] in "[{":
            raise BadInput(f"--set {key}: {value[:80]} is not a TOML list or table: {error}") from None
        return key, value


def change(tables: dict[str, Any], key: str, value: Any) -> None:
    """Sets one key of `tables`. A swept key overrides [problem], and "problem.KEY" narrows a sweep to that value."""
    table, _, rest = key.partition(".") if "." in key else ("parameters", "", key)
    path = rest.split(".") if table == "problem" else [rest]
    if table not in TABLES:
        raise BadInput(f"{key} names no table; {suggest(table, TABLES)}")
    if table == "sweep" or (table == "problem" and rest in tables["sweep"]):
        tables["sweep"].update(parse_sweep({rest: value if table == "sweep" else [value]}))
        return
    target = tables[table]
    for step in path[:-1]:
        if not isinstance(inner := target.get(step, {}), dict):
            raise BadInput(f"{key} cannot be set, since {step} is not a table; set {step} as a whole")
        target[step] = dict(inner)  # a copy, so that the caller's tables stay as they are
        target = target[step]
    target[path[-1]] = value


def _refuse_misplaced(tables: Mapping[str, Any]) -> None:
    for heading, model, other in (("search", SearchTable, "objective"), ("objective", ObjectiveTable, "search")):
        elsewhere = {*tables, *(tables[other] if isinstance(tables.get(other), dict) else ())}
        if stray := elsewhere & model.model_fields.keys():
            raise BadInput(f"{min(stray)} belongs under [{heading}]; move it there")
    if stray := tables.keys() & FunctionTable.model_fields.keys():
        raise BadInput(f"{min(stray)} belongs under [function]; move it there")
    for heading, table in tables.items():
        if "workload" not in tables and isinstance(table, dict) and "workload" in table:
            raise BadInput(f"workload stands under [{heading}]; move it above the first table")
        if heading in ("search", "objective", "sweep") and isinstance(table, dict) and "tuned" in table:
            raise BadInput(f"tuned stands under [{heading}]; move it above the first table")


def _check_nesting(value: Any, depth: int) -> None:
    if depth > MAX_NESTING:
        raise BadInput(f"the study is nested more than {MAX_NESTING} deep")
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            _check_nesting(inner, depth + 1)
