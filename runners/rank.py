"""One worker's view of its team."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, TypeVar

from runners.hardware import Device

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
