"""A team of one, in this process: how the libraries run on a single device."""

import itertools
from typing import TYPE_CHECKING, TypeVar

from runners.devices import local_devices
from runners.hardware import Device
from runners.rank import Rank

if TYPE_CHECKING:
    from runners.collectives.interface import Collectives

T = TypeVar("T")


class SoloRank(Rank):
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
        return SoloRank(self.device)

    @property
    def collectives(self) -> "Collectives":
        from runners.collectives.flat import FlatCollectives

        return FlatCollectives(0, 1)


def solo_rank(device: str = "auto") -> Rank:
    """On the first device that this process sees."""
    return SoloRank(local_devices(device)[0])
