"""Where data waits between stages: on the device while there is room, and one level further out after that."""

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
    """A ticket for arrays that left the device."""

    place: Any


Item = Arrays | Spilled


class Shelf(ABC):
    def __init__(self, room_bytes: int) -> None:
        self._room_bytes = room_bytes
        self.spilled_bytes = 0

    def put(self, *arrays: Array) -> Item:
        size = sum(array.nbytes for array in arrays)
        if size > self._room_bytes:
            return self.spill(*arrays)
        self._room_bytes -= size
        return arrays

    def spill(self, *arrays: Array) -> Spilled:
        self.spilled_bytes += sum(array.nbytes for array in arrays)
        return Spilled(self._write(arrays))

    @abstractmethod
    def stream(self, items: Iterable[Item], together: int = 1) -> Iterator[Arrays]:
        """Each item's arrays on the device, in order. The caller takes up to `together` before it works on them."""

    @abstractmethod
    def rows(self, spilled: Spilled, start: int, end: int) -> Spilled:
        """A ticket for these rows of each of its arrays."""

    @abstractmethod
    def _write(self, arrays: Arrays) -> Any: ...

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class FileShelf(Shelf):
    """A CPU's shelf. Its device memory is the host's, so it spills to a nameless file in the temporary folder."""

    _file: IO[bytes] | None = None

    def _write(self, arrays: Arrays) -> Any:
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
        layout = []
        for array in arrays:
            layout.append((self._file.seek(0, os.SEEK_END), array.shape, array.dtype))
            self._file.write(array.data)
        return layout

    def rows(self, spilled: Spilled, start: int, end: int) -> Spilled:
        return Spilled(
            [
                (position + start * math.prod(row) * dtype.itemsize, (end - start, *row), dtype)
                for position, (_, *row), dtype in spilled.place
            ]
        )

    def stream(self, items: Iterable[Item], together: int = 1) -> Iterator[Arrays]:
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
