"""An arena on a GPU, and the launches that make its products. Only reading and a new slice wait for the device."""

import itertools
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from workloads.errors import Infeasible
from workloads.support.gpu_graphs import Replayed
from workloads.tensor_network.engines.gpu.launches import Launch, Launches
from workloads.tensor_network.engines.gpu.loading import Loader
from workloads.tensor_network.engines.interface import UNBOUNDED, ProductCall
from workloads.tensor_network.settings import Settings

SHORTEST_GRAPH = 4  # launches


class GpuEngine:
    """The `Engine` of one GPU. With `torch_device` "cpu", it serves Triton's interpreter."""

    def __init__(self, elements: int, tensors: int, dtype: np.dtype, settings: Settings, torch_device: str) -> None:
        self._device, self._dtype, self._graphs = torch.device(torch_device), dtype, settings.gpu_graphs
        if settings.precision == "single" and settings.gpu_dot != "ieee" and torch.version.hip:
            raise Infeasible(f'gpu_dot = "{settings.gpu_dot}" needs an NVIDIA GPU; use "ieee"')
        try:
            self._arena = torch.empty(elements, dtype=getattr(torch, dtype.name), device=self._device)
        except torch.OutOfMemoryError as error:
            raise MemoryError(f"{elements * dtype.itemsize:,} bytes are not free; set device_memory lower") from error
        self._exponents = torch.zeros(tensors, dtype=torch.int32, device=self._device)
        self._bounds = torch.zeros((tensors, 3), dtype=torch.int32, device=self._device)
        # Kernels read the shifts from the device, so that a launch has the same arguments in every slice.
        self.shifts, self._sent_shifts = np.zeros((2, tensors), np.int64)
        self._device_shifts = torch.zeros(tensors, dtype=torch.int64, device=self._device)
        self.launches = Launches(self._arena, self._exponents, self._bounds, self._device_shifts, settings)

    def write(self, offset: int, values: np.ndarray) -> None:
        self.view(offset, len(values)).copy_(torch.from_numpy(values.astype(self._dtype)))

    def compile_load(self, offset: int, sizes: Sequence[int]) -> Callable[[Sequence[Any]], np.ndarray]:
        return Loader(self.view(offset, sum(sizes)), sizes)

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

    def compile(self, calls: Sequence[ProductCall]) -> Callable[[], None]:
        launches = (launch for call in calls for launch in self.launches.of(call))
        works: list[Callable[[], None]] = []
        # The vendor's GEMMs stay between the graphs, which may not hold them.
        for is_ours, group in itertools.groupby(launches, lambda launch: isinstance(launch, Launch)):
            neighbours = list(group)
            work = partial(_call_all, neighbours)
            is_graph = self._graphs and is_ours and len(neighbours) >= SHORTEST_GRAPH
            works.append(Replayed(work, self._device) if is_graph else work)

        def run() -> None:
            if not np.array_equal(self.shifts, self._sent_shifts):
                self._sent_shifts[:] = self.shifts
                self._device_shifts.copy_(torch.from_numpy(self.shifts))
            _call_all(works)

        return run

    def now(self) -> Any:
        if self._device.type == "cpu":
            return time.perf_counter()
        event = torch.cuda.Event(enable_timing=True)
        event.record()
        return event

    def seconds(self, start: Any, end: Any) -> float:
        if self._device.type == "cpu":
            return end - start
        end.synchronize()
        return start.elapsed_time(end) / 1000


def _call_all(works: Sequence[Callable[[], None]]) -> None:
    for work in works:
        work()
