"""Exact figures: each is measured once, and the best wins."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from autotune.measuring.failure import Failure
from autotune.measuring.measurement import SEARCH_STREAM, Measurement
from autotune.measuring.pooling import pool
from autotune.objectives.finals import Decision, Finals
from autotune.objectives.guard import QualityGuard
from autotune.objectives.objective import Objective, TrialResult
from autotune.objectives.timing.device_share import controls_for
from autotune.objectives.timing.judging import judge
from autotune.objectives.timing.rounds import Candidate, hold_rounds
from autotune.objectives.timing.shortlist import candidates_of, pareto_front, qualified
from autotune.objectives.timing.verdict import decision_of
from autotune.records import SampleRecord, TrialRecord
from autotune.study.binding import Study
from autotune.study.goal import unmet
from search_spaces.space import config_key
from workloads.contract import Effort


class ExactObjective(Objective):
    """Tunes figures that have no noise, such as an energy or a replayed time."""

    def __init__(self, study: Study, guard: QualityGuard | None) -> None:
        self._goal, self.guard = study.goal, guard
        self._samples: dict[Hashable, SampleRecord] = {}

    def measure(self, measurement: Measurement) -> TrialResult:
        sample = measurement.take(SEARCH_STREAM, 0, Effort())
        metrics = pool([sample], self._goal)
        violation = sum(unmet(self._goal.requirements, measurement.config, metrics).values())
        if self.guard and not violation:
            violation = self.guard.violation(measurement, metrics)
        return TrialResult(self._goal.scores(metrics, sample.units), metrics, False, violation)

    def observe(self, trial: TrialRecord, samples: Sequence[SampleRecord]) -> None:
        for sample in samples:
            if sample.stream == SEARCH_STREAM:
                self._samples.setdefault(config_key(trial.parameters), sample)

    def closing_seconds(self) -> tuple[float, float]:
        return 0.0, 0.0

    def confirm(self, finals: Finals, ranked: Sequence[TrialRecord]) -> Decision:
        """An exact figure needs no second look, so only an incumbent that was no trial is measured for its figures.

        A winner whose answer has not been compared with its reference's is measured for that, and is out if it differs.
        """
        failed: list[Candidate] = []
        while True:
            decision = self._decide(finals, ranked, failed)
            if not finals.bench.answers.is_unchecked(decision.parameters):
                return decision
            try:
                finals.measurement(decision.parameters).take_with_retry(SEARCH_STREAM, 0, Effort())
                return decision
            except Failure as failure:
                failed.append(Candidate(decision.parameters, error=failure.error))

    def _decide(self, finals: Finals, ranked: Sequence[TrialRecord], failed: Sequence[Candidate]) -> Decision:
        errors = {config_key(each.config): each.error for each in failed}
        ranked = [trial for trial in ranked if config_key(trial.parameters) not in errors]
        is_pareto = len(self._goal.objectives) > 1
        if is_pareto:
            best = pareto_front(ranked)
            shortlist = qualified(finals, self.guard, [trial.parameters for trial in best], len(best))
        else:
            ties = sum(trial.scores == ranked[0].scores for trial in ranked)
            shortlist = qualified(finals, self.guard, [trial.parameters for trial in ranked], ties)
        candidates = candidates_of(finals, shortlist, self.guard)
        candidates += [each for each in failed if each.config not in finals.incumbents]
        tried = [trial.parameters for trial in finals.store.trials(finals.record.id) if trial.was_tried]
        controls = controls_for(finals.study, candidates)
        for candidate in (*candidates, *controls):
            if error := errors.get(config_key(candidate.config)):
                candidate.error = error
            elif sample := self._samples.get(config_key(candidate.config)):
                candidate.samples = [sample]
            elif candidate.config in tried:
                candidate.error = "its trial failed"
        hold_rounds(finals, [each for each in (*candidates, *controls) if not each.samples], SEARCH_STREAM, 1)
        judgement = replace(judge(self._goal, candidates, self.guard, alpha=None), controls=controls)
        decision = decision_of(finals, judgement)
        definition = finals.study.definition
        if is_pareto or finals.study.evaluates or definition.swept or definition.sweep:  # those show the gain
            return decision
        return replace(decision, finalists=[])
