"""The worker process: it binds itself to its device, then runs one call after another."""

import contextlib
import faulthandler
import gc
import io
import os
import pickle
import signal
import sys
import traceback
from pathlib import Path

import cloudpickle

from runners.control.channel import Channel
from runners.control.messages import Assignment, CallRequest, Raised, Ready, Returned
from runners.hardware.affinity import affinity_of
from runners.progress import listening
from runners.worker.caches import use_local_compile_caches
from runners.worker.mpi_world import join_world
from runners.worker.team_rank import TeamRank, WorkerState

NEW_CALL = b"\0\fnew call\f\0"  # in the output: the supervisor drops what came before
STACK_SIGNAL = signal.SIGUSR2


def serve(control: Channel) -> None:
    """Runs the calls that arrive on `control`, until it closes."""
    faulthandler.enable()
    faulthandler.register(STACK_SIGNAL)
    # A scheduler sends these to every process of a job. The controller decides what they mean.
    for number in (signal.SIGINT, signal.SIGUSR1):
        signal.signal(number, lambda *_: None)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # a crash must not take the last lines with it
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")  # rather a worker than the controller

    assignment: Assignment = control.receive()
    affinity = affinity_of(assignment.device, assignment.local_size) if assignment.device else None
    if affinity:
        affinity.bind()
    use_local_compile_caches()
    control.send(Ready(join_world() if assignment.mpi else None))
    with contextlib.suppress(EOFError):
        while affinity is None:  # a rank with no device idles until the team stops
            control.receive()
        state = WorkerState(assignment, affinity, control)
        while True:
            reply = _run_call(control.receive(), state)
            if isinstance(reply, Raised):
                gc.collect()  # a traceback's cycles hold the tensors of the failed call
            control.send(reply)


def _run_call(call: CallRequest, state: WorkerState) -> Returned | Raised:
    os.write(2, NEW_CALL)
    sys.path[:] = dict.fromkeys([*call.search_path, *sys.path])
    expected: tuple[type[BaseException], ...] = ()
    try:
        function, arguments, expected = pickle.loads(call.work)
        try:
            rank = TeamRank(state, tuple(range(call.ranks)))
            with listening(state.send_progress if call.reports_progress and rank.index == 0 else None):
                return Returned(cloudpickle.dumps(function(rank, *arguments)))
        finally:
            _check_device()
    except BaseException as error:
        traceback.print_exc()
        return _describe_exception(error, expected)
    finally:
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()


def _check_device() -> None:
    """Raises a GPU's fault in the call that caused it. The GPU would report it late, and then for ever."""
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        torch.cuda.synchronize()


def _describe_exception(error: BaseException, expected: tuple[type[BaseException], ...]) -> Raised:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    raised_at = f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"
    if _is_out_of_memory(error) and not isinstance(error, expected):
        error = MemoryError(str(error))  # torch's and NumPy's own classes mean the same
    summary = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
    try:
        data = cloudpickle.dumps(error)
    except Exception:
        data = None
    package = type(error).__module__.partition(".")[0]
    return Raised(summary, raised_at, isinstance(error, expected), isinstance(error, MemoryError), package, data)


def _is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    # torch's CPU allocator, CUDA, HIP and their BLAS libraries raise a plain RuntimeError.
    phrases = ("DefaultCPUAllocator", "error: out of memory", "_STATUS_ALLOC_FAILED", "std::bad_alloc")
    return isinstance(error, RuntimeError) and any(phrase in str(error) for phrase in phrases)
