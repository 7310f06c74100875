"""What makes a run resume a stored study, and not start a sibling."""

from autotune.measuring.recipe import Recipe
from autotune.study.definition import Definition
from autotune.study.goal import Goal
from autotune.study.space import Ranges
from runners.hardware import Hardware
from search_spaces.parameters import to_table
from workloads.contract import Workload, fingerprint


def identity(
    definition: Definition, recipe: Recipe, workload: Workload, hardware: Hardware, ranges: Ranges, goal: Goal
) -> dict[str, str]:
    """What was typed and not what "auto" became, so that another time limit resumes the same study."""
    tables = definition.tables
    typed = {name: to_table(ranges.typed[name]) if name in ranges.typed else "auto" for name in tables["parameters"]}
    conditions = {name: entry.get("when") for name, entry in tables["parameters"].items() if isinstance(entry, dict)}
    conditions = {name: when for name, when in conditions.items() if when}
    require = sorted("".join(text.split()) for text in goal.require)
    return {
        "workload": recipe.name,
        "device model": hardware.device.model,
        "device count": str(len(hardware.devices)),
        "problem": workload.fingerprint,
        "parameters": fingerprint(typed, conditions, tables["defaults"], definition.search_suggested),
        "objective": fingerprint(list(goal.objectives.items()), require),
        "kernel version": workload.kernel_version,
    }
