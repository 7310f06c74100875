"""One worker's view of its team."""

import itertools
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, TypeVar

from runners.hardware import Device
from runners.hardware.devices import local_devices

if TYPE_CHECKING:
    from runners.collectives.interface import Collectives

T = TypeVar("T")


class Rank(ABC):
    """All ranks of a call run the same function, each with its own `Rank`."""

    index: int
    size: int
    device: Device

    @property
    @abstractmethod
    def torch_device(self) -> str:
        """This rank's device as torch names it."""

    @abstractmethod
    def claim(self) -> int:
        """The next shard that no rank has taken: 0, 1, 2, … over the team, from 0 again in each call."""

    @abstractmethod
    def gather(self, value: T) -> list[T]:
        """Every rank's small picklable `value`, in rank order, on every rank. It is also a barrier."""

    @abstractmethod
    def split(self, size: int) -> "Rank":
        """This rank within its group of `size` consecutive ranks; the last group may be smaller. All ranks call it.

        Each group claims its own shards.
        """

    @property
    @abstractmethod
    def collectives(self) -> "Collectives":
        """Tensor collectives over these ranks, set up on first use by all of them."""


class SingleRank(Rank):
    """Stands for one call: `claim` counts on for as long as it lives, and `split(1)` gives one that starts afresh."""

    index = 0
    size = 1

    def __init__(self, device: Device) -> None:
        self.device = device
        self._shards = itertools.count()

    @property
    def torch_device(self) -> str:
        return "cuda:0" if self.device.kind == "gpu" else "cpu"

    def claim(self) -> int:
        return next(self._shards)

    def gather(self, value: T) -> list[T]:
        return [value]

    def split(self, size: int) -> Rank:
        return SingleRank(self.device)

    @property
    def collectives(self) -> "Collectives":
        from runners.collectives.flat import FlatCollectives

        return FlatCollectives(0, 1)


def single_rank(device: str = "auto") -> Rank:
    """On the first device that this process sees."""
    return SingleRank(local_devices(device)[0])
