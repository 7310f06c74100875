"""The kernels for a rank's device. Numba and Triton load only when they are chosen."""

import numpy as np

from runners.rank import Rank
from workloads.errors import require_gpu_libraries
from workloads.tensor_network.kernels.product import Kernels
from workloads.tensor_network.settings import Settings


def kernels_on(rank: Rank, elements: int, tensors: int, is_complex: bool, settings: Settings) -> Kernels:
    """With an arena of `elements`, and the exponents of `tensors`."""
    dtype = np.dtype(f"{'c' if is_complex else 'f'}{settings.element_bytes(is_complex)}")
    if rank.device.kind == "gpu":
        require_gpu_libraries()
        from workloads.tensor_network.kernels.gpu import GpuKernels

        return GpuKernels(elements, tensors, dtype, settings, rank.torch_device)
    from workloads.tensor_network.kernels.cpu import CpuKernels

    return CpuKernels(elements, tensors, dtype, settings)
