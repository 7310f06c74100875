"""Tuning on a timing, or on several figures at once."""

import logging
import math
import statistics
import time
from collections.abc import Hashable, Sequence
from dataclasses import replace

from autotune.measuring.failure import OutOfTime
from autotune.measuring.measurement import SEARCH_STREAM, Measurement
from autotune.measuring.pooling import pool, standard_errors, timings
from autotune.objectives.certificate.certifier import Certifier
from autotune.objectives.finals import Decision, Finals, distinct
from autotune.objectives.guard import QualityGuard
from autotune.objectives.objective import Objective, TrialResult
from autotune.objectives.timing import racing
from autotune.objectives.timing.device_share import controls_for
from autotune.objectives.timing.judging import Judgement, judge, unmet_within
from autotune.objectives.timing.rounds import FEWEST_ROUNDS, Candidate, hold_rounds, planned_rounds
from autotune.objectives.timing.shortlist import best_trials, candidates_of, is_no_worse, qualified
from autotune.objectives.timing.verdict import decision_of
from autotune.records import Attempt, SampleRecord, TrialRecord
from autotune.study.binding import Study
from autotune.study.goal import unmet
from autotune.wording import counted
from search_spaces.parameters import Config
from search_spaces.space import config_key
from workloads.contract import Effort

# Under a noisy bound, the finals take in trials that were this many standard errors inside it: the first figure
# at once, and the next whenever no challenger is shown to be inside.
SAFE_MARGINS = (2, 4, 8)

log = logging.getLogger("autotune")


class TimingObjective(Objective):
    """Races each trial against the best so far, and confirms the winner in paired rounds on new inputs."""

    def __init__(self, study: Study, certifier: Certifier | None, guard: QualityGuard | None) -> None:
        self._study, self._goal, self.certifier, self.guard = study, study.goal, certifier, guard
        self._prunes = study.definition.search.prunes
        self._samples: dict[Hashable, list[SampleRecord]] = {}
        self._front: list[TrialRecord] = []  # the leaders; the newest is last
        self._worst_scores = [0.0] * len(self._goal.objectives)

    def measure(self, measurement: Measurement) -> TrialResult:
        goal, certifier, config = self._goal, self.certifier, measurement.config
        if certifier and (violation := certifier.first_look(measurement)):
            return TrialResult(self._worst_scores, pool(measurement.samples, goal), True, violation)
        samples, lost = self._repeat(measurement)
        metrics = pool(samples, goal)
        violation = sum(unmet(goal.other_requirements, config, metrics).values())
        if not lost and not violation:
            try:
                violation = self._quality_violation(measurement, metrics)
            except OutOfTime:
                lost = True
        if certifier and (counts := [each for each in measurement.samples if each.stream == certifier.table.stream]):
            metrics = pool(counts, goal) | timings(metrics, goal)
        return TrialResult(racing.scores(goal, samples), metrics, lost, violation, standard_errors(samples, goal))

    def observe(self, trial: TrialRecord, samples: Sequence[SampleRecord]) -> None:
        timed = [sample for sample in samples if sample.stream == SEARCH_STREAM]
        if not timed:
            return
        self._worst_scores = list(map(max, self._worst_scores if self._samples else trial.scores, trial.scores))
        self._samples[config_key(trial.parameters)] = timed
        if not trial.violation and not any(is_no_worse(rival, trial) for rival in self._front):
            self._front = [*(rival for rival in self._front if not is_no_worse(trial, rival)), trial]

    def closing_seconds(self) -> tuple[float, float]:
        if not self._front:
            return 0.0, 0.0
        leader = self._sample_seconds(self._front[-1].parameters)
        first = statistics.median(sample.wall_seconds for sample in next(iter(self._samples.values())))
        return 3.5 * (leader + first), 12 * (4 * leader + first)

    def confirm(self, finals: Finals, ranked: Sequence[TrialRecord]) -> Decision:
        judgement = None
        for number, margin in enumerate(SAFE_MARGINS):
            safe = self._safely_inside(ranked, margin)
            if judgement is None:
                shortlist = [*best_trials(self._study, ranked), *(trial.parameters for trial in safe[:2])]
            elif safe:
                shortlist = best_trials(self._study, safe)
            else:
                break
            candidates = self._candidates(finals, distinct(shortlist), ranked)
            stream = f"{finals.stream}-{number + 1}" if number else finals.stream
            try:
                judgement = self._finals(finals, candidates, stream)
            except OutOfTime:
                if judgement is None:
                    raise
                break
            missed = [missed for each, missed in judgement.missed.items() if not each.is_incumbent]
            if not missed or not all(missed) or time.monotonic() >= finals.deadline:
                break
            measured = [each.config for each in candidates]
            ranked = [trial for trial in ranked if trial.parameters not in measured]
        assert judgement is not None
        return self._certified(finals, decision_of(finals, judgement), None)

    def resume(self, finals: Finals, attempt: Attempt) -> Decision:
        """The timings are taken again, but the winner is not chosen again."""
        candidates = candidates_of(finals, [attempt.parameters], self.guard)
        for candidate in candidates:
            is_chosen = candidate.config == attempt.parameters
            candidate.barred = None if is_chosen else "the winner was chosen before its certificate began"
        return self._certified(finals, decision_of(finals, self._finals(finals, candidates, finals.stream)), attempt)

    def _repeat(self, measurement: Measurement) -> tuple[list[SampleRecord], bool]:
        """Gives a trial's timings, and whether they were cut off because it had lost."""
        samples = [measurement.take(SEARCH_STREAM, 0, Effort())]
        while True:
            rivals = [self._samples_of(rival.parameters) for rival in self._front]
            if self._prunes and racing.has_lost(self._goal, measurement.config, samples, rivals):
                return samples, True
            if racing.is_settled(self._goal, samples):
                return samples, False
            sample = measurement.take_if_time(SEARCH_STREAM, len(samples), Effort())
            if sample is None:
                return samples, False
            samples.append(sample)

    def _quality_violation(self, measurement: Measurement, metrics: dict[str, float]) -> float:
        if self.certifier:
            return self.certifier.violation(measurement, self.certifier.table.top)
        return self.guard.violation(measurement, metrics) if self.guard else 0.0

    def _safely_inside(self, trials: Sequence[TrialRecord], margin: float) -> list[TrialRecord]:
        """A few repeats say little of their own noise, so the noise of the search's typical trial counts."""
        typical = {}
        for name in self._goal.noisy_bounds:
            spreads = [self._spread(name, samples) for samples in self._samples.values()]
            typical[name] = statistics.median([each for each in spreads if each is not None] or [0.0])
        safe = []
        for trial in trials:
            errors = margin / math.sqrt(max(1, len(self._samples_of(trial.parameters))))
            margins = {name: errors * spread * abs(trial.metrics[name]) for name, spread in typical.items()}
            if not unmet_within(self._goal, trial.parameters, trial.metrics, margins):
                safe.append(trial)
        return safe

    def _candidates(self, finals: Finals, shortlist: list[Config], ranked: Sequence[TrialRecord]) -> list[Candidate]:
        """Those of the shortlist that keep the answer's quality, filled up from the next best, and the incumbents."""
        in_order = distinct([*shortlist, *(trial.parameters for trial in ranked)])
        if self.certifier is None:
            return candidates_of(finals, qualified(finals, self.guard, in_order, len(shortlist)), self.guard)
        # A large certificate is too dear to rehearse for more than one challenger.
        wanted = len(shortlist) if self.certifier.plan.units <= 4 * self._study.description.units else 1
        incumbents = [config for config in finals.incumbents if config in self._study.space]
        shortlist = self.certifier.screen(finals, distinct([*in_order, *incumbents]), wanted)
        candidates = candidates_of(finals, shortlist, None)
        for candidate in candidates:
            is_unscreened = candidate.eligible and candidate.config not in shortlist
            if is_unscreened and not self.certifier.is_promising(finals, candidate.config):
                candidate.barred = "it is not likely to pass the certificate"
        return candidates

    def _finals(self, finals: Finals, candidates: list[Candidate], stream: str) -> Judgement:
        timed_out = [trial for trial in finals.store.trials(finals.record.id) if trial.cause == "timeout"]
        controls = controls_for(self._study, candidates)
        for candidate in (*candidates, *controls):  # an incumbent that hung would only hang again
            for trial in timed_out:
                if trial.parameters == candidate.config and not self._samples_of(candidate.config):
                    candidate.error = trial.error
        seconds_left = finals.deadline - time.monotonic()
        spare = [each for each in candidates if not each.is_incumbent][1:]
        # A control that was no trial may be as slow as the default, whose settings it has.
        alike = [each if self._samples_of(each.config) else Candidate(self._study.default or {}) for each in controls]
        if FEWEST_ROUNDS * self._round_seconds([*candidates, *alike]) > seconds_left:  # choosing the winner comes first
            controls = alike = []
        while spare and 4 * self._round_seconds(candidates) > seconds_left:
            candidates.remove(spare.pop())

        spreads = [
            self._spread(name, self._samples_of(each.config)) for each in candidates for name in self._goal.noisy
        ]
        spread = max((each for each in spreads if each is not None), default=1.0) if len(candidates) > 1 else 0.0
        search_seconds = sum(sample.wall_seconds for samples in self._samples.values() for sample in samples)
        rounds = planned_rounds(spread, self._round_seconds([*candidates, *alike]), search_seconds, seconds_left)
        log.info(f"Finals: {counted(len(candidates), 'configuration')}, {counted(rounds, 'round')} on new inputs.")
        hold_rounds(finals, [*candidates, *controls], stream, rounds)
        for each in candidates:
            if each.is_reigning and each.error is None and len(each.samples) < 2:
                raise OutOfTime  # one round compares nothing, so the reigning winner stays as it is stored
        return replace(judge(self._goal, candidates, self.guard), controls=controls)

    def _certified(self, finals: Finals, timed: Decision, attempt: Attempt | None) -> Decision:
        if self.certifier is None:
            return timed
        certified = self.certifier.certify(finals, timed.parameters, attempt)
        metrics = {**certified.metrics, **timings(dict(timed.metrics), self._goal)}
        return replace(timed, metrics=metrics, verdict=[*timed.verdict, *certified.verdict])

    def _samples_of(self, config: Config) -> list[SampleRecord]:
        return self._samples.get(config_key(config), [])

    def _sample_seconds(self, config: Config) -> float:
        """What one sample takes. A configuration that has none is taken to be as quick as the leader."""
        samples = self._samples_of(config)
        if not samples and self._front:
            samples = self._samples_of(self._front[-1].parameters)
        return statistics.median(sample.wall_seconds for sample in samples) if samples else 0.0

    def _round_seconds(self, candidates: Sequence[Candidate]) -> float:
        return 1.1 * sum(self._sample_seconds(each.config) for each in candidates if each.error is None)

    def _spread(self, name: str, samples: Sequence[SampleRecord]) -> float | None:
        """A figure's relative standard deviation, where it has one."""
        seen = racing.values(self._goal, name, samples)
        if len(seen) < 2 or not statistics.fmean(seen):
            return None
        return statistics.stdev(seen) / abs(statistics.fmean(seen))
