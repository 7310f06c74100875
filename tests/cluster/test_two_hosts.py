"""Real MPI ranks on two hosts."""

import json
import shlex
import subprocess

import pytest
import tomli_w

from runners.launch.placement import find_program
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
    rsh = tmp_path / "rsh"
    rsh.write_text(f'#!/bin/sh\nshift\nexec env -i PATH="$PATH" {shlex.join(hosts[1].enter)} sh -c "$*"\n')
    rsh.chmod(0o755)
    return f"mpiexec -launcher rsh -launcher-exec {rsh} -hosts alpha,beta -n 2"


def test_two_hosts_decode_as_one_does(cli, hosts, launcher, tmp_path):
    def decoding(result):
        names = ("shots", "failures", "unconverged", "mean_iterations", "mean_legs")
        return {trial["parameters"]["legs"]: [trial["metrics"][name] for name in names] for trial in result["trials"]}

    (tmp_path / "relay.toml").write_text(tomli_w.dumps(RELAY))
    apart = json.loads(hosts[0].run(AUTOTUNE, "run", "relay.toml", "--json", "--launcher", launcher))
    alone = cli("run", "relay.toml", "--json", "--db", "alone.db", "--set", "devices=1")
    assert decoding(apart) == decoding(alone) and decoding(alone)[1][1] > decoding(alone)[4][1] > 0
    wait_until(lambda: not hosts[0].processes() + hosts[1].processes())


def test_a_death_on_either_host_costs_one_trial_and_leaves_nothing_behind(cli, hosts, launcher, tmp_path):
    def hanging_ranks(x):
        return {int(call[3]) for call in calls(tmp_path) if call[0] == x}

    near, far = hosts
    problem, parameters = {"faults": {"1": "hang", "3": "hang"}}, {"x": [0, 1, 2, 3], "devices": 2}
    study = write_study(tmp_path, "Bowl", problem=problem, parameters=parameters, search={"sampler": "grid"})
    with near.start(AUTOTUNE, "run", study, "--launcher", launcher) as controller:
        wait_until(lambda: len(hanging_ranks("1")) == 2)
        (far_rank,) = (process for process in far.processes() if process.pid in hanging_ranks("1"))
        far_rank.kill()
        wait_until(lambda: len(hanging_ranks("3")) == 2)
        controller.kill()
    wait_until(lambda: not near.processes() + far.processes())
    assert [host.run("ls", "/dev/shm") for host in hosts] == ["", ""]
    trials = cli("trials", study, "--json")
    assert [trial["state"] for trial in trials[:3]] == ["complete", "failed", "complete"]
    assert "SIGKILL" in trials[1]["error"]
