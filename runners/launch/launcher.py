"""From an allocation to teams."""

import dataclasses
import importlib.util
import logging
import math
import os
import shlex
import shutil
from collections.abc import Sequence

from runners.errors import LaunchError
from runners.hardware import Device, Hardware
from runners.launch.placement import Command, Local, Mpiexec, Placement, Srun
from runners.team import Team

log = logging.getLogger("runners")


class Launcher:
    """Finds the devices of an allocation, and makes teams on them.

    Args:
        name: "local" starts processes on this host. "mpi" uses `srun` over all nodes inside a Slurm job, and otherwise
            `mpiexec` on this host; "srun" or "mpiexec" forces that one. Anything else is a whole command, such as
            "mpiexec -n 16 -hosts a,b", and each rank that it starts is one device.
        device: "gpu", "cpu", or "auto" for the GPUs if there are any.

    Raises:
        LaunchError: `name` cannot be read, or it needs mpi4py, mpiexec or a Slurm job that is not there.
    """

    def __init__(self, name: str = "local", device: str = "auto") -> None:
        self.name = name
        self.device = device
        self._placement = _placement(name, device)
        self._hardware: Hardware | None = None
        self._warned_counts: set[int] = set()

    def hardware(self) -> Hardware:
        """Returns the devices, which are looked for on the first call only. Raises LaunchError if there are none."""
        if self._hardware is None:
            self._hardware = self._placement.hardware()
        return self._hardware

    def take(self, count: int) -> tuple[Device, ...]:
        """Returns the first `count` devices, host by host. More CPU devices than cores share the cores and the memory.

        Raises:
            LaunchError: There are fewer GPUs than that, or the user's own command starts fewer ranks.
        """
        devices = self.hardware().devices
        if count <= len(devices):
            return devices[:count]
        if devices[0].kind == "gpu" or self._placement.fixed_ranks:
            where = f"`{self.name}` gives" if self._placement.fixed_ranks else "the allocation has"
            raise LaunchError(f"{count} devices were asked for, but {where} only {len(devices)} ({devices[0].model})")
        if count not in self._warned_counts:
            self._warned_counts.add(count)
            log.warning("%d devices share %d cores, so their timings say little about scaling.", count, len(devices))
        firsts = [device for device in devices if device.index == 0]
        per_host = math.ceil(count / len(firsts))
        memory = devices[0].memory_bytes * len(devices) // (per_host * len(firsts))
        shared = (dataclasses.replace(first, index=i, memory_bytes=memory) for first in firsts for i in range(per_host))
        return tuple(shared)[:count]

    def team(self, devices: Sequence[Device]) -> Team:
        """Returns a team with a rank on each of `devices`. Its workers start when it is first used."""
        return Team(devices, self._placement.plan(devices))


def _placement(name: str, device: str) -> Placement:
    try:
        words = shlex.split(name)
    except ValueError as error:
        raise LaunchError(f"the launcher {name!r} cannot be read: {error}") from error
    known = words[0].lower() if len(words) == 1 else None
    if not words or known == "local":
        return Local(device)
    if importlib.util.find_spec("mpi4py") is None:
        raise LaunchError(
            f"the launcher {name!r} needs mpi4py; in the qhpc-autotune checkout, run: pip install '.[mpi]'"
        )
    in_slurm_job = "SLURM_JOB_ID" in os.environ
    if known == "srun" and not in_slurm_job:
        raise LaunchError("the srun launcher needs an allocation; run this under sbatch or salloc")
    if known == "srun" or (known == "mpi" and in_slurm_job and shutil.which("srun")):
        return Srun(device)
    return Mpiexec(device) if known in ("mpi", "mpiexec", "mpirun") else Command(device, words)
