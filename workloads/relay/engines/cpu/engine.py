"""The CPU engine: one core decodes a vector of shots, and a lane that finishes takes the next shot at once."""

import time
from collections.abc import Callable, Generator, Iterable
from typing import Any

import numpy as np
from numba.core.registry import cpu_target
from numpy.typing import NDArray

from workloads.relay import arithmetic
from workloads.relay.engines.cpu.min_sum import SCAN, State
from workloads.relay.engines.cpu.schedule import FREE, run
from workloads.relay.engines.cpu.tables import tables_of
from workloads.relay.engines.interface import Decoded, Engine, Shard
from workloads.relay.engines.shot_queue import TICKET, Ledger
from workloads.relay.engines.tanner_graph import graph_of
from workloads.relay.inputs.model import Model
from workloads.relay.settings import Settings

QUEUE = 1024  # shots handed to the kernel at a time
WORK = 4_000_000  # edges swept between two looks at `stop`: some 20 ms


def vector_bytes() -> int:
    """One register with AVX-512 or AVX2, and two on Arm."""
    return 64 if "+avx512bw" in cpu_target.target_context.codegen().magic_tuple()[2] else 32


class CpuEngine(Engine):
    def __init__(self, model: Model, settings: Settings) -> None:
        super().__init__(model, settings)
        self.lanes = vector_bytes() // np.dtype(settings.precision).itemsize
        self._tables = tables_of(model, settings.precision)
        self._leg_keys = arithmetic.leg_keys(settings).astype(np.uint16)

    def decode(
        self, shards: Iterable[Shard], *, corrections: bool = False, stop: Callable[[], bool] | None = None
    ) -> Generator[Decoded, None, None]:
        model, settings = self.model, self.settings
        ledger = Ledger(model, graph_of(model), shards, corrections)
        state = self._state(self.lanes)
        records, progress = np.zeros((self.lanes, ledger.record_words), np.int64), np.zeros((self.lanes, 2), np.int64)
        records[:, TICKET] = FREE
        log = np.empty((QUEUE + self.lanes, ledger.record_words), np.int64)
        rules = settings.pre_iterations, settings.leg_iterations, settings.solutions
        sweeps = 2 * (1 + WORK // (2 * (model.num_edges + model.num_mechanisms + model.num_detectors + 100)))
        queue = np.empty((0, 0), np.uint8)
        while not (ledger.exhausted and ledger.settled == ledger.taken):
            if stop is not None and stop():
                return
            if not len(queue) and ledger.taken - ledger.settled < self.lanes and not ledger.exhausted:
                queue = ledger.take(QUEUE)
            began = time.perf_counter()
            taken, logged, spent = run(
                *(self._tables, state, records, progress, self._leg_keys, rules),
                *(queue, ledger.taken - len(queue), log, sweeps, 1 if ledger.exhausted else self.lanes),
            )
            queue = queue[taken:]
            answers = ledger.settle(log[:logged])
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
            decisions=np.zeros(-(-model.num_mechanisms // SCAN) * SCAN, mask),
            syndromes=np.zeros(model.num_detectors, mask),
            keys=np.zeros((4, lanes), np.uint16),
        )


def _aligned(shape: tuple[int, ...], dtype: str) -> NDArray[Any]:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(shape)
