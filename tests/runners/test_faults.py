"""Every way of dying costs one call, and leaves nothing behind."""

import ctypes
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from runners import team as team_module
from runners.errors import WorkerFailure
from runners.launch.launcher import Launcher
from tests.runners.processes import is_alive, wait_until, wait_until_gone


@pytest.fixture(scope="module", params=["local", "mpi"])
def team(request):
    launcher = Launcher(request.param, "cpu")
    with launcher.team(launcher.take(2)) as team:
        yield team


# Where the launcher plays no part, the MPI form is a long one.
launcher_aside = pytest.mark.parametrize("team", ["local", pytest.param("mpi", marks=pytest.mark.long)], indirect=True)


class OutOfMemoryError(RuntimeError):
    """As torch names its own."""


class Unpicklable(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


def throw(error):
    raise error


def hold_the_gil():
    ctypes.PyDLL(None).sleep(600)


def hold_the_gil_for_ever():
    while True:
        hold_the_gil()


def poison_the_context():
    fault = RuntimeError("CUDA error: an illegal memory access was encountered")
    sys.modules["torch"] = SimpleNamespace(
        cuda=SimpleNamespace(is_initialized=lambda: True, synchronize=lambda: throw(fault))
    )


def last_rank_does(rank, fault, others_wait):
    if rank.index == rank.size - 1:
        print("last words")
        fault()
    if others_wait:
        rank.gather(None)


def workers_of(team):
    return team.run(lambda rank: os.getpid())


FAULTS = {
    "raises": (lambda: 1 / 0, "error", "ZeroDivisionError: division by zero"),
    "raises the expected alone": (lambda: throw(KeyError(1)), "error", "KeyError: 1"),
    "raises the unpicklable": (lambda: throw(Unpicklable(1, 2)), "error", "Unpicklable: 1 and 2"),
    "calls sys.exit": (lambda: sys.exit(3), "error", "SystemExit: 3"),
    "allocates too much": (lambda: bytearray(1 << 60), "out_of_memory", "MemoryError"),
    "fills its GPU": (lambda: throw(OutOfMemoryError("tried 9 GiB")), "out_of_memory", "MemoryError: tried 9 GiB"),
    "segfaults": (lambda: ctypes.string_at(0), "crash", "rank 1 was killed by SIGSEGV"),
    "exits": (lambda: os._exit(0), "crash", "rank 1 exited with status 0"),
    "is killed": (lambda: os.kill(os.getpid(), signal.SIGKILL), "crash", "rank 1 was killed by SIGKILL"),
}


@pytest.mark.parametrize(
    ("team", "name"),
    [
        *(("local", name) for name in FAULTS),
        *(pytest.param("mpi", n, marks=() if n in ("raises", "is killed") else pytest.mark.long) for n in FAULTS),
    ],
    indirect=["team"],
    scope="module",
)
def test_a_fault_ends_the_call_of_those_who_wait_and_the_team_starts_again(team, name):
    fault, cause, message = FAULTS[name]
    before = team.run(lambda rank: print("an earlier call") or os.getpid())
    with pytest.raises(WorkerFailure) as caught:
        team.run(last_rank_does, fault, True, timeout=120, expected=(KeyError,))
    assert (caught.value.cause, str(caught.value)) == (cause, message)
    assert caught.value.output.startswith("last words")
    assert (caught.value.exception is None) == (cause == "crash")
    assert caught.value.killed == (name == "is killed")
    assert caught.value.exit_status == (0 if name == "exits" else None)
    assert not team.running and not any(map(is_alive, before))
    assert team.run(lambda rank: rank.gather(rank.index)) == [[0, 1]] * 2


@launcher_aside
def test_a_poisoned_context_is_charged_to_its_call(team):
    with pytest.raises(WorkerFailure, match="illegal memory access"):
        team.run(last_rank_does, poison_the_context, False)
    assert team.run(lambda rank: "torch" in sys.modules) == [False, False]


@launcher_aside
def test_a_hang_shows_where_it_was(team):
    before = workers_of(team)
    with pytest.raises(WorkerFailure, match="no result after 2 s") as caught:
        team.run(last_rank_does, hold_the_gil_for_ever, True, timeout=2)
    assert caught.value.cause == "timeout"
    assert "last words" in caught.value.output and "in hold_the_gil" in caught.value.output
    assert not any(map(is_alive, before))


@launcher_aside
def test_a_frozen_worker_does_not_block_a_large_call(team):
    os.kill(workers_of(team)[0], signal.SIGSTOP)
    with pytest.raises(WorkerFailure, match="no result"):
        team.run(lambda rank, data: None, bytes(20 << 20), timeout=0.3)


@launcher_aside
def test_an_expected_exception_on_all_ranks_leaves_the_team_alive(team):
    before = workers_of(team)
    with pytest.raises(KeyError, match="from 0"):
        team.run(lambda rank: throw(KeyError(f"from {rank.index}")), expected=(LookupError,))
    with pytest.raises(MemoryError):
        team.run(lambda rank: throw(OutOfMemoryError()), expected=(MemoryError,))
    assert workers_of(team) == before


@launcher_aside
def test_an_expected_exception_does_not_wait_for_a_rank_stuck_elsewhere(team, monkeypatch):
    monkeypatch.setattr(team_module, "STRAGGLER_SECONDS", 0.1)
    with pytest.raises(WorkerFailure) as caught:
        team.run(lambda rank: throw(KeyError(1)) if rank.index else hold_the_gil(), expected=(KeyError,))
    assert isinstance(caught.value.exception, KeyError)


@launcher_aside
def test_a_rank_that_skips_a_gather_is_named(team):
    with pytest.raises(WorkerFailure, match="rank 0 returned while others wait"):
        team.run(lambda rank: rank.index and rank.gather(None))


def test_a_death_between_calls_costs_no_call(team):
    os.kill(workers_of(team)[1], signal.SIGKILL)
    wait_until(lambda: not team.running)
    assert team.run(lambda rank: rank.index) == [0, 1]


def test_a_killed_supervisor_takes_its_worker_along(team):
    before = workers_of(team)
    with pytest.raises(WorkerFailure, match="was lost") as caught:
        team.run(last_rank_does, lambda: (os.kill(os.getppid(), signal.SIGKILL), hold_the_gil()), True)
    assert caught.value.killed
    wait_until_gone(before)


def test_the_out_of_memory_killer_is_told_from_other_kills(tmp_path, monkeypatch):
    counts = tmp_path / "vmstat"
    counts.write_text("pgfault 9\noom_kill 4\n")
    (tmp_path / "sitecustomize.py").write_text(
        f"import pathlib; from runners.worker import supervisor; supervisor.VMSTAT = pathlib.Path({str(counts)!r})"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    launcher = Launcher(device="cpu")
    with launcher.team(launcher.take(1)) as team, pytest.raises(WorkerFailure, match="out-of-memory killer") as caught:
        team.run(lambda rank: (counts.write_text("oom_kill 5\n"), os.kill(os.getpid(), signal.SIGKILL)))
    assert caught.value.cause == "out_of_memory"


def interrupt_when(team, condition):
    threading.Thread(target=lambda: (wait_until(condition), team.interrupt())).start()


def test_interrupt_ends_a_call(team, tmp_path):
    before = workers_of(team)
    interrupt_when(team, (tmp_path / "busy").exists)
    with pytest.raises(WorkerFailure) as caught:
        team.run(lambda rank: ((tmp_path / "busy").touch(), hold_the_gil()))
    assert caught.value.cause == "interrupted" and not any(map(is_alive, before))
    assert team.run(lambda rank: rank.index) == [0, 1]


def test_interrupt_ends_a_launcher_that_waits_in_a_queue(tmp_path):
    queued = tmp_path / "queued"
    script = f'test "$4" = probe && exec "$@"; echo $$ > {queued}; exec sleep 600'
    launcher = Launcher(f"sh -c '{script}' sh", "cpu")
    team = launcher.team(launcher.take(1))
    interrupt_when(team, lambda: queued.exists() and queued.read_text())
    with pytest.raises(WorkerFailure, match="interrupted"):
        team.start()
    wait_until_gone([int(queued.read_text())])


CONTROLLER = """
import ctypes, json, os, signal, subprocess, sys
from pathlib import Path
from runners.launch.launcher import Launcher

def segments(rank):
    return [line.split()[5] for line in open("/proc/self/maps") if "/dev/shm/" in line]

def hang(rank, folder, array):
    subprocess.Popen(["sleep", "600"], start_new_session=True)
    Path(folder, str(rank.index)).touch()
    ctypes.PyDLL(None).sleep(600)

signal.signal(signal.SIGINT, lambda *_: None)
launcher = Launcher(sys.argv[1], "cpu")
team = launcher.team(launcher.take(2))
print(json.dumps(sum(team.run(segments), [])), flush=True)
team.run(hang, sys.argv[2], team.shared_array(1 << 20, "u1"))
"""


@pytest.mark.parametrize("name", ["local", "mpi"])
def test_workers_ignore_ctrl_c_and_nothing_outlives_a_killed_controller(name, tmp_path):
    bystander = Path(f"/dev/shm/mpich_shm_of_another_job_{os.getpid()}")
    bystander.touch()
    command = [sys.executable, "-c", CONTROLLER, name, str(tmp_path)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as controller:
        try:
            segments = json.loads(controller.stdout.readline())
            wait_until(lambda: len(list(tmp_path.iterdir())) == 2)
            family = psutil.Process(controller.pid).children(recursive=True)
            assert len(family) >= 6
            os.killpg(controller.pid, signal.SIGINT)
            time.sleep(0.3)
            assert all(map(is_alive, family))
        finally:
            controller.kill()
            spared = bystander.exists()
            bystander.unlink(missing_ok=True)
    wait_until_gone(family)
    assert spared and bool(segments) == (name == "mpi")
    assert not [segment for segment in segments if os.path.exists(segment)]


@pytest.mark.gpu
@pytest.mark.parametrize("cause", ["out_of_memory", "error"])
def test_a_real_gpu_fault_costs_one_call(cause):
    def use(rank, size, index):
        import torch

        torch.ones(size, device=rank.torch_device)[torch.tensor([index], device=rank.torch_device)]

    launcher = Launcher(device="gpu")
    with launcher.team(launcher.take(1)) as team:
        with pytest.raises(WorkerFailure) as caught:
            team.run(use, *((1 << 42, 0) if cause == "out_of_memory" else (4, 99)))
        assert caught.value.cause == cause
        team.run(use, 4, 0)
