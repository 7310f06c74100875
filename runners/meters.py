"""Time, memory and energy of a piece of work on one rank, and over its team."""

import contextlib
import ctypes
import os
import sys
import time
from pathlib import Path
from types import ModuleType
from typing import Self

import psutil

from runners.hardware import cgroups
from runners.hardware.gpu_discovery import gpu_of
from runners.rank import Rank

# Energy counters advance in steps of up to 0.1 s, so shorter work would be given noise.
SHORTEST_ENERGY_SECONDS = 0.5


class Meter:
    """Measures a `with` block on one rank. All ranks enter it together, and it waits for the device at both ends.

    The attributes are set when the block ends without an exception.

    Attributes:
        seconds: The wall-clock time.
        peak_memory_bytes: The process's resident set on a CPU, and what torch's allocator has reserved on a GPU.
        added_memory_bytes: The peak, less what was in use when the block began.
        joules: The GPU's energy. None on a CPU, where the GPU does not count it, or for a block under 0.5 s.
    """

    seconds: float
    peak_memory_bytes: int
    added_memory_bytes: int
    joules: float | None

    def __init__(self, rank: Rank) -> None:
        self.rank = rank
        self._gpu = gpu_of(rank.device) if rank.device.kind == "gpu" else None

    def __enter__(self) -> Self:
        synchronize(self.rank)
        self._memory_before = _reset_peak(self.rank)
        self.rank.gather(None)
        self._joules_before = self._gpu.joules() if self._gpu else None
        self._start = time.perf_counter()
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is not None:
            return
        synchronize(self.rank)
        self.seconds = time.perf_counter() - self._start
        after = self._gpu.joules() if self._gpu and self.seconds >= SHORTEST_ENERGY_SECONDS else None
        self.joules = None if after is None or self._joules_before is None else after - self._joules_before
        self.peak_memory_bytes = _peak(self.rank)
        self.added_memory_bytes = max(0, self.peak_memory_bytes - self._memory_before)


def team_metrics(rank: Rank, meter: Meter) -> dict[str, float]:
    """Combines the meters of all ranks. All of them call it.

    Returns:
        `seconds` of the slowest rank, `device_seconds`, the largest `peak_memory_bytes`, and the sum of `joules` if
        every rank measured it.
    """
    seconds, peaks, joules = zip(*rank.gather((meter.seconds, meter.peak_memory_bytes, meter.joules)), strict=True)
    metrics = {"seconds": max(seconds), "device_seconds": max(seconds) * rank.size, "peak_memory_bytes": max(peaks)}
    return metrics if None in joules else metrics | {"joules": sum(joules)}


def added_memory_bytes(rank: Rank, meter: Meter) -> int:
    """Returns the most that the block added to the memory of any rank. All ranks call it."""
    return max(rank.gather(meter.added_memory_bytes))


def synchronize(rank: Rank) -> None:
    """Waits for the work queued on the rank's device, and raises its faults."""
    if cuda := cuda_in_use(rank):
        cuda.synchronize(rank.torch_device)


def free_memory_bytes(rank: Rank) -> int:
    """Returns what this rank can still allocate. Ranks on cores each get their share of what the host has left."""
    if rank.device.kind == "gpu":
        import torch

        torch.cuda.empty_cache()
        return torch.cuda.mem_get_info(rank.torch_device)[0]
    host = psutil.virtual_memory()
    share = rank.device.memory_bytes / min(host.total, cgroups.memory_limit_bytes())
    return int(min(host.available, cgroups.memory_left_bytes()) * share)


def other_gpu_users(rank: Rank) -> str | None:
    """Returns a warning if another process holds this rank's GPU, or None. It is run between measurements."""
    if rank.device.kind != "gpu":
        return None
    listed = set(gpu_of(rank.device).processes())
    # In a container the driver lists this process under an id that it cannot know.
    own = 1 if os.getpid() in listed or cuda_in_use(rank) else 0
    if len(listed) <= own:
        return None
    return f"another process is using GPU {rank.device.index} of {rank.device.host}, so its timings may be too slow"


def cuda_in_use(rank: Rank) -> ModuleType | None:
    """Returns `torch.cuda`, if this process has a context.

    A workload that drives its GPU another way waits for it itself.
    """
    torch = sys.modules.get("torch") if rank.device.kind == "gpu" else None
    return torch.cuda if torch and torch.cuda.is_initialized() else None


def _reset_peak(rank: Rank) -> int:
    """Forgets earlier peaks, gives back what earlier work left in the allocator, and returns what is in use."""
    if cuda := cuda_in_use(rank):
        cuda.empty_cache()
        cuda.reset_peak_memory_stats(rank.torch_device)
    elif rank.device.kind == "cpu":
        with contextlib.suppress(AttributeError):  # only glibc has it
            ctypes.CDLL(None).malloc_trim(0)
        with contextlib.suppress(OSError):  # some sandboxes refuse; the peak is then the process's
            Path("/proc/self/clear_refs").write_text("5")
    return _peak(rank)


def _peak(rank: Rank) -> int:
    if rank.device.kind == "gpu":
        cuda = cuda_in_use(rank)
        return cuda.max_memory_reserved(rank.torch_device) if cuda else 0
    lines = Path("/proc/self/status").read_text().splitlines()
    return max(int(line.split()[1]) * 1024 for line in lines if line.startswith(("VmHWM:", "VmRSS:")))
