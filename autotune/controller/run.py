"""One run of a study, from its definition to its winner."""

import logging
import math
import uuid
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

from autotune.controller import siblings
from autotune.controller.clock import Clock
from autotune.controller.curve_points import with_curve_points
from autotune.controller.ending import why_no_winner
from autotune.controller.estimates import with_estimates
from autotune.controller.history import SAME_FAILURES, History
from autotune.controller.loop import TrialLoop
from autotune.controller.pinning import bind_tuned, tuned_sentence
from autotune.errors import Stopped, StudyFailed, Unmet
from autotune.exports import trial_json, winner_json
from autotune.measuring.bench import Bench
from autotune.measuring.failure import OutOfTime
from autotune.objectives.certificate.plan import CertificatePlan
from autotune.objectives.choice import objective_for
from autotune.objectives.edges import edge_sentences
from autotune.objectives.fallback import fallback_sentence, gives_a_result, with_fallback
from autotune.objectives.finals import Decision, Finals
from autotune.objectives.timing.racing import scores
from autotune.records import Attempt, StudyResults, TrialRecord, Winner, now
from autotune.search.session import Guide, Search
from autotune.store.claims import key_of
from autotune.store.location import Db
from autotune.store.writer import Store
from autotune.study.allocation import take
from autotune.study.binding import Study
from autotune.study.definition import StudyDefinition, naming
from autotune.study.scratch import remove_scratch
from autotune.winners.promotion import reigning
from autotune.wording import assignments
from runners.hardware import Device
from runners.launch.launcher import Launcher
from runners.team import Team

Progress = Callable[[Study, int, TrialRecord | None], None]  # the trials that count so far, and the best of them
TeamSource = Callable[[Sequence[Device]], AbstractContextManager[Team]]

log = logging.getLogger("autotune")


@dataclass(frozen=True)
class RunResult:
    """What a run leaves behind: the stored study, and its winner or the reason why it has none."""

    study: Study
    stored: StudyResults
    winner: Winner | None
    ending: Unmet | StudyFailed | Stopped | None  # why there is no winner
    measured: bool  # False where the run only found its earlier winner again

    def json(self) -> dict[str, Any]:
        trials = [trial_json(trial) for trial in self.stored.trials]
        best = winner_json(self.winner) if self.winner else None
        study = self.stored.study
        return {"study": study.name, "device": study.device, "best": best, "trials": trials, "measured": self.measured}


def run_study(
    definition: StudyDefinition, db: Db, launcher: Launcher, fresh: bool = False, progress: Progress = lambda *_: None
) -> RunResult:
    """Searches, confirms a winner, and stores both. A study with the same identity is resumed, unless `fresh`."""
    clock = Clock(definition.search.minutes)
    study = checked_study(definition, db, launcher)
    with Store(db) as store:
        return run_checked(study, store, launcher, fresh, clock, progress, launcher.team)


def checked_study(definition: StudyDefinition, db: Db, launcher: Launcher) -> Study:
    """Binds one problem to the launcher's hardware. Raises BadInput for any fault that shows before measuring."""
    study = bind_tuned(definition, db, launcher.hardware())
    take(launcher, study.team_size * definition.search.parallel)
    if study.goal.count:
        with naming(definition.origin):
            CertificatePlan.of(study, 1).check()
    return study


def run_checked(
    study: Study, store: Store, launcher: Launcher, fresh: bool, clock: Clock, progress: Progress, team: TeamSource
) -> RunResult:
    """The rest of `run_study`, on workers that come from `team`."""
    definition = study.definition
    devices = take(launcher, study.team_size * definition.search.parallel)
    with store.claim(key_of(definition.name, study.identity), f"the study {definition.name!r}"):
        run = _Run(study, store, fresh, clock, progress)
        winner = None
        ending: Unmet | StudyFailed | Stopped | None = None
        try:
            with ExitStack() as teams:
                teams.callback(remove_scratch, study.recipe.scratch_folder)
                winner = run.execute(team, devices, teams)
        except Stopped as error:
            ending = error
        except (Unmet, StudyFailed) as error:
            ending = error
            if earlier := reigning(store, run.record):
                shown = assignments(run.study.searched(earlier.parameters))
                log.warning(f"this run has no winner, so lookups still give that of {earlier.created[:10]}: {shown}")
        except OutOfTime:
            if winner := reigning(store, run.record):
                log.warning("there was no time to compare with the reigning winner, so it stays; allow more minutes")
            elif run.history.latest:
                ending = StudyFailed("the time ran out before a winner was confirmed; run it again with more minutes")
            else:
                ending = StudyFailed("no trial finished in time; run it again with more minutes")
        return RunResult(run.study, store.results(run.record.id), winner, ending, run.measured)


class _Run:
    """The steps of one run: open or resume the study, search, hold the finals, and store the winner."""

    def __init__(self, study: Study, store: Store, fresh: bool, clock: Clock, progress: Progress) -> None:
        self._as_written = self.study = study  # they differ once the workload's fallback objective decides
        self.store, self.clock, self._progress = store, clock, progress
        self.record = siblings.open_study(store, study, fresh)
        self.history = History(store, self.record)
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
        if unfinished := self._attempt_to_resume():
            log.info(f"Resuming the certificate of attempt {unfinished.number}.")
            return self._crown(self.objective.resume(self._finals(benches[0]), unfinished))
        self._search(benches)
        for bench in benches[1:]:  # finals run alone
            bench.team.close()
        if standing := self._standing_winner():
            self._announce_standing()
            self.measured = False
            return standing
        return self._crown(self._decide(benches[0]))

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
        samples, attempt = store.samples(record.id), len(self._attempts()) + 1
        self.objective = objective_for(self.study, samples, attempt, partial(store.add_samples, record.id))
        for trial, its_samples in self.history.scored(samples):
            self.objective.observe(trial, its_samples)
        self._best = next(iter(self.history.ranked()), None)

    def _search(self, benches: Sequence[Bench]) -> None:
        history = self.history
        self._progress(self.study, len(history.latest), self._best)
        if len(history.latest) >= self._wanted_trials and not history.killed():
            return
        guides = siblings.guides(self.store, self.study, self.record)
        search = self._resumed_search(guides)
        if history.latest and search.used_up:
            if self._start_over_if_broken():
                search = self._resumed_search(guides)
            elif not history.killed():
                return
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
            search.tell(trial.parameters, siblings.outcome(trial), trial.proposer)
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

    def _crown(self, decision: Decision) -> Winner:
        """Stores a decision as the study's winner."""
        record, verdict = self.record, [*decision.verdict, *edge_sentences(self.study, decision.parameters)]
        if not self.study.is_imposed:
            verdict += _uncompared(self.study, reigning(self.store, record))
        if self.objective.guard:
            verdict.append(self.objective.guard.sentence())
        if self.study is not self._as_written:
            verdict.append(fallback_sentence(self.study))
        winner = Winner(
            id=uuid.uuid4().hex,
            study_id=record.id,
            name=record.name,
            workload=record.workload,
            device=record.device,
            problem_hash=record.problem_hash,
            kernel_version=record.kernel_version,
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

    def _attempts(self) -> list[Attempt]:
        """The certificates of this name, problem and device model. A fresh study does not wipe the slate."""
        if self.study.goal.count is None:
            return []
        key = self.record.problem_hash, self.record.device
        alike = {each.id for each in self.store.studies(self.record.name) if (each.problem_hash, each.device) == key}
        return [attempt for attempt in self.store.attempts(self.record.name) if attempt.study_id in alike]

    def _attempt_to_resume(self) -> Attempt | None:
        """A newer winner or another size gives it up. It stays on record, with its share of the 5% spent."""
        own = [attempt for attempt in self._attempts() if attempt.study_id == self.record.id]
        if not own or own[-1].state != "running":
            return None
        winner = reigning(self.store, self.record)
        if winner and winner.created > own[-1].created:
            log.info(f"Attempt {own[-1].number} stays unfinished, since another winner was chosen after it began.")
            return None
        if CertificatePlan.is_as_asked(self.study, own[-1]):
            return own[-1]
        size = f"confirm_shots = {own[-1].units}"
        if own[-1].max_count or self.study.definition.search.max_failures:
            size += f" and max_failures = {own[-1].max_count or 'none'}"
        log.info(f"Attempt {own[-1].number} stays unfinished, since it has {size}.")
        return None

    def _standing_winner(self) -> Winner | None:
        """This study's winner, if it still reigns and nothing has come that could change it."""
        winner = reigning(self.store, self.record)
        if winner is None or winner.study_id != self.record.id:
            return None
        if any((trial.finished or "") > winner.created for trial in self.history.latest.values()):
            return None
        if self.objective.certifier is None:
            return winner
        passed = [each for each in self._attempts() if each.state == "passed" and each.parameters == winner.parameters]
        return winner if any(CertificatePlan.is_as_asked(self.study, attempt) for attempt in passed) else None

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
