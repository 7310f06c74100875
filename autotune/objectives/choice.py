"""Which objective a study gets. This is the one place that tells the kinds of metric apart."""

from collections.abc import Sequence

from autotune.measuring.measurement import StoreSamples
from autotune.objectives.certificate.certifier import Certifier
from autotune.objectives.count.objective import CountObjective
from autotune.objectives.exact import ExactObjective
from autotune.objectives.guard import guard_for
from autotune.objectives.objective import Objective
from autotune.objectives.timing.objective import TimingObjective
from autotune.records import SampleRecord
from autotune.study.binding import Study


def objective_for(study: Study, stored: Sequence[SampleRecord], attempt: int, store: StoreSamples) -> Objective:
    """Makes a study's objective.

    Args:
        study: The study.
        stored: The samples that it has so far.
        attempt: The number that its next certificate would have.
        store: Takes the samples that belong to no trial.
    """
    goal = study.goal
    certifier = Certifier(study, attempt, stored) if goal.count else None
    if certifier and goal.minimizes_count:
        return CountObjective(study, certifier, stored, store)
    guard = guard_for(study, stored, store)
    if goal.is_exact:
        return ExactObjective(study, guard)
    return TimingObjective(study, certifier, guard)
