"""Why a search has no trial that could win."""

from autotune.controller.history import SAME_FAILURES, TrialHistory
from autotune.errors import StudyFailed, Unmet
from autotune.measuring.failure import Failure
from autotune.objectives.objective import Objective
from autotune.study.binding import Study
from autotune.wording import assignments


def why_no_winner(study: Study, history: TrialHistory, objective: Objective) -> StudyFailed | Unmet:
    """Returns the error to raise: the trials' common failure, or the requirements and the trial nearest to them."""
    goal, trials = study.goal, list(history.latest.values())
    if history.is_broken():
        common = history.common_failure()
        last = common or next(trial for trial in reversed(trials) if trial.cause != "infeasible")
        start = f"{SAME_FAILURES} trials in a row failed alike" if common else "every trial failed"
        return StudyFailed(f"{start}: {Failure(last.cause or 'error', last.error or '', last.output)}")
    measured = [trial for trial in trials if trial.scores]
    if not measured:
        return Unmet(f"every configuration is infeasible; the last: {trials[-1].error}")

    nearest = min(measured, key=lambda trial: trial.violation)
    wanted, names, floor = [each.text for each in goal.requirements], list(goal.named), []
    if objective.guard:
        wanted.append(f"the guard ({objective.guard.rule.meaning})")
        names.append(objective.guard.rule.metric)
    if certifier := objective.certifier:
        names.append(certifier.plan.count)
        floor = certifier.plan.floor_sentences(nearest.metrics)
    figures = goal.figures(names, nearest.metrics)
    sentence = (
        f"no configuration met {' and '.join(wanted)}. The nearest was "
        f"{assignments(study.searched(nearest.parameters))}, with {figures}."
    )
    return Unmet(" ".join([sentence, *floor]))
