"""What one worker gets of its host: a device, some cores, and a thread count to match."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from runners.hardware import Device
from runners.hardware.devices import core_count, visible_gpus

THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")
SYSFS = Path("/sys")


@dataclass(frozen=True)
class Affinity:
    cores: frozenset[int]
    threads: int
    mask: Mapping[str, str] = field(default_factory=dict)  # the variables that name its GPUs

    @property
    def environment(self) -> dict[str, str]:
        return dict.fromkeys(THREAD_COUNTS, str(self.threads)) | dict(self.mask)

    def enter(self) -> None:
        """Confines this process, which must not have loaded NumPy or a GPU runtime yet."""
        os.sched_setaffinity(0, self.cores)
        os.environ.update(self.environment)


def affinity_of(device: Device, neighbours: int) -> Affinity:
    """The share of a worker whose team has `neighbours` ranks on this host, itself included."""
    cores = sorted(os.sched_getaffinity(0))
    if device.kind == "cpu":
        # Only a team that fills the mask is pinned. Any other could land on the core of a second run, with one idle.
        return Affinity(frozenset([cores[device.index % len(cores)]] if neighbours == len(cores) else cores), 1)
    gpus = visible_gpus()
    index = device.index % len(gpus)  # a launcher may have left this rank its own GPU and no other
    near = [_cpu_list(SYSFS / "bus/pci/devices" / gpu.bus / "local_cpulist") & set(cores) for gpu in gpus]
    if any(len(pool) * len(gpus) * 2 < len(cores) * near.count(pool) for pool in near):
        near = [set(cores)] * len(gpus)  # the job's cores lie far from some of its GPUs
    pool = sorted(near[index], key=_physical_core)
    place, sharers = near[:index].count(near[index]), near.count(near[index])
    own = pool[place * len(pool) // sharers : (place + 1) * len(pool) // sharers] or pool
    return Affinity(frozenset(own), max(1, min(len(own), core_count() // len(gpus))), gpus[index].mask)


def joined(shares: Sequence[Affinity]) -> Affinity:
    """All that several workers on one host have."""
    mask = {name: ",".join(share.mask[name] for share in shares) for name in shares[0].mask}
    return Affinity(frozenset().union(*(share.cores for share in shares)), sum(share.threads for share in shares), mask)


def _physical_core(cpu: int) -> tuple[int, int]:
    """Sorts the hardware threads of one core together."""
    return min(_cpu_list(SYSFS / f"devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"), default=cpu), cpu


def _cpu_list(file: Path) -> set[int]:
    try:
        ranges = [span.split("-") for span in file.read_text().replace(",", " ").split()]
    except OSError:
        return set()
    return {cpu for ends in ranges for cpu in range(int(ends[0]), int(ends[-1]) + 1)}
