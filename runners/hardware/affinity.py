"""Process affinity: the GPU, the cores and the thread count that one worker gets of its host."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from runners.hardware import Device
from runners.hardware.devices import core_count
from runners.hardware.gpu_discovery import visible_gpus

THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")
SYSFS = Path("/sys")


@dataclass(frozen=True)
class Affinity:
    """The resources that a process is bound to."""

    cores: frozenset[int]
    threads: int
    mask: Mapping[str, str] = field(default_factory=dict)  # the variables that name its GPUs

    @property
    def environment(self) -> dict[str, str]:
        """The variables that set the libraries' thread counts and the visible GPUs."""
        return dict.fromkeys(THREAD_COUNTS, str(self.threads)) | dict(self.mask)

    def bind(self) -> None:
        """Binds this process, which must not have loaded NumPy or a GPU runtime yet."""
        os.sched_setaffinity(0, self.cores)
        os.environ.update(self.environment)


def affinity_of(device: Device, local_size: int) -> Affinity:
    """Chooses a worker's cores. GPUs on one NUMA node split that node's cores evenly.

    Args:
        device: The worker's device.
        local_size: How many ranks its team has on this host, itself included.

    Returns:
        Its cores, its thread count, and for a GPU the mask that hides the others.
    """
    cores = sorted(os.sched_getaffinity(0))
    if device.kind == "cpu":
        # Only a team that fills the mask is pinned. Any other could land on the core of a second run, with one idle.
        return Affinity(frozenset([cores[device.index % len(cores)]] if local_size == len(cores) else cores), 1)
    gpus = visible_gpus()
    index = device.index % len(gpus)  # a launcher may have left this rank its own GPU and no other
    near = [_cpu_list(SYSFS / "bus/pci/devices" / gpu.bus / "local_cpulist") & set(cores) for gpu in gpus]
    # If nearness would leave some GPU under half of an even share, the job's cores lie far from it. Then it is ignored.
    if any(len(pool) * len(gpus) * 2 < len(cores) * near.count(pool) for pool in near):
        near = [set(cores)] * len(gpus)
    pool = sorted(near[index], key=_physical_core)
    place, sharers = near[:index].count(near[index]), near.count(near[index])
    own = pool[place * len(pool) // sharers : (place + 1) * len(pool) // sharers] or pool
    return Affinity(frozenset(own), max(1, min(len(own), core_count() // len(gpus))), gpus[index].mask)


def union(parts: Sequence[Affinity]) -> Affinity:
    """Returns all the cores, threads and GPUs that several workers on one host have between them."""
    mask = {name: ",".join(part.mask[name] for part in parts) for name in parts[0].mask}
    return Affinity(frozenset().union(*(part.cores for part in parts)), sum(part.threads for part in parts), mask)


def _physical_core(cpu: int) -> tuple[int, int]:
    """Sorts the hardware threads of one core together."""
    return min(_cpu_list(SYSFS / f"devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"), default=cpu), cpu


def _cpu_list(file: Path) -> set[int]:
    try:
        ranges = [span.split("-") for span in file.read_text().replace(",", " ").split()]
    except OSError:
        return set()
    return {cpu for ends in ranges for cpu in range(int(ends[0]), int(ends[-1]) + 1)}
