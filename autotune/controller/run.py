"""One run of a study, from its definition to its winner."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

from autotune.controller import siblings
from autotune.controller.clock import Clock
from autotune.controller.history import SAME_FAILURES, History
from autotune.controller.loop import TrialLoop
from autotune.errors import Stopped, StudyFailed, Unmet
from autotune.exports import trial_json, winner_json
from autotune.measuring.bench import Bench, Failure, OutOfTime
from autotune.objectives.count.halving import SPACING, CountRace
from autotune.objectives.count.plan import Terms
from autotune.objectives.count.table import Ledger
from autotune.objectives.finals import Finals
from autotune.objectives.timing.racing import TimingRace
from autotune.objectives.wording import duration, floor_sentence, settings
from autotune.records import Attempt, SampleRecord, StudyResults, TrialRecord, Winner
from autotune.search.session import Guide, Search
from autotune.store.location import Db
from autotune.store.writer import Store
from autotune.study.allocation import take
from autotune.study.binding import Study, bind_here
from autotune.study.definition import Definition, naming
from runners.hardware import Device
from runners.launch.launcher import Launcher
from workloads.contract import fingerprint

Progress = Callable[[Study, int, TrialRecord | None], None]  # the trials that count so far, and the best of them

log = logging.getLogger("autotune")


@dataclass(frozen=True)
class Result:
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
    definition: Definition, db: Db, launcher: Launcher, fresh: bool = False, progress: Progress = lambda *_: None
) -> Result:
    clock = Clock(definition.search.minutes)
    study = bind_here(definition, launcher)
    devices = take(launcher, study.team_size * definition.search.parallel)
    if study.goal.count:
        with naming(definition.origin):
            Terms.of(study, 1).check()
    with (
        Store(db) as store,
        store.claim(fingerprint(definition.name, study.identity), f"the study {definition.name!r}"),
    ):
        run = _Run(study, store, fresh, clock, progress)
        winner, ending = None, None
        try:
            with ExitStack() as teams:
                winner = run.execute(launcher, devices, teams)
        except (Unmet, StudyFailed, Stopped) as error:
            ending = error
        except OutOfTime:
            ending = StudyFailed("the time ran out before a winner was confirmed; run it again with more minutes")
        return Result(study, store.results(run.record.id), winner, ending, run.measured)


class _Run:
    def __init__(self, study: Study, store: Store, fresh: bool, clock: Clock, progress: Progress) -> None:
        self.study, self.store, self.clock, self._progress = study, store, clock, progress
        self.record = record = siblings.open_study(store, study, fresh)
        self.history = history = History(store, record)
        enough = min(SAME_FAILURES, study.definition.trials or SAME_FAILURES, study.space.size_bound)
        if history.is_broken() and len(history.latest) >= enough:
            self._start_over()
        if history.latest:
            log.info(f"Resuming {record.name!r} after {len(history.latest):,} trials.")
        samples = store.samples(record.id)
        self.ledger = Ledger(study, Terms.of(study, len(self._attempts()) + 1), samples) if study.goal.count else None
        self.race: CountRace | TimingRace = TimingRace(study, self.ledger)
        if self.ledger and study.goal.races_count:
            self.race = CountRace(study, self.ledger, partial(store.add_samples, record.id))
        of_trial: dict[int | None, list[SampleRecord]] = defaultdict(list)
        for sample in samples:
            of_trial[sample.trial].append(sample)
        for trial in history.latest.values():
            if trial.scores:
                self.race.observe(trial, of_trial[trial.number])
        self._best = next(iter(history.ranked()), None)
        self._paced = False
        self.measured = True

    def execute(self, launcher: Launcher, devices: Sequence[Device], teams: ExitStack) -> Winner:
        study, store, record = self.study, self.store, self.record
        seed = record.definition.get("search", {}).get("seed", 0)  # a later --seed must not change the inputs
        keep, size = partial(store.save_prepared, record.id), study.team_size
        benches = [
            Bench(study, teams.enter_context(launcher.team(devices[start : start + size])), seed, None, keep)
            for start in range(0, len(devices), size)
        ]
        benches[0].prepared = store.prepared(record.id)
        if unfinished := self._attempt_to_resume():
            log.info(f"Resuming the certificate of attempt {unfinished.number}.")
            winner = self._finals(benches[0]).resume(unfinished)
        else:
            self._search(benches)
            for bench in benches[1:]:  # finals run alone
                bench.team.close()
            if standing := self._standing_winner():
                self._announce_standing(standing)
                self.measured = False
                return standing
            winner = self._decide(benches[0])
        store.add_winner(winner)
        return winner

    def _search(self, benches: Sequence[Bench]) -> None:
        study, history = self.study, self.history
        self._progress(study, len(history.latest), self._best)
        if len(history.latest) >= (study.definition.trials or float("inf")) and not history.killed():
            return
        guides = siblings.guides(self.store, study, self.record)
        search = self._resumed_search(guides)
        if history.latest and search.used_up:
            if history.is_broken():
                self._start_over()
                search = self._resumed_search(guides)
            elif not history.killed():
                return
        self._announce_certificate()
        benches[0].ready()
        for bench in benches[1:]:
            bench.prepared = benches[0].prepared
        self.clock.workers_are_ready(benches[0].load_seconds)
        TrialLoop(study, self.store, history, search, self.race, self.clock, self._on_trial).run(benches)

    def _resumed_search(self, guides: Sequence[Guide]) -> Search:
        study, settings = self.study, self.study.definition.search
        objectives, spacing = len(study.goal.objectives), SPACING if study.goal.races_count else 0.0
        search = Search(study.space, settings.sampler, settings.seed, objectives, study.default, guides, spacing)
        for trial in self.history.latest.values():
            search.tell(trial.parameters, siblings.outcome(trial), trial.proposer)
        return search

    def _start_over(self) -> None:
        log.info("Every earlier trial failed, so the search starts over.")
        self.history.latest.clear()

    def _decide(self, bench: Bench) -> Winner:
        if not (ranked := self.history.ranked()):
            raise self._why_none()
        self._check_certificate()
        return self._finals(bench).decide(ranked, siblings.holder(self.store, self.study, self.record))

    def _finals(self, bench: Bench) -> Finals:
        if not self.study.goal.is_exact:
            is_first_start = bench.team.starts == 0
            bench.ready()
            if is_first_start:
                self.clock.workers_are_ready(bench.load_seconds)
        deadline = self.clock.finals_end(self.race.closing_seconds()[0])
        return Finals(self.study, self.record, self.store, bench, self.race, self.ledger, deadline)

    def _why_none(self) -> Exception:
        history, goal = self.history, self.study.goal
        trials = list(history.latest.values())
        if not trials:
            return StudyFailed("no trial finished in time; run it again with more minutes")
        if history.is_broken():
            last = history.common_failure() or next(t for t in reversed(trials) if t.cause != "infeasible")
            start = (
                f"{SAME_FAILURES} trials in a row failed alike" if history.common_failure() else "every trial failed"
            )
            return StudyFailed(f"{start}: {Failure(last.cause or 'error', last.error or '', last.output)}")
        if not (measured := [trial for trial in trials if trial.scores]):
            return Unmet(f"every configuration is infeasible; the last: {trials[-1].error}")
        nearest = min(measured, key=lambda trial: trial.violation)
        names = [*goal.named, *([goal.count, goal.metric(goal.count).out_of or ""] if goal.count else [])]
        figures = settings({name: nearest.metrics[name] for name in names if name in nearest.metrics})
        floor = nearest.metrics.get(self.ledger.metric.floor or "") if self.ledger else None
        return Unmet(
            f"no configuration met {' and '.join(each.text for each in goal.requirements)}. The nearest was "
            f"{settings(self.study.searched(nearest.parameters))}, with {figures}."
            + (f" {floor_sentence(self.ledger.terms, floor)}" if self.ledger and floor else "")
        )

    def _attempts(self) -> list[Attempt]:
        """Of all studies of this name, problem and device model: a fresh study does not wipe the slate."""
        key = self.record.problem_hash, self.record.device
        alike = {each.id for each in self.store.studies(self.record.name) if (each.problem_hash, each.device) == key}
        return [attempt for attempt in self.store.attempts(self.record.name) if attempt.study_id in alike]

    def _attempt_to_resume(self) -> Attempt | None:
        """Another `confirm_shots` gives it up: it stays on record, and its share of the 5% is spent."""
        own = [attempt for attempt in self._attempts() if attempt.study_id == self.record.id]
        if not own or (last := own[-1]).state != "running":
            return None
        if self.study.definition.search.confirm_shots in (None, last.units):
            return last
        log.info(f"Attempt {last.number} stays unfinished, since it has confirm_shots = {last.units}.")
        return None

    def _standing_winner(self) -> Winner | None:
        winners = [winner for winner in self.store.winners(self.record.name) if winner.study_id == self.record.id]
        if not winners or any((trial.finished or "") > winners[-1].created for trial in self.history.latest.values()):
            return None
        asked = self.study.definition.search.confirm_shots
        passed = [a for a in self._attempts() if a.state == "passed" and a.parameters == winners[-1].parameters]
        return winners[-1] if asked is None or asked in [attempt.units for attempt in passed] else None

    def _announce_standing(self, winner: Winner) -> None:
        wanted = self.study.definition.trials or float("inf")
        more = "Raise --trials to search on. " * (wanted <= len(self.history.latest) < self.study.space.size_bound)
        log.info(f"There is no new trial, so the winner stands. {more}With --fresh, all is measured again.")
        if [each for each in self.store.winners(winner.name) if each.device == winner.device][-1].id != winner.id:
            log.warning(f"a sibling study has a newer winner, and autotune.best({winner.name!r}) gives that one")

    def _check_certificate(self) -> None:
        if self.ledger:
            with naming(self.study.definition.origin):
                self.ledger.terms.check()

    def _announce_certificate(self) -> None:
        if self.ledger:
            self._check_certificate()
            terms = self.ledger.terms
            need = f"; the bound needs at least {terms.needed_units:,}" * (terms.needed_units > 1)
            log.info(f"The winner will be certified at {terms.confidence} on {terms.units:,} new {terms.noun}{need}.")

    def _on_trial(self, trial: TrialRecord) -> None:
        if trial.scores and not trial.violation and (not self._best or tuple(trial.scores) < tuple(self._best.scores)):
            self._best = trial
        if self.ledger and not self._paced and (pace := self.ledger.seconds_per_unit(trial.parameters)):
            self._paced, terms = True, self.ledger.terms
            passes = 2 + bool(self.study.goal.count_requirements)  # winner and default, and the rehearsal
            log.info(f"At the first trial's speed, certifying takes {duration(passes * pace * terms.units)}.")
        self._progress(self.study, len(self.history.latest), self._best)
