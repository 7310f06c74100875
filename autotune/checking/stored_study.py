"""The study behind a stored winner, made ready to measure again."""

from pathlib import Path

from autotune.study.definition import StudyDefinition, define, read_study
from autotune.study.sweep_table import values_at
from autotune.sweep.problems import problems_of
from autotune.winners.promotion import Entry
from workloads.errors import BadInput
from workloads.function.table import HELPERS
from workloads.registry import refuse_hidden, without_secrets, workload_names


def definition_of(entry: Entry, file: Path | None) -> StudyDefinition:
    """Returns the winner's study as it was stored, so that today's figures compare with the stored ones.

    The study `file` supplies what no record holds: the folder of its paths and code, and its secrets.

    Raises:
        BadInput: The study cannot be measured without its file.
    """
    name, tables = entry.study.name, dict(entry.study.definition)
    if file is None:
        if str(tables["workload"]) not in workload_names() and ":" not in str(tables["workload"]):
            raise BadInput(
                f"{name!r} tuned {tables['workload']} from Python, so its code cannot be found from its name; "
                f'give a study file with workload = "module:{tables["workload"]}"'
            )
        refuse_hidden(entry.study.workload, tables.get("problem", {}))
        return define(tables, {}, name, name, Path.cwd())

    written = read_study(file, {})
    if any("." in key for key in written.sweep):  # a swept value may be a secret
        own = values_at(tables.get("problem", {}), written.sweep)
        written = next((each for each in problems_of(written) if each.swept_values == own), written)
    problem, in_file = dict(tables.get("problem", {})), written.tables["problem"]
    as_stored = without_secrets(entry.study.workload, in_file)
    problem |= {key: in_file[key] for key in problem if key in in_file and as_stored[key] == problem[key]}
    refuse_hidden(entry.study.workload, problem)
    function = written.tables["function"]
    if lacking := [role for role in HELPERS if role in tables.get("function", {}) and role not in function]:
        raise BadInput(
            f'{name!r} was tuned with a {lacking[0]}; in {file}, add [function] {lacking[0]} = "module:name"'
        )
    function = {**tables.get("function", {}), **function}
    tables |= {"workload": written.tables["workload"], "function": function, "problem": problem}
    return define(tables, {}, name, str(file), written.folder)
