"""A name's studies and winners, read without SQLAlchemy where they can be. Its import would be most of a lookup."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from autotune.records import StudyRecord, Winner
from autotune.store.encoding import FORMAT, column_text, decode
from autotune.store.location import Db, locate, names_meant

_RECORDS = "SELECT record FROM {}, autotune_format WHERE name = ? AND version <= ? ORDER BY position"


def studies_and_winners(db: Db, study: str | os.PathLike[str]) -> tuple[list[StudyRecord], list[Winner]]:
    """Returns the studies that `study` names and their winners, oldest first, as a Reader gives them.

    Raises:
        NotFound: There is no such database, or no study of that name.
    """
    path = locate(db).path
    if path is not None and os.path.isfile(path):
        for name in names_meant(study):
            studies, winners = _from_file(path, name)
            if studies:
                return studies, winners

    from autotune.store.reader import Reader

    with Reader(db) as reader:
        return reader.studies_and_winners(reader.named(study)[0].name)


def _from_file(path: Path, name: str) -> tuple[list[StudyRecord], list[Winner]]:
    values = column_text(name), FORMAT
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
            winner_rows = connection.execute(_RECORDS.format("autotune_winners"), values).fetchall()
            study_rows = connection.execute(_RECORDS.format("autotune_studies"), values).fetchall()
    except sqlite3.Error:  # a Reader cures or explains it
        return [], []
    studies = sorted((decode(StudyRecord, text) for (text,) in study_rows), key=lambda study: study.created)
    winners = sorted((decode(Winner, text) for (text,) in winner_rows), key=lambda winner: winner.created)
    return studies, winners
