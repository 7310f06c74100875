"""A memory experiment on a team: each rank samples its own shards, decodes them, and keeps only the counts."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from runners.rank import Rank
from workloads.contract import fingerprint
from workloads.errors import BadInput, Infeasible, WrongAnswer
from workloads.relay.engines.interface import Decoded, Engine, Shard

if TYPE_CHECKING:
    from workloads.relay.experiment.sampling import ShotSource

SYNC_SECONDS = 0.25  # how often ranks add up their totals, where there is a limit on them


@dataclass(frozen=True)
class StopLimits:
    """Totals over the team. Once one is passed, the experiment stops."""

    failures: float = math.inf
    iterations: float = math.inf


@dataclass
class RankCounts:
    """What one rank did. After an early stop, the counts are the least that its `shots` can come to."""

    shots: int = 0  # taken up
    answered: int = 0
    failed: list[int] = field(default_factory=list)  # the shots' numbers
    unconverged: list[int] = field(default_factory=list)
    first_pass_failures: int = 0
    legs: int = 0
    iterations: int = 0  # run here
    cached_iterations: int = 0  # of the shots that the first-pass cache answered
    decode_seconds: float = 0.0
    # The shots that the first pass got right, for its cache.
    settled: list[tuple[NDArray[np.int64], NDArray[np.int32]]] = field(default_factory=list)  # shots, iterations
    # For `digest`. Any shot that is not listed converged to the true observables.
    failed_decodings: list[tuple[NDArray[Any], ...]] = field(default_factory=list)  # shots, converged, observables
    digest_iterations: int = 0
    digest_legs: int = 0


def digest(team_counts: list[RankCounts]) -> str:
    """A hash of each shot's observables and convergence, and of the total work, however the shots were shared out."""
    failures = [np.column_stack(columns) for counts in team_counts for columns in counts.failed_decodings]
    table = np.concatenate(failures) if failures else np.empty((0, 1))
    return fingerprint(
        table[np.argsort(table[:, 0])].astype("<i8").tobytes(),
        sum(counts.digest_iterations for counts in team_counts),
        sum(counts.digest_legs for counts in team_counts),
    )


@dataclass(frozen=True)
class _Progress:
    """What a rank tells the others when they synchronise."""

    failures: int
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
        digest_shots: How many shots, from the first, go into the `digest`.
    """

    def __init__(
        self,
        rank: Rank,
        engine: Engine,
        source: "ShotSource",
        seed: int,
        first_pass: NDArray[np.int32] | None,
        limits: StopLimits,
        digest_shots: int,
    ) -> None:
        self._rank, self._engine, self._source, self._seed = rank, engine, source, seed
        self._first_pass, self._limits, self._digest_shots = first_pass, limits, digest_shots
        self._counts = RankCounts()
        self._waiting: dict[object, tuple[NDArray[np.int64], NDArray[np.uint8]]] = {}  # shots, true observables
        self._iterations_before, self._seconds_before = engine.iterations, engine.seconds
        self._next_sync = math.inf if limits == StopLimits() else time.monotonic() + SYNC_SECONDS
        self._team: list[_Progress] = []
        self._team_must_stop = False

    def run(self, shards: Iterable[slice]) -> list[RankCounts]:
        """Gives every rank's counts, on every rank. An error that costs only the trial is raised on all of them."""
        error = None
        try:
            for decoded in self._engine.decode(self._sample(shards), stop=self._should_stop):
                self._count(decoded)
        except (BadInput, Infeasible, MemoryError, WrongAnswer) as caught:
            error = caught
        self._synchronise(done=True, error=error)
        while not all(progress.done for progress in self._team):
            self._synchronise(done=True, error=error)
        for progress in self._team:
            if progress.error is not None:
                raise progress.error
        self._counts.iterations = self._engine.iterations - self._iterations_before
        self._counts.decode_seconds = self._engine.seconds - self._seconds_before
        team_counts = self._rank.gather(self._counts)
        if self._first_pass is not None:
            for shots, entries in (settled for counts in team_counts for settled in counts.settled):
                self._first_pass[shots] = entries
        return team_counts

    def _sample(self, shards: Iterable[slice]) -> Iterator[Shard]:
        for shard in shards:
            shots = np.arange(shard.start, shard.stop)
            self._counts.shots += len(shots)
            if self._first_pass is not None:
                shots = self._skip_cached(shots, self._first_pass[shard])
            if len(shots):
                sampled = self._source.sample(self._seed, shots)
                self._waiting[shard.start] = shots, sampled.observables
                yield Shard(shard.start, sampled.syndromes)
            if self._team_must_stop or self._over_limits([self._progress()]):
                return

    def _skip_cached(self, shots: NDArray[np.int64], entries: NDArray[np.int32]) -> NDArray[np.int64]:
        """Counts the shots that the first-pass cache has settled, and gives the others."""
        self._counts.answered += int(np.count_nonzero(entries))
        self._counts.cached_iterations += int(entries.sum())
        self._counts.digest_iterations += int(entries[shots < self._digest_shots].sum())
        return np.asarray(shots[entries == 0])

    def _count(self, decoded: Decoded) -> None:
        shots, truth = self._waiting.pop(decoded.tag)
        wrong = (decoded.observables != truth).any(axis=1)
        settled = decoded.converged & (decoded.legs == 0)
        counts = self._counts
        counts.answered += len(shots)
        failed = wrong | ~decoded.converged
        counts.failed += shots[failed].tolist()
        counts.first_pass_failures += int(np.count_nonzero(wrong & settled))
        counts.unconverged += shots[~decoded.converged].tolist()
        counts.legs += int(decoded.legs.sum())
        covered = slice(np.searchsorted(shots, self._digest_shots))
        if failed[covered].any():
            rows = np.flatnonzero(failed[covered])
            counts.failed_decodings.append((shots[rows], decoded.converged[rows], decoded.observables[rows]))
        counts.digest_iterations += int(decoded.iterations[covered].sum())
        counts.digest_legs += int(decoded.legs[covered].sum())
        if self._first_pass is not None and (right := settled & ~wrong).any():
            counts.settled.append((shots[right], decoded.iterations[right]))

    def _should_stop(self) -> bool:
        if not self._team_must_stop and self._rank.size > 1 and time.monotonic() >= self._next_sync:
            self._synchronise()
        return self._team_must_stop or self._over_limits([self._progress()])

    def _synchronise(self, done: bool = False, error: Exception | None = None) -> None:
        """Adds up the team's totals. It is a collective, so a rank that is done keeps calling it until all are."""
        self._team = self._rank.gather(self._progress(done, error))
        has_error = any(progress.error is not None for progress in self._team)
        self._team_must_stop = has_error or self._over_limits(self._team)
        self._next_sync = time.monotonic() + SYNC_SECONDS

    def _progress(self, done: bool = False, error: Exception | None = None) -> _Progress:
        iterations = self._engine.iterations - self._iterations_before + self._counts.cached_iterations
        return _Progress(len(self._counts.failed), iterations, done, error)

    def _over_limits(self, team: list[_Progress]) -> bool:
        return (
            sum(progress.failures for progress in team) > self._limits.failures
            or sum(progress.iterations for progress in team) > self._limits.iterations
        )
