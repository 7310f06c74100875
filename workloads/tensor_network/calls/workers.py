"""Worker processes that stay between calls, and what they do with the plans that they hold."""

import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from runners.forks import reset_in_children
from runners.rank import Rank
from runners.team import Team
from workloads.support.library_calls import EXPECTED_ERRORS, Resources
from workloads.tensor_network.calls.request import Planned, Request
from workloads.tensor_network.calls.resident import ResidentPlan
from workloads.tensor_network.execution.packing import travels_by_value, unpack
from workloads.tensor_network.first_use import check_gpu
from workloads.tensor_network.network import Shape
from workloads.tensor_network.scaling import Extended, Scaled

T = TypeVar("T")


class Workers:
    """A team that starts at its first use, and ends with `close`, with this object, or with this process.

    Attributes:
        lock: Is held by the one thread that drives the team.
    """

    def __init__(self, resources: Resources) -> None:
        self.resources, self.lock = resources, threading.RLock()
        self._team: Team | None = None
        reset_in_children(self)

    @property
    def generation(self) -> tuple[Team, int] | None:
        """What identifies the processes that run now, or None. What they hold is lost when it changes."""
        return (self._team, self._team.starts) if self._team and self._team.running else None

    def run(self, function: Callable[..., T], *arguments: Any) -> T:
        """Calls `function(rank, *arguments)` on every worker, and returns the result of the first."""
        with self.lock:
            return self._own_team().run(function, *arguments, expected=EXPECTED_ERRORS)[0]

    def packing_buffer(self, elements: int, dtype: np.dtype) -> np.ndarray:
        """Returns an array that reaches the workers in the cheapest way for its size."""
        team = self._own_team()
        if travels_by_value(elements * dtype.itemsize, team.is_on_this_host):
            return np.empty(elements, dtype)
        return team.shared_array(elements, dtype)

    def close(self) -> None:
        """Ends the processes, once a call that is under way has returned."""
        with self.lock:
            if self._team:
                self._team.close()

    def reset_after_fork(self) -> None:
        if self._team:
            self._finalizer.detach()
        self._team, self.lock = None, threading.RLock()

    def _own_team(self) -> Team:
        if self._team is None:
            team = self.resources.team()
            self._finalizer = weakref.finalize(self, team.close)
            self._team = team
        return self._team


# The rest runs in a worker.
_RESIDENTS: dict[int, tuple[ResidentPlan, tuple[Shape, ...]]] = {}


def plan_on(rank: Rank, request: Request, earlier: Planned | None) -> Planned | None:
    """Plans a request. Only the first rank sends the plan back."""
    planned = request.planned(rank, earlier)
    return None if rank.index else planned


def allocate_on(rank: Rank, number: int, planned: Planned, shapes: tuple[Shape, ...]) -> None:
    """Makes a plan resident under its `number`."""
    check_gpu(rank, planned.plan.is_complex, planned.plan.settings.precision)
    _RESIDENTS[number] = ResidentPlan(rank, planned), shapes


def contract_on(rank: Rank, number: int, packed: np.ndarray, exponent: int) -> Scaled | Extended | None:
    """Runs a resident plan on packed arrays. Only the first rank sends the value back."""
    resident, shapes = _RESIDENTS[number]
    value = resident(unpack(packed, shapes), exponent)
    return None if rank.index else value


def release_on(rank: Rank, number: int) -> None:
    """Frees the memory of a resident plan."""
    _RESIDENTS.pop(number, None)
