"""The GPU engine. The host launches a round of iterations, and only then looks at the round before."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from typing import Any

import numpy as np
import torch
import triton

from workloads.errors import BadInput
from workloads.relay.engines.gpu.batch import Batch
from workloads.relay.engines.gpu.schedule import LOGGED, SPENT, advance
from workloads.relay.engines.gpu.streams import Link
from workloads.relay.engines.interface import Decoded, Engine, Shard
from workloads.relay.engines.shot_queue import Ledger
from workloads.relay.engines.tanner_graph import graph_of
from workloads.relay.inputs.model import Model
from workloads.relay.settings import Settings

ROUND_EDGES = 3_000_000_000  # edge updates in a round, which is meant to take about 10 ms
ROUND_ITERATIONS = 8  # at most: the rings hold what two rounds finish


class GpuEngine(Engine):
    """`seconds` is the device's own time, which goes on while the host samples or the caller works."""

    def __init__(self, model: Model, settings: Settings, torch_device: str) -> None:
        super().__init__(model, settings)
        self._device = torch.device(torch_device)
        if self._device.type == "cpu" and isinstance(advance, triton.JITFunction):
            raise BadInput("the engine 'triton' needs a GPU; on a CPU, use 'numba' or 'auto'")
        self._link = Link(self._device)

    def decode(
        self, shards: Iterable[Shard], *, corrections: bool = False, stop: Callable[[], bool] | None = None
    ) -> Generator[Decoded, None, None]:
        link, tile = self._link, self.settings.gpu_block_shots
        ledger = Ledger(self.model, graph_of(self.model), shards, corrections)
        with link.launching():
            start = link.mark()
            batch = Batch(self.model, self.settings, self._device, ledger.record_words)
            self.seconds += link.wait(start, link.mark())  # no copy may overtake the zeros
        rounds: deque[tuple[Any, Any, torch.Tensor]] = deque()
        earlier = self.iterations
        finished = batch.width // 8  # in a round, lately

        def end_round() -> int:
            start, end, counters = rounds.popleft()
            self.seconds += link.wait(start, end)
            self.iterations = earlier + int(counters[SPENT.value])
            return int(counters[LOGGED.value]) - ledger.settled

        try:
            while not (ledger.exhausted and ledger.settled == ledger.taken):
                if stop is not None and stop():
                    return
                # Enough to keep the slots full until the host next looks, and no more: other devices want shards too.
                self._admit(ledger, batch, min(batch.ring_rows, batch.width + 3 * finished + 1))
                with link.launching():
                    start = link.mark()
                    work = batch.width * (self.model.num_edges + 1)
                    batch.iterate(min(ROUND_ITERATIONS, 1 + ROUND_EDGES // work), ledger.taken)
                    counters = link.snapshot(batch.arguments["counters"])
                    rounds.append((start, link.mark(), counters))
                if len(rounds) == 1:
                    continue
                count = end_round()
                finished = max(count, finished // 2)
                answers = ledger.settle(link.pull(batch.arguments["log"], ledger.settled, count))
                width = -(-(ledger.taken - ledger.settled) // tile) * tile
                if ledger.exhausted and 0 < width <= batch.width // 2:
                    with link.launching():
                        start = link.mark()
                        batch.compact(width)
                        self.seconds += link.wait(start, link.mark())
                yield from answers
        finally:
            while rounds:
                end_round()

    def _admit(self, ledger: Ledger, batch: Batch, unsettled: int) -> None:
        """While at most `ring_rows` shots are unsettled, neither ring overwrites a row that is still wanted."""
        first, parts = ledger.taken, []
        while not ledger.exhausted and (room := ledger.settled + unsettled - ledger.taken) > 0:
            parts.append(ledger.take(room))
        if parts:
            self._link.push(batch.arguments["queue"], first, np.concatenate(parts))
