"""Between shards and a kernel that finishes shots in any order: shots go in numbered, and records come back.

A record is a row of int64: the four fields below, the observables' bits and, if asked for, the correction's.
"""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from workloads.relay.engines.interface import Decoded, Shard, check_shard
from workloads.relay.engines.tanner_graph import likely_of
from workloads.relay.inputs.model import Model
from workloads.support.sizes import ceil_div

TICKET, SOLUTIONS, ITERATIONS, LEGS, BITS = range(5)


@dataclass
class _OpenShard:
    """A shard with `missing` shots still to be answered."""

    tag: Hashable
    first: int  # its first shot's ticket
    records: NDArray[np.int64]
    missing: int


class ShotQueue:
    """Feeds a kernel from a stream of shards, and puts its records back together into each shard's answers.

    A shot's ticket is its number, from 0, in the order in which `take` hands shots out. `taken` and `settled` count
    the shots handed out and answered, and `exhausted` says that the stream has no more shards.
    """

    def __init__(self, model: Model, shards: Iterable[Shard], corrections: bool) -> None:
        self._model, self._shards, self._corrections = model, iter(shards), corrections
        self._likely = likely_of(model)
        self._correction_at = BITS + ceil_div(model.num_observables, 64)
        self._open: list[_OpenShard] = []
        self._waiting = np.empty((0, ceil_div(model.num_detectors, 8)), np.uint8)
        self.record_words = self._correction_at + (ceil_div(model.num_mechanisms, 64) if corrections else 0)
        self.taken = 0
        self.settled = 0
        self.exhausted = False

    def take(self, most: int) -> NDArray[np.uint8]:
        """Returns the next syndromes, all from one shard. There are none for an empty shard, or once `exhausted`."""
        if not len(self._waiting):
            shard = next(self._shards, None)
            if shard is None:
                self.exhausted = True
            else:
                check_shard(shard, self._model)
                self._waiting, shots = shard.syndromes, len(shard.syndromes)
                records = np.empty((shots, self.record_words), np.int64)
                self._open.append(_OpenShard(shard.tag, self.taken, records, shots))
        rows, self._waiting = self._waiting[:most], self._waiting[most:]
        self.taken += len(rows)
        return np.bitwise_xor(rows, self._likely.detectors, order="C")

    def settle(self, records: NDArray[np.int64]) -> Iterator[Decoded]:
        """Files the records, and gives the shards that now have all theirs."""
        self.settled += len(records)
        records = records.take(np.argsort(records[:, TICKET]), axis=0)
        bounds = np.searchsorted(records[:, TICKET], [*(shard.first for shard in self._open), self.taken]).tolist()
        for shard, start, end in zip(self._open, bounds, bounds[1:], strict=False):
            if start < end:
                shard.records[records[start:end, TICKET] - shard.first] = records[start:end]
                shard.missing -= end - start
        whole = [shard for shard in self._open if not shard.missing]
        self._open = [shard for shard in self._open if shard.missing]
        return map(self._answers, whole)

    def _answers(self, shard: _OpenShard) -> Decoded:
        def bits(start: int, likely: NDArray[np.uint8]) -> NDArray[np.uint8]:
            return np.asarray(shard.records.view(np.uint8)[:, 8 * start : 8 * start + len(likely)] ^ likely)

        return Decoded(
            shard.tag,
            bits(BITS, self._likely.observables),
            bits(self._correction_at, self._likely.mechanisms) if self._corrections else None,
            shard.records[:, SOLUTIONS] > 0,
            shard.records[:, ITERATIONS].astype(np.int32),
            shard.records[:, LEGS].astype(np.int32),
        )
