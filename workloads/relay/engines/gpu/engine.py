"""The GPU engine. The host launches a round of iterations, and only then looks at the round before."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from functools import partial
from typing import Any, TypeVar

import torch
import triton

from workloads.errors import BadInput
from workloads.relay.engines.gpu.batch import Batch
from workloads.relay.engines.gpu.feeds import Feed, HostFeed
from workloads.relay.engines.gpu.schedule import SPENT, advance
from workloads.relay.engines.gpu.streams import Streams
from workloads.relay.engines.interface import Decoded, Engine, Shard
from workloads.relay.inputs.model import Model
from workloads.relay.settings import Settings
from workloads.support.gpu_graphs import Replayed
from workloads.support.sizes import ceil_div

ROUND_EDGES = 3_000_000_000  # edge updates in a round, which is meant to take about 10 ms
ROUND_ITERATIONS = 8  # at most: the rings hold what two rounds finish

T = TypeVar("T")


class GpuEngine(Engine):
    """The engine "triton". `seconds` is the device's own time, which runs on while the host does other work."""

    def __init__(self, model: Model, settings: Settings, torch_device: str) -> None:
        super().__init__(model, settings)
        self.device = torch.device(torch_device)
        if self.device.type == "cpu" and isinstance(advance, triton.JITFunction):
            raise BadInput("the engine 'triton' needs a GPU; on a CPU, use 'numba' or 'auto'")
        self._streams = Streams(self.device)

    def decode(
        self, shards: Iterable[Shard], *, corrections: bool = False, stop: Callable[[], bool] | None = None
    ) -> Generator[Decoded, None, None]:
        return self.run(HostFeed(self.model, shards, corrections), stop)

    def run(self, shots: Feed[T], stop: Callable[[], bool] | None = None) -> Generator[T, None, None]:
        """Decodes any feed of shots, as `decode` does its shards."""
        streams, tile = self._streams, self.settings.gpu_block_shots
        with streams.launching():
            start = streams.mark()
            batch = Batch(self.model, self.settings, self.device, shots.record_words, shots.counting)
            self.seconds += streams.wait(start, streams.mark())  # no copy may overtake the zeros
        rounds: deque[tuple[Any, Any, torch.Tensor]] = deque()
        launches = [self._round(batch)]  # one for each width so far: a graph is kept until its last round has ended
        earlier = self.iterations
        finished = batch.width // 8  # in a round, lately

        def end_round() -> list[int]:
            """Waits for the oldest round, and gives the counters as it left them."""
            start, end, counters = rounds.popleft()
            self.seconds += streams.wait(start, end)
            self.iterations = earlier + int(counters[SPENT.value])
            return counters.tolist()

        try:
            while not (shots.exhausted and shots.settled == shots.taken):
                if stop is not None and stop():
                    return
                # Enough to keep the slots full until the host next looks, and no more: other devices want shards too.
                # With at most `ring_rows` shots unanswered, neither ring overwrites a row that is still wanted.
                unanswered = min(batch.ring_rows, batch.width + 3 * finished + 1)
                shots.admit(batch, streams, shots.settled + unanswered - shots.taken)
                with streams.launching():
                    start = streams.mark()
                    batch.release(shots.taken)
                    launches[-1]()
                    counters = streams.snapshot(batch.arguments["counters"])
                    rounds.append((start, streams.mark(), counters))
                if len(rounds) == 1 and shots.taken:  # without shots, this is the last chance to answer empty shards
                    continue
                settled = shots.settled
                answers = shots.collect(batch, streams, end_round())
                finished = max(shots.settled - settled, finished // 2)
                width = ceil_div(shots.taken - shots.settled, tile) * tile
                if shots.exhausted and 0 < width <= batch.width // 2:
                    with streams.launching():
                        start = streams.mark()
                        batch.compact(width)
                        self.seconds += streams.wait(start, streams.mark())
                    launches.append(self._round(batch))
                yield from answers
        finally:
            while rounds:
                end_round()

    def _round(self, batch: Batch) -> Callable[[], None]:
        """Returns what enqueues a round, for as long as the batch keeps its width, which fixes the kernels' grids."""
        work = batch.width * (self.model.num_edges + 1)
        launch = partial(batch.iterate, min(ROUND_ITERATIONS, 1 + ROUND_EDGES // work))
        return Replayed(launch, self.device) if self.settings.gpu_graphs else launch
