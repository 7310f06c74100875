"""What a controller, its workers and their keepers say to each other."""

from dataclasses import dataclass

from runners.hardware import Device

# The ranks of a group, by their index in the team.
Members = tuple[int, ...]


@dataclass(frozen=True)
class Hello:
    """A keeper's first message on each of its two channels."""

    name: str  # the same on both
    lifeline: bool  # the keeper's own channel; the other is the worker's
    host: str
    binding: tuple[str, ...]


@dataclass(frozen=True)
class Seat:
    """A worker's place in the team. Without a device it only joins MPI's start-up, and idles."""

    index: int
    device: Device | None
    neighbours: int  # the team's ranks on its host, itself included
    counter: str | None  # the file behind `claim`, where all ranks can open it
    mpi: bool
    address: str  # where its peers can reach it


@dataclass(frozen=True)
class Ready:
    mpi_size: int | None


@dataclass(frozen=True)
class Call:
    ranks: int
    search_path: list[str]
    work: bytes  # pickled: the function, its arguments and the exceptions expected


@dataclass(frozen=True)
class Claim:
    group: tuple[object, ...]


@dataclass(frozen=True)
class Gather:
    members: Members
    value: bytes


@dataclass(frozen=True)
class Returned:
    value: bytes


@dataclass(frozen=True)
class Raised:
    summary: str
    expected: bool
    out_of_memory: bool
    package: str  # of the exception's class
    exception: bytes | None


@dataclass(frozen=True)
class Stop:
    """To a keeper. A lifeline that closes means the same, with nobody left to report to."""

    show_stack: bool


@dataclass(frozen=True)
class Ended:
    """A keeper's last word on its worker."""

    status: int  # negative for a signal
    out_of_memory: bool  # the kernel killed it for that
    output: str
