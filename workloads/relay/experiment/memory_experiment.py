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

MEETING_SECONDS = 0.25  # how often ranks add up their totals, where there is a limit on them


@dataclass(frozen=True)
class Limits:
    """Totals over the team. Once one is passed, the experiment stops."""

    failures: float = math.inf
    iterations: float = math.inf


NO_LIMITS = Limits()


@dataclass
class Tally:
    """What one rank did. After an early stop, the counts are the least that its `shots` can come to."""

    shots: int = 0  # taken up
    answered: int = 0
    failed: list[int] = field(default_factory=list)  # the shots' numbers
    unconverged: list[int] = field(default_factory=list)
    first_pass_failures: int = 0
    legs: int = 0
    iterations: int = 0  # run here
    remembered_iterations: int = 0
    decode_seconds: float = 0.0
    settled: list[tuple[NDArray[np.int64], NDArray[np.int32]]] = field(default_factory=list)  # news for the record
    # For `digest`. Any shot that is not listed converged to the true observables.
    failed_decodings: list[tuple[NDArray[Any], ...]] = field(default_factory=list)  # shots, converged, observables
    digest_iterations: int = 0
    digest_legs: int = 0


def digest(tallies: list[Tally]) -> str:
    """A hash of each shot's observables and convergence, and of the total work, however the shots were shared out."""
    failures = [np.column_stack(columns) for tally in tallies for columns in tally.failed_decodings]
    table = np.concatenate(failures) if failures else np.empty((0, 1))
    return fingerprint(
        table[np.argsort(table[:, 0])].astype("<i8").tobytes(),
        sum(tally.digest_iterations for tally in tallies),
        sum(tally.digest_legs for tally in tallies),
    )


@dataclass(frozen=True)
class _Progress:
    failures: int
    iterations: int
    done: bool
    error: Exception | None


class Experiment:
    """`record` is a first-pass record: the shots that it has settled are not decoded, and it learns the others.

    The first `digest_shots` shots go into the tallies' `digest`.
    """

    def __init__(
        self,
        rank: Rank,
        engine: Engine,
        source: "ShotSource",
        seed: int,
        record: NDArray[np.int32] | None = None,
        limits: Limits = NO_LIMITS,
        digest_shots: int = 0,
    ) -> None:
        self._rank, self._engine, self._source, self._seed = rank, engine, source, seed
        self._record, self._limits, self._digest_shots = record, limits, digest_shots
        self._tally = Tally()
        self._waiting: dict[object, tuple[NDArray[np.int64], NDArray[np.uint8]]] = {}  # shots, true observables
        self._iterations_before, self._seconds_before = engine.iterations, engine.seconds
        self._next_meeting = math.inf if limits == NO_LIMITS else time.monotonic() + MEETING_SECONDS
        self._team: list[_Progress] = []
        self._lost = False

    def run(self, shards: Iterable[slice]) -> list[Tally]:
        """Every rank's tally, on every rank. An error that costs only the trial is raised on all of them."""
        error = None
        try:
            for decoded in self._engine.decode(self._sample(shards), stop=self._should_stop):
                self._count(decoded)
        except (BadInput, Infeasible, MemoryError, WrongAnswer) as caught:
            error = caught
        self._meet(done=True, error=error)
        while not all(progress.done for progress in self._team):
            self._meet(done=True, error=error)
        for progress in self._team:
            if progress.error is not None:
                raise progress.error
        self._tally.iterations = self._engine.iterations - self._iterations_before
        self._tally.decode_seconds = self._engine.seconds - self._seconds_before
        tallies = self._rank.gather(self._tally)
        if self._record is not None:
            for shots, entries in (news for tally in tallies for news in tally.settled):
                self._record[shots] = entries
        return tallies

    def _sample(self, shards: Iterable[slice]) -> Iterator[Shard]:
        for shard in shards:
            shots = np.arange(shard.start, shard.stop)
            self._tally.shots += len(shots)
            if self._record is not None:
                shots = self._recall(shots, self._record[shard])
            if len(shots):
                sampled = self._source.sample(self._seed, shots)
                self._waiting[shard.start] = shots, sampled.observables
                yield Shard(shard.start, sampled.syndromes)
            if self._lost or self._passed([self._progress()]):
                return

    def _recall(self, shots: NDArray[np.int64], entries: NDArray[np.int32]) -> NDArray[np.int64]:
        """Counts the shots that the record has settled, and gives the others."""
        self._tally.answered += int(np.count_nonzero(entries))
        self._tally.remembered_iterations += int(entries.sum())
        self._tally.digest_iterations += int(entries[shots < self._digest_shots].sum())
        return np.asarray(shots[entries == 0])

    def _count(self, decoded: Decoded) -> None:
        shots, truth = self._waiting.pop(decoded.tag)
        wrong = (decoded.observables != truth).any(axis=1)
        settled = decoded.converged & (decoded.legs == 0)
        tally = self._tally
        tally.answered += len(shots)
        failed = wrong | ~decoded.converged
        tally.failed += shots[failed].tolist()
        tally.first_pass_failures += int(np.count_nonzero(wrong & settled))
        tally.unconverged += shots[~decoded.converged].tolist()
        tally.legs += int(decoded.legs.sum())
        covered = slice(np.searchsorted(shots, self._digest_shots))
        if failed[covered].any():
            rows = np.flatnonzero(failed[covered])
            tally.failed_decodings.append((shots[rows], decoded.converged[rows], decoded.observables[rows]))
        tally.digest_iterations += int(decoded.iterations[covered].sum())
        tally.digest_legs += int(decoded.legs[covered].sum())
        if self._record is not None and (right := settled & ~wrong).any():
            tally.settled.append((shots[right], decoded.iterations[right]))

    def _should_stop(self) -> bool:
        if not self._lost and self._rank.size > 1 and time.monotonic() >= self._next_meeting:
            self._meet()
        return self._lost or self._passed([self._progress()])

    def _meet(self, done: bool = False, error: Exception | None = None) -> None:
        """Every rank comes to every meeting; one that is done keeps coming until all are."""
        self._team = self._rank.gather(self._progress(done, error))
        self._lost = self._passed(self._team) or any(progress.error is not None for progress in self._team)
        self._next_meeting = time.monotonic() + MEETING_SECONDS

    def _progress(self, done: bool = False, error: Exception | None = None) -> _Progress:
        iterations = self._engine.iterations - self._iterations_before + self._tally.remembered_iterations
        return _Progress(len(self._tally.failed), iterations, done, error)

    def _passed(self, team: list[_Progress]) -> bool:
        return (
            sum(progress.failures for progress in team) > self._limits.failures
            or sum(progress.iterations for progress in team) > self._limits.iterations
        )
