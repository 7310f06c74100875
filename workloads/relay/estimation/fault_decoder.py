"""Decoding sets of faults, to see which of them fail."""

import math
import time
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from runners.progress import report_progress
from workloads.relay.engines.interface import Engine, Shard
from workloads.relay.estimation.faults import FaultModel, Sets
from workloads.relay.estimation.proposal import Proposal

_FIRST_SHARD = 16


class FaultDecoder:
    """One device's decoder, with the clock by which its work is shared out.

    Args:
        engine: What decodes.
        shard_shots: The most shots to hand it at once.
        counts_iterations: Whether the clock counts decoded shots and their iterations in place of seconds, which makes
            an estimate repeatable.

    Attributes:
        shots: How many it has decoded.
        lightest: The mechanisms of the failing set with the fewest, or None before the first failure.
    """

    def __init__(self, engine: Engine, shard_shots: int, counts_iterations: bool = False) -> None:
        self.engine, self.faults = engine, FaultModel(engine.model)
        self.shots = 0
        self.lightest: tuple[int, ...] | None = None
        self._shard_shots, self._counts_iterations = shard_shots, counts_iterations
        self._iterations = 0
        self._began = self._budget = 0.0

    def begin(self, budget: float) -> float:
        """Starts to spend `budget` on its clock, and returns when that ends."""
        self._began, self._budget = self.now(), budget
        return self._began + budget

    def now(self) -> float:
        """Returns the time on its clock."""
        return self.shots + self._iterations if self._counts_iterations else time.monotonic()

    def note_work(self, shots: int, iterations: int) -> None:
        """Records shots that its engine has decoded."""
        self.shots += shots
        self._iterations += iterations
        report_progress(min(self.now() - self._began, self._budget), self._budget, "seconds of estimating")

    def shard_sizes(self, deadline: float, shots: float = math.inf) -> Iterator[int]:
        """Yields sizes until `deadline`, or until they add up to `shots`.

        A shard that is begun is finished, or slow shots would go missing, and those fail most. So shards start small,
        and stay a small part of what has been decoded. They are powers of two, for engines that compile for each size.
        """
        taken, size = 0, min(_FIRST_SHARD, self._shard_shots)
        while taken < shots and (not taken or self.now() < deadline):
            yield int(min(size, shots - taken))
            taken += size
            if taken >= 4 * size:
                size = min(2 * size, self._shard_shots)

    def failures(self, proposal: Proposal, rng: Generator, sizes: Iterable[int]) -> Iterator[tuple[int, Sets]]:
        """Draws a shard of each size, and yields its size and its failing sets."""
        for _, sets, failed in self._decode(proposal.draw(rng, size) for size in sizes):
            yield len(sets), sets[failed]

    def fails(self, sets: Sets) -> NDArray[np.bool_]:
        """Returns which of the sets fail. They are decoded as one stream, so the engine's lanes stay full."""
        size, failed = self._shard_shots, np.zeros(len(sets), np.bool_)
        for index, _, in_shard in self._decode(sets[start : start + size] for start in range(0, len(sets), size)):
            failed[index * size : (index + 1) * size] = in_shard
        return failed

    def prune_lightest(self, deadline: float) -> None:
        """Takes faults out of the lightest failing set, one at a time, for as long as it still fails."""
        while self.lightest and self.now() < deadline:
            all_but_one = np.where(np.eye(len(self.lightest), dtype=bool), self.faults.none, self.lightest)
            if not self.fails(all_but_one).any():
                return

    def _decode(self, batches: Iterable[Sets]) -> Iterator[tuple[int, Sets, NDArray[np.bool_]]]:
        """Yields each batch with its number and its failures, in the order in which the engine finishes them."""
        waiting: dict[object, tuple[int, Sets, NDArray[np.uint8]]] = {}

        def shards() -> Iterator[Shard]:
            for index, sets in enumerate(batches):
                syndromes, observables = self.faults.flips(sets)
                waiting[index] = index, sets, observables
                yield Shard(index, syndromes)

        for decoded in self.engine.decode(shards()):
            index, sets, observables = waiting.pop(decoded.tag)
            failed = (decoded.observables != observables).any(axis=1) | ~decoded.converged
            self.note_work(len(sets), int(decoded.iterations.sum()))
            if failed.any():
                self._keep_lightest(sets[failed])
            yield index, sets, failed

    def _keep_lightest(self, failing: Sets) -> None:
        best = np.unique(failing[self.faults.weights(failing).argmin()])
        best = best[best != self.faults.none]
        if self.lightest is None or len(best) < len(self.lightest):
            self.lightest = tuple(best.tolist())
