"""A GPU's spill buffer: pinned host memory, with copies out, kernels and copies in on three streams.

Pinned memory cannot be swapped out, so what would crowd the host goes to a file.
"""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import psutil
import torch

from runners.hardware import cgroups
from workloads.sci.engines.spill_buffer import Arrays, Buffered, FileBuffer, SpillBuffer, Spilled

Copy = tuple[Arrays, Any]  # tensors, and the event after which they hold their values

_UNPINNED_SHARE = 0.25  # of the host's memory, or of the job's limit
_CHECKED_BYTES = 2**26  # the host is asked again after so many have been pinned


def pinnable_bytes() -> float:
    """What may still be pinned now. All processes of a host see each other's use, so they need no shares."""
    host = psutil.virtual_memory()
    whole, left = min(host.total, cgroups.memory_limit_bytes()), min(host.available, cgroups.memory_left_bytes())
    return left - _UNPINNED_SHARE * whole


class CopyStreams:
    """Kernels run on torch's current stream. On the device "cpu" everything happens at once, and events are None."""

    def __init__(self, device: str) -> None:
        self._device, self._on_gpu = device, torch.device(device).type == "cuda"
        self._out, self._in = (torch.cuda.Stream(device) if self._on_gpu else None for _ in range(2))
        self._spans: list[tuple[Any, Any]] = []
        self._seconds = 0.0

    def send(self, arrays: Arrays) -> Copy:
        """Starts copying to the host what the kernels launched so far will have written."""
        if self._out is None:
            return tuple(array.clone() for array in arrays), None
        self._out.wait_stream(torch.cuda.current_stream(self._device))
        with torch.cuda.stream(self._out):
            pinned = tuple(torch.empty(one.shape, dtype=one.dtype, device="cpu", pin_memory=True) for one in arrays)
            for target, array in zip(pinned, arrays, strict=True):
                target.copy_(array, non_blocking=True)
                array.record_stream(self._out)  # or the allocator would hand its memory to a kernel meanwhile
        return pinned, self._out.record_event()

    def fetch(self, sent: Copy) -> Copy:
        """Starts copying back."""
        pinned, written = sent
        if self._in is None:
            return tuple(array.clone() for array in pinned), None
        self._in.wait_event(written)
        with torch.cuda.stream(self._in):
            arrays = tuple(array.to(self._device, non_blocking=True) for array in pinned)
        return arrays, self._in.record_event()

    def upload(self, arrays: Arrays) -> Copy:
        """Copies NumPy's arrays to the device, and waits for that."""
        return tuple(torch.from_numpy(array).to(self._device) for array in arrays), None

    def release_pinned(self) -> None:
        """Gives back the pinned blocks that torch keeps for reuse."""
        if self._on_gpu:
            torch._C._host_emptyCache()

    def receive(self, fetched: Copy) -> Arrays:
        """Makes the kernels launched from now on wait for the copy. The host does not wait."""
        arrays, written = fetched
        if written is not None:
            kernels = torch.cuda.current_stream(self._device)
            kernels.wait_event(written)
            for array in arrays:
                array.record_stream(kernels)
        return arrays

    def mark(self) -> Any:
        """The event of the kernels launched so far having ended."""
        return torch.cuda.current_stream(self._device).record_event() if self._on_gpu else None

    def wait(self, event: Any) -> None:
        if event is not None:
            event.synchronize()

    @contextmanager
    def timing(self) -> Iterator[None]:
        if not self._on_gpu:
            began = time.perf_counter()
            yield
            self._seconds += time.perf_counter() - began
            return
        kernels = torch.cuda.current_stream(self._device)
        start = kernels.record_event(torch.cuda.Event(enable_timing=True))
        yield
        self._spans.append((start, kernels.record_event(torch.cuda.Event(enable_timing=True))))

    def timed_seconds(self) -> float:
        for start, end in self._spans:
            end.synchronize()
            self._seconds += start.elapsed_time(end) / 1000
        self._spans.clear()
        return self._seconds


class PinnedBuffer(SpillBuffer):
    """While a batch is computed, up to `depth` later ones are on their way in, and as many earlier ones out.

    The host waits only to keep within that depth, which bounds the device memory that the copies hold.
    """

    def __init__(self, room_bytes: int, streams: CopyStreams, depth: int) -> None:
        super().__init__(room_bytes)
        self._streams, self._depth = streams, depth
        self._leaving: deque[Any] = deque()
        self._file, self._granted_bytes = FileBuffer(0), 0

    def _may_pin(self, size: int) -> bool:
        if size > self._granted_bytes:
            wanted = max(size, _CHECKED_BYTES)
            if pinnable_bytes() < wanted and not self._file.spilled_bytes:
                self._streams.release_pinned()
            if pinnable_bytes() < wanted:
                return False
            self._granted_bytes = wanted
        self._granted_bytes -= size
        return True

    def _write(self, arrays: Arrays) -> Copy | Spilled:
        # torch rounds each pinned block up to a power of two.
        if not self._may_pin(sum(2 ** (array.nbytes - 1).bit_length() for array in arrays)):
            return self._file.spill(*(array.contiguous().cpu().numpy() for array in arrays))
        sent = self._streams.send(arrays)
        self._leaving.append(sent[1])
        if len(self._leaving) > self._depth:
            self._streams.wait(self._leaving.popleft())
        return sent

    def rows(self, spilled: Spilled, start: int, end: int) -> Spilled:
        if isinstance(spilled.place, Spilled):
            return Spilled(self._file.rows(spilled.place, start, end))
        pinned, written = spilled.place
        return Spilled((tuple(array[start:end] for array in pinned), written))

    def stream(self, items: Iterable[Buffered], together: int = 1) -> Iterator[Arrays]:
        streams, depth = self._streams, self._depth and max(self._depth, together)
        ahead: deque[Copy] = deque()
        used = None  # when the kernels are done with the last batch that was handed out
        for item in items:
            if isinstance(item, Spilled):
                streams.wait(used)
                ahead.append(self._fetch(item.place))
            else:
                ahead.append((item, None))
            if len(ahead) > depth:
                earlier = streams.mark()
                yield streams.receive(ahead.popleft())
                # With any overlap, the next copy may start while this batch is computed.
                used = earlier if depth else streams.mark()
        while ahead:
            yield streams.receive(ahead.popleft())

    def _fetch(self, place: Copy | Spilled) -> Copy:
        if isinstance(place, Spilled):
            return self._streams.upload(next(self._file.stream([place])))
        return self._streams.fetch(place)

    def close(self) -> None:
        self._file.close()
        while self._leaving:
            self._streams.wait(self._leaving.popleft())
