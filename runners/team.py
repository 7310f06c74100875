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
from runners.control.calls import Switchboard
from runners.control.channel import LOOPBACK
from runners.control.messages import Call, Ended, Hello, Ready, Returned, Seat
from runners.control.processes import Closed, Crew, Exited, Launch, Link
from runners.errors import LaunchError, WorkerFailure
from runners.hardware import Device
from runners.programs.run import describe_exit

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import DTypeLike

T = TypeVar("T")

START_SECONDS = 300
# How long the other ranks get to raise an expected exception as well, where it cannot be seen that they wait.
STRAGGLER_SECONDS = 5
# A rank that dies makes its peers raise. This is how long their error waits for the news of its cause.
BLAME_SECONDS = 0.1
_INTERRUPT = object()


class Team:
    """One thread drives a team; only `interrupt` and `running` are for the others."""

    def __init__(self, devices: Sequence[Device], launch: Launch) -> None:
        self.devices = tuple(devices)
        self.starts = 0  # how many generations of workers there have been
        self._launch = launch
        self._crew: Crew | None = None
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
        return bool(workers) and not any(worker.over.is_set() for worker in workers)

    def start(self) -> None:
        """Starts the workers unless they run. `run` does it when needed."""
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
        """Calls `function(rank, *arguments)` on the first `ranks` ranks, and returns their results in rank order.

        An exception in `expected` that all of them raise is raised here as itself, and the workers live on. Any other
        end is a WorkerFailure. `timeout` is in seconds, and leaves out the start of the workers.
        """
        ranks = len(self.devices) if ranks is None else ranks
        if not 1 <= ranks <= len(self.devices):
            raise ValueError(f"a team of {len(self.devices)} cannot run on {ranks} ranks")
        call = Call(ranks, _search_path(), shared_memory.pickled((function, arguments, expected)))
        with self._operation():
            self._start()
            board = self._call(call, math.inf if timeout is None else timeout)
        replies = [board.replies[rank] for rank in range(ranks)]
        if not isinstance(replies[0], Returned):
            raise failures.exception_of(replies[0])
        return [pickle.loads(reply.value) for reply in replies if isinstance(reply, Returned)]

    def shared_array(self, shape: int | tuple[int, ...], dtype: "DTypeLike") -> "np.ndarray":
        """Zeros. Passed to `run`, it or a view of it is the same memory in every rank; it is freed like any array."""
        if any(device.host != socket.gethostname() for device in self.devices):
            raise LaunchError("a shared array needs all ranks on the controller's host")
        return shared_memory.shared_array(shape, dtype)

    def interrupt(self) -> None:
        """Ends the call or the start under way, if any, with the cause "interrupted". Safe in a signal handler."""
        self._interrupted = True
        if crew := self._crew:
            crew.events.put((None, _INTERRUPT))

    def close(self) -> None:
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
        self._crew = Crew(self._launch)
        self._crew.launch()
        deadline = time.monotonic() + START_SECONDS
        links = [link for link, _ in self._muster(Hello, 2 * self._launch.ranks, deadline)]
        self._crew.stop_listening()
        started = [link for link in links if not link.hello.lifeline]
        workers = _seating(self.devices, started)
        for link in started:
            link.send(self._seat(link, workers))
        sizes = {ready.mpi_size for _, ready in self._muster(Ready, len(started), deadline)}
        if self._launch.mpi and sizes != {len(started)}:
            raise LaunchError(
                f"{len(started)} ranks started, but each sees {min(sizes)} in MPI: the launcher does not belong to "
                "the MPI that mpi4py loads. Use that MPI's mpiexec, or under srun set SLURM_MPI_TYPE to pmi2 or pmix"
            )
        self._workers = workers
        self.starts += 1

    def _seat(self, link: Link, workers: list[Link]) -> Seat:
        hosts = collections.Counter(device.host for device in self.devices)
        index = workers.index(link) if link in workers else -1
        return Seat(
            index=index,
            device=self.devices[index] if index >= 0 else None,
            neighbours=hosts[link.hello.host],
            counter=None if self._launch.mpi else self._counter.path,
            mpi=self._launch.mpi,
            address=link.channel.socket.getpeername()[0] if len(hosts) > 1 and self._launch.addresses else LOOPBACK,
        )

    def _muster(self, kind: type, count: int, deadline: float) -> list[tuple[Link, Any]]:
        """Waits for `count` messages of one kind from a crew that is starting."""
        heard: list[tuple[Link, Any]] = []
        while len(heard) < count:
            link, message = self._next_event(deadline)
            if link and isinstance(message, kind):
                heard.append((link, message))
                continue
            reports, printed = self._stop()
            ended = reports.get(link.hello.name) if link else None
            if message is None:
                problem = f"they did not answer within {START_SECONDS} s"
            elif isinstance(message, Exited):
                problem = f"the launcher {describe_exit(message.status)}"
            else:
                problem = f"one {describe_exit(ended.status) if ended else 'was lost'}"
            output = ended.output if ended and ended.output else printed
            raise LaunchError(f"the workers could not be started: {problem}\n{output}".strip())
        return heard

    def _call(self, call: Call, timeout: float) -> Switchboard:
        """Returns when all ranks have returned, or all have raised what was expected."""
        board = Switchboard(self._workers[: call.ranks])
        rank_of = {worker.hello.name: rank for rank, worker in enumerate(self._workers)}
        self._counter.resize(0)
        for worker in board.workers:
            worker.send(call)
        deadline = time.monotonic() + timeout
        while not board.finished:
            link, message = self._next_event(deadline)
            if message is None:
                self._fail(board, timeout)
            if link is None or (rank := rank_of.get(link.hello.name)) is None:
                continue  # the launcher, or a rank with no device: if it matters, the workers' links close too
            if isinstance(message, Closed):
                reports, printed = self._stop()
                raise failures.death(rank, reports.get(link.hello.name), printed)
            board.handle(rank, message)
            if board.deserter is not None or not all(raised.expected for raised in board.raised.values()):
                deadline = min(deadline, time.monotonic() + BLAME_SECONDS)
            elif board.raised:
                deadline = min(deadline, time.monotonic() + STRAGGLER_SECONDS)
        if board.raised and sum(raised.expected for raised in board.raised.values()) < call.ranks:
            self._fail(board, timeout)
        return board

    def _fail(self, board: Switchboard, timeout: float) -> NoReturn:
        reports, _ = self._stop(show_stack=not board.raised and board.deserter is None)

        def output(rank: int) -> str:
            ended = reports.get(board.workers[rank].hello.name)
            return ended.output if ended else ""

        if board.raised:
            rank, raised = next(iter(board.raised.items()))
            raise failures.error(raised, output(rank))
        if (deserter := board.deserter) is not None:
            raise WorkerFailure("error", f"rank {deserter} returned while others wait for it", output(deserter))
        late = min(set(range(len(board.workers))) - board.waiting - set(board.replies), default=0)
        raise WorkerFailure("timeout", f"no result after {timeout:g} s", output(late))

    def _next_event(self, deadline: float) -> tuple[Link | None, Any]:
        """(None, None) once the deadline has passed."""
        assert self._crew is not None
        while not self._interrupted:
            if (left := deadline - time.monotonic()) <= 0:
                return None, None
            # In slices: Python runs a signal's handler only here, and another thread may have taken the signal.
            with contextlib.suppress(queue.Empty):
                link, message = self._crew.events.get(timeout=min(left, 0.25))
                if message is not _INTERRUPT:
                    return link, message
        raise WorkerFailure("interrupted", "interrupted")

    def _stop(self, show_stack: bool = False) -> tuple[dict[str, Ended], str]:
        crew, self._crew, self._workers = self._crew, None, []
        return crew.stop(show_stack) if crew else ({}, "")


def _search_path() -> list[str]:
    """This process's, so that workers find its modules. The working folder goes last, where it shadows nothing."""
    ours = str(Path(__file__).absolute().parents[1])
    return sorted(map(os.path.abspath, sys.path), key=lambda entry: entry == os.getcwd() != ours)


def _seating(devices: Sequence[Device], started: Sequence[Link]) -> list[Link]:
    """A started rank for each device. Where a launcher binds its ranks, a host's k-th rank holds its k-th device."""
    seated: dict[int, Link] = {}
    for host in {device.host for device in devices}:
        ranks = sorted((link for link in started if link.hello.host == host), key=lambda link: link.hello.binding)
        wanted = {seat: device.index for seat, device in enumerate(devices) if device.host == host}
        if len(ranks) < len(wanted):
            raise LaunchError(f"{len(wanted)} ranks are needed on {host}, but the launcher started {len(ranks)} there")
        by_index = max(wanted.values()) < len(ranks) and len(set(wanted.values())) == len(wanted)
        seated |= {seat: ranks[index if by_index else turn] for turn, (seat, index) in enumerate(wanted.items())}
    return [seated[seat] for seat in range(len(devices))]
