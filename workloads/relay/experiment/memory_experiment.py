"""A memory experiment on a team: each rank samples its own shards, decodes them, and keeps only the counts."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from runners.rank import Rank
from workloads.contract import fingerprint
from workloads.relay.arithmetic import GOLDEN, splitmix64
from workloads.relay.engines.interface import Engine
from workloads.relay.experiment.steady_rate import SteadyRate, SteadyWindow
from workloads.relay.experiment.tally import ShotStream, Tally, host_tallies
from workloads.support.library_calls import EXPECTED_ERRORS

if TYPE_CHECKING:
    from workloads.relay.experiment.sampling import ShotSource

SYNC_SECONDS = 0.25  # how often ranks add up their totals, where there is a limit on them
_RANK_SHOTS = 2**40  # the numbers set aside for each rank's extra shots


@dataclass(frozen=True)
class StopLimits:
    """Totals over the team. Once one is passed, the experiment stops."""

    failures: float = math.inf
    iterations: float = math.inf
    wrong_observables: float = math.inf


NO_LIMITS = StopLimits()


@dataclass
class RankCounts:
    """What one rank did. After an early stop, the counts are the least that its `shots` can come to."""

    shots: int = 0  # taken up
    extra_shots: int = 0  # decoded only to be timed; `iterations` and the timings alone include them
    answered: int = 0
    failed: list[int] = field(default_factory=list)  # the shots' numbers
    unconverged: list[int] = field(default_factory=list)
    wrong_observables: list[int] = field(default_factory=list)
    first_pass_failures: int = 0
    legs: int = 0
    iterations: int = 0  # run here
    answered_iterations: int = 0  # of the answered shots, wherever they were run
    cached_iterations: int = 0  # of the shots that the first-pass cache answered
    histogram: Counter[int] = field(default_factory=Counter)  # of the answered shots' iterations
    decode_seconds: float = 0.0
    steady: SteadyRate | None = None
    # The shots that the first pass got right, for its cache.
    settled: list[tuple[NDArray[np.int64], NDArray[np.int32]]] = field(default_factory=list)  # shots, iterations
    # For `digest`. Any shot that has not failed converged to the true observables.
    failure_hashes: int = 0  # the sum of a hash for each failed shot, which needs no memory and no order


def tallies(engine: Engine, stream: ShotStream, stop: Callable[[], bool]) -> Iterator[Tally]:
    """Samples and decodes the stream. `stop` is as for `Engine.decode`."""
    if stream.on_device:
        from workloads.relay.experiment.gpu_sampling import device_tallies  # which loads Triton

        return device_tallies(engine, stream, stop)
    return host_tallies(engine, stream, stop)


def digest(team_counts: list[RankCounts]) -> str:
    """Hashes each shot's observables and convergence, and the total work, however the shots were shared out."""
    return fingerprint(
        sum(counts.failure_hashes for counts in team_counts),
        sum(counts.answered_iterations for counts in team_counts),
        sum(counts.legs for counts in team_counts),
    )


def _sum_of_hashes(shots: NDArray[np.int64], converged: NDArray[np.bool_], observables: NDArray[np.uint8]) -> int:
    """Hashes each shot's number with its convergence and its packed observables, and adds the hashes up."""
    hashes = splitmix64(shots.astype(np.uint64) + GOLDEN)
    for column in (converged, *observables.T):
        hashes = splitmix64(hashes + GOLDEN + column)
    return sum(hashes.tolist())


@dataclass(frozen=True)
class _RankTotals:
    """What a rank tells the others when they synchronise."""

    failures: int
    wrong_observables: int
    iterations: int
    done: bool
    error: Exception | None


class Experiment:
    """One rank's part in a memory experiment.

    Args:
        rank: This process's place in the team.
        engine: What decodes.
        source: What the shots are sampled from.
        seed: Picks the stream of shots.
        first_pass: A record of `FirstPassCache`. The shots in it are not decoded, and newly settled ones are added.
        limits: Where the team stops early.
        counted: How many shots, from the first, are counted. Any others are only timed.
        on_device: Whether the GPU engine samples the shots and counts their failures.
    """

    def __init__(
        self,
        rank: Rank,
        engine: Engine,
        source: "ShotSource",
        seed: int,
        first_pass: NDArray[np.int32] | None = None,
        limits: StopLimits = NO_LIMITS,
        counted: int = _RANK_SHOTS,
        on_device: bool = False,
    ) -> None:
        self._rank, self._engine, self._source, self._seed = rank, engine, source, seed
        self._first_pass, self._limits, self._counted, self._on_device = first_pass, limits, counted, on_device
        self._counts = RankCounts()
        self._window: SteadyWindow | None = None
        self._iterations_before, self._seconds_before = engine.iterations, engine.seconds
        self._next_sync = math.inf if limits == NO_LIMITS else time.monotonic() + SYNC_SECONDS
        self._team: list[_RankTotals] = []
        self._team_must_stop = False

    def run_steadily(self, shards: Iterable[slice], size: int) -> list[RankCounts]:
        """Does `run`, with as many extra shards of `size` shots as it takes to time each rank's `steady` rate."""
        self._window = SteadyWindow(self._engine)
        return self.run(self._window.keep_full(shards, self._counted + self._rank.index * _RANK_SHOTS, size))

    def run(self, shards: Iterable[slice]) -> list[RankCounts]:
        """Gives every rank's counts, on every rank. An error that costs only the trial is raised on all of them."""
        error = None
        caches = self._first_pass is not None
        stream = ShotStream(self._source, self._seed, self._parts(shards), self._counted, caches, self._on_device)
        try:
            for tally in tallies(self._engine, stream, self._should_stop):
                self._count(tally)
            self._counts.steady = self._window.rate() if self._window else None
        except EXPECTED_ERRORS as caught:
            error = caught
        self._synchronise(done=True, error=error)
        while not all(totals.done for totals in self._team):
            self._synchronise(done=True, error=error)
        for totals in self._team:
            if totals.error is not None:
                raise totals.error
        self._counts.iterations = self._engine.iterations - self._iterations_before
        self._counts.decode_seconds = self._engine.seconds - self._seconds_before
        team_counts = self._rank.gather(self._counts)
        if self._first_pass is not None:
            for shots, entries in (settled for counts in team_counts for settled in counts.settled):
                self._first_pass[shots] = entries
        return team_counts

    def _parts(self, shards: Iterable[slice]) -> Iterator[NDArray[np.int64]]:
        """Yields the numbers of each shard's shots that need decoding."""
        for shard in shards:
            shots = np.arange(shard.start, shard.stop)
            extra = max(0, shard.stop - max(shard.start, self._counted))
            self._counts.shots += len(shots) - extra
            self._counts.extra_shots += extra
            if self._first_pass is not None:
                shots = self._skip_cached(shots, self._first_pass[shard])
            if len(shots):
                yield shots
            if self._team_must_stop or self._over_limits([self._totals()]):
                return

    def _skip_cached(self, shots: NDArray[np.int64], entries: NDArray[np.int32]) -> NDArray[np.int64]:
        """Counts the shots that the first-pass cache has settled, and gives the others."""
        self._counts.answered += int(np.count_nonzero(entries))
        self._counts.cached_iterations += int(entries.sum())
        self._counts.answered_iterations += int(entries.sum())
        self._counts.histogram.update(entries[entries > 0].tolist())
        return np.asarray(shots[entries == 0])

    def _count(self, tally: Tally) -> None:
        counts, shots, decoded, wrong = self._counts, tally.shots, tally.decoded, tally.wrong
        counts.answered += tally.answered
        counts.answered_iterations += tally.iterations
        counts.legs += tally.legs
        counts.histogram.update(tally.histogram)
        settled = decoded.converged & (decoded.legs == 0)
        failed = wrong | ~decoded.converged
        if failed.any():
            counts.failed += shots[failed].tolist()
            counts.wrong_observables += shots[wrong].tolist()
            counts.first_pass_failures += int(np.count_nonzero(wrong & settled))
            counts.unconverged += shots[~decoded.converged].tolist()
            counts.failure_hashes += _sum_of_hashes(
                shots[failed], decoded.converged[failed], decoded.observables[failed]
            )
        if self._first_pass is not None:
            right = settled & ~wrong
            if right.any():
                counts.settled.append((shots[right], decoded.iterations[right]))

    def _should_stop(self) -> bool:
        if self._window is not None:
            self._window.poll()
        if not self._team_must_stop and self._rank.size > 1 and time.monotonic() >= self._next_sync:
            self._synchronise()
        return self._team_must_stop or self._over_limits([self._totals()])

    def _synchronise(self, done: bool = False, error: Exception | None = None) -> None:
        """Adds up the team's totals. It is a collective, so a rank that is done keeps calling it until all are."""
        self._team = self._rank.gather(self._totals(done, error))
        has_error = any(totals.error is not None for totals in self._team)
        self._team_must_stop = has_error or self._over_limits(self._team)
        self._next_sync = time.monotonic() + SYNC_SECONDS

    def _totals(self, done: bool = False, error: Exception | None = None) -> _RankTotals:
        iterations = self._engine.iterations - self._iterations_before + self._counts.cached_iterations
        return _RankTotals(len(self._counts.failed), len(self._counts.wrong_observables), iterations, done, error)

    def _over_limits(self, team: list[_RankTotals]) -> bool:
        return (
            sum(totals.failures for totals in team) > self._limits.failures
            or sum(totals.wrong_observables for totals in team) > self._limits.wrong_observables
            or sum(totals.iterations for totals in team) > self._limits.iterations
        )
