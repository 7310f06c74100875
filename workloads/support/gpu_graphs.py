"""Launches as one CUDA or HIP graph, which takes the host a single call. This has not run on a GPU."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch


class Replayed:
    """Does `work`, which must launch the same kernels with the same arguments every time, and never wait for them.

    It may not call cuBLAS or hipBLASLt. torch keeps their work spaces and handles for each stream, and neither can be
    made or freed safely while graphs of that stream exist.

    The first call launches them one by one, which compiles and loads them. The second captures the graph, so work that
    is done once never pays for that.
    """

    def __init__(self, work: Callable[[], None], device: torch.device) -> None:
        self._work, self._device, self._has_run = work, device, False
        self._replay: Callable[[], None] | None = None

    def __call__(self) -> None:
        if not self._has_run:
            self._work()
            self._has_run = True
            return
        self._replay = self._replay or capture(self._work, self._device)
        self._replay()


def capture(work: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """Records the launches of `work` without running them, and returns a function that runs them all."""
    if device.type == "cpu":  # in Triton's interpreter
        return work
    graph = torch.cuda.CUDAGraph()
    # The default stream cannot be captured. torch.cuda.graph would also wait for the device, and empty torch's cache.
    with _without_collection(), torch.cuda.stream(torch.cuda.Stream(device)):
        graph.capture_begin(capture_error_mode="thread_local")  # NCCL's watchdog thread may query its events
        try:
            work()
        finally:
            graph.capture_end()
    return graph.replay


@contextmanager
def _without_collection() -> Iterator[None]:
    """Pauses the garbage collector, which could free an earlier graph or kernel. That would invalidate a capture."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
