"""An arena in host memory, and products on one core."""

import contextlib
import functools
import mmap
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numba.extending import get_cython_function_address

from workloads.tensor_network.engines.cpu.gemm import run_steps
from workloads.tensor_network.engines.cpu.loading import Loader
from workloads.tensor_network.engines.cpu.tiling import tile
from workloads.tensor_network.engines.interface import LOWEST_SHIFT, UNBOUNDED, ProductCall
from workloads.tensor_network.settings import Settings

if TYPE_CHECKING:
    from torch import Tensor


class CpuEngine:
    """The `Engine` of one core. Compiled calls run as one call into Numba, which calls SciPy's BLAS."""

    def __init__(self, elements: int, tensors: int, dtype: np.dtype, settings: Settings) -> None:
        self._arena = _mapped(elements, dtype)
        self._arena[:: mmap.PAGESIZE // dtype.itemsize] = 0  # so that no run pays for the first touch of a page
        self._reals = self._arena.view(self._arena.real.dtype)
        self._width = dtype.itemsize // self._reals.itemsize
        self._tile_bytes = settings.cpu_tile_bytes
        self._gemm = get_cython_function_address(
            "scipy.linalg.cython_blas", "sgemm" if self._reals.itemsize == 4 else "dgemm"
        )
        self._scratch, self._tables = _mapped(1, self._reals.dtype), np.empty((8, 1), np.int64)
        self._factors = np.ones(3, self._reals.dtype)
        self._exponents, self._bounds = np.zeros(tensors, np.int32), np.zeros((tensors, 3), np.int32)
        self.shifts = np.zeros(tensors, np.int64)

    def write(self, offset: int, values: np.ndarray) -> None:
        self._arena[offset : offset + len(values)] = values

    def compile_load(self, offset: int, sizes: Sequence[int]) -> Callable[[Sequence[Any]], np.ndarray]:
        return Loader(self._reals[offset * self._width :], self._width, sizes)

    def read(self, offset: int, count: int, tensor: int) -> tuple[np.ndarray, int]:
        return self._arena[offset : offset + count], int(self._exponents[tensor])

    def view(self, offset: int, count: int) -> "Tensor":
        import torch

        return torch.from_numpy(self._arena[offset : offset + count])

    def view_bounds(self) -> "Tensor":
        import torch

        return torch.from_numpy(self._bounds).view(-1)

    def read_bounds(self) -> np.ndarray:
        return self._bounds

    def reset_bounds(self, tensors: Sequence[int]) -> Callable[[], None]:
        return functools.partial(self._bounds.__setitem__, np.array(tensors, np.int64), -UNBOUNDED)

    def compile(self, calls: Sequence[ProductCall]) -> Callable[[], None]:
        width, real = self._width, self._reals.dtype
        steps: list[list[int]] = []
        axes: list[np.ndarray] = []
        first_row = first_axis = 0
        for call in calls:
            tiling = tile(call.product, real.itemsize, width, self._tile_bytes)
            group_starts = [first_axis + start for start in tiling.group_starts]
            steps.append([*call.tensors, first_row, first_row + len(call.rows), *tiling.sizes, *group_starts])
            axes.append(tiling.axes)
            first_row, first_axis = first_row + len(call.rows), group_starts[-1]
            if tiling.scratch_reals > len(self._scratch):
                self._scratch = _mapped(tiling.scratch_reals, real)
            if tiling.table_length > self._tables.shape[1]:
                self._tables = np.empty((8, tiling.table_length), np.int64)
        program: Any = np.array(steps, np.int64), np.concatenate(axes), np.concatenate([call.rows for call in calls])
        state: Any = self.shifts, self._exponents, self._bounds, self._reals
        constants: Any = self._factors, self._gemm, width, LOWEST_SHIFT[real.itemsize]
        return lambda: run_steps(*program, *state, self._scratch, self._tables, *constants)  # type: ignore[call-arg]

    def now(self) -> float:
        return time.perf_counter()

    def seconds(self, start: float, end: float) -> float:
        return end - start


def _mapped(count: int, dtype: np.dtype) -> np.ndarray:
    """Returns an array on pages of its own, which go back to the system with it.

    NumPy would ask for huge pages on a stretch of the heap, where later small allocations then cost 2 MiB each.
    """
    try:
        pages = mmap.mmap(-1, count * dtype.itemsize, flags=mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError(f"{count * dtype.itemsize:,} bytes are not free; set device_memory lower") from error
    with contextlib.suppress(OSError):  # a kernel may have no huge pages
        pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, dtype)
