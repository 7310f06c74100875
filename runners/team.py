"""Long-lived workers, one per device, that all run the same function."""

import collections
import contextlib
import math
import os
import pickle
import queue
import socket
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypeVar

from runners import shared_memory
from runners.control import failures
from runners.control.calls import CallCoordinator
from runners.control.channel import LOOPBACK
from runners.control.messages import Assignment, CallRequest, Hello, Ready, Returned, WorkerExit
from runners.control.processes import LaunchPlan, Link, LinkClosed, ProcessExit, WorkerProcesses
from runners.errors import LaunchError, WorkerFailure
from runners.hardware import Device
from runners.programs.run import describe_exit
from runners.progress import current_listener

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import DTypeLike

T = TypeVar("T")

START_SECONDS = 300
# How long the other ranks get to raise an expected exception as well, where it cannot be seen that they wait.
STRAGGLER_SECONDS = 5
# A rank that dies makes its peers raise. This is how long their error waits for the news of its cause.
ROOT_CAUSE_SECONDS = 0.1
_INTERRUPT = object()


class Team:
    """Worker processes, one for each device, that run functions in SPMD style and are restarted after a failure.

    `Launcher.team` makes one. Use it in a `with` block, or call `close`. One thread drives a team, and only
    `interrupt` and `running` are for the others.

    Attributes:
        devices: The device of each rank.
        starts: How many times its workers have been started.
        reports_progress: Whether the first rank's progress reaches the caller's listener. A team that is timed leaves
            it off.
    """

    def __init__(self, devices: Sequence[Device], plan: LaunchPlan) -> None:
        self.devices = tuple(devices)
        self.starts = 0
        self.reports_progress = False
        self._plan = plan
        self._processes: WorkerProcesses | None = None
        self._workers: list[Link] = []
        self._counter = shared_memory.MemoryFile()
        self._interrupted = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def running(self) -> bool:
        """Whether the next call finds the workers of the last, with all that they have loaded."""
        workers = self._workers
        return bool(workers) and not any(worker.done.is_set() for worker in workers)

    @property
    def is_on_this_host(self) -> bool:
        """Whether all its ranks are on the caller's host, as a shared array needs."""
        return all(device.host == socket.gethostname() for device in self.devices)

    def start(self) -> None:
        """Starts the workers unless they run, as `run` does when needed. Raises LaunchError if they cannot start."""
        with self._operation():
            self._start()

    def run(
        self,
        function: Callable[..., T],
        *arguments: Any,
        ranks: int | None = None,
        timeout: float | None = None,
        expected: tuple[type[BaseException], ...] = (),
    ) -> list[T]:
        """Calls `function(rank, *arguments)` on every rank.

        Args:
            function: It travels by cloudpickle, as its arguments and results do.
            *arguments: The same for all ranks. Shared arrays travel by reference.
            ranks: Uses only so many of the first ranks.
            timeout: The seconds that the call may take, without the start of the workers.
            expected: If all ranks raise one of these, rank 0's is raised here as itself, and the workers live on.

        Returns:
            The ranks' results, in rank order.

        Raises:
            WorkerFailure: The call ended in any other way. The workers are gone, and the next call starts new ones.
            LaunchError: The workers cannot be started.
            ValueError: The team does not have `ranks` ranks.
        """
        ranks = len(self.devices) if ranks is None else ranks
        if not 1 <= ranks <= len(self.devices):
            raise ValueError(f"a team of {len(self.devices)} cannot run on {ranks} ranks")
        work = shared_memory.pickled((function, arguments, expected))
        call = CallRequest(ranks, _search_path(), work, self.reports_progress and current_listener() is not None)
        with self._operation():
            self._start()
            coordinator = self._call(call, math.inf if timeout is None else timeout)
        replies = [coordinator.replies[rank] for rank in range(ranks)]
        if not isinstance(replies[0], Returned):
            raise failures.exception_of(replies[0])
        return [pickle.loads(reply.value) for reply in replies if isinstance(reply, Returned)]

    def shared_array(self, shape: int | tuple[int, ...], dtype: "DTypeLike") -> "np.ndarray":
        """Returns an array of zeros. Passed to `run`, it or a view of it is the same memory in every rank.

        It is freed like any other array.

        Raises:
            LaunchError: Some rank is on another host.
            MemoryError: The memory cannot be mapped.
        """
        if not self.is_on_this_host:
            raise LaunchError("a shared array needs all ranks on the controller's host")
        return shared_memory.shared_array(shape, dtype)

    def interrupt(self) -> None:
        """Ends the call or the start under way, if any, with the cause "interrupted". Safe in a signal handler."""
        self._interrupted = True
        if processes := self._processes:  # read once: the driving thread may clear it
            processes.events.put((None, _INTERRUPT))

    def close(self) -> None:
        """Ends the workers and all that they started. A later call starts new ones."""
        self._stop()

    @contextlib.contextmanager
    def _operation(self) -> Iterator[None]:
        self._interrupted = False
        try:
            yield
        except BaseException:  # KeyboardInterrupt too: the workers are in the middle of something
            self._stop()
            raise

    def _start(self) -> None:
        if self.running:
            return
        self._stop()
        self._processes = WorkerProcesses(self._plan)
        self._processes.start()
        deadline = time.monotonic() + START_SECONDS
        # Each rank connects twice: once for its supervisor, and once for its worker.
        links = [link for link, _ in self._await_start(Hello, 2 * self._plan.ranks, deadline)]
        self._processes.stop_listening()
        started = [link for link in links if not link.hello.is_supervisor]
        workers = _map_ranks(self.devices, started)
        for link in started:
            link.send(self._assignment(link, workers))
        sizes = {ready.mpi_size for _, ready in self._await_start(Ready, len(started), deadline)}
        if self._plan.mpi and sizes != {len(started)}:
            raise LaunchError(
                f"{len(started)} ranks started, but each sees {min(sizes)} in MPI: the launcher does not belong to "
                "the MPI that mpi4py loads. Use that MPI's mpiexec, or under srun set SLURM_MPI_TYPE to pmi2 or pmix"
            )
        self._workers = workers
        self.starts += 1

    def _assignment(self, link: Link, workers: list[Link]) -> Assignment:
        hosts = collections.Counter(device.host for device in self.devices)
        index = workers.index(link) if link in workers else -1
        return Assignment(
            index=index,
            device=self.devices[index] if index >= 0 else None,
            local_size=hosts[link.hello.host],
            counter=None if self._plan.mpi else self._counter.path,
            mpi=self._plan.mpi,
            address=link.channel.socket.getpeername()[0] if len(hosts) > 1 and self._plan.addresses else LOOPBACK,
        )

    def _await_start(self, kind: type, count: int, deadline: float) -> list[tuple[Link, Any]]:
        """Waits for `count` messages of one kind from ranks that are starting."""
        received: list[tuple[Link, Any]] = []
        while len(received) < count:
            link, message = self._next_event(deadline)
            if link and isinstance(message, kind):
                received.append((link, message))
                continue
            reports, launcher_output = self._stop()
            report = reports.get(link.hello.supervisor_id) if link else None
            if message is None:
                problem = f"they did not answer within {START_SECONDS} s"
            elif isinstance(message, ProcessExit):
                problem = f"the launcher {describe_exit(message.status)}"
            else:
                problem = f"one {describe_exit(report.status) if report else 'was lost'}"
            output = report.output if report and report.output else launcher_output
            raise LaunchError(f"the workers could not be started: {problem}\n{output}".strip())
        return received

    def _call(self, call: CallRequest, timeout: float) -> CallCoordinator:
        """Returns when all ranks have returned, or all have raised what was expected."""
        coordinator = CallCoordinator(self._workers[: call.ranks])
        rank_of = {worker.hello.supervisor_id: rank for rank, worker in enumerate(self._workers)}
        self._counter.resize(0)
        for worker in coordinator.workers:
            worker.send(call)
        deadline = time.monotonic() + timeout
        while not coordinator.finished:
            link, message = self._next_event(deadline)
            if message is None:
                self._fail(coordinator, timeout)
            if link is None or link.hello.supervisor_id not in rank_of:
                continue  # the launcher, or a rank with no device: if it matters, the workers' links close too
            rank = rank_of[link.hello.supervisor_id]
            if isinstance(message, LinkClosed):
                reports, launcher_output = self._stop()
                raise failures.of_dead_worker(rank, reports.get(link.hello.supervisor_id), launcher_output)
            coordinator.handle(rank, message)
            if coordinator.left_early is not None or not all(raised.expected for raised in coordinator.raised.values()):
                deadline = min(deadline, time.monotonic() + ROOT_CAUSE_SECONDS)
            elif coordinator.raised:
                deadline = min(deadline, time.monotonic() + STRAGGLER_SECONDS)
        if coordinator.raised and sum(raised.expected for raised in coordinator.raised.values()) < call.ranks:
            self._fail(coordinator, timeout)
        return coordinator

    def _fail(self, coordinator: CallCoordinator, timeout: float) -> NoReturn:
        """Stops the workers, and raises the first exception, the deadlock or the timeout that ended the call."""
        reports, _ = self._stop(show_stack=not coordinator.raised and coordinator.left_early is None)

        def output(rank: int) -> str:
            report = reports.get(coordinator.workers[rank].hello.supervisor_id)
            return report.output if report else ""

        if coordinator.raised:
            rank, raised = next(iter(coordinator.raised.items()))
            raise failures.of_exception(raised, output(rank))
        early = coordinator.left_early
        if early is not None:
            raise WorkerFailure("error", f"rank {early} returned while others wait for it", output(early))
        late = min(set(range(len(coordinator.workers))) - coordinator.waiting - set(coordinator.replies), default=0)
        raise WorkerFailure("timeout", f"no result after {timeout:g} s", output(late))

    def _next_event(self, deadline: float) -> tuple[Link | None, Any]:
        """Waits for the next event of the processes. Returns (None, None) once the deadline has passed."""
        assert self._processes is not None
        while not self._interrupted:
            left = deadline - time.monotonic()
            if left <= 0:
                return None, None
            # In slices: Python runs a signal's handler only here, and another thread may have taken the signal.
            with contextlib.suppress(queue.Empty):
                link, message = self._processes.events.get(timeout=min(left, 0.25))
                if message is not _INTERRUPT:
                    return link, message
        raise WorkerFailure("interrupted", "interrupted")

    def _stop(self, show_stack: bool = False) -> tuple[dict[str, WorkerExit], str]:
        processes, self._processes, self._workers = self._processes, None, []
        return processes.stop(show_stack) if processes else ({}, "")


def _search_path() -> list[str]:
    """Returns `sys.path`, so that workers find our modules. The working folder goes last, where it shadows nothing."""
    our_root = str(Path(__file__).absolute().parents[1])
    return sorted(map(os.path.abspath, sys.path), key=lambda entry: entry == os.getcwd() and entry != our_root)


def _map_ranks(devices: Sequence[Device], started: Sequence[Link]) -> list[Link]:
    """Picks a started rank for each device. Where a launcher binds ranks, a host's k-th rank holds its k-th device."""
    chosen: dict[int, Link] = {}
    for host in {device.host for device in devices}:
        local = sorted((link for link in started if link.hello.host == host), key=lambda link: link.hello.binding)
        wanted = {rank: device.index for rank, device in enumerate(devices) if device.host == host}
        if len(local) < len(wanted):
            raise LaunchError(f"{len(wanted)} ranks are needed on {host}, but the launcher started {len(local)} there")
        by_index = max(wanted.values()) < len(local) and len(set(wanted.values())) == len(wanted)
        chosen |= {rank: local[index if by_index else turn] for turn, (rank, index) in enumerate(wanted.items())}
    return [chosen[rank] for rank in range(len(devices))]
