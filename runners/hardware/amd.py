"""AMD GPUs and their compute partitions, through the `amdsmi` package that comes with ROCm 6.4 or later."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import amdsmi

from runners.hardware.gpu import Gpu, mask_entries, select_by_mask

HIP_MASKS = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
KFD_NODES = Path("/sys/class/kfd/kfd/topology/nodes")
PARTITIONED_MODES = ("DPX", "TPX", "QPX", "CPX")  # SPX is the whole GPU


@dataclass(frozen=True)
class AmdGpu(Gpu):
    """A GPU whose `handle` is AMD SMI's."""

    is_partition: bool

    def joules(self) -> float | None:
        # The counter is the board's, and so holds the work of a partition's neighbours.
        count = None if self.is_partition else _query(amdsmi.amdsmi_get_energy_count, self.handle)
        return count["energy_accumulator"] * count["counter_resolution"] / 1e6 if count else None

    def processes(self) -> list[int]:
        # A process that merely started the runtime is listed on every GPU, with no memory.
        listed = _query(amdsmi.amdsmi_get_gpu_process_list, self.handle) or ()
        return [process["pid"] for process in listed if process["memory_usage"]["vram_mem"]]


@dataclass(frozen=True)
class _Agent:
    """What the runtime counts as one GPU."""

    handle: object
    node: int  # its number in the kernel driver's topology, which is the runtime's order
    uuid: str  # partitions can share one, and some GPUs have none
    bus: str  # its board's; AMD SMI gives the partitions function numbers that sysfs does not have
    partition: int  # 0 for a whole GPU, and for the first partition of a board


def visible_gpus() -> list[Gpu]:
    """Returns the GPUs left by two masks: ROCR_VISIBLE_DEVICES picks among the node's, then HIP_VISIBLE_DEVICES."""
    try:
        amdsmi.amdsmi_init()
    except amdsmi.AmdSmiException:
        return []
    agents = visible = _agents()
    rocr = os.environ.get("ROCR_VISIBLE_DEVICES")
    if rocr is not None:
        visible = [agents[i] for i in select_by_mask(rocr, [agent.uuid for agent in agents])]
    hip = os.environ.get("HIP_VISIBLE_DEVICES", os.environ.get("CUDA_VISIBLE_DEVICES"))
    positions, job_mask = list(range(len(visible))), {}
    if hip is not None and rocr is not None and mask_entries(hip) == mask_entries(rocr):
        # Slurm can write one list into all three variables. It is meant once, and the runtime would apply it twice.
        job_mask = dict.fromkeys(HIP_MASKS, ",".join(map(str, positions)))
    elif hip is not None:
        positions = select_by_mask(hip, [agent.uuid for agent in visible])
    return [_describe(visible[position], agents, position, job_mask) for position in positions]


def _agents() -> list[_Agent]:
    """Lists them in the runtime's order. AMD SMI's own is that of the bus."""
    agents = []
    for handle in amdsmi.amdsmi_get_processor_handles():
        identity = _query(amdsmi.amdsmi_get_gpu_enumeration_info, handle)
        # A GPU whose node this job cannot read has "N/A" for its ids, and the runtime does not count it either.
        if not identity or "N/A" in (identity["hip_id"], identity["hsa_id"]):
            continue
        partition = (_query(amdsmi.amdsmi_get_gpu_kfd_info, handle) or {}).get("current_partition_id", "N/A")
        partition = 0 if partition == "N/A" else partition
        bus = amdsmi.amdsmi_get_gpu_device_bdf(handle)
        if partition:
            bus = f"{bus.rpartition('.')[0]}.0"
        agents.append(_Agent(handle, identity["hsa_id"], identity["hip_uuid"], bus, partition))
    return sorted(agents, key=lambda agent: agent.node)


def _describe(agent: _Agent, agents: list[_Agent], position: int, job_mask: Mapping[str, str]) -> Gpu:
    board = [other for other in agents if other.bus == agent.bus]
    # Only a board's first partition is sure to answer for the board, and a job may be given any other alone.
    first = min(board, key=lambda other: other.partition).handle
    mode = _query(amdsmi.amdsmi_get_gpu_compute_partition, first)
    is_partition = mode in PARTITIONED_MODES or (mode != "SPX" and any(other.partition for other in board))
    model = amdsmi.amdsmi_get_gpu_asic_info(first)["market_name"]
    if is_partition:
        # AMD SMI can give a partition the whole board's memory, so its size is read where the runtime reads it.
        node = _properties(KFD_NODES / str(agent.node))
        model += f" partition {node['simd_count'] // node['simd_per_cu']}CU"
        memory_bytes = _properties(KFD_NODES / str(agent.node) / "mem_banks/0")["size_in_bytes"]
    else:
        memory_bytes = amdsmi.amdsmi_get_gpu_memory_total(agent.handle, amdsmi.AmdSmiMemoryType.VRAM)
    driver = _query(amdsmi.amdsmi_get_gpu_driver_info, first)
    return AmdGpu(
        model=model,
        key=f"node {agent.node}",
        memory_bytes=memory_bytes,
        driver=driver["driver_version"] if driver else "",
        bus=agent.bus,
        # ROCR_VISIBLE_DEVICES stays as it is, so that RCCL still reaches the peers.
        mask=dict.fromkeys(HIP_MASKS, str(position)),
        job_mask=job_mask,
        handle=agent.handle,
        is_partition=is_partition,
    )


def _properties(folder: Path) -> dict[str, int]:
    """Reads the lines of a name and a number that the kernel driver keeps in `folder`."""
    pairs = (line.partition(" ") for line in (folder / "properties").read_text().splitlines())
    return {name: int(value) for name, _, value in pairs if value.isdecimal()}


def _query(query: Callable[..., Any], *arguments: object) -> Any:
    """Calls AMD SMI. Returns None where this GPU, or this user's view of it, does not answer."""
    try:
        return query(*arguments)
    except amdsmi.AmdSmiException:
        return None
