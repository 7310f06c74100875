"""Spill buffers, where data waits between stages: on the device while there is room, and further out after that."""

import math
import os
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Any, Self

import numpy as np

from workloads.sci.hamiltonian.determinants import Array

Arrays = tuple[Array, ...]


@dataclass(frozen=True)
class Spilled:
    """A handle of arrays that left the device. Only the buffer that made it can read `place`."""

    place: Any


Buffered = Arrays | Spilled


class SpillBuffer(ABC):
    """Keeps up to `room_bytes` of arrays on the device, and spills later ones. Closing it frees what it spilled."""

    def __init__(self, room_bytes: int) -> None:
        self._room_bytes = room_bytes
        self.spilled_bytes = 0

    def put(self, *arrays: Array) -> Buffered:
        """Keeps the arrays on the device if there is room, and spills them otherwise. `stream` gives them back."""
        size = sum(array.nbytes for array in arrays)
        if size > self._room_bytes:
            return self.spill(*arrays)
        self._room_bytes -= size
        return arrays

    def spill(self, *arrays: Array) -> Spilled:
        """Moves the arrays off the device."""
        self.spilled_bytes += sum(array.nbytes for array in arrays)
        return Spilled(self._write(arrays))

    @abstractmethod
    def stream(self, items: Iterable[Buffered], together: int = 1) -> Iterator[Arrays]:
        """Each item's arrays on the device, in order. The caller takes up to `together` before it works on them."""

    @abstractmethod
    def rows(self, spilled: Spilled, start: int, end: int) -> Spilled:
        """A handle of the rows from `start` up to `end` of each of the spilled arrays."""

    @abstractmethod
    def _write(self, arrays: Arrays) -> Any: ...

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class FileBuffer(SpillBuffer):
    """A CPU's spill buffer. Its device memory is the host's, so it spills to a nameless temporary file."""

    _file: IO[bytes] | None = None

    def _write(self, arrays: Arrays) -> Any:
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
        layout = []
        for array in arrays:
            layout.append((self._file.seek(0, os.SEEK_END), array.shape, array.dtype))
            self._file.write(array.data)
        return layout

    def rows(self, spilled: Spilled, start: int, end: int) -> Spilled:
        layout = []
        for position, (_, *row), dtype in spilled.place:
            layout.append((position + start * math.prod(row) * dtype.itemsize, (end - start, *row), dtype))
        return Spilled(layout)

    def stream(self, items: Iterable[Buffered], together: int = 1) -> Iterator[Arrays]:
        for item in items:
            yield tuple(self._read(*array) for array in item.place) if isinstance(item, Spilled) else item

    def _read(self, position: int, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        file: Any = self._file
        file.seek(position)
        array = np.empty(shape, dtype)
        file.readinto(array.data)
        return array

    def close(self) -> None:
        if self._file:
            self._file.close()
