"""The script that stands between us and another program, and ends that program when its own standard input closes.

It is small on purpose: the kernel counts the memory of the process that forks into its child's peak.
"""

import contextlib
import functools
import marshal
import os
import select
import subprocess
import sys
import time
from typing import Any

sys.path.append(os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))))

from runners.programs import lifetime


def guard(words: list[str], env: dict[str, str], cwd: str | None, cores: list[int], grace: float) -> tuple[Any, ...]:
    """Runs a program, then kills all that it started. Returns its status, its seconds and its peak memory in bytes."""
    lifetime.become_subreaper()
    wakeups = lifetime.watch_children()
    if cores:
        os.sched_setaffinity(0, cores)
    start = time.perf_counter()
    tie = functools.partial(lifetime.die_with_parent, os.getpid())
    child = subprocess.Popen(words, env=env, cwd=cwd, stdin=subprocess.DEVNULL, process_group=0, preexec_fn=tie)
    while True:
        exited, wait_status, usage = os.wait4(child.pid, os.WNOHANG)
        if exited:
            break
        if 0 in select.select([0, wakeups], [], [])[0]:  # standard input has closed
            _stop_gracefully(child, grace)
            lifetime.kill_descendants()
            os._exit(1)
        os.read(wakeups, 4096)
    seconds = time.perf_counter() - start
    lifetime.kill_descendants()
    return os.waitstatus_to_exitcode(wait_status), seconds, usage.ru_maxrss * 1024


def _stop_gracefully(child: "subprocess.Popen[bytes]", grace: float) -> None:
    """Waits for an MPI launcher to leave by itself once its ranks have. Failing that, SIGTERM has it cancel them."""
    with contextlib.suppress(subprocess.TimeoutExpired):
        child.wait(grace)
    child.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        child.wait(grace / 2)


if __name__ == "__main__":
    report, *job = marshal.load(sys.stdin.buffer)
    try:
        outcome = guard(*job)
    except OSError as error:
        outcome = (None, error.errno, error.strerror, error.filename)
    if report is not None:
        os.write(report, marshal.dumps(outcome))
    elif outcome[0] is None:
        print(OSError(*outcome[1:]), file=sys.stderr, flush=True)
    os._exit(0 if outcome[0] == 0 else 1)
