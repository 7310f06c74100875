"""NVIDIA GPUs and their MIG instances, through NVML."""

import os
from collections.abc import Callable
from typing import Any

import pynvml

from runners.hardware.gpu import Gpu, mask_entries, select


class NvidiaGpu(Gpu):
    def joules(self) -> float | None:
        millijoules = _ask(pynvml.nvmlDeviceGetTotalEnergyConsumption, self.handle)
        return None if millijoules is None else millijoules / 1000

    def processes(self) -> list[int]:
        return [process.pid for process in _ask(pynvml.nvmlDeviceGetComputeRunningProcesses, self.handle) or ()]


def visible_gpus() -> list[Gpu]:
    """Those that CUDA_VISIBLE_DEVICES leaves, in its order. Indices count along the PCI bus."""
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return []
    handles = (_ask(pynvml.nvmlDeviceGetHandleByIndex, index) for index in range(pynvml.nvmlDeviceGetCount()))
    boards = [_describe(handle, handle) for handle in handles if handle is not None]  # a cgroup may deny some
    # A board that is cut into instances runs nothing as a whole.
    parts = [_instances(board) or [board] for board in boards]
    usable = [gpu for part in parts for gpu in part]
    mask = os.environ.get("CUDA_VISIBLE_DEVICES")
    if mask is None:
        return usable
    entries = mask_entries(mask)
    if entries[0].upper().startswith("MIG-"):
        return [usable[i] for i in select(entries, [gpu.uuid for gpu in usable])]
    return [parts[i][0] for i in select(entries, [board.uuid for board in boards])]


def _instances(board: Gpu) -> list[Gpu]:
    mode = _ask(pynvml.nvmlDeviceGetMigMode, board.handle)
    if not mode or mode[0] != pynvml.NVML_DEVICE_MIG_ENABLE:
        return []
    slots = range(pynvml.nvmlDeviceGetMaxMigDeviceCount(board.handle))
    handles = (_ask(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, board.handle, slot) for slot in slots)
    return [_describe(handle, board.handle) for handle in handles if handle is not None]


def _describe(handle: object, board: object) -> Gpu:
    uuid = pynvml.nvmlDeviceGetUUID(handle)
    memory = _ask(pynvml.nvmlDeviceGetMemoryInfo, handle)
    pci = _ask(pynvml.nvmlDeviceGetPciInfo, board)
    return NvidiaGpu(
        model=pynvml.nvmlDeviceGetName(handle),
        uuid=uuid,
        memory_bytes=memory.total if memory else 0,
        driver=pynvml.nvmlSystemGetDriverVersion(),
        bus=f"{pci.domain:04x}:{pci.bus:02x}:{pci.device:02x}.0" if pci else "",
        mask={"CUDA_VISIBLE_DEVICES": uuid},
        handle=handle,
    )


def _ask(query: Callable[..., Any], *arguments: object) -> Any:
    """None where this GPU, or this user's view of it, does not answer."""
    try:
        return query(*arguments)
    except pynvml.NVMLError:
        return None
