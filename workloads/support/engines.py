"""Making a kernel's CPU or GPU engine. Numba and Triton are imported only for the one that is chosen."""

import pkgutil
from typing import Any

from workloads.errors import require_extra, require_gpu_libraries


def load_engine(package: str, kind: str, torch_device: str, *arguments: Any) -> Any:
    """Returns `CpuEngine(*arguments)` or `GpuEngine(*arguments, torch_device)`.

    Args:
        package: A kernel's engines, which holds those classes in cpu/engine.py and gpu/engine.py.
        kind: "cpu" or "gpu".
        torch_device: Where a GPU engine runs. "cpu" is Triton's interpreter.
        *arguments: What both classes take.

    Raises:
        BadInput: torch or Triton is missing, or torch cannot use the GPU.
    """
    if kind == "cpu":
        return pkgutil.resolve_name(f"{package}.cpu.engine:CpuEngine")(*arguments)
    if torch_device == "cpu":
        require_extra("gpu", "torch", "triton")
    else:
        require_gpu_libraries()
    return pkgutil.resolve_name(f"{package}.gpu.engine:GpuEngine")(*arguments, torch_device)
