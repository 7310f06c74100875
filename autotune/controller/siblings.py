"""A study among the others of its name: which one a run resumes, or else the record of a new one."""

import logging
import shlex
import uuid
from dataclasses import asdict

from autotune.records import StudyRecord, now
from autotune.store.writer import Store
from autotune.study.binding import Study
from autotune.study.resuming import differences
from autotune.study.sweep_table import values_at
from autotune.winners.promotion import asked_and_answered
from autotune.winners.where import as_options, as_python, choices
from search_spaces.parameters import to_table
from workloads.contract import Chart
from workloads.registry import refuse_hidden, without_secrets

MOST_LISTED = 3  # of a name's other questions

log = logging.getLogger("autotune")


def open_study(store: Store, study: Study, fresh: bool) -> StudyRecord:
    """The newest stored study of this identity, or else a new one.

    A problem of a sweep passes over the others, even one whose file has the same content, so that each gets a winner.
    """
    refuse_hidden(study.recipe.name, study.definition.tables["problem"])
    name = study.definition.name
    own = study.definition.swept_values
    siblings = [sibling for sibling in store.studies(name) if values_at(sibling.problem, own) == own]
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
    if siblings:
        _announce_new_question(store, record)
    return record


def _announce_new_question(store: Store, record: StudyRecord) -> None:
    """Says how to look each winner up, since the name alone is about to stop doing that."""
    own, entries = asked_and_answered(store, record)
    others = {entry.question: entry for entry in entries}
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
