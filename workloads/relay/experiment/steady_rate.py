"""A GPU's steady rate: that of a long run, in which a slot that finishes always finds another shot.

A short run spends much of its time filling the batch, and then waiting for its few slowest shots with most slots idle.
That share depends on the batch size, so a timing leaves both out. It keeps the batch full with extra shots, which are
not counted, and times a window in the middle. The window's length is measured in turnovers of the batch, so that every
batch size meets the same mix of quick and slow shots.
"""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from workloads.relay.engines.interface import Engine

# A turnover is a batch of shots, or this many iterations of every slot where that comes first.
TURNOVER_ITERATIONS = 16
WINDOW_START, WINDOW_END = 6, 22  # in turnovers; the first four may only fill the queue
LEAST_SECONDS = 0.1
SATURATION = 0.9  # the share of the steady rate that a call of `saturating_shots` reaches


@dataclass(frozen=True)
class SteadyRate:
    """What one device showed."""

    iterations_per_second: float  # of shots, end to end
    iterations_per_decode_second: float
    overhead_seconds: float  # that the whole run took beyond its iterations at the steady rate: filling and draining

    def saturating_iterations(self) -> float:
        """Returns the least work in a call for which the overhead leaves SATURATION of the steady rate."""
        return self.overhead_seconds * self.iterations_per_second * SATURATION / (1 - SATURATION)


@dataclass(frozen=True)
class _Reading:
    seconds: float
    decode_seconds: float
    iterations: int


class SteadyWindow:
    """Times one run of `engine`. `poll` must be called whenever the engine asks whether to stop."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._taken = engine, 0
        self._began = self._read()
        self._start: _Reading | None = None
        self._end: _Reading | None = None
        self._has_all_shards = False

    def keep_full(self, shards: Iterable[slice], first_extra: int, size: int) -> Iterator[slice]:
        """Yields the `shards`, and then more of `size` shots, numbered from `first_extra`, until the window ends."""
        for shard in shards:
            self._taken += shard.stop - shard.start
            yield shard
        self._has_all_shards = True
        while self._end is None:
            self._taken += size
            yield slice(first_extra, first_extra + size)
            first_extra += size

    def poll(self) -> None:
        if self._end is not None:
            return
        now = self._read()
        shots = max(self._taken, (now.iterations - self._began.iterations) / TURNOVER_ITERATIONS)
        turnovers = shots / self._engine.settings.batch_size
        if self._start is None:
            if turnovers >= WINDOW_START and now.iterations > self._began.iterations:
                self._start = now
            return
        is_long_enough = turnovers >= WINDOW_END and now.seconds - self._start.seconds >= LEAST_SECONDS
        if self._has_all_shards and is_long_enough and now.iterations > self._start.iterations:
            self._end = now

    def rate(self) -> SteadyRate | None:
        """Returns the rate once the engine has finished, or None if it was stopped before the window ended."""
        if self._start is None or self._end is None:
            return None
        start, end, now = self._start, self._end, self._read()
        iterations = end.iterations - start.iterations
        per_second = iterations / (end.seconds - start.seconds)
        overhead = now.seconds - self._began.seconds - (now.iterations - self._began.iterations) / per_second
        return SteadyRate(per_second, iterations / (end.decode_seconds - start.decode_seconds), max(overhead, 0.0))

    def _read(self) -> _Reading:
        return _Reading(time.perf_counter(), self._engine.seconds, self._engine.iterations)
