"""Real MPI ranks on two hosts."""

import json
import shlex
import subprocess

import pytest
import tomli_w

from runners.placement import find_program
from tests.autotune.studying import AUTOTUNE, calls, write_study
from tests.runners.processes import wait_until

RELAY = {
    "workload": "relay",
    "problem": {"code": "bb72", "noise": 0.005, "detectors": "basis", "shots": 1024},
    "parameters": {"devices": 2, "batch_size": 32, "legs": [1, 4]},
    "objective": {"minimize": "mean_iterations"},
}


@pytest.fixture
def launcher(hosts, tmp_path):
    """MPICH's mpiexec, reaching the other host as ssh would: with none of the caller's environment."""
    mpiexec = find_program("mpiexec")
    if not mpiexec or "HYDRA" not in subprocess.run([mpiexec, "--version"], capture_output=True, text=True).stdout:
        pytest.skip("this test starts its ranks through MPICH's mpiexec")
    door = f"/proc/{hosts[1].first_process.pid}/ns"
    # A process cannot leave its own pid space, so the other host's is not entered; nor can it see the other's /proc.
    (tmp_path / "rsh").write_text(f"#!/bin/sh\nshift\nexec env -i PATH=$PATH {shlex.join(hosts[1].enter)} sh -c \"$*\"\n")
    (tmp_path / "rsh").chmod(0o755)
    return f"mpiexec -launcher rsh -launcher-exec {tmp_path}/rsh -hosts alpha,beta -n 2"
