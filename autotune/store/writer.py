"""Writing a database. Each method is one transaction."""

import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from sqlalchemy import Connection

from autotune.records import Attempt, SampleRecord, StudyRecord, TrialRecord, Winner, now
from autotune.store import claims, rows, schema
from autotune.store.location import Db
from autotune.store.reader import Reader
from search_spaces.parameters import Config


class Store(Reader):
    """A Reader that creates the database where there is none, and writes to it."""

    _writable = True

    def __init__(self, db: Db = None) -> None:
        super().__init__(db)
        self._claims: list[claims.StudyClaim] = []

    @contextmanager
    def claim(self, key: str, label: str) -> Iterator[None]:
        """Makes this the only controller of `key`, the study that messages call `label`, or raises BadInput."""
        with claims.held(self.database, key, label) as claim:
            with self.database.writing(alone=True) as connection:
                schema.raise_version(connection)
            self._claims.append(claim)
            try:
                yield
            finally:
                self._claims.remove(claim)

    def add_study(self, record: StudyRecord) -> None:
        """Stores a new study."""
        with self._writing(alone=True) as connection:
            rows.add_study(connection, record)

    def start_trial(self, study_id: str, parameters: Config, proposer: str, started: str) -> int:
        """Stores a running trial, and returns its number."""
        with self._writing() as connection:
            trial = TrialRecord(rows.next_number(connection, study_id), "running", parameters, proposer, started)
            rows.add_trials(connection, rows.study(connection, study_id), {uuid.uuid4().hex: trial})
        return trial.number

    def finish_trial(self, study_id: str, trial: TrialRecord, samples: Iterable[SampleRecord] = ()) -> None:
        """Replaces the trial of this number and adds its samples, both or neither."""
        with self._writing() as connection:
            rows.replace_trial(connection, rows.study(connection, study_id), trial)
            rows.add_samples(connection, study_id, samples)

    def add_samples(self, study_id: str, samples: Iterable[SampleRecord]) -> None:
        """Stores samples that belong to no trial, such as those of the finals."""
        with self._writing() as connection:
            rows.add_samples(connection, study_id, samples)

    def add_winner(self, winner: Winner) -> None:
        """Stores a winner. The earlier ones stay."""
        with self._writing() as connection:
            rows.add_winner(connection, winner)

    def add_curve_points(self, winner: Winner) -> None:
        """Stores the curve points of a winner that was stored without them."""
        with self._writing() as connection:
            rows.add_curve_points(connection, winner)

    def retire(self, winners: Iterable[Winner]) -> None:
        """Takes winners out of lookups. They stay stored."""
        with claims.unrivalled(self.database) as connection:
            schema.raise_version(connection)
            for winner in winners:
                rows.retire_winner(connection, winner.id, now())

    def save_attempt(self, attempt: Attempt) -> None:
        """Stores an attempt at a certificate, or replaces the one with its id."""
        with self._writing() as connection:
            rows.save_attempt(connection, attempt)

    def save_prepared(self, study_id: str, data: bytes) -> None:
        """Stores what the study's workload prepared, in place of anything earlier."""
        with self._writing() as connection:
            rows.save_prepared(connection, study_id, data)

    @contextmanager
    def _writing(self, *, alone: bool = False) -> Iterator[Connection]:
        with self.database.writing(alone=alone) as connection:
            yield connection
            for claim in self._claims:
                claim.renew(connection)
