"""Studies and trials as Optuna shows them. Its rows are written with ours, in the same transaction."""

import math
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Table, select

from autotune.records import StudyRecord, TrialRecord
from autotune.store import optuna_schema as optuna
from autotune.store import schema
from autotune.store.encoding import column_text, encode
from search_spaces.parameters import Choice, Integer, Parameter, PowerOfTwo, Real, Value, from_table

_STATES = {"running": "RUNNING", "complete": "COMPLETE", "pruned": "PRUNED", "failed": "FAIL"}
_INFINITE = {math.inf: "INF_POS", -math.inf: "INF_NEG"}
_OF_A_TRIAL = (optuna.parameters, optuna.values, optuna.trial_user_attributes, optuna.trial_system_attributes)


def free_name(connection: Connection, study: StudyRecord) -> str:
    """The study's own name, or for a sibling one with its device model and a count."""
    taken = {*connection.scalars(select(optuna.studies.c.study_name))}
    taken.update(connection.scalars(select(schema.studies.c.optuna_name)))
    stem, device = column_text(study.name)[:300], column_text(study.device)[:150]
    names = [stem, *(f"{stem} #{count} ({device})" for count in range(2, len(taken) + 2))]
    return next(name for name in names if name not in taken)


def find_study(connection: Connection, name: str) -> int | None:
    return connection.scalar(select(optuna.studies.c.study_id).where(optuna.studies.c.study_name == name))


def add_study(connection: Connection, study: StudyRecord, name: str) -> int:
    owner = {"study_id": _insert_one(connection, optuna.studies, {"study_name": name})}
    directions = [{"objective": index, "direction": way.upper()} for index, way in enumerate(study.objectives.values())]
    about = {"workload": study.workload, "device": study.device, "require": study.require}
    _insert(connection, optuna.directions, owner, directions)
    _insert(connection, optuna.study_user_attributes, owner, _attributes(about))
    _insert(connection, optuna.study_system_attributes, owner, _attributes({"study:metric_names": [*study.objectives]}))
    return owner["study_id"]


def put_trial(connection: Connection, optuna_id: int, study: StudyRecord, trial: TrialRecord) -> None:
    values = _objective_values(study, trial)
    # Optuna has no complete trial without its values.
    state = "FAIL" if trial.state == "complete" and not values else _STATES[trial.state]
    row = {"state": state, "datetime_start": _naive(trial.started), "datetime_complete": _naive(trial.finished)}
    columns = optuna.trials.c
    trial_id = connection.scalar(
        select(columns.trial_id).where(columns.study_id == optuna_id, columns.number == trial.number)
    )
    if trial_id is None:
        trial_id = _insert_one(connection, optuna.trials, {"study_id": optuna_id, "number": trial.number, **row})
    else:
        connection.execute(optuna.trials.update().where(columns.trial_id == trial_id), row)
        for table in _OF_A_TRIAL:
            connection.execute(table.delete().where(table.c.trial_id == trial_id))

    notes = {"proposer": trial.proposer, "cause": trial.cause, "error": trial.error}
    about = {key: note for key, note in notes.items() if note} | dict(trial.metrics)
    violation = math.inf if math.isnan(trial.violation) else trial.violation
    constraints = {"constraints:require": violation} if study.require and trial.state != "running" else {}
    parameters = [_parameter(name, value, study.space.get(name)) for name, value in trial.parameters.items()]
    for table, new in zip(_OF_A_TRIAL, (parameters, values, _attributes(about), _attributes(constraints)), strict=True):
        _insert(connection, table, {"trial_id": trial_id}, new)


def _objective_values(study: StudyRecord, trial: TrialRecord) -> list[dict[str, Any]]:
    values = [float(trial.metrics.get(name, math.nan)) for name in study.objectives]
    if trial.state not in ("complete", "pruned") or any(map(math.isnan, values)):
        return []
    return [
        {"objective": index, "value": None if value in _INFINITE else value, "value_type": _INFINITE.get(value, "FINITE")}
        for index, value in enumerate(values)
    ]


def _parameter(name: str, value: Value, table: Mapping[str, Any] | None) -> dict[str, Any]:
    kind, attributes, position = _distribution(from_table(table) if table else Choice([value]), value)
    distribution = encode({"name": f"{kind}Distribution", "attributes": attributes})
    return {"param_name": _key(name), "param_value": position, "distribution_json": distribution}


def _distribution(parameter: Parameter, value: Value) -> tuple[str, dict[str, Any], float]:
    """Optuna's kind, attributes and number for a value, widened where the value is outside the stored range."""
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


def _attributes(values: Mapping[str, Any]) -> list[dict[str, Any]]:
    by_key = {_key(key): value for key, value in values.items()}
    return [{"key": key, "value_json": encode(value)} for key, value in by_key.items()]


def _key(name: str) -> str:
    return column_text(name)[: optuna.NAME_LENGTH]


def _naive(time: str | None) -> datetime | None:
    if not time:
        return None
    moment = datetime.fromisoformat(time)
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def _insert(connection: Connection, table: Table, owner: Mapping[str, int], rows: Sequence[Mapping[str, Any]]) -> None:
    if rows:
        connection.execute(table.insert(), [{**owner, **row} for row in rows])


def _insert_one(connection: Connection, table: Table, row: Mapping[str, Any]) -> int:
    key = connection.execute(table.insert(), row).inserted_primary_key
    assert key is not None
    return key[0]
