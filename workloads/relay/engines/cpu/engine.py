"""The CPU engine: one core decodes a vector of shots, and a lane that finishes takes the next shot at once."""

import time
from collections.abc import Callable, Generator, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workloads.relay import arithmetic
from workloads.relay.engines.cpu.first_iteration import first_iteration_of
from workloads.relay.engines.cpu.min_sum import CHECK_VECTORS, SCAN, State
from workloads.relay.engines.cpu.schedule import FREE, LaneShots, run
from workloads.relay.engines.cpu.tables import tables_of
from workloads.relay.engines.cpu.vectors import Layout
from workloads.relay.engines.interface import Decoded, Engine, Shard
from workloads.relay.engines.shot_queue import TICKET, ShotQueue
from workloads.relay.inputs.model import Model
from workloads.relay.settings import Settings
from workloads.support.sizes import ceil_div

SHOTS_PER_CALL = 1024  # shots handed to the kernel at a time
EDGES_PER_CALL = 4_000_000  # edges swept between two looks at `stop`: some 20 ms


class CpuEngine(Engine):
    """The engine "numba". It decodes `lanes` shots at a time."""

    def __init__(self, model: Model, settings: Settings) -> None:
        super().__init__(model, settings)
        self._layout = Layout.of(settings.precision)
        self.lanes = self._layout.lanes
        self._tables = tables_of(model, settings.precision)
        self._first = first_iteration_of(model, settings.precision)
        self._leg_keys = arithmetic.leg_keys(settings).astype(np.uint16)

    def decode(
        self, shards: Iterable[Shard], *, corrections: bool = False, stop: Callable[[], bool] | None = None
    ) -> Generator[Decoded, None, None]:
        model, settings = self.model, self.settings
        shots = ShotQueue(model, shards, corrections)
        arrays = self._tables, self._first, self._state(), self._free_lanes(shots.record_words), self._leg_keys
        log = np.empty((SHOTS_PER_CALL + self.lanes, shots.record_words), np.int64)
        limits = settings.pre_iterations, settings.leg_iterations, settings.solutions, settings.trusted_iterations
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
            taken, logged, spent = run(*arrays, limits, queue, ticket, log, sweeps, min_live)
            queue = queue[taken:]
            answers = shots.settle(log[:logged])
            self.iterations += spent
            self.seconds += time.perf_counter() - began
            yield from answers

    def _state(self) -> State:
        model, lanes, number, mask = self.model, self.lanes, self.settings.precision, f"int{self._layout.mask_bits}"
        sent = _aligned((model.num_edges, lanes), number) if number == "int8" else _aligned((model.num_edges, 1), mask)
        return State(
            evidence=_aligned((model.num_mechanisms, lanes), number),
            checks=_aligned((model.num_detectors, CHECK_VECTORS, lanes), number),
            sent=sent,
            decisions=np.zeros(ceil_div(model.num_mechanisms, SCAN) * SCAN, mask),
            syndromes=np.zeros(model.num_detectors, mask),
            keys=_aligned((4, lanes), "uint16"),
            lane_masks=1 << np.array(self._layout.lane_bits, np.int64),
        )

    def _free_lanes(self, record_words: int) -> LaneShots:
        records = np.zeros((self.lanes, record_words), np.int64)
        records[:, TICKET] = FREE
        return LaneShots(
            records,
            progress=np.zeros((self.lanes, 2), np.int64),
            fired=np.zeros(self.model.num_detectors, np.uint32),
            decided=np.zeros(self.model.num_mechanisms, np.uint32),
            posteriors=self._first.posteriors.copy(),
            parities=np.zeros(self.model.num_detectors, np.int8),
        )


def _aligned(shape: tuple[int, ...], dtype: str) -> NDArray[Any]:
    """Returns zeros that start on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(shape)
