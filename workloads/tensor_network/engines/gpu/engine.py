"""An arena on a GPU, and the launches that make its products. Nothing waits for the device but reading."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from triton import cdiv, next_power_of_2
from triton.runtime.errors import OutOfResources

from workloads.errors import Infeasible
from workloads.tensor_network.engines.gpu.gemm import around_split_k, gemm, loop
from workloads.tensor_network.engines.gpu.tiling import axis_groups, halves
from workloads.tensor_network.engines.interface import LOWEST_SHIFT, UNBOUNDED, Axes, Call, extent, offsets
from workloads.tensor_network.settings import Settings

BLOCK = 1024  # real numbers, for a program of a kernel that is no GEMM
SMALLEST_TILE = 16  # that `tl.dot` takes
BUSY_PROGRAMS = 1024  # a GEMM with far fewer tiles shares out its sum too (split-K)
PART_DEPTH = 512  # real numbers in a program's part of a sum, at least
MOST_PROGRAMS = 2**22  # in one launch: AMD counts its threads in 32 bits
LONGEST_32_BIT_GROUP = 2**29  # elements


@dataclass(frozen=True, eq=False)
class Launch:
    """One kernel with its grid size and arguments."""

    kernel: Any
    programs: int
    arguments: dict[str, Any]
    warps: int


class GpuEngine:
    """The `Engine` of one GPU. With `torch_device` "cpu", it serves Triton's interpreter."""

    def __init__(self, elements: int, tensors: int, dtype: np.dtype, settings: Settings, torch_device: str) -> None:
        self._device, self._dtype, self._settings = torch.device(torch_device), dtype, settings
        self._width = 2 if dtype.kind == "c" else 1
        self._dot = settings.gpu_dot if settings.precision == "single" else "ieee"
        if self._dot != "ieee" and torch.version.hip:
            raise Infeasible(f'gpu_dot = "{self._dot}" needs an NVIDIA GPU; use "ieee"')
        try:
            self._arena = torch.empty(elements, dtype=getattr(torch, dtype.name), device=self._device)
        except torch.OutOfMemoryError as error:
            raise MemoryError(f"{elements * dtype.itemsize:,} bytes are not free; set device_memory lower") from error
        self._exponents = torch.zeros(tensors, dtype=torch.int32, device=self._device)
        self._bounds = torch.zeros((tensors, 3), dtype=torch.int32, device=self._device)
        self._tables: dict[Axes, tuple[torch.Tensor, int]] = {}
        self.shifts = np.zeros(tensors, np.int64)

    def write(self, offset: int, values: np.ndarray) -> None:
        self.view(offset, len(values)).copy_(torch.from_numpy(values.astype(self._dtype)))

    def read(self, offset: int, count: int, tensor: int) -> tuple[np.ndarray, int]:
        return self.view(offset, count).cpu().numpy(), int(self._exponents[tensor])

    def view(self, offset: int, count: int) -> torch.Tensor:
        return self._arena[offset : offset + count]

    def view_bounds(self) -> torch.Tensor:
        return self._bounds.view(-1)

    def read_bounds(self) -> np.ndarray:
        return self._bounds.cpu().numpy()

    def reset_bounds(self, tensors: Sequence[int]) -> Callable[[], Any]:
        places = torch.tensor(tensors, dtype=torch.int64, device=self._device)
        return lambda: self._bounds.index_fill_(0, places, -UNBOUNDED)

    def compile(self, calls: Sequence[Call]) -> Callable[[], None]:
        launches = [(call.tensors, launch) for call in calls for launch in self.launches(call)]

        def run() -> None:
            for (a, b, _), launch in launches:
                arguments = launch.arguments
                if "a_shift" in arguments:
                    arguments["a_shift"], arguments["b_shift"] = int(self.shifts[a]), int(self.shifts[b])
                for first in range(0, launch.programs, MOST_PROGRAMS):
                    arguments["first"], grid = first, (min(launch.programs - first, MOST_PROGRAMS),)
                    try:
                        launch.kernel[grid](**arguments, num_warps=launch.warps)
                    except OutOfResources as error:
                        raise Infeasible(f"the tiles are too large for this GPU: {error}") from None

        return run

    def launches(self, call: Call) -> Iterator[Launch]:
        """Yields the launches of one call: a loop, a GEMM, or a split-K GEMM between two passes over C."""
        width, settings, groups = self._width, self._settings, axis_groups(call.product)
        real_bytes, counts = self._dtype.itemsize // width, {name: extent(axes) for name, axes in groups.items()}
        common = {
            "arena": torch.view_as_real(self._arena) if width == 2 else self._arena,
            "exponents": self._exponents,
            "bounds": self._bounds,
            "rows": torch.tensor(call.rows, dtype=torch.int64, device=self._device),
            **dict(zip(("a_tensor", "b_tensor", "c_tensor"), call.tensors, strict=True)),
            "first": 0,
            "WIDTH": width,
            "DOUBLE": real_bytes == 8,
            "LOWEST_SHIFT": LOWEST_SHIFT[real_bytes],
        }
        gathering = common | {"a_shift": 0, "b_shift": 0, "WIDE": max(counts.values()) > LONGEST_32_BIT_GROUP}
        for name, axes in groups.items():
            table, inner = self._table(axes)
            gathering |= {f"{name}_table": table, f"{name}_inner": inner, f"{name}_count": counts[name]}
        if "m" not in groups:
            yield Launch(loop, len(call.rows) * cdiv(counts["batch"] * width, BLOCK), gathering | {"BLOCK": BLOCK}, 4)
            return
        reals = counts["m"], counts["n"] * width, counts["k"] * width
        limits = settings.gpu_tile_m, settings.gpu_tile_n, settings.gpu_tile_k
        m, n, k = (min(max(next_power_of_2(size), SMALLEST_TILE), top) for size, top in zip(reals, limits, strict=True))
        tiles = len(call.rows) * counts["batch"] * cdiv(reals[0], m) * cdiv(reals[1], n)
        depth = k * cdiv(reals[2], k * max(min(BUSY_PROGRAMS // tiles, reals[2] // PART_DEPTH), 1))
        parts = cdiv(reals[2], depth)
        shape = {"TILE_M": m, "TILE_N": n, "TILE_K": k, "DOT": self._dot, "SPLIT_K": parts > 1}
        product = Launch(
            gemm, tiles * parts, gathering | shape | {"parts": parts, "part_depth": depth}, settings.gpu_warps
        )
        if parts == 1:
            yield product
            return
        count = counts["batch"] * counts["m"] * counts["n"]
        programs, clearing = len(call.rows) * cdiv(count * width, BLOCK), common | {"count": count, "BLOCK": BLOCK}
        yield Launch(around_split_k, programs, clearing | {"CLEAR": True}, 4)
        yield product
        yield Launch(around_split_k, programs, clearing | {"CLEAR": False}, 4)

    def _table(self, axes: Axes) -> tuple[torch.Tensor, int]:
        """Returns the table of offsets of `axes` on the device, and the length of its inner half."""
        if axes not in self._tables:
            outer, inner = halves(axes)
            pairs = np.concatenate([offsets(inner)[:2].T, offsets(outer)[:2].T])
            self._tables[axes] = torch.tensor(pairs.reshape(-1), device=self._device), extent(inner)
        return self._tables[axes]

    def now(self) -> Any:
        if self._device.type == "cpu":
            return time.perf_counter()
        (event := torch.cuda.Event(enable_timing=True)).record()
        return event

    def seconds(self, start: Any, end: Any) -> float:
        if self._device.type == "cpu":
            return end - start
        end.synchronize()
        return start.elapsed_time(end) / 1000
