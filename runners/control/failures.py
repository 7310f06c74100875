"""Turns what is known of a failed call into a WorkerFailure."""

import contextlib
import pickle
import signal
import sys

from runners.control.messages import Raised, WorkerExit
from runners.errors import Cause, WorkerFailure
from runners.programs.run import describe_exit

# Unpickling their exceptions would load them into the controller.
KERNEL_LIBRARIES = ("torch", "triton", "numba", "mpi4py")


def of_dead_worker(rank: int, report: WorkerExit | None, launcher_output: str) -> WorkerFailure:
    """Describes a worker that died in a call. `report` is None where its supervisor was lost too."""
    if report is None:
        message = f"rank {rank} was lost: it was killed, or its node has gone"
        return WorkerFailure("crash", message, launcher_output, killed=True)
    if report.out_of_memory:
        return WorkerFailure("out_of_memory", f"rank {rank} was killed by the out-of-memory killer", report.output)
    message = f"rank {rank} {describe_exit(report.status)}"
    if report.status >= 0:
        return WorkerFailure("crash", message, report.output, exit_status=report.status)
    return WorkerFailure("crash", message, report.output, killed=-report.status in (signal.SIGKILL, signal.SIGTERM))


def of_exception(raised: Raised, output: str) -> WorkerFailure:
    """Describes a call that raised an exception, after printing `output`."""
    cause: Cause = "out_of_memory" if raised.out_of_memory else "error"
    return WorkerFailure(cause, raised.summary, output, exception_of(raised), raised_at=raised.raised_at)


def exception_of(raised: Raised) -> BaseException:
    """Returns the exception itself where it can be rebuilt here, or else a RuntimeError that says the same."""
    if raised.exception and (raised.package not in KERNEL_LIBRARIES or raised.package in sys.modules):
        with contextlib.suppress(Exception):
            return pickle.loads(raised.exception)
    return RuntimeError(raised.summary)
