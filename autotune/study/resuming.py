"""Whether a run resumes a stored study, or else why it starts a sibling."""

import functools
import inspect
import pickle
import sys
from collections.abc import Callable
from datetime import datetime
from typing import Any

from autotune.records import StudyRecord
from autotune.study.binding import Study
from autotune.study.code import code_of
from autotune.study.software import software_differences
from search_spaces.parameters import from_table
from workloads.contract import fingerprint
from workloads.function.adapter import FunctionWorkload

_READABLE_PARTS = ("workload", "device model", "device count", "kernel version")  # the others are hashes


def differences(stored: StudyRecord, study: Study) -> list[str]:
    """Returns what keeps `study` from resuming `stored`, as phrases such as "the problem". With none, it resumes."""
    earlier = dict(stored.identity)
    if "code" in study.identity and "code" not in earlier:
        earlier |= _parts_that_format_1_lacks(stored, study)
    changed = [
        f"the {part} (was {earlier.get(part)}, is {value})" if part in _READABLE_PARTS else f"the {part}"
        for part, value in (dict.fromkeys(earlier) | study.identity).items()
        if earlier.get(part) != value
    ]
    if any(metric.kind != "exact" for metric in study.description.metrics.values()):
        software = software_differences(stored.environment, study.environment)
        changed += [f"{name} (was {was}, is {current})" for name, (was, current) in software.items()]
    if not changed and (unguarded := _unguarded_answer_parameters(stored, study)):
        changed.append(f"the earlier one searched {', '.join(unguarded)} with no guard on the answer")
    return changed


def _unguarded_answer_parameters(stored: StudyRecord, study: Study) -> list[str]:
    """Returns the answer parameters that a study of format 1 searched freely, and `study` guards or leaves alone."""
    if stored.format > 1:
        return []
    searched = [name for name, table in stored.space.items() if from_table(table).size > 1]
    still_free = [] if study.guard else study.searched_answer_parameters
    return [name for name in searched if name in stored.answer_parameters and name not in still_free]


def _parts_that_format_1_lacks(stored: StudyRecord, study: Study) -> dict[str, str]:
    """A study of format 1 has no digest of its code. That counts as the same if no file is newer than the study."""
    recipe, parts = study.recipe, {}
    code = code_of(study.definition.tables["workload"], recipe, study.workload, study.definition.tables["function"])
    is_same = code is not None and code.last_edit < datetime.fromisoformat(stored.created).timestamp()
    if isinstance(study.workload, FunctionWorkload) and isinstance(recipe.source, bytes):
        # Its hash of the problem also covered the function's pickle and module.
        source = _module_source(pickle.loads(recipe.source))
        is_same = is_same and stored.identity.get("problem") == fingerprint(recipe.source, source, recipe.problem)
        parts["problem"] = study.identity["problem"]
    if is_same:
        parts["code"] = study.identity["code"]
    return parts


def _module_source(function: Callable[..., Any]) -> str:
    if isinstance(function, functools.partial):
        return _module_source(function.func)
    module = sys.modules.get(getattr(function, "__module__", ""))
    is_importable = getattr(module, getattr(function, "__name__", ""), None) is function
    if module and is_importable and inspect.isfunction(inspect.unwrap(function)):
        return inspect.getsource(module)
    return ""
