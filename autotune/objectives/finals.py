"""From a search's trials to its winner."""

import logging
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from autotune.errors import StudyFailed, Unmet
from autotune.measuring.bench import Bench, OutOfTime
from autotune.measuring.pooling import timings
from autotune.objectives.count.certificate import complete_attempt, open_attempt
from autotune.objectives.count.halving import SHORTLIST, CountRace
from autotune.objectives.count.table import Ledger
from autotune.objectives.timing.judging import Judgement, judge
from autotune.objectives.timing.racing import STREAM, TimingRace
from autotune.objectives.timing.rounds import Entrant, hold_rounds, planned_rounds
from autotune.objectives.timing.shortlist import distinct, promising, timing_shortlist
from autotune.objectives.wording import finals_verdict
from autotune.records import Attempt, Finalist, SampleRecord, StudyRecord, TrialRecord, Winner, now
from autotune.store.writer import Store
from autotune.study.binding import Study
from search_spaces.parameters import Config
from workloads.contract import Effort

log = logging.getLogger("autotune")


@dataclass(frozen=True)
class Finals:
    """Each way of deciding gives a winner, or raises Unmet, StudyFailed or OutOfTime."""

    study: Study
    record: StudyRecord
    store: Store
    bench: Bench
    race: TimingRace | CountRace
    ledger: Ledger | None
    deadline: float

    def decide(self, ranked: Sequence[TrialRecord], holder: Config | None) -> Winner:
        held = [holder] if holder else []
        if isinstance(self.race, CountRace):
            return self._certified(self._best_count(self.race, ranked, held), None)
        if self.study.goal.is_exact:
            judgement = self._from_trials(self.race, ranked, held)
            return self._winner(judgement, with_finalists=len(self.study.goal.objectives) > 1)
        shortlist = timing_shortlist(self.study, self.race, ranked, held)
        if self.ledger is None:
            return self._winner(self._from_rounds(self.race, shortlist), with_finalists=True)
        # A large certificate is too dear to rehearse for more than one candidate.
        wanted = len(shortlist) if self.ledger.terms.units <= 4 * self.study.description.units else 1
        candidates = distinct([*shortlist, *(trial.parameters for trial in ranked)])
        judgement = self._from_rounds(self.race, self._promising(candidates, wanted))
        return self._certified(judgement.finalists[0].parameters, judgement)

    def resume(self, attempt: Attempt) -> Winner:
        """The winner was chosen before the certificate began."""
        judgement = self._from_rounds(self.race, [attempt.parameters]) if isinstance(self.race, TimingRace) else None
        return self._certified(attempt.parameters, judgement, attempt)

    def _best_count(self, race: CountRace, ranked: Sequence[TrialRecord], held: list[Config]) -> Config:
        if self.study.goal.other_requirements:  # they were checked on whole trials only
            ranked, held = [trial for trial in ranked if trial.state == "complete"], []
        shortlist = distinct([*(trial.parameters for trial in ranked[:SHORTLIST]), *held])
        log.info(f"Choosing among the best {len(shortlist)}.")
        return self._promising(race.ranking(self.bench, shortlist, self.deadline), 1)[0]

    def _promising(self, candidates: Sequence[Config], wanted: int) -> list[Config]:
        assert self.ledger is not None
        failed = [each.parameters for each in self._attempts() if each.state == "failed"]
        untried_first = sorted(candidates, key=lambda config: config in failed)
        return promising(self.bench, self.ledger, untried_first, wanted, self._keep)

    def _from_trials(self, race: TimingRace, ranked: Sequence[TrialRecord], held: list[Config]) -> Judgement:
        """An exact figure needs no second look. Only a default or a holder that was no trial is measured."""
        pareto = len(self.study.goal.objectives) > 1
        best = race.front if pareto else [trial for trial in ranked if trial.scores == ranked[0].scores]
        entrants = self._entrants([*(trial.parameters for trial in best), *held])
        tried = [trial.parameters for trial in self.store.trials(self.record.id) if trial.cause != "interrupted"]
        for entrant in entrants:
            entrant.samples = race.samples(entrant.config)[:1]
            if entrant.config in tried and not entrant.samples:
                entrant.error = "its trial failed"
        hold_rounds([e for e in entrants if not e.samples], 1, lambda config, part: self._measure(config, STREAM, part))
        return self._judged(entrants, alpha=None)

    def _from_rounds(self, race: TimingRace, shortlist: Sequence[Config]) -> Judgement:
        entrants = self._entrants(shortlist)
        timed_out = [trial for trial in self.store.trials(self.record.id) if trial.cause == "timeout"]
        for entrant in entrants:  # a default or a holder that hung would only hang again
            if not race.samples(entrant.config):
                entrant.error = next((trial.error for trial in timed_out if trial.parameters == entrant.config), None)
        seconds_left = self.deadline - time.monotonic()

        def round_seconds() -> float:
            return 1.1 * sum(race.seconds(entrant.config) for entrant in entrants)

        while 4 * round_seconds() > seconds_left and (spare := [e for e in entrants[1:] if not e.is_default]):
            entrants.remove(spare[-1])
        spreads = [spread for entrant in entrants if (spread := race.spread(entrant.config)) is not None]
        spread = max(spreads, default=1.0) if len(entrants) > 1 else 0.0
        rounds = planned_rounds(spread, round_seconds(), race.seconds_spent, seconds_left)
        field = f"{len(entrants)} configuration{'s' * (len(entrants) > 1)}"
        log.info(f"Finals: {field}, {rounds} round{'s' * (rounds > 1)} on new inputs.")
        stream = f"finals-{len(self.store.winners(self.record.name))}"
        hold_rounds(entrants, rounds, lambda config, part: self._measure(config, stream, part))
        return self._judged(entrants)

    def _entrants(self, shortlist: Sequence[Config]) -> list[Entrant]:
        default = self.study.default
        screened = bool(self.study.goal.count_requirements)  # then only the shortlist is known to qualify
        return [
            Entrant(config, config == default, config in shortlist or (config in self.study.space and not screened))
            for config in distinct([*shortlist, *([default] if default is not None else [])])
        ]

    def _judged(self, entrants: Sequence[Entrant], **level: Any) -> Judgement:
        judgement = judge(self.study.goal, entrants, **level)
        if judgement.winner is not None:
            return judgement
        contenders = [entrant for entrant in entrants if entrant.eligible]
        if all(entrant.error for entrant in contenders):
            raise StudyFailed(f"every finalist failed when it was measured again: {contenders[0].error}")
        if not any(entrant.samples for entrant in contenders):
            raise OutOfTime
        missed = next(each.error for each in judgement.finalists if each.metrics and each.error)
        raise Unmet(f"measured again on new inputs, every finalist {missed}")

    def _certified(self, config: Config, judgement: Judgement | None, attempt: Attempt | None = None) -> Winner:
        assert self.ledger is not None
        for earlier in self._attempts() if attempt is None else ():
            same_size = self.study.definition.search.confirm_shots in (None, earlier.units)
            if earlier.state == "passed" and earlier.parameters == config and same_size:
                attempt = earlier  # it still stands, and another would only cost confidence
        attempt = attempt or open_attempt(self.store, self.record.id, self.bench, self.ledger, config)
        attempt, samples = complete_attempt(self.store, self.bench, attempt)
        if attempt.state == "failed":
            raise Unmet(f"the certificate failed. {' '.join(attempt.verdict)}")
        if judgement is None:
            return self._record(config, attempt.metrics, attempt.verdict, [], samples[-1].details)
        winner = self._winner(judgement, with_finalists=True)
        metrics = {**attempt.metrics, **timings(dict(winner.metrics), self.study.goal)}
        return replace(winner, metrics=metrics, verdict=[*winner.verdict, *attempt.verdict])

    def _winner(self, judgement: Judgement, *, with_finalists: bool) -> Winner:
        assert judgement.winner is not None
        first, finalists = judgement.finalists[0], judgement.finalists if with_finalists else []
        verdict = finals_verdict(self.study, judgement)
        return self._record(first.parameters, first.metrics, verdict, finalists, judgement.winner.samples[-1].details)

    def _record(
        self,
        config: Config,
        metrics: Mapping[str, float],
        verdict: Sequence[str],
        finalists: Sequence[Finalist],
        details: Mapping[str, Any],
    ) -> Winner:
        study = self.record
        return Winner(
            id=uuid.uuid4().hex,
            study_id=study.id,
            name=study.name,
            workload=study.workload,
            device=study.device,
            problem_hash=study.problem_hash,
            kernel_version=study.kernel_version,
            parameters=config,
            metrics=metrics,
            verdict=verdict,
            finalists=finalists,
            details=details,
            environment=self.study.environment,
            created=now(),
        )

    def _attempts(self) -> list[Attempt]:
        return [attempt for attempt in self.store.attempts(self.record.name) if attempt.study_id == self.record.id]

    def _measure(self, config: Config, stream: str, part: int) -> SampleRecord:
        sample = self.bench.sample(config, stream, part, Effort(), deadline=self.deadline)
        self._keep([sample])
        return sample

    def _keep(self, samples: Sequence[SampleRecord]) -> None:
        self.store.add_samples(self.record.id, samples)
