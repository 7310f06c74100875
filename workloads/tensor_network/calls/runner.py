"""A request with its plan and its memory, in the caller's process or on workers."""

import contextlib
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from runners.errors import WorkerFailure
from runners.hardware import Device
from runners.rank import SingleRank
from workloads.errors import require_gpu_libraries
from workloads.support.blas_threads import one_blas_thread
from workloads.support.library_calls import as_current_device
from workloads.tensor_network.calls import workers as remote
from workloads.tensor_network.calls.request import Planned, Request
from workloads.tensor_network.calls.resident import ResidentPlan
from workloads.tensor_network.calls.workers import Workers
from workloads.tensor_network.execution.packing import pack
from workloads.tensor_network.first_use import check_gpu
from workloads.tensor_network.scaling import Extended, Scaled
from workloads.tensor_network.torch_tensors import on_host

_UNTHREADED_FLOPS = 2**18  # BLAS gives no smaller product to its threads


class Runner(ABC):
    """Contracts arrays for one request. One thread uses it at a time.

    Attributes:
        planned: The last plan that was made. It outlives the memory.
    """

    def __init__(self, request: Request) -> None:
        self.request = request
        self.planned: Planned | None = None

    @property
    @abstractmethod
    def is_allocated(self) -> bool:
        """Whether the plan has its memory, so that a call can run."""

    @abstractmethod
    def plan(self) -> Planned:
        """Plans for the memory that is free now, or keeps the last plan if it fits. Raises BadInput if none does."""

    @abstractmethod
    def allocate(self, planned: Planned) -> None:
        """Gives what `plan` returned its memory, and compiles its steps."""

    @abstractmethod
    def __call__(self, arrays: Sequence[Any], exponent: int) -> Scaled | Extended:
        """Returns the value of `arrays` × 2^`exponent`. The plan must be allocated."""

    @abstractmethod
    def release(self) -> None:
        """Frees the memory, and keeps the plan."""


class _RankBeside(SingleRank):
    """A rank on the GPU that holds the caller's tensors, which need not be the first."""

    def __init__(self, device: Device, torch_device: str) -> None:
        super().__init__(device)
        self._torch_device = torch_device

    @property
    def torch_device(self) -> str:
        return self._torch_device


class LocalRunner(Runner):
    """Runs in the caller's own process."""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._rank = self._first_rank = request.options.resources.rank()
        self._is_gpu = self._rank.device.kind == "gpu"
        if self._is_gpu and request.gpu:
            self._rank = _RankBeside(self._rank.device, request.gpu)
        self._resident: ResidentPlan | None = None

    @property
    def is_allocated(self) -> bool:
        return self._resident is not None

    def plan(self) -> Planned:
        with self._on_device():
            self.planned = self.request.planned(self._rank, self.planned)
        return self.planned

    def allocate(self, planned: Planned) -> None:
        with self._on_device():
            with as_current_device(self._first_rank):
                check_gpu(self._first_rank, planned.plan.is_complex, planned.plan.settings.precision)
            self._is_tiny = not self._is_gpu and planned.plan.flops < _UNTHREADED_FLOPS
            self._resident = ResidentPlan(self._rank, planned)

    def __call__(self, arrays: Sequence[Any], exponent: int) -> Scaled | Extended:
        assert self._resident is not None
        if self.request.gpu and not self._is_gpu:
            arrays = [on_host(array) for array in arrays]
        if self._is_tiny:
            return self._resident(arrays, exponent)
        with self._on_device():
            return self._resident(arrays, exponent, on_device=self._is_gpu and self.request.gpu is not None)

    def release(self) -> None:
        self._resident = None

    def _on_device(self) -> contextlib.AbstractContextManager[Any]:
        return self._on_gpu() if self._is_gpu else one_blas_thread

    @contextlib.contextmanager
    def _on_gpu(self) -> Iterator[None]:
        require_gpu_libraries()
        import torch

        # An arena that was made in inference mode could not be written outside it.
        with as_current_device(self._rank), torch.inference_mode(False):
            yield


class TeamRunner(Runner):
    """Runs on workers. After the death of one, the next call starts new ones and gives them the same plan."""

    _numbers = itertools.count()

    def __init__(self, request: Request, workers: Workers) -> None:
        super().__init__(request)
        self.workers, self._number = workers, next(self._numbers)
        self._generation: object = None  # of the workers that hold the plan
        self._packed: np.ndarray | None = None

    @property
    def is_allocated(self) -> bool:
        return self._generation is not None and self._generation == self.workers.generation

    def plan(self) -> Planned:
        self.planned = self.workers.run(remote.plan_on, self.request, self.planned)
        assert self.planned is not None
        return self.planned

    def allocate(self, planned: Planned) -> None:
        shapes, dtype = self.request.structure.shapes, np.dtype(complex if self.request.is_complex else float)
        with self.workers.lock:
            self.workers.run(remote.allocate_on, self._number, planned, shapes)
            self._packed = self.workers.packing_buffer(sum(map(math.prod, shapes)), dtype)
            self._generation = self.workers.generation

    def __call__(self, arrays: Sequence[Any], exponent: int) -> Scaled | Extended:
        with self.workers.lock:
            if not self.is_allocated:  # another thread's call has lost the workers meanwhile
                self.allocate(self.plan())
            assert self._packed is not None
            pack(arrays, self._packed)
            value = self.workers.run(remote.contract_on, self._number, self._packed, exponent)
        assert value is not None
        return value

    def release(self) -> None:
        with self.workers.lock, contextlib.suppress(WorkerFailure):  # dead workers hold nothing
            was_allocated, self._generation, self._packed = self.is_allocated, None, None
            if was_allocated:
                self.workers.run(remote.release_on, self._number)


def new_runner(request: Request, workers: Workers | None) -> Runner:
    """Returns the runner of a request: on the `workers`, or with none in this process."""
    return TeamRunner(request, workers) if workers else LocalRunner(request)
