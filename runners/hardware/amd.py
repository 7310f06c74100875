"""AMD GPUs, through the `amdsmi` package that comes with ROCm 6.4 or later."""

import os
from collections.abc import Callable
from typing import Any

import amdsmi

from runners.hardware.gpu import Gpu, mask_entries, select_by_mask


class AmdGpu(Gpu):
    """A GPU whose `handle` is AMD SMI's."""

    def joules(self) -> float | None:
        count = _query(amdsmi.amdsmi_get_energy_count, self.handle)
        return count["energy_accumulator"] * count["counter_resolution"] / 1e6 if count else None

    def processes(self) -> list[int]:
        # A process that merely started the runtime is listed on every GPU, with no memory.
        listed = _query(amdsmi.amdsmi_get_gpu_process_list, self.handle) or ()
        return [process["pid"] for process in listed if process["memory_usage"]["vram_mem"]]


def visible_gpus() -> list[Gpu]:
    """Returns the GPUs left by two masks: ROCR_VISIBLE_DEVICES picks among the node's, then HIP_VISIBLE_DEVICES."""
    try:
        amdsmi.amdsmi_init()
    except amdsmi.AmdSmiException:
        return []
    handles = amdsmi.amdsmi_get_processor_handles()
    identities = [(_query(amdsmi.amdsmi_get_gpu_enumeration_info, handle), handle) for handle in handles]
    # AMD SMI lists GPUs by bus, and the masks count in the order of the HIP runtime.
    in_hip_order = sorted((pair for pair in identities if pair[0]), key=lambda pair: pair[0]["hip_id"])
    gpus = [(identity["hip_uuid"], handle) for identity, handle in in_hip_order]
    rocr = os.environ.get("ROCR_VISIBLE_DEVICES")
    if rocr is not None:
        gpus = [gpus[i] for i in select_by_mask(rocr, [uuid for uuid, _ in gpus])]
    hip = os.environ.get("HIP_VISIBLE_DEVICES", os.environ.get("CUDA_VISIBLE_DEVICES"))
    # Slurm can write one list into all three variables. It is meant once.
    if hip is None or (rocr is not None and mask_entries(hip) == mask_entries(rocr)):
        positions = list(range(len(gpus)))
    else:
        positions = select_by_mask(hip, [uuid for uuid, _ in gpus])
    return [_describe(position, *gpus[position]) for position in positions]


def _describe(position: int, uuid: str, handle: object) -> Gpu:
    driver = _query(amdsmi.amdsmi_get_gpu_driver_info, handle)
    return AmdGpu(
        model=amdsmi.amdsmi_get_gpu_asic_info(handle)["market_name"],
        uuid=uuid,
        memory_bytes=amdsmi.amdsmi_get_gpu_memory_total(handle, amdsmi.AmdSmiMemoryType.VRAM),
        driver=driver["driver_version"] if driver else "",
        bus=amdsmi.amdsmi_get_gpu_device_bdf(handle),
        # ROCR_VISIBLE_DEVICES stays as it is, so that RCCL still reaches the peers.
        mask=dict.fromkeys(("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"), str(position)),
        handle=handle,
    )


def _query(query: Callable[..., Any], *arguments: object) -> Any:
    """Calls AMD SMI. Returns None where this GPU, or this user's view of it, does not answer."""
    try:
        return query(*arguments)
    except amdsmi.AmdSmiException:
        return None
