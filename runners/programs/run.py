"""Other programs, run so that they never outlive the process that ran them."""

import contextlib
import marshal
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from runners.hardware.affinity import Affinity
from runners.programs.output_tail import OutputTail

OUTPUT_BYTES = 1 << 20
# With these, an MPI program would take itself for the rank that runs it.
RANK_VARIABLES = ("PMI_", "PMIX_", "OMPI_COMM_WORLD_")


@dataclass(frozen=True)
class ProgramResult:
    """How a program ended, what it printed and what it cost."""

    status: int  # negative for a signal
    stdout: str  # the last OUTPUT_BYTES of each
    stderr: str
    seconds: float
    peak_memory_bytes: int  # resident, of its largest process; never below about 8 MB
    timed_out: bool = False


def run_program(
    words: Sequence[str],
    env: Mapping[str, str] | None = None,
    cwd: Path | str | None = None,
    *,
    affinity: Affinity | None = None,
    timeout: float | None = None,
    echo: bool = True,
) -> ProgramResult:
    """Runs a program with no shell and no input. Whatever it started is killed when it ends.

    Args:
        words: The program and its arguments.
        env: Variables to add to this process's environment.
        cwd: Its working folder.
        affinity: The cores and GPUs to give it, in place of this process's own.
        timeout: The seconds after which it is killed.
        echo: Whether its output also goes to this process's standard error. In a worker, that is what a
            WorkerFailure shows after a timeout.

    Returns:
        Its result, whatever its exit status, and after a timeout too.

    Raises:
        OSError: It cannot be started.
    """
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(RANK_VARIABLES)}
    environment = inherited | (affinity.environment if affinity else {}) | dict(env or {})
    if any("\0" in text for text in (*words, *environment, *environment.values())):
        raise OSError("a command and its environment cannot hold a NUL character")
    readable, writable = os.pipe()
    with open(readable, "rb") as report:
        try:
            cores = affinity.cores if affinity else ()
            guard = start_guarded(words, environment, subprocess.PIPE, subprocess.PIPE, cwd, cores, writable)
        finally:
            os.close(writable)
        with guard:  # leaving closes its input, which ends the program
            assert guard.stdout is not None and guard.stderr is not None
            tails = [OutputTail(pipe.fileno(), OUTPUT_BYTES) for pipe in (guard.stdout, guard.stderr)]
            start = time.monotonic()
            in_time = _read_until_report(tails, readable, None if timeout is None else start + timeout, echo)
            outcome = report.read() if in_time else b""
            stdout, stderr = (tail.finish() for tail in tails) if in_time else (tail.text for tail in tails)
    if not outcome:
        return ProgramResult(-signal.SIGKILL, stdout, stderr, time.monotonic() - start, 0, timed_out=not in_time)
    status, *figures = marshal.loads(outcome)
    if status is None:
        raise OSError(*figures)
    return ProgramResult(status, stdout, stderr, *figures)


def start_guarded(
    words: Sequence[str],
    environment: Mapping[str, str],
    stdout: int | IO[bytes],
    stderr: int | IO[bytes],
    cwd: Path | str | None = None,
    cores: Iterable[int] = (),
    report: int | None = None,
    grace_seconds: float = 0,
) -> "subprocess.Popen[bytes]":
    """Starts a program under guard.py, which ends it `grace_seconds` after the returned process's input closes."""
    guard = subprocess.Popen(
        [sys.executable, "-I", "-S", str(Path(__file__).with_name("guard.py"))],
        stdin=subprocess.PIPE,
        stdout=stdout,
        stderr=stderr,
        pass_fds=() if report is None else (report,),
        start_new_session=True,
    )
    assert guard.stdin is not None
    job = report, list(map(str, words)), dict(environment), str(cwd) if cwd else None, list(cores), grace_seconds
    with contextlib.suppress(BrokenPipeError):  # it was killed, which its exit status tells
        guard.stdin.write(marshal.dumps(job))
        guard.stdin.flush()
    return guard


def _read_until_report(tails: Sequence[OutputTail], report: int, deadline: float | None, echo: bool) -> bool:
    """Reads output until the guard reports or dies. False if the deadline came first."""
    while deadline is None or time.monotonic() < deadline:
        poller = select.poll()
        for descriptor in (report, *(tail.descriptor for tail in tails if tail.open)):
            poller.register(descriptor, select.POLLIN)
        ready = dict(poller.poll(None if deadline is None else max(0, deadline - time.monotonic()) * 1000))
        for tail in tails:
            data = tail.read()
            if data and echo:
                os.write(2, data)
        if report in ready:
            return True
    return False


def describe_exit(status: int) -> str:
    """Returns "exited with status 3" for 3, or "was killed by SIGKILL" for -9."""
    if status >= 0:
        return f"exited with status {status}"
    names = {number.value: number.name for number in signal.Signals}
    return f"was killed by {names.get(-status, f'signal {-status}')}"
