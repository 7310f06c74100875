"""Records into and out of our tables, inside a transaction that the caller owns."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from sqlalchemy import Connection, Table, bindparam, func, select

from autotune.records import Attempt, SampleRecord, StudyRecord, TrialRecord, Winner
from autotune.store import optuna_view, schema
from autotune.store.encoding import column_text, decode, encode
from autotune.store.migration import Scrubber

R = TypeVar("R")
Dated = TypeVar("Dated", StudyRecord, Winner, Attempt)

# Built once, since every trial runs them.
_OF_THE_STUDY = schema.trials.c.study_id == bindparam("study")
_LAST_NUMBER = select(func.max(schema.trials.c.number)).where(_OF_THE_STUDY)
_REPLACE_TRIAL = schema.trials.update().where(_OF_THE_STUDY, schema.trials.c.number == bindparam("trial"))
_ADD_TRIAL, _ADD_SAMPLE = schema.trials.insert(), schema.samples.insert()
_STUDY = select(schema.studies.c.record).where(schema.studies.c.id == bindparam("study"))


def fetch(connection: Connection, table: Table, kind: type[R], **columns: str | None) -> dict[str, R]:
    """Returns the records whose `columns` have these values, by id and in order of arrival. None matches any value."""
    wanted = {name: column_text(value) for name, value in columns.items() if value is not None}
    found = connection.execute(select(table.c.id, table.c.record).filter_by(**wanted).order_by(table.c.position)).all()
    return {row_id: decode(kind, text) for row_id, text in found}


def oldest_first(connection: Connection, table: Table, kind: type[Dated], **columns: str | None) -> list[Dated]:
    """Returns the matching records by date. A merge brings old records late, so arrival only breaks ties."""
    return sorted(fetch(connection, table, kind, **columns).values(), key=lambda record: record.created)


def study(connection: Connection, study_id: str) -> StudyRecord:
    """Returns the study with this id, which must exist."""
    return decode(StudyRecord, connection.execute(_STUDY, {"study": study_id}).scalar_one())


def trials(connection: Connection, study_id: str) -> dict[str, TrialRecord]:
    """Returns the study's trials by id, in their order of arrival, with no secret in them."""
    found = fetch(connection, schema.trials, TrialRecord, study_id=study_id)
    if not found:
        return {}
    scrubber = _scrubber(connection, study_id)
    return {key: scrubber.trial(trial) for key, trial in found.items()}


def winners(connection: Connection, **columns: str | None) -> list[Winner]:
    """Returns the matching winners, oldest first, with no secret in them."""
    return [
        _scrubber(connection, winner.study_id).winner(winner) if any(f.error for f in winner.finalists) else winner
        for winner in oldest_first(connection, schema.winners, Winner, **columns)
    ]


def _scrubber(connection: Connection, study_id: str) -> Scrubber:
    """A study of format 1 holds its secrets in the clear, and so may what its programs printed."""
    stored = json.loads(connection.execute(_STUDY, {"study": study_id}).scalar_one())
    return Scrubber(stored["workload"], stored["definition"].get("problem", {}))


def prepared(connection: Connection, study_id: str) -> bytes | None:
    """Returns what the study's workload prepared, or None if nothing is stored."""
    table = schema.prepared
    pieces = connection.scalars(select(table.c.data).where(table.c.study_id == study_id).order_by(table.c.piece)).all()
    return b"".join(pieces) if pieces else None


def add_study(connection: Connection, record: StudyRecord) -> None:
    """Adds a study, to our tables and to Optuna's."""
    optuna_name = optuna_view.free_name(connection, record)
    connection.execute(schema.studies.insert(), _row(record, name=column_text(record.name), optuna_name=optuna_name))
    optuna_view.add_study(connection, record)


def next_number(connection: Connection, study_id: str) -> int:
    """Returns the number for the study's next trial."""
    last = connection.scalar(_LAST_NUMBER, {"study": study_id})
    return 0 if last is None else last + 1


def add_trials(connection: Connection, owner: StudyRecord, by_id: Mapping[str, TrialRecord]) -> None:
    """Adds trials of the study `owner`, to our tables and to Optuna's."""
    new = [{"id": key, "study_id": owner.id, "number": t.number, "record": encode(t)} for key, t in by_id.items()]
    if new:
        connection.execute(_ADD_TRIAL, new)
        _update_optuna_view(connection, owner, list(by_id.values()))


def replace_trial(connection: Connection, owner: StudyRecord, trial: TrialRecord) -> None:
    """Replaces the trial of this number. Raises KeyError where there is none."""
    values = {"study": owner.id, "trial": trial.number, "record": encode(trial)}
    if not connection.execute(_REPLACE_TRIAL, values).rowcount:
        raise KeyError(f"trial {trial.number} of {owner.name!r} was never started")
    _update_optuna_view(connection, owner, [trial])


def add_samples(connection: Connection, study_id: str, samples: Iterable[SampleRecord]) -> None:
    """Adds samples, which never change afterwards."""
    if new := [_row(sample, study_id=study_id, stream=column_text(sample.stream)) for sample in samples]:
        connection.execute(_ADD_SAMPLE, new)


def add_winner(connection: Connection, winner: Winner) -> None:
    """Adds a winner, and leaves the earlier ones in place."""
    connection.execute(schema.winners.insert(), _row(winner, study_id=winner.study_id, name=column_text(winner.name)))


def retire_winner(connection: Connection, winner_id: str, when: str) -> None:
    """Marks a stored winner as retired, unless it is already. Nothing else of it changes."""
    (winner,) = fetch(connection, schema.winners, Winner, id=winner_id).values()
    if not winner.retired:
        _replace_winner(connection, replace(winner, retired=when))


def add_curve_points(connection: Connection, measured: Winner) -> None:
    """Gives the stored winner the curve points of `measured`, which is a copy of it. Nothing else of it changes."""
    (winner,) = fetch(connection, schema.winners, Winner, id=measured.id).values()
    _replace_winner(connection, replace(winner, curve_points=measured.curve_points))


def _replace_winner(connection: Connection, winner: Winner) -> None:
    connection.execute(schema.winners.update().where(schema.winners.c.id == winner.id), {"record": encode(winner)})


def save_attempt(connection: Connection, attempt: Attempt) -> None:
    """Adds an attempt at a certificate, or replaces the one with its id."""
    table, row = schema.attempts, _row(attempt, study_id=attempt.study_id)
    if not connection.execute(table.update().where(table.c.id == attempt.id), {"record": row["record"]}).rowcount:
        connection.execute(table.insert(), row)


def save_prepared(connection: Connection, study_id: str, data: bytes) -> None:
    """Stores `data` in pieces, since SQLite and PostgreSQL both limit one value to 1 GB and copy it several times."""
    table = schema.prepared
    connection.execute(table.delete().where(table.c.study_id == study_id))
    for piece, start in enumerate(range(0, len(data) or 1, schema.PIECE_BYTES)):
        row = {"study_id": study_id, "piece": piece, "data": data[start : start + schema.PIECE_BYTES]}
        connection.execute(table.insert(), row)


def _row(record: StudyRecord | SampleRecord | Winner | Attempt, **columns: str) -> dict[str, Any]:
    return {"id": record.id, "record": encode(record), **columns}


def _update_optuna_view(connection: Connection, owner: StudyRecord, changed: Sequence[TrialRecord]) -> None:
    if (optuna_id := optuna_view.find_study(connection, owner)) is None:  # deleted or renamed in optuna-dashboard
        optuna_id = optuna_view.add_study(connection, owner)
        changed = list(trials(connection, owner.id).values())
    ranges = optuna_view.ranges(connection, optuna_id, owner)
    if optuna_view.widened(ranges, changed) != ranges:  # as when "auto" has grown with a longer time limit
        changed = list(trials(connection, owner.id).values())
        ranges = optuna_view.widened(ranges, changed)
        optuna_view.save_ranges(connection, optuna_id, ranges)
    optuna_view.put_trials(connection, optuna_id, owner, ranges, changed)
