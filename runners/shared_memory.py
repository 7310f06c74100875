"""Memory shared by a controller and the workers on its host.

It has no name in /dev/shm: workers open the controller's descriptor through /proc. So the kernel frees it with the last
process that maps it, however that process ends.
"""

import ctypes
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

_MAP_FIXED = 0x10
_COPIED_BYTES = 2**20


class MemoryFile:
    """A file in memory, there for as long as this object is."""

    def __init__(self) -> None:
        self.descriptor = os.memfd_create("autotune")
        self.path = f"/proc/{os.getpid()}/fd/{self.descriptor}"
        weakref.finalize(self, os.close, self.descriptor)

    def resize(self, size: int) -> None:
        """Truncates the file, or extends it with zeros, to `size` bytes."""
        os.ftruncate(self.descriptor, size)


class Counter:
    """A fetch-and-add over the processes that open one MemoryFile: each appends a byte, and reads its offset."""

    def __init__(self, path: str) -> None:
        self._descriptor = os.open(path, os.O_WRONLY | os.O_APPEND)

    def next(self) -> int:
        """Returns 0, 1, 2, …, each to one process only."""
        os.write(self._descriptor, b"\0")
        return os.lseek(self._descriptor, 0, os.SEEK_CUR) - 1


class _Segment(mmap.mmap):
    file: MemoryFile | None  # None once it is no longer shared
    address: int


def shared_array(shape: int | tuple[int, ...], dtype: "DTypeLike") -> "np.ndarray":
    """Returns an array of zeros that `pickled` passes by reference. Raises MemoryError if it cannot be mapped."""
    import numpy as np

    size = max(1, math.prod(shape if isinstance(shape, tuple | list) else (shape,)) * np.dtype(dtype).itemsize)
    file = MemoryFile()
    file.resize(size)
    # Python's mmap of a file keeps a descriptor of its own for life, so the file is laid over an anonymous one.
    segment = _Segment(-1, size)
    segment.file, segment.address = file, np.frombuffer(segment, np.uint8).ctypes.data
    map_file = ctypes.CDLL(None, use_errno=True).mmap
    map_file.restype = ctypes.c_void_p
    protection, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED | _MAP_FIXED
    if map_file(*map(ctypes.c_long, (segment.address, size, protection, flags, file.descriptor, 0))) != segment.address:
        raise MemoryError(f"{size:,} bytes cannot be shared: {os.strerror(ctypes.get_errno())}")
    return np.ndarray(shape, dtype, segment)


def unshared(array: "np.ndarray") -> "np.ndarray":
    """Returns a shared array's values in a form that may be kept, and stops sharing it.

    A process may hold only some thousand descriptors and 65,530 mappings, so a small array is copied.
    """
    assert isinstance(array.base, _Segment)
    array.base.file = None
    return array.copy() if array.nbytes <= _COPIED_BYTES else array


def pickled(value: object) -> bytes:
    """Pickles `value` as cloudpickle does, except that shared arrays and their views travel by reference."""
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
            if isinstance(owner, _Segment) and owner.file:
                layout = value.shape, value.dtype, value.ctypes.data - owner.address, value.strides
                return _attach, (socket.gethostname(), owner.file.path, *layout)
        return super().reducer_override(value)


def _attach(host: str, path: str, shape: tuple[int, ...], dtype: Any, offset: int, strides: tuple[int, ...]) -> object:
    import numpy as np

    if host != socket.gethostname():
        raise ValueError(f"an array shared on {host} cannot reach {socket.gethostname()}")
    with open(path, "r+b") as file:
        return np.ndarray(shape, dtype, mmap.mmap(file.fileno(), 0), offset, strides)
