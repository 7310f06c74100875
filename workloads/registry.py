"""Finding a workload by the name that a study gives it.

A winner's lookup imports this module, so what only a run needs is imported where it is used.
"""

import importlib
import inspect
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from workloads.errors import BadInput, suggest

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

    from workloads.contract import Workload

ENTRY_POINTS = "qhpc_autotune.workloads"
BUILT_IN = {
    "relay": "RelayWorkload",
    "tensor_network": "TensorNetworkWorkload",
    "sci": "SciWorkload",
    "replay": "ReplayWorkload",
    "command": "CommandWorkload",
}


def workload_names() -> list[str]:
    """Returns the names of the built-in workloads, and then those of the installed ones."""
    return list(dict.fromkeys([*BUILT_IN, *sorted(_installed().names)]))


def find_workload(name: str, folder: Path) -> type["Workload"]:
    """Returns the class of a built-in, of an installed entry point, or of "module:Class".

    The module is looked for in `folder`, and then among the installed packages. Raises BadInput where there is none.
    """
    if name in BUILT_IN:
        found = getattr(importlib.import_module(f"workloads.{name}.adapter"), BUILT_IN[name])
    elif ":" in name:
        from workloads.support.user_code import load_object

        found = load_object(name, folder)
    elif points := _installed().select(name=name):
        found = points[name].load()
    else:
        raise BadInput(f"there is no workload {name!r}; {suggest(name, workload_names())}")
    return checked_workload(found, name)


def checked_workload(found: object, name: str) -> type["Workload"]:
    """Returns `found`, or raises BadInput about `name` if it is not a complete subclass of Workload."""
    from workloads.contract import Workload

    if not (inspect.isclass(found) and issubclass(found, Workload)):
        raise BadInput(f"{name} is not a workload; make it a subclass of autotune.Workload")
    if inspect.isabstract(found):
        raise BadInput(f"{name} lacks {' and '.join(sorted(found.__abstractmethods__))}; add the missing method")
    return found


def kernel_version(name: str) -> str | None:
    """Returns a built-in workload's kernel version without loading the workload, or None for any other."""
    return importlib.import_module(f"workloads.{name}").KERNEL_VERSION if name in BUILT_IN else None


def without_secrets(name: str, problem: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the [problem] table of the workload `name` as it may be stored and shown."""
    return _secrets().without_secrets(problem) if name == "command" else dict(problem)


def refuse_hidden(name: str, problem: Mapping[str, Any]) -> None:
    """Raises BadInput if `problem` still holds a mark that `without_secrets` put in place of a value."""
    if name == "command":
        _secrets().refuse_hidden(problem)


def scrub(text: str, name: str, problem: Mapping[str, Any]) -> str:
    """Returns `text` without the values that `without_secrets` hides."""
    return _secrets().scrub(text, problem) if name == "command" else text


def _installed() -> "EntryPoints":
    from importlib.metadata import entry_points

    return entry_points(group=ENTRY_POINTS)


def _secrets() -> ModuleType:
    return importlib.import_module("workloads.command.secrets")
