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
from runners.control.messages import Ended, Hello, Stop
from runners.programs.run import start_guarded

STOP_SECONDS = 3


@dataclass(frozen=True)
class Launch:
    """How to start a crew."""

    commands: Sequence[Sequence[str]]
    ranks: int  # that they start between them
    mpi: bool = False
    addresses: Sequence[str] = ()  # of the controller, where ranks are on other nodes
    environment: Mapping[str, str] = field(default_factory=dict)


class Link:
    """A channel with a thread each way, so that a frozen worker never blocks the controller."""

    def __init__(self, connection: Channel, hello: Hello) -> None:
        self.hello = hello
        self.channel = connection
        self.ended: Ended | None = None
        self.over = threading.Event()  # its keeper has had the last word, or it has closed
        self._outbox: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._writer = _spawn(self._write)

    def send(self, message: object) -> None:
        self._outbox.put(message)

    def read_into(self, events: "queue.SimpleQueue[Event]") -> None:
        with contextlib.suppress(OSError, EOFError):
            while True:
                if isinstance(message := self.channel.receive(), Ended):
                    self.ended = message
                    self.over.set()
                else:
                    events.put((self, message))
        self.over.set()
        events.put((self, Closed()))
        self._outbox.put(None)
        self._writer.join()

    def _write(self) -> None:
        with contextlib.suppress(OSError):
            while (message := self._outbox.get()) is not None:
                self.channel.send(message)


@dataclass(frozen=True)
class Closed:
    """A link has closed."""


@dataclass(frozen=True)
class Exited:
    """A process that the controller started has exited."""

    status: int


Event = tuple[Link | None, object]


class Crew:
    def __init__(self, launch: Launch) -> None:
        self.events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self._links: list[Link] = []
        self._lock = threading.Lock()
        self._stopped = False
        self._processes: list[subprocess.Popen[bytes]] = []
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._server, self._ticket = channel.listen(launch.addresses)
        self._launch = launch

    def launch(self) -> None:
        _spawn(self._accept)
        environment = {**os.environ, **self._launch.environment, **self._ticket.environment}
        for command in self._launch.commands:
            if self._launch.mpi:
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
            _spawn(self._report_exit, process)

    def stop_listening(self) -> None:
        with contextlib.suppress(OSError):
            self._server.shutdown(socket.SHUT_RDWR)  # wakes the thread that accepts, which closes it

    def stop(self, show_stack: bool = False) -> tuple[dict[str, Ended], str]:
        """Ends every process. Returns the keepers' reports by name, and what the launcher printed."""
        self.stop_listening()
        with self._lock:
            self._stopped = True
        lifelines = [link for link in self._links if link.hello.lifeline]
        for link in lifelines:
            link.send(Stop(show_stack))
        deadline = time.monotonic() + STOP_SECONDS
        for link in lifelines:
            link.over.wait(max(0, deadline - time.monotonic()))
        for link in self._links:
            link.channel.hang_up()
        self._reap()
        with self._log:
            self._log.seek(max(0, os.fstat(self._log.fileno()).st_size - 4000))
            printed = self._log.read().decode(errors="replace").strip()
        return {link.hello.name: link.ended for link in lifelines if link.ended}, printed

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
        self.events.put((None, Exited(process.wait())))

    def _accept(self) -> None:
        with self._server, contextlib.suppress(OSError):
            while True:
                _spawn(self._admit, self._server.accept()[0])

    def _admit(self, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError, EOFError):
            candidate = Channel(connection)
            candidate.authenticate(self._ticket.secret, controller=True)
            hello = candidate.receive()
            with self._lock:
                if self._stopped:
                    return
                self._links.append(link := Link(candidate, hello))
            self.events.put((link, hello))
            link.read_into(self.events)


def _spawn(function: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread
