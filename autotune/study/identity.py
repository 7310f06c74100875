"""The parts by which a study is known among the stored ones."""

from autotune.study.code import code_of
from autotune.study.definition import Definition
from autotune.study.goal import Goal
from autotune.study.recipe import Recipe
from autotune.study.space import Ranges
from runners.hardware import Hardware
from search_spaces.parameters import to_table
from workloads.contract import Description, Workload, fingerprint


def identity(
    definition: Definition,
    recipe: Recipe,
    workload: Workload,
    hardware: Hardware,
    description: Description,
    ranges: Ranges,
    goal: Goal,
) -> dict[str, str]:
    """Returns the parts by which a study is known, each as a short text or a hash.

    They hold what was typed and not what "auto" became, so that another time limit resumes the same study.
    """
    tables = definition.tables
    typed = {name: to_table(ranges.typed[name]) if name in ranges.typed else "auto" for name in tables["parameters"]}
    conditions = {name: entry.get("when") for name, entry in tables["parameters"].items() if isinstance(entry, dict)}
    conditions = {name: when for name, when in conditions.items() if when}
    require = sorted("".join(text.split()) for text in goal.require)
    parts = {
        "workload": recipe.name,
        "device model": description.device or hardware.device.model,
        "device count": str(1 if description.device else len(hardware.devices)),
        "problem": workload.fingerprint,
        "parameters": fingerprint(typed, conditions, tables["defaults"], definition.search_suggested),
        "objective": fingerprint(list(goal.objectives.items()), require),
        "kernel version": workload.kernel_version,
    }
    if code := code_of(tables["workload"], recipe, workload):
        parts["code"] = code.digest
    return parts
