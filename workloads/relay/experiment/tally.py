"""Sampled shots go in, and counts come out. Here the host samples and compares; gpu_sampling.py has the GPU do both."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from workloads.relay.engines.interface import Decoded, Engine, Shard

if TYPE_CHECKING:
    from workloads.relay.experiment.sampling import ShotSource


@dataclass(frozen=True)
class ShotStream:
    """The shots to decode. Those numbered from `counted` on only keep a device busy, and appear in no tally."""

    source: "ShotSource"
    seed: int
    parts: Iterable[NDArray[np.int64]]  # of increasing shot numbers, pulled as there is room
    counted: int
    list_all: bool  # whether a tally must list every shot, and not only the failures
    on_device: bool  # whether the GPU engine samples and counts, which needs `ModelShots` of its own model


@dataclass(frozen=True)
class Tally:
    """The totals of some answered shots, and a row for each of those that are listed."""

    answered: int
    iterations: int
    legs: int
    histogram: Counter[int]  # how many of the answered shots took each number of iterations
    shots: NDArray[np.int64]  # the listed shots' numbers
    truth: NDArray[np.uint8]  # their true observables, packed
    decoded: Decoded

    @property
    def wrong(self) -> NDArray[np.bool_]:
        """Which listed shots have a logical error. One that did not converge has failed in any case."""
        return np.asarray((self.decoded.observables != self.truth).any(axis=1))


def host_tallies(engine: Engine, stream: ShotStream, stop: Callable[[], bool]) -> Iterator[Tally]:
    """Yields a tally for each part of the stream, which lists every counted shot."""
    waiting: dict[object, tuple[NDArray[np.int64], NDArray[np.uint8]]] = {}

    def shards() -> Iterator[Shard]:
        for tag, shots in enumerate(stream.parts):
            sampled = stream.source.sample(stream.seed, shots)
            waiting[tag] = shots, sampled.observables
            yield Shard(tag, sampled.syndromes)

    for whole in engine.decode(shards(), stop=stop):
        shots, truth = waiting.pop(whole.tag)
        kept = slice(np.searchsorted(shots, stream.counted))
        shots, iterations, legs = shots[kept], whole.iterations[kept], whole.legs[kept]
        decoded = Decoded(whole.tag, whole.observables[kept], None, whole.converged[kept], iterations, legs)
        histogram = Counter(iterations.tolist())
        yield Tally(len(shots), int(iterations.sum()), int(legs.sum()), histogram, shots, truth[kept], decoded)
