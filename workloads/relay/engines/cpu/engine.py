"""The CPU engine: one core decodes a vector of shots, and a lane that finishes takes the next shot at once."""

import time
from collections.abc import Callable, Generator, Iterable
from typing import Any

import numpy as np
from numba.core.registry import cpu_target
from numpy.typing import NDArray

from workloads.relay import arithmetic
from workloads.relay.bits import ceil_div
from workloads.relay.engines.cpu.min_sum import SCAN, State
from workloads.relay.engines.cpu.schedule import FREE, run
from workloads.relay.engines.cpu.tables import tables_of
from workloads.relay.engines.interface import Decoded, Engine, Shard
from workloads.relay.engines.shot_queue import TICKET, ShotQueue
from workloads.relay.inputs.model import Model
from workloads.relay.settings import Settings

SHOTS_PER_CALL = 1024  # shots handed to the kernel at a time
EDGES_PER_CALL = 4_000_000  # edges swept between two looks at `stop`: some 20 ms


def vector_bytes() -> int:
    """The width of the kernel's vectors: one register with AVX-512 or AVX2, and two on Arm."""
    return 64 if "+avx512bw" in cpu_target.target_context.codegen().magic_tuple()[2] else 32


class CpuEngine(Engine):
    """The engine "numba". It decodes `lanes` shots at a time."""

    def __init__(self, model: Model, settings: Settings) -> None:
        super().__init__(model, settings)
        self.lanes = vector_bytes() // np.dtype(settings.precision).itemsize
        self._tables = tables_of(model, settings.precision)
        self._leg_keys = arithmetic.leg_keys(settings).astype(np.uint16)

    def decode(
        self, shards: Iterable[Shard], *, corrections: bool = False, stop: Callable[[], bool] | None = None
    ) -> Generator[Decoded, None, None]:
        model, settings = self.model, self.settings
        shots = ShotQueue(model, shards, corrections)
        state = self._state(self.lanes)
        records, progress = np.zeros((self.lanes, shots.record_words), np.int64), np.zeros((self.lanes, 2), np.int64)
        records[:, TICKET] = FREE
        log = np.empty((SHOTS_PER_CALL + self.lanes, shots.record_words), np.int64)
        limits = settings.pre_iterations, settings.leg_iterations, settings.solutions
        # An even number, since the sweeps alternate in direction.
        sweeps = 2 * (1 + EDGES_PER_CALL // (2 * (model.num_edges + model.num_mechanisms + model.num_detectors + 100)))
        queue = np.empty((0, 0), np.uint8)
        while not (shots.exhausted and shots.settled == shots.taken):
            if stop is not None and stop():
                return
            if not len(queue) and shots.taken - shots.settled < self.lanes and not shots.exhausted:
                queue = shots.take(SHOTS_PER_CALL)
            ticket, min_live = shots.taken - len(queue), 1 if shots.exhausted else self.lanes
            began = time.perf_counter()
            taken, logged, spent = run(
                self._tables, state, records, progress, self._leg_keys, limits, queue, ticket, log, sweeps, min_live
            )
            queue = queue[taken:]
            answers = shots.settle(log[:logged])
            self.iterations += spent
            self.seconds += time.perf_counter() - began
            yield from answers

    def _state(self, lanes: int) -> State:
        model, number, mask = self.model, self.settings.precision, f"uint{lanes}"
        return State(
            evidence=_aligned((model.num_mechanisms, lanes), number),
            checks=_aligned((model.num_detectors, 6, lanes), number),
            parities=np.zeros(model.num_detectors, np.uint64),
            signs=np.zeros(model.num_edges, mask),
            decisions=np.zeros(ceil_div(model.num_mechanisms, SCAN) * SCAN, mask),
            syndromes=np.zeros(model.num_detectors, mask),
            keys=np.zeros((4, lanes), np.uint16),
        )


def _aligned(shape: tuple[int, ...], dtype: str) -> NDArray[Any]:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(shape)
