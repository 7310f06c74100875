"""How the controller and each worker make the same workload."""

import functools
import inspect
import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import cloudpickle

from workloads.contract import Workload
from workloads.errors import BadInput
from workloads.function.adapter import FunctionWorkload
from workloads.registry import checked_workload, find_workload


@dataclass(frozen=True)
class Recipe:
    """What a workload is made from, in a form that can be sent to a worker."""

    name: str  # with no module in it
    source: str | bytes  # what the study calls the workload, or the pickle of a class or a function
    problem: Mapping[str, Any]
    folder: Path

    @classmethod
    def of(cls, workload: Any, problem: Mapping[str, Any], folder: Path) -> Self:
        """Takes a workload's name, a Workload class or a function. Raises BadInput for one that cannot be pickled."""
        if isinstance(workload, str):
            return cls(workload.rpartition(":")[2], workload, problem, folder)
        if not callable(workload):
            raise BadInput(f'workload = {workload!r} should be a name, such as "relay"')
        try:
            source = cloudpickle.dumps(workload)
        except (TypeError, pickle.PicklingError) as error:
            raise BadInput(f"it cannot be sent to a worker ({error}); make that object inside the function") from None
        name = callable_name(workload) if inspect.isclass(workload) else "function"
        return cls(name, source, problem, folder)

    def make(self) -> Workload:
        """Returns a new instance. Raises BadInput for an unknown workload or a faulty problem."""
        if isinstance(self.source, str):
            return find_workload(self.source, self.folder)(self.problem, self.folder)
        found = pickle.loads(self.source)
        if inspect.isclass(found):
            return checked_workload(found, self.name)(self.problem, self.folder)
        return FunctionWorkload(found, self.problem, self.folder)


def callable_name(function: Any) -> str:
    """Returns the name that a study takes from a function, a class, a partial or a callable object."""
    if isinstance(function, functools.partial):
        return callable_name(function.func)
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")
