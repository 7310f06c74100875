"""Reading a database, without ever writing to it."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from autotune.records import Attempt, SampleRecord, StudyRecord, StudyResults, TrialRecord, Winner
from autotune.store import claims, rows, schema
from autotune.store.database import Database
from autotune.store.errors import NotFound
from autotune.store.location import Db, locate, names_meant
from workloads.errors import suggest


class Reader:
    """A database that is open for reading. Its lists are oldest first.

    Args:
        db: A path, a URL, ":memory:", or None for $AUTOTUNE_DB or autotune.db.

    Attributes:
        shown: What messages call the database.

    Raises:
        NotFound: There is no such database.
        BadInput: It is another program's, of a newer format, or cannot be opened.
    """

    _writable = False

    def __init__(self, db: Db = None) -> None:
        self.database = Database(locate(db), writable=self._writable)
        self.shown = self.database.location.shown

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the connection."""
        self.database.close()

    def studies(self, name: str | None = None) -> list[StudyRecord]:
        """Returns the studies called `name`, or all of them."""
        with self.database.reading() as connection:
            return rows.oldest_first(connection, schema.studies, StudyRecord, name=name)

    def named(self, argument: str | os.PathLike[str]) -> list[StudyRecord]:
        """Returns the studies that a name or a study file's path means. Raises NotFound where there are none."""
        for name in names_meant(argument):
            if found := self.studies(name):
                return found
        known = sorted({study.name for study in self.studies()})
        cure = suggest(name, known) if known else "run it first, or choose another database with --db"
        raise NotFound(f"{self.shown} has no study named {name!r}; {cure}")

    def trials(self, study_id: str) -> list[TrialRecord]:
        """Returns a study's trials."""
        with self.database.reading() as connection:
            return list(rows.trials(connection, study_id).values())

    def samples(self, study_id: str, stream: str | None = None) -> list[SampleRecord]:
        """Returns a study's samples on one `stream` of inputs, or on all."""
        with self.database.reading() as connection:
            return list(rows.fetch(connection, schema.samples, SampleRecord, study_id=study_id, stream=stream).values())

    def winners(self, name: str | None = None) -> list[Winner]:
        """Returns the winners of `name`, or of every name, superseded ones included."""
        with self.database.reading() as connection:
            return rows.winners(connection, name=name)

    def studies_and_winners(self, name: str | None = None) -> tuple[list[StudyRecord], list[Winner]]:
        """Returns both for `name`, or for every name. No winner lacks its study, even while a run is writing."""
        winners = self.winners(name)  # first, since a study is stored before its winners
        return self.studies(name), winners

    def attempts(self, name: str | None = None) -> list[Attempt]:
        """Returns the attempts at a certificate of the studies called `name`, or of all."""
        with self.database.reading() as connection:
            owners = rows.fetch(connection, schema.studies, StudyRecord, name=name)
            found = rows.oldest_first(connection, schema.attempts, Attempt)
        return [attempt for attempt in found if attempt.study_id in owners]

    def prepared(self, study_id: str) -> bytes | None:
        """Returns what the study's workload prepared, or None if nothing is stored."""
        with self.database.reading() as connection:
            return rows.prepared(connection, study_id)

    def running(self, studies: Sequence[StudyRecord]) -> set[str]:
        """Returns the ids of the studies that a controller is running. `studies` are whole names', oldest first."""
        keys = claims.running_keys(self.database)
        # Siblings made by --fresh share a key, and a run takes the newest.
        newest = {claims.key_of(study.name, study.identity): study.id for study in studies} if keys else {}
        return {study_id for key, study_id in newest.items() if key in keys}

    def results(self, study_id: str) -> StudyResults:
        """Returns `stored_results` for showing: a trial that a killed controller left running counts as failed."""
        stored = self.stored_results(study_id)
        if all(trial.state != "running" for trial in stored.trials):
            return stored
        if study_id in self.running(self.studies(stored.study.name)):
            return stored
        stored = self.stored_results(study_id)  # again, since the run may have ended meanwhile
        return replace(stored, trials=[each.abandoned() if each.state == "running" else each for each in stored.trials])

    def stored_results(self, study_id: str) -> StudyResults:
        """Returns one study with its trials, winners and attempts, as they stood at one moment."""
        with self.database.reading() as connection:
            return StudyResults(
                rows.study(connection, study_id),
                list(rows.trials(connection, study_id).values()),
                rows.winners(connection, study_id=study_id),
                rows.oldest_first(connection, schema.attempts, Attempt, study_id=study_id),
            )
