"""How the controller and each worker make the same workload."""

import functools
import inspect
import pickle
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import cloudpickle

from autotune.study.definition import StudyDefinition
from autotune.study.scratch import new_scratch, remove_scratch
from workloads.contract import Workload
from workloads.errors import BadInput
from workloads.function.adapter import FunctionWorkload
from workloads.registry import checked_workload, find_workload
from workloads.support.user_code import load_object

FUNCTION = "function"  # the name of every workload that is a plain function


@dataclass(frozen=True)
class Recipe:
    """What a workload is made from, in a form that can be sent to a worker."""

    name: str  # with no module in it
    source: str | bytes  # what the study calls the workload, or a pickle: of it, or of it and its [function] table
    problem: Mapping[str, Any]
    folder: Path
    scratch_folder: Path | None = field(default=None, kw_only=True, compare=False)

    @classmethod
    def of_study(cls, definition: StudyDefinition) -> Self:
        """Returns the recipe of a study's workload. Raises BadInput."""
        tables = definition.tables
        return cls.of(tables["workload"], tables["problem"], definition.folder, tables["function"])

    @classmethod
    def of(
        cls, workload: Any, problem: Mapping[str, Any], folder: Path, function_table: Mapping[str, Any] | None = None
    ) -> Self:
        """Takes a workload's name, a Workload class or a function. Raises BadInput for one that cannot be pickled."""
        if not (isinstance(workload, str) or callable(workload)):
            raise BadInput(f'workload = {workload!r} should be a name, such as "relay"')
        if _function(workload, folder) is not None:
            name = FUNCTION
        else:
            name = workload.rpartition(":")[2] if isinstance(workload, str) else callable_name(workload)
            if function_table:
                raise BadInput(f"{min(function_table)} is for a workload that is a function, not for {name}; remove it")
        if function_table:  # in one pickle, so that a script's functions keep sharing their globals
            source: str | bytes = _pickled((workload, function_table))
        else:
            source = workload if isinstance(workload, str) else _pickled(workload)
        recipe = cls(name, source, problem, folder, scratch_folder=new_scratch(folder))
        weakref.finalize(recipe, remove_scratch, recipe.scratch_folder)  # a worker's copy of it removes nothing
        return recipe

    def make(self) -> Workload:
        """Returns a new instance. Raises BadInput for an unknown workload or a faulty problem."""
        found = self.source if isinstance(self.source, str) else pickle.loads(self.source)
        found, function_table = found if isinstance(found, tuple) else (found, {})
        if (function := _function(found, self.folder)) is not None:
            return FunctionWorkload(function, self.problem, self.folder, function_table)
        kind = find_workload(found, self.folder) if isinstance(found, str) else checked_workload(found, self.name)
        workload = kind(self.problem, self.folder)
        workload.scratch_folder = self.scratch_folder
        return workload


def _function(workload: Any, folder: Path) -> Callable[..., Any] | None:
    """Returns the function that a study gives or names as its workload, or None where that is anything else."""
    found = load_object(workload, folder) if isinstance(workload, str) and ":" in workload else workload
    return found if callable(found) and not inspect.isclass(found) else None


def _pickled(value: Any) -> bytes:
    try:
        return cloudpickle.dumps(value)
    except (TypeError, pickle.PicklingError) as error:
        raise BadInput(
            f"it cannot be sent to a worker ({error}); make that object inside the function, or in its setup"
        ) from None


def callable_name(function: Any) -> str:
    """Returns the name that a study takes from a function, a class, a partial or a callable object."""
    if isinstance(function, functools.partial):
        return callable_name(function.func)
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")
