"""The small process that a launcher starts for each rank. It forks the worker and outlives it.

The worker may be deep in a kernel that holds the GIL, or dead. So it is the keeper that notices when the controller has
gone, kills the worker with all that it started, and tells how it ended and what it last printed.
"""

import contextlib
import os
import select
import signal
import socket
import sys
import traceback
from pathlib import Path
from typing import NoReturn

from runners.control.channel import Channel, Ticket, connect
from runners.control.messages import Ended, Hello, Stop
from runners.hardware.devices import binding
from runners.programs import lifetime
from runners.programs.output_tail import Tail
from runners.worker.calls import NEW_CALL, STACK_SIGNAL, serve
from runners.worker.segments import remove_mapped_segments

OUTPUT_BYTES = 8000
KERNEL_COUNTS = Path("/proc/vmstat")


def keep() -> NoReturn:
    ticket = Ticket.take_from_environment()
    try:
        lifeline, control = connect(ticket), connect(ticket)
    except ConnectionError as error:
        sys.exit(str(error))
    name = os.urandom(8).hex()
    for channel in (lifeline, control):
        channel.send(Hello(name, channel is lifeline, socket.gethostname(), binding()))

    lifetime.adopt_orphans()
    keeper, (readable, writable) = os.getpid(), os.pipe()
    if not (worker := os.fork()):
        lifetime.die_with(keeper)
        lifeline.socket.close()
        _work(control, writable)
    os.close(writable)
    ended = _watch(worker, lifeline, Tail(readable, OUTPUT_BYTES, NEW_CALL))
    control.hang_up()
    with contextlib.suppress(OSError, EOFError):
        lifeline.send(ended)
        while True:  # an MPI launcher kills the other keepers when one exits, and they may still be at work
            lifeline.receive()
    os._exit(0)


def _work(control: Channel, output: int) -> NoReturn:
    try:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(output, 1)
        os.dup2(output, 2)
        serve(control)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _watch(worker: int, lifeline: Channel, output: Tail) -> Ended:
    wakeups = lifetime.watch_children()
    kills_before, stopped = _out_of_memory_kills(), False
    while not stopped and not os.waitid(os.P_PID, worker, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        watched = [wakeups, lifeline.socket.fileno(), *([output.descriptor] if output.open else [])]
        ready = select.select(watched, [], [])[0]
        if wakeups in ready:
            os.read(wakeups, 4096)
        if output.descriptor in ready:
            output.read()
        if stopped := lifeline.socket.fileno() in ready:
            _obey(lifeline, worker, output)
    remove_mapped_segments(worker)
    os.kill(worker, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
    lifetime.kill_descendants()
    killed_for_memory = status == -signal.SIGKILL and _out_of_memory_kills() > kills_before
    return Ended(status, killed_for_memory, output.finish().strip())


def _obey(lifeline: Channel, worker: int, output: Tail) -> None:
    with contextlib.suppress(OSError, EOFError):
        stop: Stop = lifeline.receive()
        if stop.show_stack:
            os.kill(worker, STACK_SIGNAL)
            for seconds in (0.5, *[0.05] * 10):
                if not select.select([output.descriptor], [], [], seconds)[0]:
                    break
                select.select([], [], [], 0.01)  # the stack comes a word at a time
                output.read()


def _out_of_memory_kills() -> int:
    with contextlib.suppress(OSError, ValueError):
        words = KERNEL_COUNTS.read_text().split()
        return int(words[words.index("oom_kill") + 1])
    return 0
