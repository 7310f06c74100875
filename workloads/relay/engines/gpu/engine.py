"""The GPU engine. The host launches a round of iterations, and only then looks at the round before."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from typing import Any

import numpy as np
import torch
import triton

from workloads.errors import BadInput
from workloads.relay.bits import ceil_div
from workloads.relay.engines.gpu.batch import Batch
from workloads.relay.engines.gpu.schedule import LOGGED, SPENT, advance
from workloads.relay.engines.gpu.streams import Streams
from workloads.relay.engines.interface import Decoded, Engine, Shard
from workloads.relay.engines.shot_queue import ShotQueue
from workloads.relay.inputs.model import Model
from workloads.relay.settings import Settings

ROUND_EDGES = 3_000_000_000  # edge updates in a round, which is meant to take about 10 ms
ROUND_ITERATIONS = 8  # at most: the rings hold what two rounds finish


class GpuEngine(Engine):
    """The engine "triton". `seconds` is the device's own time, which runs on while the host does other work."""

    def __init__(self, model: Model, settings: Settings, torch_device: str) -> None:
        super().__init__(model, settings)
        self._device = torch.device(torch_device)
        if self._device.type == "cpu" and isinstance(advance, triton.JITFunction):
            raise BadInput("the engine 'triton' needs a GPU; on a CPU, use 'numba' or 'auto'")
        self._streams = Streams(self._device)

    def decode(
        self, shards: Iterable[Shard], *, corrections: bool = False, stop: Callable[[], bool] | None = None
    ) -> Generator[Decoded, None, None]:
        streams, tile = self._streams, self.settings.gpu_block_shots
        shots = ShotQueue(self.model, shards, corrections)
        with streams.launching():
            start = streams.mark()
            batch = Batch(self.model, self.settings, self._device, shots.record_words)
            self.seconds += streams.wait(start, streams.mark())  # no copy may overtake the zeros
        rounds: deque[tuple[Any, Any, torch.Tensor]] = deque()
        earlier = self.iterations
        finished = batch.width // 8  # in a round, lately

        def end_round() -> int:
            """Waits for the oldest round, and gives the number of new records in the log."""
            start, end, counters = rounds.popleft()
            self.seconds += streams.wait(start, end)
            self.iterations = earlier + int(counters[SPENT.value])
            return int(counters[LOGGED.value]) - shots.settled

        try:
            while not (shots.exhausted and shots.settled == shots.taken):
                if stop is not None and stop():
                    return
                # Enough to keep the slots full until the host next looks, and no more: other devices want shards too.
                self._admit(shots, batch, min(batch.ring_rows, batch.width + 3 * finished + 1))
                with streams.launching():
                    start = streams.mark()
                    work = batch.width * (self.model.num_edges + 1)
                    batch.iterate(min(ROUND_ITERATIONS, 1 + ROUND_EDGES // work), shots.taken)
                    counters = streams.snapshot(batch.arguments["counters"])
                    rounds.append((start, streams.mark(), counters))
                if len(rounds) == 1:
                    continue
                count = end_round()
                finished = max(count, finished // 2)
                answers = shots.settle(streams.pull(batch.arguments["log"], shots.settled, count))
                width = ceil_div(shots.taken - shots.settled, tile) * tile
                if shots.exhausted and 0 < width <= batch.width // 2:
                    with streams.launching():
                        start = streams.mark()
                        batch.compact(width)
                        self.seconds += streams.wait(start, streams.mark())
                yield from answers
        finally:
            while rounds:
                end_round()

    def _admit(self, shots: ShotQueue, batch: Batch, unsettled: int) -> None:
        """Queues shots on the device until `unsettled` are unanswered.

        With at most `ring_rows` of them, neither ring overwrites a row that is still wanted.
        """
        first, parts = shots.taken, []
        while not shots.exhausted and (room := shots.settled + unsettled - shots.taken) > 0:
            parts.append(shots.take(room))
        if parts:
            self._streams.push(batch.arguments["queue"], first, np.concatenate(parts))
