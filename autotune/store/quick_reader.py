"""A study's winners, read without SQLAlchemy where they can be. Its import would be most of `autotune.best`'s time."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from autotune.records import Winner
from autotune.store.encoding import FORMAT, column_text, decode
from autotune.store.location import Db, locate

_WINNERS = "SELECT record FROM autotune_winners, autotune_format WHERE name = ? AND version = ? ORDER BY position"


def named_winners(db: Db, study: str | os.PathLike[str]) -> tuple[str, list[Winner]]:
    """The name that `study` means and its winners, oldest first, as a Reader gives them."""
    name, path = os.fspath(study), locate(db).path
    if path is not None and os.path.isfile(path) and (winners := _from_file(path, name)):
        return name, winners

    from autotune.store.reader import Reader

    with Reader(db) as reader:
        name = reader.named(study)[0].name
        return name, reader.winners(name)


def _from_file(path: Path, name: str) -> list[Winner]:
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
            found = connection.execute(_WINNERS, (column_text(name), FORMAT)).fetchall()
    except sqlite3.Error:  # a Reader cures or explains it
        return []
    return sorted((decode(Winner, text) for (text,) in found), key=lambda winner: winner.created)
