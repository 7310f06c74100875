"""Repeating a measurement until its error is small or the candidate has clearly lost."""

import math
import statistics
from collections.abc import Hashable, Sequence

from scipy.special import stdtrit

from autotune.measuring.bench import OutOfTime
from autotune.measuring.pooling import pool, standard_errors, timings
from autotune.objectives.count.table import Ledger
from autotune.objectives.objective import Finish, Heat, Race
from autotune.records import SampleRecord, TrialRecord
from autotune.study.binding import Study
from autotune.study.goal import unmet
from search_spaces.parameters import Config
from search_spaces.space import config_key
from workloads.contract import Effort

STREAM = "search"
MOST_REPEATS = 7
SMALL_ERROR = 0.02  # of the mean
ONE_SAMPLE_MARGIN = 0.25  # a single sample may be an outlier, so it loses only by this much


class TimingRace(Race):
    """With a `ledger`, a candidate must also look able to meet the requirements on a count."""

    def __init__(self, study: Study, ledger: Ledger | None) -> None:
        self._goal, self._ledger = study.goal, ledger
        self._prunes = study.definition.search.sampler != "grid"  # a grid is asked for to see the whole curve
        self._noisy = [name for name in self._goal.objectives if self._goal.metric(name).kind != "exact"]
        self._samples: dict[Hashable, list[SampleRecord]] = {}
        self.front: list[TrialRecord] = []
        self.seconds_spent = 0.0
        self._worst = [0.0] * len(self._goal.objectives)

    def samples(self, config: Config) -> list[SampleRecord]:
        return self._samples.get(config_key(config), [])

    def run(self, heat: Heat) -> Finish:
        goal, ledger = self._goal, self._ledger
        if ledger and (violation := ledger.violation(heat, 0, hopeful=True)):
            return Finish(self._worst, pool(heat.samples, goal), True, violation)
        samples = [heat.take(STREAM, 0, Effort())]
        while not (lost := self._has_lost(heat.config, samples)) and not self._is_settled(samples):
            if (sample := heat.take_if_time(STREAM, len(samples), Effort())) is None:
                break
            samples.append(sample)
        metrics = pool(samples, goal)
        scores = goal.scores(metrics, sum(sample.units for sample in samples))
        violation = sum(unmet(goal.other_requirements, heat.config, metrics).values())
        if ledger and goal.count_requirements and not lost and not violation:
            try:
                violation = ledger.violation(heat, ledger.top, hopeful=False)
            except OutOfTime:
                lost = True
            if counted := [sample for sample in heat.samples if sample.stream == ledger.stream]:
                metrics = pool(counted, goal) | timings(metrics, goal)
        return Finish(scores, metrics, lost, violation, standard_errors(samples, goal))

    def observe(self, trial: TrialRecord, samples: Sequence[SampleRecord]) -> None:
        if not (timed := [sample for sample in samples if sample.stream == STREAM]):
            return
        self._worst = list(map(max, self._worst if self._samples else trial.scores, trial.scores))
        self._samples[config_key(trial.parameters)] = timed
        self.seconds_spent += sum(sample.wall_seconds for sample in timed)
        if not trial.violation and not any(_no_worse(rival, trial) for rival in self.front):
            self.front = [*(rival for rival in self.front if not _no_worse(trial, rival)), trial]

    def seconds(self, config: Config) -> float:
        """Of one sample; for a configuration that has none, the leader's."""
        samples = self.samples(config) or (self.samples(self.front[-1].parameters) if self.front else [])
        return statistics.median(sample.wall_seconds for sample in samples) if samples else 0.0

    def spread(self, config: Config) -> float | None:
        """The first objective's relative standard deviation."""
        values = self._values(self.samples(config), next(iter(self._goal.objectives)))
        return statistics.stdev(values) / abs(mean) if len(values) > 1 and (mean := statistics.fmean(values)) else None

    def closing_seconds(self) -> tuple[float, float]:
        if self._goal.is_exact or not self.front:
            return 0.0, 0.0
        leader = self.seconds(self.front[-1].parameters)
        first = statistics.median(sample.wall_seconds for sample in next(iter(self._samples.values())))
        return 3.5 * (leader + first), 12 * (4 * leader + first)

    def _values(self, samples: Sequence[SampleRecord], name: str) -> list[float]:
        return [self._goal.value(name, sample.metrics, sample.units) for sample in samples]

    def _is_settled(self, samples: Sequence[SampleRecord]) -> bool:
        timed = [name for name in self._goal.named if self._goal.metric(name).kind == "timing"]
        for name in {*self._noisy, *timed}:
            values = self._values(samples, name)
            if len(values) > 1 and min(values) == max(values):
                continue
            if len(values) < 3 or statistics.stdev(values) > SMALL_ERROR * abs(sum(values)) / math.sqrt(len(values)):
                return len(values) >= MOST_REPEATS
        return True

    def _has_lost(self, config: Config, samples: Sequence[SampleRecord]) -> bool:
        if not self._prunes or self._goal.is_exact:
            return False
        missed = unmet(self._goal.other_requirements, config, pool(samples, self._goal))
        if sum(missed.values()) > ONE_SAMPLE_MARGIN:
            return True
        for rival in self.front:
            leads = [self._lead(name, samples, self.samples(rival.parameters)) for name in self._goal.objectives]
            if min(leads) >= 0 and max(leads) > 0:
                return True
        return False

    def _lead(self, name: str, mine: Sequence[SampleRecord], rivals: Sequence[SampleRecord]) -> float:
        """The least by which the rival is ahead, by a t-test at 97.5%."""
        ours, theirs = self._values(mine, name), self._values(rivals, name)
        size = abs(statistics.fmean(theirs))
        if min(ours + theirs) > 0:
            ours, theirs, size = list(map(math.log, ours)), list(map(math.log, theirs)), 1.0
        gap = self._goal.sign(name) * (statistics.fmean(ours) - statistics.fmean(theirs))
        if name not in self._noisy:
            return gap
        if (freedom := len(ours) + len(theirs) - 2) < 1:
            return -math.inf
        variance = sum(statistics.pvariance(values) * len(values) for values in (ours, theirs)) / freedom
        margin = stdtrit(freedom, 0.975) * math.sqrt(variance * (1 / len(ours) + 1 / len(theirs)))
        return gap - max(margin, ONE_SAMPLE_MARGIN * size * (len(ours) == 1))


def _no_worse(first: TrialRecord, second: TrialRecord) -> bool:
    return all(a <= b for a, b in zip(first.scores, second.scores, strict=True))
