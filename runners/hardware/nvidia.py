"""NVIDIA GPUs and their MIG instances, through NVML."""

import os
from collections.abc import Callable
from typing import Any

import pynvml

from runners.hardware.cuda_order import cuda_uuids
from runners.hardware.gpu import Gpu, mask_entries, select_by_mask


class NvidiaGpu(Gpu):
    """A GPU whose `handle` is NVML's, and whose `key` is its UUID."""

    def joules(self) -> float | None:
        millijoules = _query(pynvml.nvmlDeviceGetTotalEnergyConsumption, self.handle)
        return None if millijoules is None else millijoules / 1000

    def processes(self) -> list[int]:
        return [process.pid for process in _query(pynvml.nvmlDeviceGetComputeRunningProcesses, self.handle) or ()]


def visible_gpus() -> list[Gpu]:
    """Returns the GPUs that CUDA_VISIBLE_DEVICES leaves, in its order. The first is CUDA's device 0."""
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return []
    handles = (_query(pynvml.nvmlDeviceGetHandleByIndex, index) for index in range(pynvml.nvmlDeviceGetCount()))
    boards = [_describe(handle, handle) for handle in handles if handle is not None]  # a cgroup may deny some
    # A board that is cut into instances runs nothing as a whole.
    usable_on = {board.key: _mig_instances(board) or [board] for board in boards}
    mask = os.environ.get("CUDA_VISIBLE_DEVICES")
    models = {gpu.model for gpus in usable_on.values() for gpu in gpus}
    order_matters = mask is None or any(entry.isdecimal() for entry in mask_entries(mask))
    # Among boards of one model, CUDA's order is that of the bus too.
    if len(models) > 1 and order_matters and os.environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        boards.sort(key=lambda board: min(map(_cuda_ordinal, usable_on[board.key])))
    usable = [gpu for board in boards for gpu in usable_on[board.key]]
    if mask is None:
        return usable
    if mask.lstrip().upper().startswith("MIG-"):
        return [usable[i] for i in select_by_mask(mask, [gpu.key for gpu in usable])]
    # A mask that names a board in MIG mode gives its first instance.
    return [usable_on[boards[i].key][0] for i in select_by_mask(mask, [board.key for board in boards])]


def _cuda_ordinal(gpu: Gpu) -> int:
    """Returns its number in CUDA's order. A GPU that CUDA does not list comes last."""
    listed, uuid = cuda_uuids(), gpu.key.partition("-")[2]
    return listed.index(uuid) if uuid in listed else len(listed)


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
        key=uuid,
        memory_bytes=memory.total if memory else 0,
        driver=pynvml.nvmlSystemGetDriverVersion(),
        bus=f"{pci.domain:04x}:{pci.bus:02x}:{pci.device:02x}.0" if pci else "",
        mask={"CUDA_VISIBLE_DEVICES": uuid},
        job_mask={},
        handle=handle,
    )


def _query(query: Callable[..., Any], *arguments: object) -> Any:
    """Calls NVML. Returns None where this GPU, or this user's view of it, does not answer."""
    try:
        return query(*arguments)
    except pynvml.NVMLError:
        return None
