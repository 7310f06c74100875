import os

import pytest

from runners.errors import LaunchError
from runners.launch.launcher import Launcher


@pytest.mark.parametrize("name", ["local", "mpiexec -n 2"])
def test_each_worker_sees_one_gpu(nvidia_node, monkeypatch, name):
    nvidia_node({}, {}, {})
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,1")
    launcher = Launcher(name, "gpu")
    with launcher.team(launcher.hardware().devices) as team:
        found = team.run(lambda rank: (os.environ["CUDA_VISIBLE_DEVICES"], rank.torch_device))
    assert found == [("GPU-cccc", "cuda:0"), ("GPU-bbbb", "cuda:0")]


def test_a_launcher_that_binds_each_rank_to_a_gpu_is_followed(nvidia_node):
    nvidia_node({}, {}, {})
    launcher = Launcher("""mpiexec -n 2 sh -c 'CUDA_VISIBLE_DEVICES=$((2 - PMI_RANK)) exec "$@"' sh""", "gpu")
    devices = launcher.hardware().devices
    for chosen, wanted in ((devices, ["GPU-bbbb", "GPU-cccc"]), (devices[1:], ["GPU-cccc"])):
        with launcher.team(chosen) as team:
            assert team.run(lambda rank: os.environ["CUDA_VISIBLE_DEVICES"]) == wanted


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("mpu", "'mpu' cannot be run.*use \"local\""),
        ("mpiexec -n '2", "No closing quotation"),
        ("srun", "needs an allocation"),
        ("true", "started no rank"),
        ("sh -c 'echo no such queue >&2; exit 3'", "status 3\nno such queue"),
        ("mpiexec -n 1", "2 devices were asked for, but `mpiexec -n 1` gives only 1"),
        ("""sh -c '"$@" & "$@"; wait' sh""", "2 ranks started, but each sees 1 in MPI"),
    ],
)
def test_a_launcher_that_cannot_work_says_why(name, message, monkeypatch):
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    with pytest.raises(LaunchError, match=message):
        launcher = Launcher(name, "cpu")
        launcher.team(launcher.take(2)).start()


@pytest.mark.parametrize("name", ["local", "mpi"])
def test_a_worker_that_cannot_start_says_why(name, tmp_path, monkeypatch):
    (tmp_path / f"qhpc-autotune-{os.getuid()}").touch()
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.delenv("TRITON_CACHE_DIR", raising=False)
    launcher = Launcher(name, "cpu")
    with pytest.raises(LaunchError, match=r"(?s)could not be started.*private folder"):
        launcher.team(launcher.take(2)).start()
