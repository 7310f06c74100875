import os
import signal
import sys

import pytest

from runners.errors import WorkerFailure
from runners.launch.launcher import Launcher
from runners.programs.run import OUTPUT_BYTES, run_program
from runners.worker.team_rank import team_affinity
from tests.runners.processes import is_alive, wait_until_gone

MB = 1 << 20
PYTHON = (sys.executable, "-S", "-c")


def test_words_and_environment_arrive_as_written(tmp_path):
    script = 'printf "%s|" "$1" "$WORD" "$PWD"; cat; echo oops >&2; exit 3'
    ran = run_program(["sh", "-c", script, "sh", "$(a); b *"], {"WORD": "é x"}, tmp_path)
    assert (ran.status, ran.stdout, ran.stderr) == (3, f"$(a); b *|é x|{tmp_path}|", "oops\n")


def test_a_program_that_cannot_start_raises(tmp_path):
    with pytest.raises(FileNotFoundError, match="no-such-program"):
        run_program(["no-such-program"])
    with pytest.raises(PermissionError):
        run_program([str(tmp_path)])
    with pytest.raises(OSError, match="NUL"):
        run_program(["echo", "\0"])


def test_a_signal_is_a_negative_status():
    assert run_program(["sh", "-c", "kill -TERM $$"]).status == -signal.SIGTERM


def test_only_the_end_of_a_flood_is_kept():
    ran = run_program([*PYTHON, "import os; os.write(2, b'\\xff' * 200000); print('x' * 5000000, 'end')"], echo=False)
    assert len(ran.stdout) == OUTPUT_BYTES and ran.stdout.endswith("x end\n")
    assert ran.stderr == "\ufffd" * 200000


def test_time_and_memory_are_the_childs_own():
    ballast = b"x" * (100 * MB)
    assert run_program(["true"]).peak_memory_bytes < len(ballast) / 4
    ran = run_program([*PYTHON, f"import time; b'x' * {60 * MB}; time.sleep(0.1)"])
    assert 60 * MB < ran.peak_memory_bytes < 80 * MB and ran.seconds >= 0.1


def test_what_a_program_leaves_running_is_ended():
    assert not is_alive(int(run_program(["sh", "-c", "setsid sleep 600 & echo $!"]).stdout))


def test_a_timeout_ends_the_whole_family():
    ran = run_program(["sh", "-c", "trap '' TERM; setsid sleep 600 & echo $$ $!; wait"], timeout=2)
    assert ran.timed_out and ran.status == -signal.SIGKILL
    assert [is_alive(int(word)) for word in ran.stdout.split()] == [False, False]


def test_a_child_dies_with_its_worker_and_its_output_is_kept():
    def run(rank):
        run_program(["sh", "-c", f"sleep 600 & echo $$ $!; sleep 1; kill -KILL {os.getpid()}; wait"])

    launcher = Launcher(device="cpu")
    with launcher.team(launcher.take(1)) as team, pytest.raises(WorkerFailure) as caught:
        team.run(run)
    shell, sleeper = map(int, caught.value.output.split())
    wait_until_gone([shell, sleeper])


def test_a_child_can_have_all_that_the_team_has(nvidia_node):
    def run(rank):
        affinity = team_affinity(rank)
        script = "import os; print((os.environ['CUDA_VISIBLE_DEVICES'], os.sched_getaffinity(0)), end='')"
        return run_program([*PYTHON, script], affinity=affinity).stdout if rank.index == 0 else None

    nvidia_node({}, {})
    launcher = Launcher(device="gpu")
    with launcher.team(launcher.take(2)) as team:
        assert team.run(run)[0] == str(("GPU-aaaa,GPU-bbbb", os.sched_getaffinity(0)))
