"""The stages of a run: resuming, the search, the finals, and what is measured once the winner is stored."""

import logging
import math
import uuid
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial

from autotune.controller.attempts import attempt_to_resume, earlier_attempts
from autotune.controller.clock import Clock
from autotune.controller.curve_points import with_curve_points
from autotune.controller.ending import why_no_winner
from autotune.controller.estimates import with_estimates
from autotune.controller.guides import guides_for
from autotune.controller.history import SAME_FAILURES, TrialHistory, outcome_of
from autotune.controller.loop import TrialLoop
from autotune.controller.pinning import tuned_sentence
from autotune.controller.siblings import open_study
from autotune.measuring.bench import Bench
from autotune.measuring.failure import OutOfTime
from autotune.objectives.certificate.plan import passed_attempt
from autotune.objectives.choice import objective_for
from autotune.objectives.edges import edge_sentences
from autotune.objectives.fallback import fallback_sentence, gives_a_result, with_fallback
from autotune.objectives.finals import Decision, Finals
from autotune.objectives.timing.racing import scores
from autotune.records import TrialRecord, Winner, now
from autotune.search.outcome import Guide
from autotune.search.session import Search
from autotune.store.writer import Store
from autotune.study.binding import Study
from autotune.winners.promotion import reigning
from autotune.wording import assignments
from runners.hardware import Device
from runners.team import Team

TrialProgress = Callable[[Study, int, TrialRecord | None], None]  # the trials that count so far, and the best of them
TeamSource = Callable[[Sequence[Device]], AbstractContextManager[Team]]

log = logging.getLogger("autotune")


class Stages:
    """One run of a study. Making it opens or resumes the study, and `execute` does the rest."""

    def __init__(self, study: Study, store: Store, fresh: bool, clock: Clock, progress: TrialProgress) -> None:
        self._as_written = self.study = study  # they differ once the workload's fallback objective decides
        self.store, self.clock, self._progress = store, clock, progress
        self.record = open_study(store, study, fresh)
        self.history = TrialHistory(store, self.record)
        self.measured = True
        self._earlier_winner = reigning(store, self.record)
        if len(self.history.latest) >= min(SAME_FAILURES, self._wanted_trials, study.space.size_bound):
            self._start_over_if_broken()
        if self.history.latest:
            log.info(f"Resuming {self.record.name!r} after {len(self.history.latest):,} trials.")
        if study.definition.tuned:
            log.info(tuned_sentence(study.definition))
        self._set_objective()

    def execute(self, team: TeamSource, devices: Sequence[Device], teams: ExitStack) -> Winner:
        """Returns the stored winner. The teams that it opens on `devices` are left to `teams` to close."""
        store, record = self.store, self.record
        seed = record.definition.get("search", {}).get("seed", 0)  # a later --seed must not change the inputs
        keep, size = partial(store.save_prepared, record.id), self.study.team_size
        benches = [
            Bench(self.study, teams.enter_context(team(devices[start : start + size])), seed, None, keep)
            for start in range(0, len(devices), size)
        ]
        benches[0].prepared = store.prepared(record.id)
        winner = self._winner(benches)
        if self.measured:
            winner = with_curve_points(winner, record, benches[0], store, self.clock.end)
        estimated = with_estimates(winner, benches[0], store)
        self.measured |= estimated is not winner
        return estimated

    def _winner(self, benches: Sequence[Bench]) -> Winner:
        if unfinished := attempt_to_resume(self.store, self.study, self.record):
            log.info(f"Resuming the certificate of attempt {unfinished.number}.")
            return self._store_winner(self.objective.resume(self._finals(benches[0]), unfinished))
        self._search(benches)
        for bench in benches[1:]:  # finals run alone
            bench.team.close()
        if standing := self._standing_winner():
            self._announce_standing()
            self.measured = False
            return standing
        return self._store_winner(self._decide(benches[0]))

    @property
    def _wanted_trials(self) -> float:
        return self.study.definition.trials or math.inf

    def _objective_has_changed(self) -> bool:
        falls_back = gives_a_result(self._as_written, self.history.latest.values(), self._earlier_winner)
        return falls_back != (self.study is not self._as_written)

    def _set_objective(self) -> None:
        """Makes the objective, and shows it the trials so far."""
        store, record = self.store, self.record
        if self._objective_has_changed():
            self.study = with_fallback(self.study) if self.study is self._as_written else self._as_written
            self.history.rescore(partial(scores, self.study.goal))
        samples, attempt = store.samples(record.id), len(earlier_attempts(store, self.study, record)) + 1
        self.objective = objective_for(self.study, samples, attempt, partial(store.add_samples, record.id))
        for trial, its_samples in self.history.scored(samples):
            self.objective.observe(trial, its_samples)
        self._best = next(iter(self.history.ranked()), None)

    def _search(self, benches: Sequence[Bench]) -> None:
        history = self.history
        self._progress(self.study, len(history.latest), self._best)
        if len(history.latest) >= self._wanted_trials and not history.killed():
            return
        guides = guides_for(self.store, self.study, self.record)
        search = self._resumed_search(guides)
        if history.latest and search.used_up:
            if self._start_over_if_broken():
                search = self._resumed_search(guides)
            elif not history.killed():
                return
        if guides and search.is_bandit:
            log.info(f"Warm start: the ranking of {sum(map(len, guides)):,} earlier trials guides the search.")
        for name in self.study.space.never_active():
            if name in self.study.ranges.typed and self.study.space.parameters[name].size > 1:
                log.info(f"{name} has no effect in this study, so its values are not searched.")
        if self.objective.certifier:
            self.objective.certifier.announce()
        if self.objective.guard:
            log.info(self.objective.guard.sentence())
        benches[0].ready()
        for bench in benches[1:]:
            bench.prepared, bench.answers = benches[0].prepared, benches[0].answers
        self.clock.workers_are_ready(benches[0].load_seconds)
        while True:
            TrialLoop(self.study, self.store, history, search, self.objective, self.clock, self._on_trial).run(benches)
            if not self._objective_has_changed():
                return
            self._set_objective()
            search = self._resumed_search(guides)

    def _resumed_search(self, guides: Sequence[Guide]) -> Search:
        study, table = self.study, self.study.definition.search
        objectives, spacing, limited = len(study.goal.objectives), self.objective.spacing, table.minutes is not None
        search = Search(
            study.space,
            table.sampler,
            table.seed,
            objectives,
            study.default,
            guides,
            spacing,
            limited,
            study.definition.folder,
        )
        for trial in self.history.latest.values():
            search.tell(trial.parameters, outcome_of(trial), trial.proposer)
        return search

    def _start_over_if_broken(self) -> bool:
        if not self.history.is_broken():
            return False
        log.info("Every earlier trial failed, so the search starts over.")
        self.history.latest.clear()
        return True

    def _on_trial(self, trial: TrialRecord) -> bool:
        if trial.scores and not trial.violation and (not self._best or tuple(trial.scores) < tuple(self._best.scores)):
            self._best = trial
        if self.objective.certifier:
            self.objective.certifier.announce_duration(trial.parameters)
        self._progress(self.study, len(self.history.latest), self._best)
        return not self._objective_has_changed()

    def _decide(self, bench: Bench) -> Decision:
        if not self.history.latest:
            raise OutOfTime
        ranked = self.history.ranked()
        # Where no trial keeps the answer's quality, the guard falls back on the default.
        may_win = self.study.default is not None and not self.study.evaluates
        has_last_resort = self.objective.guard and may_win and not self.history.is_broken()
        if not ranked and not has_last_resort:
            raise why_no_winner(self.study, self.history, self.objective)
        if self.objective.certifier:
            self.objective.certifier.check()
        finals = self._finals(bench)
        return self.objective.confirm(finals, finals.distinct_trials(ranked))

    def _finals(self, bench: Bench) -> Finals:
        winner = None if self.study.is_imposed else reigning(self.store, self.record)
        if winner or not self.study.goal.is_exact or self.study.evaluates:
            is_first_start = not bench.load_seconds
            bench.ready()
            if is_first_start:
                self.clock.workers_are_ready(bench.load_seconds)
        deadline = self.clock.finals_end(self.objective.closing_seconds()[0])
        return Finals(self.study, self.record, self.store, bench, deadline, winner)

    def _store_winner(self, decision: Decision) -> Winner:
        """Stores a decision as the study's winner, with the remarks that every kind of objective shares."""
        record, verdict = self.record, [*decision.verdict, *edge_sentences(self.study, decision)]
        if not self.study.is_imposed:
            verdict += _uncompared(self.study, reigning(self.store, record))
        if self.objective.guard:
            verdict.append(self.objective.guard.sentence())
        if self.study is not self._as_written:
            verdict.append(fallback_sentence(self.study))
        winner = Winner.of(
            record,
            id=uuid.uuid4().hex,
            parameters=decision.parameters,
            metrics=decision.metrics,
            verdict=verdict,
            finalists=decision.finalists,
            details=decision.details,
            environment=self.study.environment,
            created=now(),
            objectives=None if self.study is self._as_written else self.study.goal.objectives,
        )
        self.store.add_winner(winner)
        return winner

    def _standing_winner(self) -> Winner | None:
        """This study's winner, if it still reigns and nothing has come that could change it."""
        winner = reigning(self.store, self.record)
        if winner is None or winner.study_id != self.record.id:
            return None
        if any((trial.finished or "") > winner.created for trial in self.history.latest.values()):
            return None
        if self.objective.certifier is None:
            return winner
        attempts = earlier_attempts(self.store, self.study, self.record)
        return winner if passed_attempt(self.study, attempts, winner.parameters) else None

    def _announce_standing(self) -> None:
        sentences = ["There is no new trial, so the winner stands.", "With --fresh, all is measured again."]
        if self._wanted_trials <= len(self.history.latest) < self.study.space.size:
            sentences.insert(1, "Raise --trials to search on.")
        log.info(" ".join(sentences))


def _uncompared(study: Study, earlier: Winner | None) -> list[str]:
    """Says so where the finals could not hold the reigning winner as it is stored."""
    if earlier is None:
        return []
    config = study.runnable(earlier.parameters)
    if config is None:
        shown = assignments(study.searched(earlier.parameters))
        return [f"The reigning winner ({shown}) cannot run in this study, so it was not compared."]
    if lost := {name: value for name, value in earlier.parameters.items() if name not in study.space.parameters}:
        return [f"The reigning winner was compared without its {assignments(lost)}, which this study does not have."]
    return []
