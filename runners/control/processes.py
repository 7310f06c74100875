"""One generation of a team's processes, as the controller sees them. All that happens to them arrives as events."""

import contextlib
import os
import queue
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from runners.control import channel
from runners.control.channel import Channel
from runners.control.messages import Hello, Stop, WorkerExit
from runners.forks import reset_in_children
from runners.programs.run import start_guarded

STOP_SECONDS = 3


@dataclass(frozen=True)
class LaunchPlan:
    """The commands that start a team's ranks."""

    commands: Sequence[Sequence[str]]
    ranks: int  # how many the commands start between them
    mpi: bool = False
    addresses: Sequence[str] = ()  # of the controller, where ranks are on other nodes
    environment: Mapping[str, str] = field(default_factory=dict)


class Link:
    """The controller's end of one channel. It has a thread each way, so a frozen worker never blocks the controller."""

    def __init__(self, connection: Channel, hello: Hello) -> None:
        self.hello = hello
        self.channel = connection
        self.worker_exit: WorkerExit | None = None
        self.done = threading.Event()  # set by the supervisor's report, or when the channel closes
        self._outbox: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._writer = _start_thread(self._write)

    def send(self, message: object) -> None:
        """Queues a message, and returns at once."""
        self._outbox.put(message)

    def read_into(self, events: "queue.SimpleQueue[Event]") -> None:
        """Puts each arriving message on `events` until the channel closes, and then LinkClosed."""
        with contextlib.suppress(OSError, EOFError):
            while True:
                message = self.channel.receive()
                if isinstance(message, WorkerExit):
                    self.worker_exit = message
                    self.done.set()
                else:
                    events.put((self, message))
        self.done.set()
        events.put((self, LinkClosed()))
        self._outbox.put(None)
        self._writer.join()

    def _write(self) -> None:
        with contextlib.suppress(OSError):
            while (message := self._outbox.get()) is not None:
                self.channel.send(message)


@dataclass(frozen=True)
class LinkClosed:
    """The event that a link has closed."""


@dataclass(frozen=True)
class ProcessExit:
    """The event that one of the plan's commands has exited."""

    status: int


Event = tuple[Link | None, object]


class WorkerProcesses:
    """The processes of one start of a team. Their messages and exits arrive on `events`, with the link if any."""

    def __init__(self, plan: LaunchPlan) -> None:
        self.events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self._links: list[Link] = []
        self._lock = threading.Lock()
        self._stopped = False
        self._processes: list[subprocess.Popen[bytes]] = []
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._server, self._ticket = channel.listen(plan.addresses)
        self._plan = plan
        reset_in_children(self)

    def start(self) -> None:
        """Runs the plan's commands, and accepts the connections of the ranks that they start."""
        _start_thread(self._accept)
        environment = {**os.environ, **self._plan.environment, **self._ticket.environment}
        for command in self._plan.commands:
            if self._plan.mpi:
                process = start_guarded(command, environment, self._log, self._log, grace_seconds=STOP_SECONDS / 2)
            else:
                # A session of its own keeps a terminal's Ctrl-C for the controller.
                process = subprocess.Popen(
                    command,
                    env=environment,
                    stdin=subprocess.PIPE,
                    stdout=self._log,
                    stderr=self._log,
                    start_new_session=True,
                )
            self._processes.append(process)
            _start_thread(self._report_exit, process)

    def stop_listening(self) -> None:
        """Accepts no more connections."""
        with contextlib.suppress(OSError):
            self._server.shutdown(socket.SHUT_RDWR)  # wakes the thread that accepts, which closes it

    def stop(self, show_stack: bool = False) -> tuple[dict[str, WorkerExit], str]:
        """Ends every process.

        Args:
            show_stack: Whether each worker first prints its Python stack, which shows where a hung call is.

        Returns:
            The supervisors' reports by supervisor id, and the end of what the launcher printed.
        """
        self.stop_listening()
        with self._lock:
            self._stopped = True
        supervisors = [link for link in self._links if link.hello.is_supervisor]
        for link in supervisors:
            link.send(Stop(show_stack))
        deadline = time.monotonic() + STOP_SECONDS
        for link in supervisors:
            link.done.wait(max(0, deadline - time.monotonic()))
        for link in self._links:
            link.channel.shut_down()
        self._reap()
        with self._log:
            self._log.seek(max(0, os.fstat(self._log.fileno()).st_size - 4000))
            launcher_output = self._log.read().decode(errors="replace").strip()
        return {link.hello.supervisor_id: link.worker_exit for link in supervisors if link.worker_exit}, launcher_output

    def reset_after_fork(self) -> None:
        """Closes a forked child's copies of the connections, which would keep the workers alive beyond their owner."""
        for connection in (self._server, *(link.channel.socket for link in self._links)):
            connection.close()
        for process in self._processes:
            if process.stdin:
                process.stdin.close()

    def _reap(self) -> None:
        for process in self._processes:
            assert process.stdin is not None
            with contextlib.suppress(BrokenPipeError):
                process.stdin.close()  # the guard of an MPI launcher watches it
        deadline = time.monotonic() + STOP_SECONDS
        for process in self._processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(max(0, deadline - time.monotonic()))
            process.kill()

    def _report_exit(self, process: "subprocess.Popen[bytes]") -> None:
        self.events.put((None, ProcessExit(process.wait())))

    def _accept(self) -> None:
        with self._server, contextlib.suppress(OSError):
            while True:
                _start_thread(self._admit, self._server.accept()[0])

    def _admit(self, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError, EOFError):
            candidate = Channel(connection)
            candidate.authenticate(self._ticket.secret, controller=True)
            hello = candidate.receive()
            with self._lock:
                if self._stopped:
                    return
                link = Link(candidate, hello)
                self._links.append(link)
            self.events.put((link, hello))
            link.read_into(self.events)


def _start_thread(function: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread
