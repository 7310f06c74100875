"""What the pipeline asks of a device. Everything above this interface is the same on CPUs and GPUs."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from types import ModuleType
from typing import Any, Self

import numpy as np

from workloads.sci.engines.spill_buffer import SpillBuffer
from workloads.sci.hamiltonian.determinants import Array
from workloads.sci.settings import Settings


class RowSearch(ABC):
    """Finds the couplings within a selected space, without generating those that leave it."""

    @abstractmethod
    def block(self, start: int, end: int) -> tuple[Array, Array, Array]:
        """The rows of H from `start` up to `end`, without the diagonal, as `Engine.multiply` takes them."""


class Engine(ABC):
    """The kernels for one Hamiltonian on one device. Arrays are the device's own unless typed as NumPy's."""

    xp: ModuleType  # numpy or torch, for the operations that both spell alike
    device: str
    resident_bytes: int  # what the excitation tables take
    tile: int
    prefetch: int = Settings.prefetch

    def with_settings(self, settings: Settings) -> Self:
        """An engine that shares these tables, and has the tile and the prefetch depth of `settings`."""
        engine = copy.copy(self)
        engine.tile, engine.prefetch = settings.tile or type(self).tile, settings.prefetch
        return engine

    def upload(self, array: np.ndarray) -> Array:
        return self.xp.asarray(np.ascontiguousarray(array), device=self.device)

    def zeros(self, *shape: int) -> Array:
        return self.xp.zeros(shape, dtype=self.xp.float64, device=self.device)

    def concatenate(self, pairs: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
        """The first arrays of all the pairs joined, and likewise the second."""
        firsts, seconds = zip(*pairs, strict=True)
        return self.xp.concatenate(firsts), self.xp.concatenate(seconds)

    def take(self, determinants: Array, rows: Array) -> Array:
        """The determinants, or sort keys, at the positions `rows`, none of which is negative."""
        return determinants[rows]

    @abstractmethod
    def download(self, array: Array) -> np.ndarray: ...

    @abstractmethod
    def count(self, sources: Array, cutoffs: Array) -> Array:
        """The first pass of generation, which counts the singles and doubles whose |H| is above a source's cutoff.

        The result has the shape (sources, parts), and a source's count is the sum of its row.
        """

    @abstractmethod
    def generate(
        self, sources: Array, cutoffs: Array, weights: Array, counts: Array, total: int
    ) -> tuple[Array, Array]:
        """The second pass: the `total` coupled determinants, source by source, and H times their source's weight."""

    @abstractmethod
    def sum_duplicates(self, keys: Array, values: Array) -> tuple[Array, Array]:
        """The distinct sort keys in ascending order, each with the sum of its values."""

    @abstractmethod
    def argsort(self, determinants: Array) -> Array:
        """The permutation that sorts determinants as signed words, the first word foremost."""

    @abstractmethod
    def kth_largest(self, values: Array, k: int) -> float:
        """The k-th largest of the values, where the largest is the first."""

    @abstractmethod
    def diagonal(self, determinants: Array) -> Array:
        """⟨D|H|D⟩, less the core energy."""

    @abstractmethod
    def index(self, space: Array) -> Any:
        """What `locate` needs to find determinants in `space`."""

    @abstractmethod
    def locate(self, index: Any, determinants: Array) -> tuple[Array, Array]:
        """The ascending rows of `determinants` that are in the indexed space, and their positions there."""

    def row_search(self, space: np.ndarray, rows: slice, batch: int, room_bytes: int) -> RowSearch | None:
        """A search for these `rows`, `batch` at a time, if one fits and is faster than `generate` with `locate`."""
        return None

    @abstractmethod
    def multiply(self, offsets: Array, columns: Array, values: Array, vector: Array) -> Array:
        """A block of compressed sparse rows, times a vector."""

    @abstractmethod
    def spill_buffer(self, room_bytes: int) -> SpillBuffer:
        """A new buffer that keeps `room_bytes` on the device, and spills the rest."""

    @abstractmethod
    def timing_generation(self) -> AbstractContextManager[None]:
        """Adds the device's time for the enclosed kernels to `generation_seconds`, without waiting for them."""

    @abstractmethod
    def generation_seconds(self) -> float:
        """The seconds that `timing_generation` has added up so far. It waits for the device."""

    def compile_rare_kernels(self) -> None:  # noqa: B027
        """Compiles those that a small round does not reach, so that no timing includes it."""

    def synchronize(self) -> None:  # noqa: B027
        """Waits for all that the device was asked to do."""

    def capped(self, cap_bytes: int) -> AbstractContextManager[None]:
        """Holds the device's allocator to the cap, where it has one that can be held."""
        return nullcontext()
