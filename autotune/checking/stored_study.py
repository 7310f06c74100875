"""The study behind a stored winner, made ready to measure again."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from autotune.records import SHARED_SUFFIX
from autotune.study.definition import StudyDefinition, define, read_study
from autotune.study.sweep_table import values_at
from autotune.sweep.problems import label, problems_of
from autotune.winners.promotion import Entry
from autotune.winners.question import canonical
from workloads.errors import BadInput
from workloads.function.table import HELPERS
from workloads.registry import refuse_hidden, without_secrets, workload_names


def definition_of(entry: Entry, file: Path | None) -> StudyDefinition:
    """Returns the winner's study as it was stored, so that today's figures compare with the stored ones.

    The study `file` supplies what no record holds: the folder of its paths and code, and its secrets.

    Raises:
        BadInput: The study cannot be measured without its file.
    """
    if entry.study.definition.get("sweep"):
        sweep = entry.study.name.removesuffix(SHARED_SUFFIX)
        raise BadInput(f"{entry.study.name!r} is the search of a shared sweep; check {sweep!r}, which has its problems")
    definition = _by_name(entry) if file is None else _with_file(entry, file)
    # The tables hold what `tuned` gave as plain pins. They are known by the baseline, which has other values for them.
    baseline = entry.study.default or {}
    tuned = [name for name, value in entry.fixed.items() if baseline.get(name, value) != value]
    return replace(definition, tuned_parameters=tuple(tuned))


def unanswered(file: Path, entries: Sequence[Entry]) -> list[str]:
    """Returns the labels of the problems that the study `file` sweeps, and that have none of `entries`."""
    written = read_study(file, {})
    answered = {canonical(_place(entry, written)) for entry in entries}
    return [label(each) for each in problems_of(written) if canonical(each.swept_values) not in answered]


def _place(entry: Entry, sweep: StudyDefinition) -> dict[str, Any]:
    return values_at(entry.study.problem, sweep.sweep)


def _by_name(entry: Entry) -> StudyDefinition:
    name, tables = entry.study.name, entry.study.definition
    workload = str(tables.get("workload"))
    if workload not in workload_names() and ":" not in workload:
        raise BadInput(
            f"{name!r} tuned {workload} from Python, so its code cannot be found from its name; "
            f'give a study file with workload = "module:{workload}"'
        )
    _require_secrets(entry, tables.get("problem", {}), "give its study file in place of the name")
    return define(tables, {}, name, name, Path.cwd())


def _with_file(entry: Entry, file: Path) -> StudyDefinition:
    name, tables = entry.study.name, dict(entry.study.definition)
    written = read_study(file, {})
    if any(key.partition(".")[0] == "env" for key in written.sweep):  # its swept values may be secrets
        own = _place(entry, written)
        written = next((each for each in problems_of(written) if each.swept_values == own), written)
    problem, in_file = dict(tables.get("problem", {})), written.tables["problem"]
    as_stored = without_secrets(entry.study.workload, in_file)
    problem |= {key: in_file[key] for key in problem if key in in_file and as_stored[key] == problem[key]}
    _require_secrets(entry, problem, f"write them into {file}")
    function = written.tables["function"]
    if lacking := [role for role in HELPERS if role in tables.get("function", {}) and role not in function]:
        raise BadInput(
            f'{name!r} was tuned with a {lacking[0]}; in {file}, add [function] {lacking[0]} = "module:name"'
        )
    function = {**tables.get("function", {}), **function}
    tables |= {"workload": written.tables["workload"], "function": function, "problem": problem}
    return define(tables, {}, name, str(file), written.folder)


def _require_secrets(entry: Entry, problem: Mapping[str, Any], cure: str) -> None:
    try:
        refuse_hidden(entry.study.workload, problem)
    except BadInput:
        raise BadInput(f"the values of env that {entry.study.name!r} ran with are not stored; {cure}") from None
