"""The messages between a controller, its workers and their supervisors.

A team starts with Hello, Assignment and Ready. A CallRequest is answered by Returned or Raised, and in between a
worker may send Claim, Gather and `Progress`. The controller ends a rank with Stop, and its supervisor answers
WorkerExit.
"""

from dataclasses import dataclass

from runners.hardware import Device

# The ranks of a group, by their index in the team.
Members = tuple[int, ...]


@dataclass(frozen=True)
class Hello:
    """The first message on each of a rank's two channels. The supervisor opens both."""

    supervisor_id: str  # random, and the same on both
    is_supervisor: bool  # whether this is the supervisor's own channel; the other is the worker's
    host: str
    binding: tuple[str, ...]  # see `devices.binding`


@dataclass(frozen=True)
class Assignment:
    """A worker's place in the team. Without a device it only joins MPI's start-up, and idles."""

    index: int
    device: Device | None
    local_size: int  # the team's ranks on its host, itself included
    counter: str | None  # the file behind `claim`, where all ranks can open it
    mpi: bool
    address: str  # where its peers can reach it


@dataclass(frozen=True)
class Ready:
    """A worker has taken up its assignment. Under MPI, it gives the size of MPI_COMM_WORLD."""

    mpi_size: int | None


@dataclass(frozen=True)
class CallRequest:
    """A function for the first `ranks` workers to run."""

    ranks: int
    search_path: list[str]
    work: bytes  # pickled: the function, its arguments and the exceptions expected
    reports_progress: bool = False  # whether the first rank is to send it


@dataclass(frozen=True)
class Claim:
    """A worker asks for its group's next shard. The answer is a number."""

    group: tuple[object, ...]


@dataclass(frozen=True)
class Gather:
    """A worker gives its pickled value to an all-gather. The answer lists the values of all `members`."""

    members: Members
    value: bytes


@dataclass(frozen=True)
class Returned:
    """A call's function has returned this pickled value."""

    value: bytes


@dataclass(frozen=True)
class Raised:
    """A call's function has raised an exception."""

    summary: str
    raised_at: str  # its class and the line that raised it, such as "ValueError at model.py:12"
    expected: bool
    out_of_memory: bool
    package: str  # of the exception's class
    exception: bytes | None  # pickled, where it can be


@dataclass(frozen=True)
class Stop:
    """Tells a supervisor to kill its worker. A channel that closes means the same, with nobody left to report to."""

    show_stack: bool


@dataclass(frozen=True)
class WorkerExit:
    """A supervisor's report on how its worker ended."""

    status: int  # negative for a signal
    out_of_memory: bool  # the kernel killed it for that
    output: str
