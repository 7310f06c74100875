"""What the races share."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from autotune.measuring.bench import Bench, OutOfTime
from autotune.records import SampleRecord, TrialRecord
from search_spaces.parameters import Config
from workloads.contract import Effort


@dataclass
class Heat:
    """One configuration's turn on a bench. It collects the new samples, for the caller to store."""

    bench: Bench
    config: Config
    trial: int | None = None
    deadline: float = math.inf
    samples: list[SampleRecord] = field(default_factory=list)

    def take(self, stream: str, part: int, effort: Effort) -> SampleRecord:
        self.samples.append(self.bench.sample(self.config, stream, part, effort, self.trial, self.deadline))
        return self.samples[-1]

    def take_if_time(self, stream: str, part: int, effort: Effort) -> SampleRecord | None:
        """A further sample of a trial that can already be judged."""
        spent = [sample.wall_seconds for sample in self.samples] or [0.0]
        if sum(spent) + spent[-1] > self.bench.study.definition.search.trial_timeout:
            return None
        try:
            return self.take(stream, part, effort) if time.monotonic() + spent[-1] < self.deadline else None
        except OutOfTime:
            return None


@dataclass(frozen=True)
class Finish:
    scores: Sequence[float]
    metrics: Mapping[str, float]
    pruned: bool
    violation: float = 0.0
    standard_errors: Mapping[str, float] = field(default_factory=dict)


class Race(ABC):
    """Several threads may `run` at once; the other methods are called by one at a time."""

    @abstractmethod
    def run(self, heat: Heat) -> Finish: ...

    @abstractmethod
    def observe(self, trial: TrialRecord, samples: Sequence[SampleRecord]) -> None:
        """Takes in a trial that has scores, from this run or an earlier one."""

    def catch_up(self, bench: Bench, deadline: float) -> None:  # noqa: B027
        """Before a trial: any measuring of earlier candidates that it will need."""

    @abstractmethod
    def closing_seconds(self) -> tuple[float, float]:
        """The least time that choosing the winner needs, and what it could use."""
