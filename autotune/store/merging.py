"""Joining databases. Every record has an id that is unique across machines, so a merge is a union."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace

from sqlalchemy import Connection, Table, select

from autotune.records import Attempt, SampleRecord, StudyRecord, TrialRecord, Winner
from autotune.store import claims, rows, schema
from autotune.store.location import Db, locate
from autotune.store.reader import Reader
from autotune.store.writer import Store
from workloads.errors import BadInput


def merge(sources: Sequence[Db], target: Db) -> Counter[str]:
    """Adds to `target` what it lacks, in one transaction, and counts it: studies, trials, samples and so on.

    A source that is the target itself is passed over, so that `*.db` may name it.
    """
    location = locate(target)
    if location.is_memory:
        raise BadInput("a merge into :memory: would keep nothing; give -o a path or a URL")
    others = [source for source in sources if not locate(source).same_as(location)]
    if not others:
        raise BadInput(f"{location.shown} cannot be merged into itself; name the other databases too")
    added: Counter[str] = Counter()
    with ExitStack() as stack:
        readers = [stack.enter_context(Reader(source)) for source in others]  # a bad one must not create the target
        store = stack.enter_context(Store(target))
        with claims.unrivalled(store.database) as connection:
            schema.raise_version(connection)
            for reader in readers:
                for study in reader.studies():
                    added += _merge_study(reader, study, connection)
    return added


def _merge_study(source: Reader, study: StudyRecord, target: Connection) -> Counter[str]:
    # One short transaction, since a study may be running in the source, and waits while SQLite is read.
    with source.database.reading() as connection:
        trials = rows.trials(connection, study.id)
        samples = rows.fetch(connection, schema.samples, SampleRecord, study_id=study.id)
        winners = rows.winners(connection, study_id=study.id)
        attempts = rows.fetch(connection, schema.attempts, Attempt, study_id=study.id)

    added: Counter[str] = Counter()
    if not rows.fetch(target, schema.studies, StudyRecord, id=study.id):
        rows.add_study(target, study)
        added["studies"] = 1
    if not _has_prepared(target, study) and (prepared := source.prepared(study.id)) is not None:
        rows.save_prepared(target, study.id, prepared)
        added["preparations"] = 1

    numbers, added["trials"] = _merge_trials(trials, study, target)
    known = _ids(target, schema.samples, study)
    new = [sample for sample in samples.values() if sample.id not in known]
    rows.add_samples(target, study.id, (s if s.trial is None else replace(s, trial=numbers[s.trial]) for s in new))
    added["samples"] = len(new)

    held_winners = rows.fetch(target, schema.winners, Winner, study_id=study.id)
    for winner in winners:
        if winner.id not in held_winners:
            rows.add_winner(target, winner)
            added["winners"] += 1
            continue
        if winner.curve_points and not held_winners[winner.id].curve_points:  # it was merged while they were measured
            rows.add_curve_points(target, winner)
        if winner.retired and not held_winners[winner.id].retired:
            rows.retire_winner(target, winner.id, winner.retired)
            added["retirements"] += 1

    held = rows.fetch(target, schema.attempts, Attempt, study_id=study.id)
    for attempt in attempts.values():
        if attempt.id not in held or (held[attempt.id].state == "running" and attempt.state != "running"):
            rows.save_attempt(target, attempt)
            added["certificate attempts"] += 1
    return added


def _merge_trials(
    trials: Mapping[str, TrialRecord], study: StudyRecord, target: Connection
) -> tuple[dict[int, int], int]:
    """Returns the target's number for each of the source's, and how many trials were added or finished.

    Two copies of a database give the same numbers to different trials, so a new trial takes the next free one.
    """
    held, first = rows.trials(target, study.id), rows.next_number(target, study.id)
    numbers, finished = {}, 0
    new: dict[str, TrialRecord] = {}
    for key, trial in trials.items():
        number = held[key].number if key in held else first + len(new)
        numbers[trial.number] = number
        if key not in held:
            new[key] = replace(trial, number=number)
        elif _progress(trial) > _progress(held[key]):
            rows.replace_trial(target, study, replace(trial, number=number))
            finished += 1
    rows.add_trials(target, study, new)
    return numbers, len(new) + finished


def _progress(trial: TrialRecord) -> tuple[bool, bool, str]:
    """A copy closes as interrupted the trial that the original goes on to finish."""
    return trial.state != "running", trial.cause != "interrupted", trial.finished or ""


def _ids(connection: Connection, table: Table, study: StudyRecord) -> set[str]:
    return set(connection.scalars(select(table.c.id).where(table.c.study_id == study.id)))


def _has_prepared(connection: Connection, study: StudyRecord) -> bool:
    table = schema.prepared
    return connection.scalar(select(table.c.piece).where(table.c.study_id == study.id).limit(1)) is not None
