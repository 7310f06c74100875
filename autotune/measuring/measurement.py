"""The samples that one configuration is given on a bench, in a trial or outside one."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from autotune.measuring.bench import Bench
from autotune.measuring.failure import Failure, OutOfTime
from autotune.records import SampleRecord
from search_spaces.parameters import Config
from workloads.contract import Effort

SEARCH_STREAM = "search"  # the inputs that trials are timed on

StoreSamples = Callable[[Sequence[SampleRecord]], None]


@dataclass
class Measurement:
    """One configuration on a bench, with the samples that it has had so far.

    A trial's samples are stored when the trial ends. Any others go to `store` as they are taken.
    """

    bench: Bench
    config: Config
    deadline: float = math.inf  # on the monotonic clock
    trial: int | None = None
    store: StoreSamples | None = None
    samples: list[SampleRecord] = field(default_factory=list)

    def take(self, stream: str, part: int, effort: Effort, amplification: float = 1.0) -> SampleRecord:
        """Measures once. Raises Failure or OutOfTime."""
        sample = self.bench.sample(self.config, stream, part, effort, self.trial, self.deadline, amplification)
        self.samples.append(sample)
        if self.store:
            self.store([sample])
        return sample

    def take_with_retry(self, stream: str, part: int, effort: Effort, amplification: float = 1.0) -> SampleRecord:
        """Tries once more after a worker's death, which may not be the fault of a configuration that has run."""
        try:
            return self.take(stream, part, effort, amplification)
        except Failure as failure:
            if failure.cause not in ("crash", "out_of_memory"):
                raise
        return self.take(stream, part, effort, amplification)

    def take_if_time(self, stream: str, part: int, effort: Effort) -> SampleRecord | None:
        """Takes a further sample of a trial that can already be judged, if its time limits leave room for one."""
        spent = [sample.wall_seconds for sample in self.samples] or [0.0]
        if sum(spent) + spent[-1] > self.bench.study.definition.search.trial_timeout:
            return None
        if time.monotonic() + spent[-1] >= self.deadline:
            return None
        try:
            return self.take(stream, part, effort)
        except OutOfTime:
            return None
