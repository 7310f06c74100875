"""The plans, memory and workers that `contract` keeps for structures that it may see again."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from runners.forks import reset_in_children
from workloads.support.library_calls import Resources
from workloads.tensor_network.calls.request import Planned, Request
from workloads.tensor_network.calls.runner import Runner, TeamRunner, new_runner
from workloads.tensor_network.calls.workers import Workers
from workloads.tensor_network.scaling import Extended, Scaled

MOST_KEPT_BYTES = 2**29  # of arenas and work space, on each device
MOST_KEPT_PLANS = 256
MOST_KEPT_STEPS = 50_000  # of all plans; each takes a few kilobytes of the host


class KeptRunners:
    """Idle runners, and one team of workers. What was used longest ago is given up first.

    A call takes its runner out while it runs, so threads never share an arena, and work side by side.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: dict[Request, list[Runner]] = {}  # in the order of their last use
        self._workers: Workers | None = None
        reset_in_children(self)

    def contract(self, request: Request, arrays: Sequence[Any], exponent: int) -> Scaled | Extended:
        """Returns the value of `arrays` × 2^`exponent`, from a kept runner or a new one."""
        runner = self._take(request)
        if runner.is_allocated:
            try:
                return runner(arrays, exponent)
            finally:
                self._put_back(runner)
        planned = runner.plan()
        self._trim(planned.memory_bytes - planned.plan.peak_memory_bytes)
        try:
            runner.allocate(planned)
            return runner(arrays, exponent)
        finally:
            if planned.plan.peak_memory_bytes > MOST_KEPT_BYTES:
                runner.release()
            self._put_back(runner)
            self._trim(MOST_KEPT_BYTES)

    def plan(self, request: Request) -> Planned:
        """Returns the plan that `contract` would run, and keeps it for that."""
        runner = self._take(request)
        planned = runner.planned if runner.is_allocated and runner.planned else runner.plan()
        self._put_back(runner)
        self._trim(MOST_KEPT_BYTES)
        return planned

    def clear(self) -> None:
        """Gives up everything that no call is using."""
        with self._lock:
            workers, self._workers, self._idle = self._workers, None, {}
        if workers:
            workers.close()

    @property
    def kept_bytes(self) -> int:
        """The memory of the idle runners, as their plans predict it."""
        with self._lock:
            return sum(_held_bytes(runner) for runners in self._idle.values() for runner in runners)

    def reset_after_fork(self) -> None:
        self._lock = threading.Lock()

    def _take(self, request: Request) -> Runner:
        with self._lock:
            if runners := self._idle.pop(request, None):
                if len(runners) > 1:
                    self._idle[request] = runners[:-1]
                return runners[-1]
        resources = request.options.resources
        return new_runner(request, None if resources.is_alone else self._workers_for(resources))

    def _workers_for(self, resources: Resources) -> Workers:
        """Returns the kept team. One on other devices is ended first, and its runners go with it."""
        resources = replace(resources, device_memory=None)
        with self._lock:
            earlier = self._workers
            if earlier and earlier.resources == resources:
                return earlier
            workers = self._workers = Workers(resources)
            self._idle = {each: runners for each, runners in self._idle.items() if each.options.resources.is_alone}
        if earlier:
            earlier.close()
        return workers

    def _put_back(self, runner: Runner) -> None:
        with self._lock:
            if not isinstance(runner, TeamRunner) or runner.workers is self._workers:
                self._idle.setdefault(runner.request, []).append(runner)

    def _trim(self, most_bytes: int) -> None:
        """Frees memory down to `most_bytes`, and forgets plans beyond their limits."""
        forgotten, freed = [], []
        held_bytes = steps = 0
        with self._lock:
            newest_first = [runner for runners in self._idle.values() for runner in runners][::-1]
            for count, runner in enumerate(newest_first, 1):
                steps += len(runner.request.structure.inputs)
                held_bytes += _held_bytes(runner)
                if count > MOST_KEPT_PLANS or steps > MOST_KEPT_STEPS:
                    forgotten.append(runner)
                elif held_bytes > most_bytes and runner.is_allocated:
                    freed.append(runner)
            for runner in forgotten + freed:
                self._idle[runner.request].remove(runner)
                if not self._idle[runner.request]:
                    del self._idle[runner.request]
        for runner in forgotten + freed:  # outside the lock, since workers may be busy
            runner.release()
        for runner in freed:
            self._put_back(runner)


def _held_bytes(runner: Runner) -> int:
    return runner.planned.plan.peak_memory_bytes if runner.planned and runner.is_allocated else 0


KEPT = KeptRunners()
