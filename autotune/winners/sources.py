"""Reading winners from a database or a winners file, loading no more than that needs."""

import os

from autotune.records import StudyRecord, Winner
from autotune.store.errors import NotFound
from autotune.store.location import Db, DbLocation, locate, names_meant
from autotune.winners import winners_file
from workloads.errors import suggest

Stored = tuple[list[StudyRecord], list[Winner]]


def for_lookup(db: Db, study: str | os.PathLike[str]) -> Stored:
    """Returns the studies that `study` names and their winners, oldest first. Their sentences are not for showing.

    Raises:
        NotFound: There is no such database, or no study of that name.
    """
    if (location := locate(db)).is_winners_file:
        return _from_file(location, study)
    from autotune.store import quick_reader

    return quick_reader.studies_and_winners(db, study)


def for_showing(db: Db, study: str | os.PathLike[str] | None) -> Stored:
    """Returns the studies and winners of `study`, or of every name, with no secret in any sentence."""
    if (location := locate(db)).is_winners_file:
        return _from_file(location, study)
    from autotune.store.reader import Reader

    with Reader(db) as reader:
        return reader.studies_and_winners(None if study is None else reader.named(study)[0].name)


def _from_file(location: DbLocation, study: str | os.PathLike[str] | None) -> Stored:
    entries, name = winners_file.read_entries(location), None
    if study is not None:
        known, meant = sorted({entry["study"] for entry in entries}), names_meant(study)
        name = next((each for each in meant if each in known), None)
        if name is None:
            cure = suggest(meant[-1], known) if known else "it holds no winners"
            raise NotFound(f"{location.shown} has no study named {meant[-1]!r}; {cure}")
    pairs = winners_file.records(location, name, entries)
    return [record for record, _ in pairs], [winner for _, winner in pairs]
