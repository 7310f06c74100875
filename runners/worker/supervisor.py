"""The supervisor: the small process that a launcher starts for each rank. It forks the worker and outlives it.

The worker may be deep in a kernel that holds the GIL, or dead. So it is the supervisor that notices when the controller
has gone, kills the worker with all that it started, and reports how it ended and what it last printed.
"""

import contextlib
import os
import select
import signal
import socket
import sys
import time
import traceback
from pathlib import Path
from typing import NoReturn

from runners.control.channel import Channel, Ticket, connect
from runners.control.messages import Hello, Stop, WorkerExit
from runners.hardware.devices import binding
from runners.programs import lifetime
from runners.programs.output_tail import OutputTail
from runners.worker.calls import NEW_CALL, STACK_SIGNAL, serve
from runners.worker.mpi_world import remove_mapped_segments

OUTPUT_BYTES = 8000
VMSTAT = Path("/proc/vmstat")
_STACK_WAITS = [0.5] + [0.05] * 10  # in seconds: for the start of a stack trace, and then for each further piece


def supervise() -> NoReturn:
    """Opens two channels to the controller, forks the worker, and watches it.

    The worker takes its calls on `control`. The supervisor is told to stop, and reports the worker's end, on
    `supervision`. The launcher has put the controller's address and secret, the `Ticket`, in the environment.
    """
    ticket = Ticket.take_from_environment()
    try:
        supervision, control = connect(ticket), connect(ticket)
    except ConnectionError as error:
        sys.exit(str(error))
    supervisor_id = os.urandom(8).hex()
    for channel in (supervision, control):
        channel.send(Hello(supervisor_id, channel is supervision, socket.gethostname(), binding()))

    lifetime.become_subreaper()  # the worker's orphans become our children, so that they can be killed
    own_pid = os.getpid()
    readable, writable = os.pipe()
    worker_pid = os.fork()
    if worker_pid == 0:
        lifetime.die_with_parent(own_pid)
        supervision.socket.close()
        _run_worker(control, writable)
    os.close(writable)
    report = _watch(worker_pid, supervision, OutputTail(readable, OUTPUT_BYTES, NEW_CALL))
    control.shut_down()
    with contextlib.suppress(OSError, EOFError):
        supervision.send(report)
        while True:  # an MPI launcher kills the other supervisors when one exits, and they may still be at work
            supervision.receive()
    os._exit(0)


def _run_worker(control: Channel, output: int) -> NoReturn:
    try:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(output, 1)
        os.dup2(output, 2)
        serve(control)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _watch(worker_pid: int, supervision: Channel, output: OutputTail) -> WorkerExit:
    """Collects the worker's output until it dies or the controller says Stop or goes, and then kills what is left."""
    wakeups = lifetime.watch_children()
    kills_before = _out_of_memory_kills()
    # WNOWAIT leaves a dead worker unreaped, so its pid cannot be reused before the kill below.
    while not os.waitid(os.P_PID, worker_pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        watched = [wakeups, supervision.socket.fileno(), *([output.descriptor] if output.open else [])]
        ready = select.select(watched, [], [])[0]
        if wakeups in ready:
            os.read(wakeups, 4096)
        if output.descriptor in ready:
            output.read()
        if supervision.socket.fileno() in ready:
            _receive_stop(supervision, worker_pid, output)
            break
    remove_mapped_segments(worker_pid)  # a killed rank would leave MPI's shared memory behind
    os.kill(worker_pid, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(worker_pid, 0)[1])
    lifetime.kill_descendants()
    killed_for_memory = status == -signal.SIGKILL and _out_of_memory_kills() > kills_before
    return WorkerExit(status, killed_for_memory, output.finish().strip())


def _receive_stop(supervision: Channel, worker_pid: int, output: OutputTail) -> None:
    """Reads the Stop, if the controller is still there, and collects the worker's stack if it asks for that."""
    with contextlib.suppress(OSError, EOFError):
        stop: Stop = supervision.receive()
        if stop.show_stack:
            os.kill(worker_pid, STACK_SIGNAL)
            for seconds in _STACK_WAITS:
                if not select.select([output.descriptor], [], [], seconds)[0]:
                    break
                time.sleep(0.01)  # the stack comes a word at a time
                output.read()


def _out_of_memory_kills() -> int:
    """Counts the processes that the kernel's out-of-memory killer has ended on this node. It is 0 if unknown."""
    with contextlib.suppress(OSError, ValueError):
        words = VMSTAT.read_text().split()
        return int(words[words.index("oom_kill") + 1])
    return 0
