"""The devices that this process was given: its GPUs (see `gpu_discovery.py`), or else its cores."""

import logging
import os
import platform
import socket
from collections.abc import Sequence
from pathlib import Path

from runners.errors import LaunchError
from runners.hardware import Device, Hardware, cgroups
from runners.hardware.gpu_discovery import VISIBILITY_MASKS, amd_smi_is_missing, visible_gpus, why_no_gpu

LIBRARIES = ("qhpc-autotune", "numpy", "numba", "torch", "triton", "stim", "cotengra", "pyscf", "mpi4py", "optuna")
CPU_INFO = Path("/proc/cpuinfo")

log = logging.getLogger("runners")


def device_model(device: str = "auto") -> str:
    """Returns the name under which results on this machine are stored. See `local_devices` for `device` and errors."""
    return local_devices(device)[0].model


def local_hardware(device: str = "auto") -> Hardware:
    """Returns this host with its devices of the first model. See `local_devices` for `device` and errors."""
    return Hardware(of_one_model(local_devices(device)), cpu_model(), core_count(), memory_bytes(), library_versions())


def local_devices(device: str = "auto") -> list[Device]:
    """Finds the devices of this host that the job may use.

    Args:
        device: "gpu", "cpu", or "auto" for the GPUs if there are any.

    Returns:
        Every visible GPU, whatever its model, or else one device for each core. The list is never empty.

    Raises:
        LaunchError: `device` is none of those, or it is "gpu" and there is none.
    """
    if device not in ("auto", "cpu", "gpu"):
        raise LaunchError(f"unknown device {device!r}; use auto, cpu or gpu")
    host = socket.gethostname()
    gpus = [] if device == "cpu" else visible_gpus()
    if gpus:
        # A GPU that shares the host's memory reports none of its own.
        return [
            Device("gpu", gpu.model, gpu.memory_bytes or memory_bytes(), index, host, gpu.driver)
            for index, gpu in enumerate(gpus)
        ]
    if device == "gpu":
        raise LaunchError(f"a GPU was asked for, but {host} offers none: {why_no_gpu()}")
    if device == "auto" and amd_smi_is_missing():
        log.warning("Using the CPU: %s", why_no_gpu())
    cores, model, memory = core_count(), cpu_model(), memory_bytes()
    return [Device("cpu", model, memory // cores, index, host) for index in range(cores)]


def of_one_model(devices: Sequence[Device]) -> tuple[Device, ...]:
    """Keeps the devices of the first one's model, and warns of others: timings of two models cannot be pooled."""
    model = devices[0].model
    if others := sorted({device.model for device in devices} - {model}):
        log.warning(
            "Using only the %s devices, and leaving out %s. Tune each model in an allocation of its own, "
            "or choose it with CUDA_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES.",
            model,
            ", ".join(others),
        )
    return tuple(device for device in devices if device.model == model)


def binding() -> tuple[str, ...]:
    """Returns the GPUs and cores that a launcher has bound this process to, as a key that sorts a host's ranks."""
    return (*(os.environ.get(mask, "") for mask in VISIBILITY_MASKS), f"{min(os.sched_getaffinity(0)):06}")


def core_count() -> int:
    """Returns how many cores the CPU affinity mask and the cgroup's quota leave, and at least 1."""
    return max(1, int(min(len(os.sched_getaffinity(0)), cgroups.core_limit())))


def memory_bytes() -> int:
    """Returns the host's main memory, or the cgroup's limit if that is lower."""
    return int(min(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), cgroups.memory_limit_bytes()))


def cpu_model() -> str:
    """Returns the model name of the first core."""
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
    """Returns the versions of Python and of those `LIBRARIES` that are installed, without importing any."""
    from importlib import metadata

    found = {name: next(iter(metadata.distributions(name=name)), None) for name in LIBRARIES}
    return {"python": platform.python_version()} | {name: each.version for name, each in found.items() if each}
