"""Stands in for AMD SMI. FAKE_AMDSMI holds the node's GPUs as JSON, in bus order."""

import json
import os
from enum import Enum

AmdSmiMemoryType = Enum("AmdSmiMemoryType", "VRAM GTT")


class AmdSmiException(Exception):
    pass


def amdsmi_init():
    if "FAKE_AMDSMI" not in os.environ:
        raise AmdSmiException("driver not loaded")


def amdsmi_get_processor_handles():
    return json.loads(os.environ["FAKE_AMDSMI"])


def amdsmi_get_gpu_enumeration_info(handle):
    node = "N/A" if handle["hip_id"] == "N/A" else handle["hip_id"] + 2  # two CPUs come first
    return {"hip_id": handle["hip_id"], "hsa_id": node, "hip_uuid": handle["uuid"]}


def amdsmi_get_gpu_kfd_info(handle):
    return {"current_partition_id": handle.get("partition", "N/A")}


def amdsmi_get_gpu_compute_partition(handle):
    """As in ROCm 6.4, only a board's first partition answers."""
    if handle.get("partition") or "mode" not in handle:
        raise AmdSmiException("not supported")
    return handle["mode"]


def amdsmi_get_gpu_asic_info(handle):
    return {"market_name": "AMD Instinct MI300X"}


def amdsmi_get_gpu_memory_total(handle, kind):
    return {AmdSmiMemoryType.VRAM: 192 << 30}[kind]


def amdsmi_get_gpu_driver_info(handle):
    return {"driver_name": "amdgpu", "driver_version": "6.12.12"}


def amdsmi_get_gpu_device_bdf(handle):
    return f"0000:{handle['bus']:02x}:00.{handle.get('partition', 0)}"


def amdsmi_get_energy_count(handle):
    return {"energy_accumulator": 2_000_000, "counter_resolution": 15.25, "timestamp": 0}


def amdsmi_get_gpu_process_list(handle):
    return [{"pid": 11, "memory_usage": {"vram_mem": 0}}, {"pid": 12, "memory_usage": {"vram_mem": 1 << 20}}]
