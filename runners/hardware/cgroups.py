"""The limits that a scheduler or a container has put on this process, under cgroup v1 or v2."""

import math
from collections.abc import Iterator
from pathlib import Path

MEMBERSHIP = Path("/proc/self/cgroup")
ROOT = Path("/sys/fs/cgroup")


def core_limit() -> float:
    """Returns how many cores' worth of time the tightest CPU quota allows, or infinity."""
    limit = math.inf
    for folder in _folders("cpu"):
        quota = _words(folder / "cpu.max") or _words(folder / "cpu.cfs_quota_us") + _words(folder / "cpu.cfs_period_us")
        if len(quota) == 2 and quota[0].isdigit():  # no quota reads "max" or "-1"
            limit = min(limit, int(quota[0]) / int(quota[1]))
    return limit


def memory_limit_bytes() -> float:
    """Returns the tightest memory limit, or infinity."""
    return min((limit for _, limit in _memory_limits()), default=math.inf)


def memory_left_bytes() -> float:
    """Returns what the memory limits still allow. Cached files count as free, since the kernel drops them first."""
    left = math.inf
    for folder, limit in _memory_limits():
        words = _words(folder / "memory.stat")
        used = dict(zip(words[::2], map(int, words[1::2]), strict=True))
        keys = ("anon", "shmem") if "anon" in used else ("total_rss", "total_shmem")
        left = min(left, max(0, limit - sum(used.get(key, 0) for key in keys)))
    return left


def _memory_limits() -> Iterator[tuple[Path, int]]:
    for folder in _folders("memory"):
        limit = _words(folder / "memory.max") or _words(folder / "memory.limit_in_bytes")
        if limit and limit[0].isdigit():
            yield folder, int(limit[0])


def _folders(controller: str) -> Iterator[Path]:
    """Yields this process's group and all above it: Slurm limits the job, and a container's group is its root."""
    for line in _text(MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            hierarchy = ROOT / controller if controllers else ROOT  # v2 has one for all, and names no controllers
            yield from (hierarchy / level for level in (group, *group.parents))


def _words(file: Path) -> list[str]:
    return _text(file).split()


def _text(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""
