"""A study among the others of its name: which one a run resumes, and what it inherits from the rest."""

import logging
import math
import shlex
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any

from autotune.records import StudyRecord, TrialRecord, now
from autotune.search.session import Guide, TrialOutcome
from autotune.store.writer import Store
from autotune.study.binding import Study
from autotune.study.resuming import differences
from autotune.study.sweep_table import values_at
from autotune.winners.promotion import current_entries
from autotune.winners.question import asked_by
from autotune.winners.where import as_options, as_python, choices
from autotune.wording import finite
from search_spaces.parameters import to_table
from workloads.contract import Chart
from workloads.registry import refuse_hidden, without_secrets

MOST_GUIDES = 5
MOST_LISTED = 3  # of a name's other questions

log = logging.getLogger("autotune")


def open_study(store: Store, study: Study, fresh: bool) -> StudyRecord:
    """The newest stored study of this identity, or else a new one.

    A problem of a sweep passes over the others, even one whose file has the same content, so that each gets a winner.
    """
    refuse_hidden(study.recipe.name, study.definition.tables["problem"])
    name = study.definition.name
    own = study.definition.swept_values
    siblings = [sibling for sibling in store.studies(name) if _swept_values(sibling, own) == own]
    same = [sibling for sibling in siblings if not differences(sibling, study)]
    if same and not fresh:
        return same[-1]
    if same:
        log.info(f"Starting a new study beside the earlier {name!r}, as --fresh asks.")
    elif siblings:
        changes = min((differences(sibling, study) for sibling in reversed(siblings)), key=len)
        log.info(f"Starting a new study beside the earlier {name!r}, since this differs: {', '.join(changes)}.")
    record = _new_record(study)
    store.add_study(record)
    _announce_new_question(store, record, siblings)
    return record


def _announce_new_question(store: Store, record: StudyRecord, siblings: Sequence[StudyRecord]) -> None:
    """Says how to look each winner up, since the name alone is about to stop doing that."""
    by_id = asked_by([*siblings, record])
    winners = [winner for winner in store.winners(record.name) if winner.study_id in by_id]
    answered = [by_id[entry.study.id] for entry in current_entries([*siblings, record], winners)]
    own, others = by_id[record.id], {asked.question: asked for asked in answered}
    if not others or own.question in others:
        return
    wheres = choices([own, *others.values()])
    calls = [f"autotune.best({record.name!r}, {as_python(where)})" for where in wheres]
    earlier = ", ".join(calls[1 : 1 + MOST_LISTED]) + (" and so on" if len(others) > MOST_LISTED else "")
    log.warning(
        f"this study asks another question than the earlier {record.name!r}, so its winner supersedes none of theirs, "
        f"and a lookup must say which it means: {calls[0]} for this one, and {earlier} for the earlier. "
        "A study file in place of the name means that file's question. Give a trial run its own --name, and take "
        f"an unwanted winner out of lookups as in: autotune retire {shlex.quote(record.name)} {as_options(wheres[1])}"
    )


def outcome(trial: TrialRecord) -> TrialOutcome:
    """What a search is told of a trial that has ended."""
    took = datetime.fromisoformat(trial.finished or trial.started) - datetime.fromisoformat(trial.started)
    return TrialOutcome(trial.scores, trial.violation, trial.cause == "out_of_memory", max(took.total_seconds(), 0.0))


def guides(store: Store, study: Study, record: StudyRecord) -> Sequence[Guide]:
    """The trials of siblings that wanted the same: in a sweep the nearest problems', and otherwise the newest.

    What failed on another device or problem may well run here.
    """
    if not study.definition.search.warm_start or study.definition.search.sampler != "bandit":
        return []
    if study.space.size_bound == 1:
        return []
    found: list[Guide] = []
    own = study.definition.swept_values
    newest_first = reversed(store.studies(record.name))
    for sibling in sorted(newest_first, key=lambda sibling: _distance(own, _swept_values(sibling, own))):
        alike = (sibling.workload, list(sibling.objectives.items())) == (
            record.workload,
            list(record.objectives.items()),
        )
        if alike and sibling.id != record.id and len(found) < MOST_GUIDES:
            trials = [trial for trial in store.trials(sibling.id) if trial.finished and trial.cause != "interrupted"]
            if sum(bool(trial.scores) for trial in trials) > 1:
                found.append([(trial.parameters, outcome(trial)) for trial in trials])
    if found:
        log.info(f"Warm start: the ranking of {sum(map(len, found)):,} earlier trials guides the search.")
    return found


def _swept_values(sibling: StudyRecord, keys: Mapping[str, Any]) -> dict[str, Any]:
    return values_at(sibling.definition.get("problem", {}), keys)


def _distance(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> float:
    """How far apart two problems are: a factor of ten between two numbers counts as much as two different texts."""
    distance = 0.0
    for key, value in ours.items():
        first, second = finite(value) or 0, finite(theirs[key]) or 0
        distance += abs(math.log10(first / second)) if first * second > 0 else value != theirs[key]
    return distance


def _new_record(study: Study) -> StudyRecord:
    description, name = study.description, study.definition.name
    charts = list(description.charts)
    objective = next(iter(study.goal.objectives))
    scales = "devices" in study.space.parameters and study.goal.metric(objective).kind == "timing"
    if scales and not any(chart.kind == "speedup" for chart in charts):
        charts.append(Chart("speedup", "Speed-up against device count", "devices", [objective]))
    tables, usual = study.tables, description.objective
    if "problem" in tables:
        tables["problem"] = without_secrets(study.recipe.name, tables["problem"])
    return StudyRecord(
        id=uuid.uuid4().hex,
        name=name,
        workload=study.recipe.name,
        device=study.device_model,
        device_count=1 if description.device else len(study.hardware.devices),
        problem_hash=study.workload.fingerprint,
        kernel_version=study.workload.kernel_version,
        identity=study.identity,
        definition=tables,
        space={key: to_table(parameter) for key, parameter in study.space.parameters.items()},
        default=study.default,
        objectives=study.goal.objectives,
        require=study.goal.require,
        metrics={key: asdict(study.goal.metric(key)) for key in {**description.metrics, **study.goal.objectives}},
        charts=[asdict(chart) for chart in charts],
        snippet=description.snippet or "parameters = {best}",
        environment=study.environment,
        created=now(),
        effort_keys=list(study.workload.effort_keys),
        answer_parameters=[key for key, knob in description.knobs.items() if knob.changes_answer],
        content_hash=study.workload.content_hash,
        default_objectives={usual: "maximize" if study.goal.metric(usual).better == "higher" else "minimize"},
        swept=list(study.definition.swept),
    )
