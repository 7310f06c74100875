"""Telling a result from a cost. A number that no parameter moves is a result, and time then decides."""

import math
from collections.abc import Iterable
from dataclasses import replace

from autotune.records import TrialRecord, Winner
from autotune.study.binding import Study
from autotune.study.goal import Goal

ROUNDING = 1e-5  # relative; single precision stays within it


def gives_a_result(study: Study, trials: Iterable[TrialRecord], reigning: Winner | None) -> bool:
    """Whether two configurations or more agree on the default objective, in a study that names none itself."""
    description, named = study.description, study.definition.objective
    if description.fallback_objective is None or named.minimize or named.maximize:
        return False
    measured: list[TrialRecord | Winner] = [trial for trial in trials if description.objective in trial.metrics]
    # A lone trial is still to meet the reigning winner, and rounding must not decide between them.
    if len(measured) == 1 and reigning and reigning.parameters != measured[0].parameters:
        measured.append(reigning)
    values = [each.metrics.get(description.objective, math.nan) for each in measured]
    return len(values) > 1 and all(math.isclose(value, values[0], rel_tol=ROUNDING) for value in values)


def with_fallback(study: Study) -> Study:
    """The study with the workload's fallback as its objective."""
    table = study.definition.objective.model_copy(update={"minimize": study.description.fallback_objective})
    return replace(study, goal=Goal(table, study.description, study.ranges.parameters))


def fallback_sentence(study: Study) -> str:
    usual, fallback = study.description.objective, study.description.fallback_objective
    return (
        f"Every configuration gave the same {usual}, to rounding, so that is a result and not a cost: {fallback} "
        f'decided. To tune the number itself, say minimize = "{usual}".'
    )
