"""One worker's view of its team."""

import itertools
import os
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, TypeVar

from runners.hardware import Device
from runners.hardware.devices import local_devices
from runners.hardware.gpu_discovery import gpu_of

if TYPE_CHECKING:
    from runners.collectives.interface import Collectives

T = TypeVar("T")


class Rank(ABC):
    """One worker's place in a call, like a rank in an MPI communicator.

    All ranks of a call run the same function (SPMD), each with its own `Rank`. The tuner makes them, and hands them to
    a workload.

    Attributes:
        index: This rank's number, from 0 to `size` - 1.
        size: How many ranks there are in the call, or in the group after `split`.
        device: This rank's GPU or core.
    """

    index: int
    size: int
    device: Device

    @property
    def torch_device(self) -> str:
        """This rank's device as torch names it. A GPU is the first that its process sees, and so "cuda:0"."""
        return "cuda:0" if self.device.kind == "gpu" else "cpu"

    @abstractmethod
    def claim(self) -> int:
        """Takes the next shard of work, so that faster ranks do more (dynamic self-scheduling).

        Returns:
            A number that no other rank gets: 0, 1, 2, … over all ranks, and from 0 again in each call. There is no
            last one, so stop when it passes the number of shards.
        """

    @abstractmethod
    def gather(self, value: T) -> list[T]:
        """Gives every rank the values of all, like MPI_Allgather. All ranks must call it, so it is a barrier too.

        Args:
            value: Something small and picklable. Tensors go through `collectives`.

        Returns:
            Every rank's value, in rank order.
        """

    @abstractmethod
    def split(self, size: int) -> "Rank":
        """Divides the ranks into groups of consecutive ones, like MPI_Comm_split. All ranks must call it.

        Args:
            size: How many ranks a group has. The last group may be smaller.

        Returns:
            This rank within its group. Each group claims its own shards, from 0.

        Raises:
            ValueError: In a team, `size` is below 1.
        """

    @property
    @abstractmethod
    def collectives(self) -> "Collectives":
        """All-reduce, all-gather and the like for torch tensors. All ranks must make their first use of it together."""


class SingleRank(Rank):
    """The only rank of a call in this process. `claim` counts on while it lives, and `split(1)` starts afresh."""

    index = 0
    size = 1

    def __init__(self, device: Device) -> None:
        self.device = device
        self._shards = itertools.count()

    def claim(self) -> int:
        return next(self._shards)

    def gather(self, value: T) -> list[T]:
        return [value]

    def split(self, size: int) -> Rank:
        return SingleRank(self.device)

    @property
    def collectives(self) -> "Collectives":
        from runners.collectives.interface import Collectives

        return Collectives()


def single_rank(device: str = "auto") -> Rank:
    """Returns a rank on the first `device` ("auto", "cpu" or "gpu") of this process, or raises LaunchError."""
    first = local_devices(device)[0]
    if first.kind == "gpu":
        os.environ.update(gpu_of(first).job_mask)
    return SingleRank(first)
