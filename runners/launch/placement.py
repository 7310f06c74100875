"""The ways of starting ranks. Each says what hardware it reaches, and how to start a team on some of it."""

import collections
import functools
import os
import shutil
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from runners.control.processes import LaunchPlan
from runners.errors import LaunchError
from runners.hardware import Device, Hardware
from runners.hardware.devices import local_hardware
from runners.launch import probe
from runners.launch.probe import BOOT


class Placement(ABC):
    """One way of starting ranks, on devices of the kind `device` ("auto", "cpu" or "gpu")."""

    fixed_ranks = False  # whether the user has said how many there are

    def __init__(self, device: str) -> None:
        self.device = device

    def hardware(self) -> Hardware:
        """Finds the devices that it can reach. Raises LaunchError if there are none."""
        return local_hardware(self.device)

    @abstractmethod
    def plan(self, devices: Sequence[Device]) -> LaunchPlan:
        """Returns the commands that start a rank for each of `devices`."""


class Local(Placement):
    """Plain processes on this host."""

    def plan(self, devices: Sequence[Device]) -> LaunchPlan:
        return LaunchPlan([BOOT] * len(devices), len(devices))


class Mpiexec(Placement):
    """MPI ranks on this host."""

    # Workers take their own share of the cores, so Open MPI 4, Open MPI 5 and Intel MPI must not bind or count them.
    UNBOUND = (
        ("OMPI_MCA_hwloc_base_binding_policy", "none"),
        ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
        ("PRTE_MCA_hwloc_default_binding_policy", "none"),
        ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
        ("I_MPI_PIN", "0"),
    )

    def __init__(self, device: str) -> None:
        super().__init__(device)
        program = find_program("mpiexec")
        if program is None:
            raise LaunchError("mpiexec was not found; load the cluster's MPI module, or else run: pip install mpich")
        self._program = program

    def plan(self, devices: Sequence[Device]) -> LaunchPlan:
        command = [self._program, "-host", "localhost", "-n", str(len(devices)), *BOOT]
        return LaunchPlan([command], len(devices), mpi=True, environment=dict(self.UNBOUND))


class Srun(Placement):
    """A job step for each team, on the nodes of its devices."""

    # Every task sees all that the job has on its node and takes its own share; several teams can run side by side.
    STEP = ("srun", "--export=ALL", "--overlap", "--whole", "--overcommit", "--cpu-bind=none", "--cpus-per-task=1")

    @functools.cached_property
    def _reports(self) -> list[probe.ProbeReport]:
        return probe.run_probe(self._step(int(os.environ.get("SLURM_JOB_NUM_NODES", 1)), 1), self.device)

    def hardware(self) -> Hardware:
        return probe.hardware_of(self._reports, device_per_rank=False)

    def plan(self, devices: Sequence[Device]) -> LaunchPlan:
        counts = collections.Counter(device.host for device in devices)
        nodes = [report for report in self._reports if report.host in counts]
        per_node = max(counts.values())  # on a node with fewer devices, the spare ranks idle
        command = [*self._step(len(nodes), per_node), f"--nodelist={','.join(node.node for node in nodes)}", *BOOT]
        return LaunchPlan([command], len(nodes) * per_node, mpi=True, addresses=probe.controller_addresses(nodes))

    def _step(self, nodes: int, per_node: int) -> list[str]:
        return [*self.STEP, f"--nodes={nodes}", f"--ntasks={nodes * per_node}", f"--ntasks-per-node={per_node}"]


class Command(Placement):
    """The user's own command, run as it is for every team. Each rank is a device, and those outside the team idle."""

    fixed_ranks = True

    def __init__(self, device: str, words: Sequence[str]) -> None:
        super().__init__(device)
        self._words = [find_program(words[0]) or words[0], *words[1:]]

    @functools.cached_property
    def _reports(self) -> list[probe.ProbeReport]:
        return probe.run_probe(self._words, self.device)

    def hardware(self) -> Hardware:
        return probe.hardware_of(self._reports, device_per_rank=True)

    def plan(self, devices: Sequence[Device]) -> LaunchPlan:
        addresses = probe.controller_addresses(self._reports)
        return LaunchPlan([[*self._words, *BOOT]], len(self._reports), mpi=True, addresses=addresses)


def find_program(name: str) -> str | None:
    """Finds a program beside this Python, or else on PATH: mpi4py, too, prefers the MPI of its environment."""
    return shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name)
