"""Running a study: its checks, its claim on the database, and how the run has ended."""

import logging
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from autotune.controller.clock import Clock
from autotune.controller.pinning import bind_tuned
from autotune.controller.stages import Stages, TeamSource, TrialProgress
from autotune.errors import Stopped, StudyFailed, Unmet
from autotune.exports import trial_json, winner_json
from autotune.measuring.failure import OutOfTime
from autotune.objectives.certificate.plan import CertificatePlan
from autotune.records import StudyResults, Winner
from autotune.store.claims import key_of
from autotune.store.location import Db
from autotune.store.writer import Store
from autotune.study.allocation import take
from autotune.study.binding import Study
from autotune.study.definition import StudyDefinition, naming
from autotune.study.scratch import remove_scratch
from autotune.winners.promotion import reigning
from autotune.wording import assignments
from runners.launch.launcher import Launcher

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
    definition: StudyDefinition,
    db: Db,
    launcher: Launcher,
    fresh: bool = False,
    progress: TrialProgress = lambda *_: None,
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
    study: Study, store: Store, launcher: Launcher, fresh: bool, clock: Clock, progress: TrialProgress, team: TeamSource
) -> RunResult:
    """Runs a study that `checked_study` has bound, on workers that come from `team`."""
    definition = study.definition
    devices = take(launcher, study.team_size * definition.search.parallel)
    with store.claim(key_of(definition.name, study.identity), f"the study {definition.name!r}"):
        run = Stages(study, store, fresh, clock, progress)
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
