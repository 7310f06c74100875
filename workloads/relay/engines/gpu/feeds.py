"""Where the GPU engine's shots come from, and what becomes of their records."""

from collections.abc import Iterable, Sequence
from typing import Protocol, TypeVar

import numpy as np

from workloads.relay.engines.gpu.batch import Batch, Counting
from workloads.relay.engines.gpu.schedule import LOGGED
from workloads.relay.engines.gpu.streams import Streams
from workloads.relay.engines.interface import Decoded
from workloads.relay.engines.shot_queue import ShotQueue

Answers_co = TypeVar("Answers_co", covariant=True)


class Feed(Protocol[Answers_co]):
    """A stream of shots for one batch. Its attributes are as `ShotQueue`'s."""

    record_words: int
    counting: Counting | None
    taken: int
    settled: int
    exhausted: bool

    def admit(self, batch: Batch, streams: Streams, count: int) -> None:
        """Writes the next `count` shots, or all that are left, into the batch's queue."""

    def collect(self, batch: Batch, streams: Streams, counters: Sequence[int]) -> Iterable[Answers_co]:
        """Settles the shots that had finished when the batch's counters read so."""


class HostFeed(ShotQueue):
    """Syndromes are copied from the host, and every record is copied back."""

    counting: Counting | None = None

    def admit(self, batch: Batch, streams: Streams, count: int) -> None:
        first, parts = self.taken, []
        while not self.exhausted and self.taken < first + count:
            parts.append(self.take(first + count - self.taken))
        if parts:
            streams.push(batch.arguments["queue"], first, np.concatenate(parts))

    def collect(self, batch: Batch, streams: Streams, counters: Sequence[int]) -> Iterable[Decoded]:
        return self.settle(streams.pull(batch.arguments["log"], self.settled, counters[LOGGED.value] - self.settled))
