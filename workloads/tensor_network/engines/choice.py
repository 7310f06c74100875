"""The kernels for a rank's device. Numba and Triton load only when they are chosen."""

import numpy as np

from runners.rank import Rank
from workloads.errors import require_gpu_libraries
from workloads.tensor_network.engines.interface import Kernels
from workloads.tensor_network.settings import Settings


def kernels_on(rank: Rank, elements: int, tensors: int, is_complex: bool, settings: Settings) -> Kernels:
    """With an arena of `elements`, and the exponents of `tensors`."""
    if rank.device.kind != "gpu":
        return kernels_on_cpu(elements, tensors, is_complex, settings)
    require_gpu_libraries()
    from workloads.tensor_network.engines.gpu.engine import GpuKernels

    return GpuKernels(elements, tensors, _dtype(is_complex, settings), settings, rank.torch_device)


def kernels_on_cpu(elements: int, tensors: int, is_complex: bool, settings: Settings) -> Kernels:
    """The CPU's kernels, with an arena of `elements` and the exponents of `tensors`."""
    from workloads.tensor_network.engines.cpu.engine import CpuKernels

    return CpuKernels(elements, tensors, _dtype(is_complex, settings), settings)


def _dtype(is_complex: bool, settings: Settings) -> np.dtype:
    return np.dtype(f"{'c' if is_complex else 'f'}{settings.element_bytes(is_complex)}")
