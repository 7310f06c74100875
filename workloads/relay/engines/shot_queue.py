"""Between shards and a kernel that finishes shots in any order: shots go in numbered, and records come back.

A record is a row of int64: the four fields below, the observables' bits and, if asked for, the correction's.
"""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from workloads.relay.engines.interface import Decoded, Shard, check_shard
from workloads.relay.engines.tanner_graph import Graph, words
from workloads.relay.inputs.model import Model

TICKET, SOLUTIONS, ITERATIONS, LEGS, BITS = range(5)


@dataclass
class _Open:
    tag: Hashable
    first: int  # its first shot's ticket
    records: NDArray[np.int64]
    missing: int


class Ledger:
    """Tickets count from 0, in the order in which `take` hands shots out."""

    def __init__(self, model: Model, graph: Graph, shards: Iterable[Shard], corrections: bool) -> None:
        self._model, self._graph, self._shards, self._corrections = model, graph, iter(shards), corrections
        self._correction_at = BITS + words(model.num_observables)
        self._open: list[_Open] = []
        self._waiting = np.empty((0, len(graph.likely_detectors)), np.uint8)
        self.record_words = self._correction_at + corrections * words(model.num_mechanisms)
        self.taken = 0
        self.settled = 0
        self.exhausted = False

    def take(self, most: int) -> NDArray[np.uint8]:
        """The next syndromes, all from one shard. None at all for an empty shard, and once `exhausted`."""
        if not len(self._waiting):
            if (shard := next(self._shards, None)) is None:
                self.exhausted = True
            else:
                check_shard(shard, self._model)
                self._waiting, shots = shard.syndromes, len(shard.syndromes)
                self._open.append(_Open(shard.tag, self.taken, np.empty((shots, self.record_words), np.int64), shots))
        rows, self._waiting = self._waiting[:most], self._waiting[most:]
        self.taken += len(rows)
        return np.bitwise_xor(rows, self._graph.likely_detectors, order="C")

    def settle(self, records: NDArray[np.int64]) -> Iterator[Decoded]:
        """Files the records, and gives the shards that now have all theirs."""
        self.settled += len(records)
        records = records[np.argsort(records[:, TICKET])]
        bounds = np.searchsorted(records[:, TICKET], [*(shard.first for shard in self._open), self.taken]).tolist()
        for shard, start, end in zip(self._open, bounds, bounds[1:], strict=False):
            if start < end:
                shard.records[records[start:end, TICKET] - shard.first] = records[start:end]
                shard.missing -= end - start
        whole = [shard for shard in self._open if not shard.missing]
        self._open = [shard for shard in self._open if shard.missing]
        return map(self._answers, whole)

    def _answers(self, shard: _Open) -> Decoded:
        def bits(start: int, likely: NDArray[np.uint8]) -> NDArray[np.uint8]:
            return np.asarray(shard.records.view(np.uint8)[:, 8 * start : 8 * start + len(likely)] ^ likely)

        return Decoded(
            shard.tag,
            bits(BITS, self._graph.likely_observables),
            bits(self._correction_at, self._graph.likely_mechanisms) if self._corrections else None,
            shard.records[:, SOLUTIONS] > 0,
            shard.records[:, ITERATIONS].astype(np.int32),
            shard.records[:, LEGS].astype(np.int32),
        )
