"""A GPU's two streams: the decoder's kernels on one, and beside them pinned copies and sampling on another."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

STAGING_BYTES = 2**22


class Streams:
    """On the device `cpu`, where Triton's interpreter runs the kernels, everything happens at once."""

    def __init__(self, device: torch.device) -> None:
        self._gpu = device.type == "cuda"
        self._kernels = torch.cuda.default_stream(device) if self._gpu else None
        # The host waits for this stream's work, so that goes ahead of the decoder's queued programs.
        self._beside = torch.cuda.Stream(device, priority=-1) if self._gpu else None

    def launching(self) -> AbstractContextManager[Any]:
        """Returns the context in which to launch kernels."""
        return torch.cuda.stream(self._kernels) if self._gpu else nullcontext()

    @contextmanager
    def beside(self) -> Iterator[None]:
        """Runs a block's work beside the decoder's kernels. Leaving the block waits for that work alone."""
        with torch.cuda.stream(self._beside) if self._gpu else nullcontext():
            yield
        if self._beside is not None:
            self._beside.synchronize()

    def mark(self) -> Any:
        """Returns the moment at which the kernels launched so far will have ended."""
        if self._kernels is None:
            return time.perf_counter()
        return self._kernels.record_event(torch.cuda.Event(enable_timing=True))

    def wait(self, start: Any, end: Any) -> float:
        """Waits for the mark `end`, and gives the seconds since `start`."""
        if not self._gpu:
            return float(end - start)
        end.synchronize()
        return float(start.elapsed_time(end)) / 1000

    def snapshot(self, tensor: torch.Tensor) -> torch.Tensor:
        """Returns a host copy, which holds the values once a later mark has passed."""
        return self._pinned(tensor.shape, tensor.dtype).copy_(tensor, non_blocking=True)

    def push(self, ring: torch.Tensor, position: int, rows: NDArray[Any]) -> None:
        """Writes `rows` into the ring from `position` on. It waits for the copy alone: kernels run on meanwhile."""
        for done, part, staging in self._parts(ring, position, len(rows)):
            staging.numpy()[:] = rows[done : done + len(part)]
            with self.beside():
                part.copy_(staging)

    def pull(self, ring: torch.Tensor, position: int, count: int) -> NDArray[np.int64]:
        """Reads `count` rows of the ring from `position` on, waiting as `push` does."""
        rows = np.empty((count, ring.shape[1]), np.int64)
        for done, part, staging in self._parts(ring, position, count):
            with self.beside():
                staging.copy_(part)
            rows[done : done + len(part)] = staging.numpy()
        return rows

    def _parts(self, ring: torch.Tensor, position: int, count: int) -> Iterator[tuple[int, torch.Tensor, torch.Tensor]]:
        most = 1 + STAGING_BYTES // max(1, ring[0].nbytes)
        done = 0
        while done < count:
            part = ring[(position + done) % len(ring) :][: min(most, count - done)]
            yield done, part, self._pinned(part.shape, part.dtype)
            done += len(part)

    def _pinned(self, shape: torch.Size, dtype: torch.dtype) -> torch.Tensor:
        """Returns pinned host memory, which torch reuses. The caller may have made a GPU its default device."""
        return torch.empty(shape, dtype=dtype, device="cpu", pin_memory=self._gpu)
