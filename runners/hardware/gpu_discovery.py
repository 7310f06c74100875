"""GPU discovery: which GPUs this process may use.

It asks the vendors' management libraries, and never loads torch, CUDA or HIP. Those would take seconds and open a
context on a GPU, and the controller must touch none.

1. NVIDIA is asked first, through NVML (`nvidia.py`). If that lists nothing, AMD is asked through AMD SMI (`amd.py`).
   A vendor whose library or driver is missing has no GPUs.
2. Both libraries list every GPU of the node that the job's cgroup allows, and ignore the visibility masks
   (`VISIBILITY_MASKS` below). So the vendor's module applies the masks as its runtime would, by
   `gpu.select_by_mask`. An NVIDIA board in MIG mode counts as its instances, and a partitioned AMD board as its
   partitions. Where NVIDIA models are mixed, another process asks CUDA for their order (`cuda_order.py`).
3. Each `Gpu` carries the mask that shows a process that GPU alone. A worker sets it before it loads a runtime
   (`affinity.py`), so its GPU is always "cuda:0". A library call in the user's own process takes the first GPU,
   which is "cuda:0" there once the variables in its `Gpu.job_mask` are set.

`devices.py` turns the result into `Device`s, or takes the cores where there is no GPU. For other nodes,
`runners/launch/probe.py` runs this same discovery there.
"""

import importlib
import importlib.util
import os
from pathlib import Path

from runners.hardware import Device
from runners.hardware.gpu import Gpu

VISIBILITY_MASKS = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")
VENDOR_MODULES = ("runners.hardware.nvidia", "runners.hardware.amd")
AMD_DRIVER = Path("/dev/kfd")


def visible_gpus() -> list[Gpu]:
    """Returns the GPUs of the first vendor that has any, in the order that the masks give. The list may be empty."""
    for module in VENDOR_MODULES:
        try:
            vendor = importlib.import_module(module)
        except (ImportError, OSError, KeyError):  # no library; amdsmi raises the last two where ROCm is missing
            continue
        if gpus := vendor.visible_gpus():
            return gpus
    return []


def gpu_of(device: Device) -> Gpu:
    """Returns the GPU behind one of this process's devices. A worker sees only its own, whatever `device.index` is."""
    gpus = visible_gpus()
    return gpus[device.index if len(gpus) > 1 else 0]


def amd_smi_is_missing() -> bool:
    """Returns whether this node has AMD's driver, but not the library that lists its GPUs."""
    return AMD_DRIVER.exists() and not importlib.util.find_spec("amdsmi")


def why_no_gpu() -> str:
    """Returns the reason that `visible_gpus` found none, for a message."""
    if amd_smi_is_missing():
        return "this node has AMD's driver, but amdsmi is not installed; run: pip install /opt/rocm/share/amd_smi"
    masks = [f"{name}={os.environ[name]!r}" for name in VISIBILITY_MASKS if name in os.environ]
    return "neither NVML nor AMD SMI lists one" + (f" under {' and '.join(masks)}" if masks else "")
