"""From an allocation to teams."""

import dataclasses
import importlib.util
import logging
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
    """`name` is one of:

    local: processes on this host.
    mpi: `srun` inside a Slurm job, over all its nodes, and otherwise `mpiexec` on this host. Either name forces that.
    a whole command, such as "mpiexec -n 16 -hosts a,b": each rank that it starts is one device.
    """

    def __init__(self, name: str = "local", device: str = "auto") -> None:
        self.name = name
        self.device = device
        self._placement = _placement(name, device)
        self._hardware: Hardware | None = None

    def hardware(self) -> Hardware:
        if self._hardware is None:
            self._hardware = self._placement.hardware()
        return self._hardware

    def take(self, count: int) -> tuple[Device, ...]:
        """The first `count` devices, host by host. More CPU devices than cores share the cores and the memory."""
        devices = self.hardware().devices
        if count <= len(devices):
            return devices[:count]
        if devices[0].kind == "gpu" or self._placement.fixed_ranks:
            where = f"`{self.name}` gives" if self._placement.fixed_ranks else "the allocation has"
            raise LaunchError(f"{count} devices were asked for, but {where} only {len(devices)} ({devices[0].model})")
        log.warning("%d devices share %d cores, so their timings say little about scaling.", count, len(devices))
        firsts = [device for device in devices if device.index == 0]
        per_host = -(-count // len(firsts))
        memory = devices[0].memory_bytes * len(devices) // (per_host * len(firsts))
        crowd = (dataclasses.replace(first, index=i, memory_bytes=memory) for first in firsts for i in range(per_host))
        return tuple(crowd)[:count]

    def team(self, devices: Sequence[Device]) -> Team:
        """Its workers start when it is first used."""
        return Team(devices, self._placement.launch(devices))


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
