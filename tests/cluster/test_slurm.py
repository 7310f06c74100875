"""The shipped job scripts under a real Slurm of two nodes, whose GPUs are files."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

import studies
from tests.autotune.studying import AUTOTUNE, calls, write_study
from tests.runners.processes import wait_until

pytestmark = pytest.mark.long

CONFIG = """
ClusterName=test
SlurmctldHost=alpha
SlurmUser=root
AuthInfo=socket={folder}/munge,cred_expire=10
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=2,batch_sched_delay=0
GresTypes=gpu
NodeName=alpha,beta CPUs=2 RealMemory=4000 Gres=gpu:8
PartitionName=all Nodes=ALL Default=YES
"""


@pytest.fixture
def slurm(hosts):
    """Runs a command on the first node."""
    if not all(map(shutil.which, ("munged", "slurmctld", "slurmd"))):
        pytest.skip("Slurm is not installed (Debian: slurm-wlm and munge)")
    with tempfile.TemporaryDirectory(prefix="autotune-slurm-", dir="/tmp") as name:
        folder, near = Path(name), hosts[0]
        (folder / "slurm.conf").write_text(CONFIG.format(folder=folder))
        (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-7]\n")
        for gpu in range(8):
            (folder / f"gpu{gpu}").symlink_to("/dev/null")
        (folder / "key").write_bytes(os.urandom(128))
        path = f"{Path(AUTOTUNE).parent}:{os.environ['PATH']}"
        environment = os.environ | {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": path, "DEVICE": "cpu"}

        def run(*words, host=near):
            return host.run(*words, env=environment, stdin=subprocess.DEVNULL)

        files = (f"--{kind}-file={folder}/{kind}" for kind in ("key", "pid", "log", "seed"))
        run("munged", "--force", f"--socket={folder}/munge", *files)
        run("slurmctld")
        for host in hosts:
            run("slurmd", host=host)
        wait_until(lambda: run("sinfo", "--noheader", "--format=%T %D").split() == ["idle", "2"])
        yield run
        for host in hosts:
            wait_until(host.switch_off)


@pytest.mark.parametrize(("script", "nodes"), [("slurm_node.sbatch", 1), ("slurm_nodes.sbatch", 2)])
def test_a_job_is_requeued_at_its_time_limit_and_finishes_the_study(cli, slurm, tmp_path, script, nodes):
    parameters = {"x": "auto", "y": "auto", "devices": 2 * nodes}
    study = write_study(tmp_path, "Bowl", problem={"sleep": 2}, parameters=parameters, search={"sampler": "grid"})
    limits = [f"--nodes={nodes}", "--time=3", "--signal=B:USR1@110"]
    job = slurm("sbatch", "--parsable", *limits, Path(studies.__file__).with_name(script), study, "--fresh").strip()
    wait_until(lambda: not slurm("squeue", "--noheader"), 900)

    log, state = (tmp_path / f"autotune-{job}.log").read_text(), slurm("scontrol", "show", "job", job)
    assert "JobState=COMPLETED" in state and "Restarts=0" not in state, log
    assert "Stopped by SIGUSR1" in log and "Resuming 'toy'" in log
    (db,) = (tmp_path / "results").glob("toy.*.db")
    complete = [trial for trial in cli("trials", "toy", "--db", db, "--json") if trial["state"] == "complete"]
    assert len({str(trial["parameters"]) for trial in complete}) == len(complete) == 40
    assert cli("best", "--db", db, "--json")[0]["parameters"] == {"x": 6, "y": 2, "devices": 2 * nodes}
    assert len({call[3] for call in calls(tmp_path) if call[:2] == ["6", "2"]}) >= 2 * nodes
