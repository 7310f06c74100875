"""Reading a database, without ever writing to it."""

import os
from typing import Self

from sqlalchemy import select

from autotune.records import Attempt, SampleRecord, StudyRecord, StudyResults, TrialRecord, Winner
from autotune.store import rows, schema
from autotune.store.database import Database
from autotune.store.encoding import column_text
from autotune.store.errors import NotFound
from autotune.store.location import Db, locate
from autotune.store.names import names_meant
from workloads.errors import suggest


class Reader:
    """`db` is a path, a URL, ":memory:", or None for $AUTOTUNE_DB or autotune.db. Lists are oldest first."""

    _writable = False

    def __init__(self, db: Db = None) -> None:
        self.database = Database(locate(db), writable=self._writable)
        self.shown = self.database.location.shown

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.database.close()

    def studies(self, name: str | None = None) -> list[StudyRecord]:
        where = [] if name is None else [schema.studies.c.name == column_text(name)]
        with self.database.reading() as connection:
            return rows.oldest_first(connection, schema.studies, StudyRecord, *where)

    def named(self, argument: str | os.PathLike[str]) -> list[StudyRecord]:
        """The studies that a command line's STUDY means: a name, or the path of a study file, whose stem it is."""
        for name in names_meant(argument):
            if found := self.studies(name):
                return found
        known = sorted({study.name for study in self.studies()})
        cure = suggest(name, known) if known else "run it first, or choose another database with --db"
        raise NotFound(f"{self.shown} has no study named {name!r}; {cure}")

    def trials(self, study_id: str) -> list[TrialRecord]:
        with self.database.reading() as connection:
            return list(rows.trials(connection, study_id).values())

    def samples(self, study_id: str, stream: str | None = None) -> list[SampleRecord]:
        table = schema.samples
        where = [] if stream is None else [table.c.stream == column_text(stream)]
        with self.database.reading() as connection:
            return list(rows.fetch(connection, table, SampleRecord, table.c.study_id == study_id, *where).values())

    def winners(self, name: str | None = None) -> list[Winner]:
        where = [] if name is None else [schema.winners.c.name == column_text(name)]
        with self.database.reading() as connection:
            return rows.winners(connection, *where)

    def attempts(self, name: str | None = None) -> list[Attempt]:
        where = []
        if name is not None:
            owners = select(schema.studies.c.id).where(schema.studies.c.name == column_text(name))
            where.append(schema.attempts.c.study_id.in_(owners))
        with self.database.reading() as connection:
            return rows.oldest_first(connection, schema.attempts, Attempt, *where)

    def prepared(self, study_id: str) -> bytes | None:
        with self.database.reading() as connection:
            return rows.prepared(connection, study_id)

    def results(self, study_id: str) -> StudyResults:
        with self.database.reading() as connection:
            return StudyResults(
                rows.study(connection, study_id),
                list(rows.trials(connection, study_id).values()),
                rows.winners(connection, schema.winners.c.study_id == study_id),
                rows.oldest_first(connection, schema.attempts, Attempt, schema.attempts.c.study_id == study_id),
            )
