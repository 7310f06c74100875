"""One run of a sweep: every problem in turn, on the same workers and under one time limit."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from autotune.controller.clock import Clock
from autotune.controller.run import RunResult, checked_study, run_checked
from autotune.controller.stages import TrialProgress
from autotune.errors import Stopped, StudyFailed, Unmet
from autotune.exports import winner_json
from autotune.records import StudyResults, Winner
from autotune.store.location import Db
from autotune.store.writer import Store
from autotune.study.allocation import take
from autotune.study.binding import Study
from autotune.study.definition import StudyDefinition
from autotune.study.sweep_table import values_at
from autotune.sweep.problems import label, problems_of
from autotune.sweep.shared import fails_throughout, imposed, joint_study, shared_sentences
from autotune.sweep.teams import KeptTeams
from autotune.wording import assignments, counted
from runners.launch.launcher import Launcher
from search_spaces.parameters import Config
from workloads.contract import fingerprint
from workloads.errors import BadInput

KEPT_STUDIES = 32  # of those that were made to be checked. The others are made again, since each holds its problem.
SHARED_SEARCH = 0.7  # of the time limit. The rest is for confirming the shared setting on each problem.

SweepProgress = Callable[[int, int, str], None]  # the problems that are done, all of them, and the one that starts

log = logging.getLogger("autotune")


@dataclass(eq=False)
class SweptProblem:
    """One problem of a sweep, and what has become of it in this run."""

    definition: StudyDefinition
    study: Study | None = None  # from its check until it runs
    result: RunResult | None = None
    ending: Exception | Stopped | None = None  # why it has no winner

    @property
    def label(self) -> str:
        return label(self.definition)

    @property
    def reason(self) -> str:
        """Its ending on one line."""
        return " ".join(str(self.ending).split())

    def json(self) -> dict[str, Any]:
        own = self.result.json() if self.result else {"device": None, "best": None, "trials": [], "measured": False}
        own.pop("study", None)
        error = None if self.ending is None else str(self.ending)
        return {"problem": self.definition.shown_problem, **own, "error": error}


@dataclass(frozen=True)
class SweepResult:
    """What a run of a sweep leaves behind."""

    definition: StudyDefinition
    problems: Sequence[SweptProblem]
    stopped: Stopped | None
    joint: RunResult | None = None  # the search for a shared setting

    @property
    def shared_winner(self) -> Winner | None:
        """The one setting for all the problems, with a verdict that says how it has done on each."""
        if self.joint is None or (winner := self.joint.winner) is None:
            return None
        confirmed = {problem.label: problem.result.winner if problem.result else None for problem in self.problems}
        return replace(winner, verdict=shared_sentences(self.joint.study, winner, confirmed))

    @property
    def stored(self) -> list[StudyResults]:
        """The stored study of each problem that has run, after that of the search for a shared setting."""
        return [result.stored for result in (self.joint, *(problem.result for problem in self.problems)) if result]

    @property
    def measured(self) -> bool:
        """Whether this run did more than find earlier winners again."""
        results = [self.joint, *(problem.result for problem in self.problems)]
        return any(result.measured for result in results if result)

    @property
    def ending(self) -> Unmet | StudyFailed | Stopped | None:
        """Why the run counts as unsuccessful, if a problem has no winner. It is Unmet only if all those are."""
        lacking = [problem for problem in self.problems if problem.ending is not None]
        if self.stopped or not lacking:
            return self.stopped
        if self.joint and self.joint.ending:
            return self.joint.ending
        failed = [problem for problem in lacking if not isinstance(problem.ending, Unmet)]
        first = (failed or lacking)[0]
        message = f"no winner for {len(lacking):,} of {counted(len(self.problems), 'problem')}. {first.label}: "
        return (StudyFailed if failed else Unmet)(message + str(first.ending))

    def json(self) -> dict[str, Any]:
        problems = [problem.json() for problem in self.problems]
        devices, winner = {problem["device"] for problem in problems} - {None}, self.shared_winner
        return {
            "study": self.definition.name,
            "device": devices.pop() if len(devices) == 1 else None,
            "best": winner_json(winner) if winner else None,
            "trials": self.joint.json()["trials"] if self.joint else [],
            "measured": self.measured,
            "problems": problems,
        }


def run_sweep(
    definition: StudyDefinition,
    db: Db,
    launcher: Launcher,
    fresh: bool = False,
    progress: TrialProgress = lambda *_: None,
    sweep_progress: SweepProgress = lambda *_: None,
) -> SweepResult:
    """Runs or resumes each problem as `run_study` would. A problem that fails is recorded, and the next one runs.

    Raises BadInput, before anything runs, for a faulty [sweep] table and where no problem at all can be run.
    """
    minutes = definition.search.minutes
    end = None if minutes is None else time.monotonic() + 60 * minutes
    problems = [SweptProblem(each) for each in problems_of(definition)]
    _check(problems, db, launcher)
    claim = fingerprint(definition.name, launcher.hardware().device.model, [problem.label for problem in problems])
    stopped = None
    with Store(db) as store, store.claim(claim, f"the sweep {definition.name!r}"), KeptTeams(launcher) as teams:
        sweep = _Sweep(store, db, launcher, teams, fresh, end, progress, sweep_progress)
        sound = [problem for problem in problems if problem.ending is None]
        try:
            if definition.search.shared:
                sweep.run_shared(definition, sound)
            else:
                sweep.run_each(sound)
        except Stopped as error:
            stopped = error
    return SweepResult(definition, problems, stopped, sweep.joint)


def _check(problems: Sequence[SweptProblem], db: Db, launcher: Launcher) -> None:
    """Binds every problem, so that a fault in the last is heard of before the first runs."""
    for number, problem in enumerate(problems):
        log.debug(f"checking problem {number + 1:,} of {len(problems):,}")
        try:
            study = checked_study(problem.definition, db, launcher)
        except Exception as error:  # a user's class may raise anything over one of its problems
            problem.ending = error
            continue
        if effort := [key for key in problem.definition.swept if key in study.workload.effort_keys]:
            raise BadInput(
                f"{problem.definition.origin}: [sweep] {effort[0]} only sets how much is measured, so its values are "
                "one problem with one winner; give it one value under [problem]"
            )
        problem.study = study if number < KEPT_STUDIES or study.definition.search.shared else None
    faulty = [problem for problem in problems if problem.ending is not None]
    if len(faulty) == len(problems):
        if faulty[0].ending and not isinstance(faulty[0].ending, BadInput):
            raise faulty[0].ending
        raise BadInput(f"{faulty[0].ending} (at {faulty[0].label} of [sweep], and no other problem can run either)")
    for problem in faulty:
        log.warning(f"{problem.label} is left out: {problem.reason}")


@dataclass
class _Sweep:
    """What the problems of one run share."""

    store: Store
    db: Db
    launcher: Launcher
    teams: KeptTeams
    fresh: bool
    end: float | None  # on the monotonic clock
    progress: TrialProgress
    sweep_progress: SweepProgress
    joint: RunResult | None = None

    def run_shared(self, definition: StudyDefinition, problems: Sequence[SweptProblem]) -> None:
        """Searches on all the problems at once, and then confirms the winner on each.

        Where nothing could be measured, the problems that are to blame are left out, and the search starts again.
        """
        members = {problem: problem.study for problem in problems if problem.study}
        while True:
            study, began = joint_study(definition, list(members.values())), time.monotonic()
            seconds = None if self.end is None else SHARED_SEARCH * max(self.end - began, 0.0)
            log.info(f"Searching for one setting, with each trial measured on {counted(len(members), 'problem')}.")
            self.joint = self._run_study(study, seconds)
            self._allow_for_certificate(self.joint, began, seconds)
            if isinstance(self.joint.ending, Stopped):
                raise self.joint.ending
            if self.joint.winner or not self._leave_out_broken(members, self.joint):
                break
        if (winner := self.joint.winner) is None:
            for problem in members:
                problem.ending = self.joint.ending
            return
        log.info(f"Confirming {assignments(study.searched(winner.parameters))} on each problem.")
        self.run_each(list(members), winner.parameters)

    def run_each(self, problems: Sequence[SweptProblem], setting: Config | None = None) -> None:
        """Each gets an equal share of the time that is left, so what one does not use goes to the rest.

        With a shared `setting`, nothing is searched. Every problem then runs, however late, so that its lookup agrees.
        """
        unanswered = self._unanswered(problems)  # these go first, in case the time runs out again
        for done, problem in enumerate(sorted(problems, key=lambda problem: problem not in unanswered)):
            began = time.monotonic()
            seconds = None if self.end is None else (self.end - began) / (len(problems) - done)
            if seconds is not None and seconds <= 0 and setting is None and problem in unanswered:
                problem.ending = StudyFailed("no time was left for it; run the sweep again, or allow more minutes")
                continue
            log.info(f"Problem {done + 1:,} of {len(problems):,}: {problem.label}")
            self.sweep_progress(done, len(problems), problem.label)
            self._run(problem, seconds, setting)
            self._allow_for_certificate(problem.result, began, seconds)

    def _run(self, problem: SweptProblem, seconds: float | None, setting: Config | None) -> None:
        study, problem.study = problem.study, None
        try:
            study = study or checked_study(problem.definition, self.db, self.launcher)
            problem.result = self._run_study(study if setting is None else imposed(study, setting), seconds)
            problem.ending = problem.result.ending
        except BadInput as error:
            problem.ending = error
        if isinstance(problem.ending, Stopped):
            raise problem.ending
        if problem.ending is not None:
            log.warning(f"{problem.label} has no winner: {problem.reason}")

    def _run_study(self, study: Study, seconds: float | None) -> RunResult:
        clock = Clock(None if seconds is None else seconds / 60, limits_search=not study.is_imposed)
        return run_checked(study, self.store, self.launcher, self.fresh, clock, self.progress, self.teams.team)

    def _allow_for_certificate(self, result: RunResult | None, began: float, seconds: float | None) -> None:
        """A certificate or an estimate may outlast the limit, and must not take that time from the other problems."""
        may_outlast = result and (result.stored.attempts or result.study.definition.search.estimate_minutes)
        if self.end is not None and seconds is not None and may_outlast:
            self.end += max(0.0, time.monotonic() - began - max(seconds, 0.0))

    def _leave_out_broken(self, members: dict[SweptProblem, Study], joint: RunResult) -> bool:
        """Removes the problems on which all that was tried fails, unless that is all of them. Says if any went."""
        if any(trial.scores for trial in joint.stored.trials):
            return False
        tried = [trial.parameters for trial in joint.stored.trials if trial.was_tried]
        with self.teams.team(take(self.launcher, joint.study.team_size)) as team:
            errors = {problem: fails_throughout(study, team, tried) for problem, study in members.items()}
        if all(errors.values()):
            return False
        for problem, error in errors.items():
            if error:
                problem.ending = StudyFailed(error)
                log.warning(f"{problem.label} is left out: {problem.reason}")
                del members[problem]
        return any(errors.values())

    def _unanswered(self, problems: Sequence[SweptProblem]) -> set[SweptProblem]:
        """Those for which no earlier run has left a winner."""
        first = problems[0].definition
        studies, winners = self.store.studies_and_winners(first.name)
        with_winner = {winner.study_id for winner in winners}
        tables = [each.problem for each in studies if each.id in with_winner]
        answered = {fingerprint(values_at(table, first.swept)) for table in tables}
        return {problem for problem in problems if fingerprint(problem.definition.swept_values) not in answered}
