"""From what is known of a failed call to its cause, in words."""

import pickle
import signal
import sys

from runners.control.messages import Ended, Raised
from runners.errors import WorkerFailure
from runners.programs.run import describe_exit

# Unpickling their exceptions would load them into the controller.
KERNEL_LIBRARIES = ("torch", "triton", "numba", "mpi4py")


def death(rank: int, ended: Ended | None, launcher_output: str) -> WorkerFailure:
    if ended is None:
        message = f"rank {rank} was lost: it was killed, or its node has gone"
        return WorkerFailure("crash", message, launcher_output, killed=True)
    if ended.out_of_memory:
        return WorkerFailure("out_of_memory", f"rank {rank} was killed by the out-of-memory killer", ended.output)
    killed = -ended.status in (signal.SIGKILL, signal.SIGTERM)
    return WorkerFailure("crash", f"rank {rank} {describe_exit(ended.status)}", ended.output, killed=killed)


def error(raised: Raised, output: str) -> WorkerFailure:
    cause = "out_of_memory" if raised.out_of_memory else "error"
    return WorkerFailure(cause, raised.summary, output, exception_of(raised))  # type: ignore[arg-type]


def exception_of(raised: Raised) -> BaseException:
    """The exception itself where it can be rebuilt here, or else one that says the same."""
    if raised.exception and (raised.package not in KERNEL_LIBRARIES or raised.package in sys.modules):
        try:
            return pickle.loads(raised.exception)
        except Exception:
            pass
    return RuntimeError(raised.summary)
