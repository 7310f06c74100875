"""The devices that this process was given, found without torch and without touching a GPU."""

import importlib
import importlib.util
import logging
import os
import platform
import socket
from collections.abc import Sequence
from pathlib import Path

from runners.errors import LaunchError
from runners.hardware import Device, Hardware, cgroups
from runners.hardware.gpu import Gpu

LIBRARIES = ("qhpc-autotune", "numpy", "numba", "torch", "triton", "stim", "cotengra", "pyscf", "mpi4py", "optuna")
MASKS = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")
AMD_DRIVER = Path("/dev/kfd")
CPU_INFO = Path("/proc/cpuinfo")

log = logging.getLogger("runners")


def device_model(device: str = "auto") -> str:
    """The name under which results on this machine are stored and looked up."""
    return local_devices(device)[0].model


def local_hardware(device: str = "auto") -> Hardware:
    return Hardware(of_one_model(local_devices(device)), cpu_model(), core_count(), memory_bytes(), library_versions())


def local_devices(device: str = "auto") -> list[Device]:
    """Every GPU, whatever its model, or else every core."""
    if device not in ("auto", "cpu", "gpu"):
        raise LaunchError(f"unknown device {device!r}; use auto, cpu or gpu")
    host = socket.gethostname()
    if gpus := [] if device == "cpu" else visible_gpus():
        # A GPU that shares the host's memory reports none of its own.
        return [
            Device("gpu", gpu.model, gpu.memory_bytes or memory_bytes(), index, host, gpu.driver)
            for index, gpu in enumerate(gpus)
        ]
    if device == "gpu":
        raise LaunchError(f"a GPU was asked for, but {host} offers none: {_why_no_gpu()}")
    if device == "auto" and _amd_smi_is_missing():
        log.warning("Using the CPU: %s", _why_no_gpu())
    cores, model, memory = core_count(), cpu_model(), memory_bytes()
    return [Device("cpu", model, memory // cores, index, host) for index in range(cores)]


def of_one_model(devices: Sequence[Device]) -> tuple[Device, ...]:
    """Those like the first, since timings of different models cannot be pooled."""
    model = devices[0].model
    if others := sorted({device.model for device in devices} - {model}):
        log.warning(
            "Using only the %s devices, and leaving out %s. Tune each model in an allocation of its own, "
            "or choose it with CUDA_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES.",
            model,
            ", ".join(others),
        )
    return tuple(device for device in devices if device.model == model)


def visible_gpus() -> list[Gpu]:
    for library, vendor in (("pynvml", "nvidia"), ("amdsmi", "amd")):
        if importlib.util.find_spec(library) and (found := _gpus_of(vendor)):
            return found
    return []


def gpu_of(device: Device) -> Gpu:
    """The GPU behind one of this process's devices. A worker sees only its own, whatever its index in the job."""
    gpus = visible_gpus()
    return gpus[device.index if len(gpus) > 1 else 0]


def binding() -> tuple[str, ...]:
    """What a launcher has bound this process to, as a key that puts the ranks of a host in one order every time."""
    return (*(os.environ.get(mask, "") for mask in MASKS), f"{min(os.sched_getaffinity(0)):06}")


def core_count() -> int:
    return max(1, int(min(len(os.sched_getaffinity(0)), cgroups.core_limit())))


def memory_bytes() -> int:
    return int(min(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), cgroups.memory_limit_bytes()))


def cpu_model() -> str:
    with CPU_INFO.open() as lines:
        fields = {}
        for line in lines:
            key, colon, value = line.partition(":")
            if not colon:  # the end of the first core; reading them all is slow on a large node
                break
            fields[key.strip()] = " ".join(value.split())
    # Arm kernels give no name, only the numbers of the designer and the part.
    parts = (platform.machine(), fields.get("CPU implementer"), fields.get("CPU part"))
    return fields.get("model name") or " ".join(filter(None, parts))


def library_versions() -> dict[str, str]:
    from importlib import metadata

    found = {name: next(iter(metadata.distributions(name=name)), None) for name in LIBRARIES}
    return {"python": platform.python_version()} | {name: d.version for name, d in found.items() if d}


def _gpus_of(vendor: str) -> list[Gpu]:
    try:
        module = importlib.import_module(f"runners.hardware.{vendor}")
    except (ImportError, OSError, KeyError):  # how amdsmi's releases say that ROCm is not there
        return []
    return module.visible_gpus()


def _amd_smi_is_missing() -> bool:
    return AMD_DRIVER.exists() and not importlib.util.find_spec("amdsmi")


def _why_no_gpu() -> str:
    if _amd_smi_is_missing():
        return "this node has AMD's driver, but amdsmi is not installed; run: pip install /opt/rocm/share/amd_smi"
    masks = [f"{name}={os.environ[name]!r}" for name in MASKS if name in os.environ]
    return "neither NVML nor AMD SMI lists one" + (f" under {' and '.join(masks)}" if masks else "")
