"""The engine for a rank's device. Numba and Triton load only when they are chosen."""

import numpy as np

from runners.rank import Rank
from workloads.errors import require_gpu_libraries
from workloads.tensor_network.engines.interface import Engine
from workloads.tensor_network.settings import Settings


def make_engine(rank: Rank, elements: int, tensors: int, is_complex: bool, settings: Settings) -> Engine:
    """Returns the engine of the rank's device, with an arena of `elements` for a number of `tensors`.

    Raises BadInput if a GPU's libraries are missing, and MemoryError if the arena does not fit.
    """
    if rank.device.kind != "gpu":
        return make_cpu_engine(elements, tensors, is_complex, settings)
    require_gpu_libraries()
    from workloads.tensor_network.engines.gpu.engine import GpuEngine

    return GpuEngine(elements, tensors, _dtype(is_complex, settings), settings, rank.torch_device)


def make_cpu_engine(elements: int, tensors: int, is_complex: bool, settings: Settings) -> Engine:
    """Returns the CPU engine, with an arena of `elements` for a number of `tensors`."""
    from workloads.tensor_network.engines.cpu.engine import CpuEngine

    return CpuEngine(elements, tensors, _dtype(is_complex, settings), settings)


def _dtype(is_complex: bool, settings: Settings) -> np.dtype:
    return np.dtype(f"{'c' if is_complex else 'f'}{settings.element_bytes(is_complex)}")
