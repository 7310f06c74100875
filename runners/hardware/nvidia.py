"""NVIDIA GPUs and their MIG instances, through NVML."""

import os
from collections.abc import Callable
from typing import Any

import pynvml

from runners.hardware.gpu import Gpu, select_by_mask


class NvidiaGpu(Gpu):
    """A GPU whose `handle` is NVML's."""

    def joules(self) -> float | None:
        millijoules = _query(pynvml.nvmlDeviceGetTotalEnergyConsumption, self.handle)
        return None if millijoules is None else millijoules / 1000

    def processes(self) -> list[int]:
        return [process.pid for process in _query(pynvml.nvmlDeviceGetComputeRunningProcesses, self.handle) or ()]


def visible_gpus() -> list[Gpu]:
    """Returns the GPUs that CUDA_VISIBLE_DEVICES leaves, in its order. Its indices count along the PCI bus."""
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return []
    handles = (_query(pynvml.nvmlDeviceGetHandleByIndex, index) for index in range(pynvml.nvmlDeviceGetCount()))
    boards = [_describe(handle, handle) for handle in handles if handle is not None]  # a cgroup may deny some
    # A board that is cut into instances runs nothing as a whole.
    usable_by_board = [_mig_instances(board) or [board] for board in boards]
    usable = [gpu for gpus in usable_by_board for gpu in gpus]
    mask = os.environ.get("CUDA_VISIBLE_DEVICES")
    if mask is None:
        return usable
    if mask.lstrip().upper().startswith("MIG-"):
        return [usable[i] for i in select_by_mask(mask, [gpu.uuid for gpu in usable])]
    # A mask that names a board in MIG mode gives its first instance.
    return [usable_by_board[i][0] for i in select_by_mask(mask, [board.uuid for board in boards])]


def _mig_instances(board: Gpu) -> list[Gpu]:
    mode = _query(pynvml.nvmlDeviceGetMigMode, board.handle)
    if not mode or mode[0] != pynvml.NVML_DEVICE_MIG_ENABLE:
        return []
    slots = range(pynvml.nvmlDeviceGetMaxMigDeviceCount(board.handle))
    handles = (_query(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, board.handle, slot) for slot in slots)
    return [_describe(handle, board.handle) for handle in handles if handle is not None]


def _describe(handle: object, board: object) -> Gpu:
    uuid = pynvml.nvmlDeviceGetUUID(handle)
    memory = _query(pynvml.nvmlDeviceGetMemoryInfo, handle)
    pci = _query(pynvml.nvmlDeviceGetPciInfo, board)
    return NvidiaGpu(
        model=pynvml.nvmlDeviceGetName(handle),
        uuid=uuid,
        memory_bytes=memory.total if memory else 0,
        driver=pynvml.nvmlSystemGetDriverVersion(),
        bus=f"{pci.domain:04x}:{pci.bus:02x}:{pci.device:02x}.0" if pci else "",
        mask={"CUDA_VISIBLE_DEVICES": uuid},
        handle=handle,
    )


def _query(query: Callable[..., Any], *arguments: object) -> Any:
    """Calls NVML. Returns None where this GPU, or this user's view of it, does not answer."""
    try:
        return query(*arguments)
    except pynvml.NVMLError:
        return None
