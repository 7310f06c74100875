"""Memory shared by a controller and the workers on its host.

It has no name in /dev/shm: workers open the controller's descriptor through /proc. So the kernel frees it with the last
process that maps it, however that process ends.
"""

import io
import math
import mmap
import os
import socket
import sys
import weakref
from typing import TYPE_CHECKING, Any

import cloudpickle

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import DTypeLike


class MemoryFile:
    """A file in memory, there for as long as this object is."""

    def __init__(self) -> None:
        self.descriptor = os.memfd_create("autotune")
        self.path = f"/proc/{os.getpid()}/fd/{self.descriptor}"
        weakref.finalize(self, os.close, self.descriptor)

    def resize(self, size: int) -> None:
        os.ftruncate(self.descriptor, size)


class Counter:
    """0, 1, 2, … over all processes that open one MemoryFile. An append is atomic, so its length is the count."""

    def __init__(self, path: str) -> None:
        self._descriptor = os.open(path, os.O_WRONLY | os.O_APPEND)

    def next(self) -> int:
        os.write(self._descriptor, b"\0")
        return os.lseek(self._descriptor, 0, os.SEEK_CUR) - 1


class _Segment(mmap.mmap):
    file: MemoryFile
    address: int


def shared_array(shape: int | tuple[int, ...], dtype: "DTypeLike") -> "np.ndarray":
    import numpy as np

    size = max(1, math.prod(shape if isinstance(shape, tuple | list) else (shape,)) * np.dtype(dtype).itemsize)
    file = MemoryFile()
    file.resize(size)
    segment = _Segment(file.descriptor, size)
    array: np.ndarray = np.ndarray(shape, dtype, segment)
    segment.file, segment.address = file, array.ctypes.data
    return array


def pickled(value: object) -> bytes:
    """As cloudpickle does it, except that shared arrays and their views travel by reference."""
    stream = io.BytesIO()
    _Pickler(stream, protocol=5).dump(value)
    return stream.getvalue()


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        np = sys.modules.get("numpy")
        if np and type(value) is np.ndarray and value.size:
            owner = value.base
            while isinstance(owner, np.ndarray):
                owner = owner.base
            if isinstance(owner, _Segment):
                layout = value.shape, value.dtype, value.ctypes.data - owner.address, value.strides
                return _attach, (socket.gethostname(), owner.file.path, *layout)
        return super().reducer_override(value)


def _attach(host: str, path: str, shape: tuple[int, ...], dtype: Any, offset: int, strides: tuple[int, ...]) -> object:
    import numpy as np

    if host != socket.gethostname():
        raise ValueError(f"an array shared on {host} cannot reach {socket.gethostname()}")
    with open(path, "r+b") as file:
        return np.ndarray(shape, dtype, mmap.mmap(file.fileno(), 0), offset, strides)
