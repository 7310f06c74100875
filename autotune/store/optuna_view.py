"""Studies and trials as Optuna shows them. Its rows are written with ours, in the same transaction."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Table, bindparam, select

from autotune.records import MULTIPLE, StudyRecord, TrialRecord, as_raced
from autotune.store import optuna_schema as optuna
from autotune.store import schema
from autotune.store.encoding import column_text, encode
from search_spaces.parameters import Choice, Integer, Parameter, PowerOfTwo, Real, Value, from_table, to_table

Row = dict[str, Any]
ShownRanges = Mapping[str, Parameter]

_STATES = {"running": "RUNNING", "complete": "COMPLETE", "pruned": "PRUNED", "failed": "FAIL"}
_METRIC_NAMES = "study:metric_names"
_RANGES_KEY = "autotune:ranges"  # a study's system attribute, once a trial has left its stored ranges
_INFINITE = {math.inf: "INF_POS", -math.inf: "INF_NEG"}
_OF_A_TRIAL = (optuna.parameters, optuna.values, optuna.trial_user_attributes, optuna.trial_system_attributes)

# What every trial runs is built once: SQLAlchemy takes longer to build a statement than SQLite to run it.
_INSERT = {table: table.insert() for table in optuna.metadata.tables.values()}
_CLEAR = [table.delete().where(table.c.trial_id == bindparam("trial")) for table in _OF_A_TRIAL]
_UPDATE = optuna.trials.update().where(optuna.trials.c.trial_id == bindparam("trial"))
_TRIAL_IDS = select(optuna.trials.c.number, optuna.trials.c.trial_id).where(
    optuna.trials.c.study_id == bindparam("study"), optuna.trials.c.number.between(bindparam("low"), bindparam("high"))
)
_RANGES = select(optuna.study_system_attributes.c.value_json).where(
    optuna.study_system_attributes.c.study_id == bindparam("study"), optuna.study_system_attributes.c.key == _RANGES_KEY
)
_STUDY_ID = select(optuna.studies.c.study_id).where(
    optuna.studies.c.study_name == schema.studies.c.optuna_name, schema.studies.c.id == bindparam("study")
)


def free_name(connection: Connection, study: StudyRecord) -> str:
    """Returns a name that is unique in Optuna: the study's own, or for a sibling one with a count and its model."""
    taken = {*connection.scalars(select(optuna.studies.c.study_name))}
    taken.update(connection.scalars(select(schema.studies.c.optuna_name)))
    stem, device = _key(study.name, 300), _key(study.device, 150)
    names = [stem, *(f"{stem} #{count} ({device})" for count in range(2, len(taken) + 2))]
    return next(name for name in names if name not in taken)


def find_study(connection: Connection, study: StudyRecord) -> int | None:
    """Returns Optuna's id of the study, or None where it has been deleted or renamed there."""
    return connection.scalar(_STUDY_ID, {"study": study.id})


def add_study(connection: Connection, study: StudyRecord) -> int:
    """Adds the study to Optuna's tables, and returns its id there."""
    name = connection.scalar(select(schema.studies.c.optuna_name).where(schema.studies.c.id == study.id))
    _insert(connection, optuna.studies, [{"study_name": name}])
    optuna_id = find_study(connection, study)
    assert optuna_id is not None
    directions = [{"objective": i, "direction": each.upper()} for i, each in enumerate(study.objectives.values())]
    about = {"workload": study.workload, "device": study.device, "require": study.require}
    for table, rows in (
        (optuna.directions, directions),
        (optuna.study_user_attributes, _attributes(about)),
        (optuna.study_system_attributes, _attributes({_METRIC_NAMES: [*study.objectives]})),
    ):
        _insert(connection, table, [{"study_id": optuna_id, **row} for row in rows])
    return optuna_id


def ranges(connection: Connection, optuna_id: int, study: StudyRecord) -> ShownRanges:
    """Returns the ranges that Optuna is shown. All trials share them, or its importances would skip a parameter."""
    saved = connection.scalar(_RANGES, {"study": optuna_id})
    return {name: from_table(table) for name, table in (json.loads(saved) if saved else study.space).items()}


def widened(ranges: ShownRanges, trials: Sequence[TrialRecord]) -> ShownRanges:
    """Returns ranges that also hold the values of `trials`, as far as they are of their parameter's kind."""
    wider = dict(ranges)
    for trial in trials:
        for name, value in trial.parameters.items():
            if name in wider and value not in wider[name]:
                with suppress(ValueError, TypeError):
                    wider[name] = _including(wider[name], value)
    return wider


def save_ranges(connection: Connection, optuna_id: int, ranges: ShownRanges) -> None:
    """Replaces the ranges that Optuna is shown. Every trial must then be put again."""
    table = optuna.study_system_attributes
    connection.execute(table.delete().where(table.c.study_id == optuna_id, table.c.key == _RANGES_KEY))
    (row,) = _attributes({_RANGES_KEY: {name: to_table(parameter) for name, parameter in ranges.items()}})
    _insert(connection, table, [{"study_id": optuna_id, **row}])


def put_trials(
    connection: Connection, optuna_id: int, study: StudyRecord, ranges: ShownRanges, trials: Sequence[TrialRecord]
) -> None:
    """Adds `trials` to Optuna's tables, or replaces those of the same numbers."""
    numbers = [trial.number for trial in trials]
    span = {"study": optuna_id, "low": min(numbers), "high": max(numbers)}
    ids = dict(connection.execute(_TRIAL_IDS, span).all())
    for trial in trials:
        if trial.number in ids:
            connection.execute(_UPDATE, {"trial": ids[trial.number], **_trial_row(study, trial)})
            for clear in _CLEAR:
                connection.execute(clear, {"trial": ids[trial.number]})
    if new := [_trial_row(study, trial) for trial in trials if trial.number not in ids]:
        _insert(connection, optuna.trials, [{"study_id": optuna_id, **row} for row in new])
        ids = dict(connection.execute(_TRIAL_IDS, span).all())
    if amplified := next((trial.metrics for trial in trials if MULTIPLE in trial.metrics), None):
        names, table = [as_raced(name, amplified) for name in study.objectives], optuna.study_system_attributes
        of_the_names = table.c.study_id == optuna_id, table.c.key == _METRIC_NAMES
        connection.execute(table.update().where(*of_the_names), {"value_json": encode(names)})

    parts = [(ids[trial.number], _child_rows(study, ranges, trial)) for trial in trials]
    for table in _OF_A_TRIAL:
        _insert(connection, table, [{"trial_id": owner, **row} for owner, part in parts for row in part[table]])


def _trial_row(study: StudyRecord, trial: TrialRecord) -> Row:
    # Optuna has no complete trial without its values.
    state = "FAIL" if trial.state == "complete" and not _objective_values(study, trial) else _STATES[trial.state]
    times = {"datetime_start": _naive_utc(trial.started), "datetime_complete": _naive_utc(trial.finished)}
    return {"number": trial.number, "state": state, **times}


def _child_rows(study: StudyRecord, ranges: ShownRanges, trial: TrialRecord) -> dict[Table, list[Row]]:
    notes = {"proposer": trial.proposer, "cause": trial.cause, "error": trial.error}
    violation = math.inf if math.isnan(trial.violation) else trial.violation
    constraints = {"constraints:require": violation} if study.require and trial.state != "running" else {}
    return {
        optuna.parameters: [_parameter(name, value, ranges.get(name)) for name, value in trial.parameters.items()],
        optuna.values: _objective_values(study, trial),
        optuna.trial_user_attributes: _attributes({k: note for k, note in notes.items() if note} | dict(trial.metrics)),
        optuna.trial_system_attributes: _attributes(constraints),
    }


def _objective_values(study: StudyRecord, trial: TrialRecord) -> list[Row]:
    values = [float(trial.metrics.get(as_raced(name, trial.metrics), math.nan)) for name in study.objectives]
    if trial.state not in ("complete", "pruned") or any(map(math.isnan, values)):
        return []
    return [
        {"objective": i, "value": None if value in _INFINITE else value, "value_type": _INFINITE.get(value, "FINITE")}
        for i, value in enumerate(values)
    ]


def _including(parameter: Parameter, value: Any) -> Parameter:
    if isinstance(parameter, Choice):
        return Choice([*parameter.values, value])
    kind: type[Any] = Real if isinstance(parameter, Real) else Integer
    low, high = min(parameter.low, value), max(parameter.high, value)
    return kind(low, high, log=(isinstance(parameter, PowerOfTwo) or parameter.log) and low > 0)


def _parameter(name: str, value: Value, parameter: Parameter | None) -> Row:
    kind, attributes, position = _distribution(parameter or Choice([value]), value)
    distribution = encode({"name": f"{kind}Distribution", "attributes": attributes})
    return {"param_name": _key(name), "param_value": position, "distribution_json": distribution}


def _distribution(parameter: Parameter, value: Value) -> tuple[str, dict[str, Any], float]:
    """Optuna's kind, attributes and number for a value, widened where the value is still outside the range."""
    if not isinstance(parameter, Choice) and not isinstance(value, str | bool) and math.isfinite(value):
        low, high = min(parameter.low, value), max(parameter.high, value)
        inside = (low, high) == (parameter.low, parameter.high)
        log = (isinstance(parameter, PowerOfTwo) or parameter.log) and low > 0
        step = parameter.step if isinstance(parameter, Integer | Real) and inside and not log else None
        if isinstance(parameter, Real) or value != int(value):
            return "Float", {"low": low, "high": high, "log": log, "step": step}, float(value)
        if abs(value) <= 2**53:  # Optuna stores a double
            return "Int", {"low": low, "high": high, "log": log, "step": step or 1}, float(value)
    choices = list(parameter.values) if isinstance(parameter, Choice) else []
    spellings = [encode(choice) for choice in choices]  # 1, 1.0 and true are three choices
    if encode(value) in spellings:
        return "Categorical", {"choices": choices}, spellings.index(encode(value))
    return "Categorical", {"choices": [*choices, value]}, len(choices)


def _attributes(values: Mapping[str, Any]) -> list[Row]:
    by_key = {_key(key): value for key, value in values.items()}
    return [{"key": key, "value_json": encode(value)} for key, value in by_key.items()]


def _key(name: str, limit_bytes: int = optuna.NAME_LENGTH) -> str:
    return column_text(name).encode()[:limit_bytes].decode(errors="ignore")


def _naive_utc(time: str | None) -> datetime | None:
    if not time:
        return None
    moment = datetime.fromisoformat(time)
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def _insert(connection: Connection, table: Table, rows: Sequence[Row]) -> None:
    if rows:
        connection.execute(_INSERT[table], rows)
