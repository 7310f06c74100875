"""The earlier studies whose trials give a search its warm start."""

import math
from collections.abc import Mapping
from typing import Any

from autotune.controller.history import outcome_of
from autotune.records import StudyRecord
from autotune.search.outcome import Guide
from autotune.search.samplers import may_be_bandit
from autotune.store.reader import Reader
from autotune.study.binding import Study
from autotune.study.sweep_table import values_at
from autotune.wording import finite

MOST_GUIDES = 5


def guides_for(store: Reader, study: Study, record: StudyRecord) -> list[Guide]:
    """Returns the trials of siblings with the same objectives: in a sweep the nearest problems', else the newest.

    They are only ranked. What failed on another device or problem may well run here.
    """
    search, own = study.definition.search, study.definition.swept_values
    if not search.warm_start or not may_be_bandit(search.sampler) or study.space.size_bound == 1:
        return []
    newest_first = [
        sibling
        for sibling in reversed(store.studies(record.name))
        if sibling.id != record.id
        and sibling.workload == record.workload
        and list(sibling.objectives.items()) == list(record.objectives.items())
    ]
    found: list[Guide] = []
    for sibling in sorted(newest_first, key=lambda sibling: _distance(own, values_at(sibling.problem, own))):
        trials = [trial for trial in store.trials(sibling.id) if trial.was_tried]
        if sum(bool(trial.scores) for trial in trials) > 1:
            found.append([(trial.parameters, outcome_of(trial)) for trial in trials])
        if len(found) == MOST_GUIDES:
            break
    return found


def _distance(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> float:
    """How far apart two problems are: a factor of ten between two numbers counts as much as two different texts."""
    distance = 0.0
    for key, value in ours.items():
        first, second = finite(value) or 0, finite(theirs[key]) or 0
        distance += abs(math.log10(first / second)) if first * second > 0 else value != theirs[key]
    return distance
