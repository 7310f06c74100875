"""What the pipeline asks of a device. Everything above this interface is the same on CPUs and GPUs."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from types import ModuleType
from typing import Any, Self

import numpy as np

from workloads.sci.engines.spill_buffer import Shelf
from workloads.sci.hamiltonian.determinants import Array
from workloads.sci.settings import Settings


class Engine(ABC):
    """The kernels for one Hamiltonian on one device. Arrays are the device's own unless typed as NumPy's."""

    xp: ModuleType  # numpy or torch, for the operations that both spell alike
    device: str
    resident_bytes: int  # the tables
    tile: int
    prefetch: int = Settings.prefetch

    def tuned(self, settings: Settings) -> Self:
        """The same tables, with other launch settings."""
        twin = copy.copy(self)
        twin.tile, twin.prefetch = settings.tile or type(self).tile, settings.prefetch
        return twin

    def upload(self, array: np.ndarray) -> Array:
        return self.xp.asarray(np.ascontiguousarray(array), device=self.device)

    def zeros(self, *shape: int) -> Array:
        return self.xp.zeros(shape, dtype=self.xp.float64, device=self.device)

    @abstractmethod
    def download(self, array: Array) -> np.ndarray: ...

    @abstractmethod
    def count(self, sources: Array, cutoffs: Array) -> Array:
        """(sources, parts): each row adds up to that source's couplings above its cutoff."""

    @abstractmethod
    def generate(
        self, sources: Array, cutoffs: Array, weights: Array, counts: Array, total: int
    ) -> tuple[Array, Array]:
        """The `total` coupled determinants, source after source, and their matrix elements times its weight."""

    @abstractmethod
    def compact(self, keys: Array, values: Array) -> tuple[Array, Array]:
        """The distinct scrambled keys in ascending order, each with the sum of its values."""

    @abstractmethod
    def order(self, determinants: Array) -> Array:
        """The permutation that sorts them as signed words, the first word foremost."""

    @abstractmethod
    def kth_largest(self, values: Array, k: int) -> float:
        """Counting from 1."""

    @abstractmethod
    def diagonal(self, determinants: Array) -> Array:
        """⟨D|H|D⟩, less the core energy."""

    @abstractmethod
    def index(self, space: Array) -> Any:
        """What `locate` needs to find determinants in `space`."""

    @abstractmethod
    def locate(self, index: Any, determinants: Array) -> tuple[Array, Array]:
        """The ascending rows of `determinants` that are in the indexed space, and their positions there."""

    @abstractmethod
    def multiply(self, offsets: Array, columns: Array, values: Array, vector: Array) -> Array:
        """A block of compressed sparse rows, times a vector."""

    @abstractmethod
    def shelf(self, room_bytes: int) -> Shelf: ...

    @abstractmethod
    def timing_generation(self) -> AbstractContextManager[None]:
        """Adds the device's time for the enclosed kernels to `generation_seconds`, without waiting for them."""

    @abstractmethod
    def generation_seconds(self) -> float:
        """So far. It waits for the device."""

    def synchronize(self) -> None:  # noqa: B027
        """Waits for all that the device was asked to do."""

    @contextmanager
    def capped(self, cap_bytes: int) -> Iterator[None]:
        """Holds the device's allocator to the cap, where it has one that can be held."""
        yield
