"""Our tables and the format's version. A `record` column holds one of autotune.records as JSON."""

from sqlalchemy import (
    Column,
    Connection,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
    inspect,
    select,
)

from autotune.store import faults, optuna_schema
from autotune.store.encoding import FORMAT
from autotune.store.location import DbLocation
from workloads.errors import BadInput

PIECE_BYTES = 2**23

metadata = MetaData()
_KEY = String(255)
_RECORD = Text().with_variant(Text(2**32 - 1), "mysql", "mariadb")


def _records(name: str, *columns: Column | Index) -> Table:
    return Table(
        name,
        metadata,
        Column("position", Integer, primary_key=True),  # the order of arrival
        Column("id", _KEY, nullable=False, unique=True),  # unique across machines
        *columns,
        Column("record", _RECORD, nullable=False),
    )


def _study_id() -> Column:
    return Column("study_id", _KEY, nullable=False, index=True)


format_version = Table("autotune_format", metadata, Column("version", Integer, nullable=False))
studies = _records(
    "autotune_studies", Column("name", Text, nullable=False), Column("optuna_name", Text, nullable=False)
)
trials = _records(
    "autotune_trials",
    Column("study_id", _KEY, nullable=False),
    Column("number", Integer, nullable=False),
    Index("autotune_trial_numbers", "study_id", "number", unique=True),
)
samples = _records("autotune_samples", _study_id(), Column("stream", Text, nullable=False))
winners = _records("autotune_winners", _study_id(), Column("name", Text, nullable=False))
attempts = _records("autotune_attempts", _study_id())
prepared = Table(
    "autotune_prepared",
    metadata,
    Column("study_id", _KEY, primary_key=True),
    Column("piece", Integer, primary_key=True, autoincrement=False),
    Column("data", LargeBinary(PIECE_BYTES), nullable=False),
)
claims = Table(
    "autotune_claims",
    metadata,
    Column("token", _KEY, primary_key=True),
    Column("beat", Double, nullable=False),  # the holder's clock, in seconds since 1970
    Column("record", Text, nullable=False),  # a claims.Holder
)


def exists(connection: Connection, location: DbLocation) -> bool:
    """Returns False for an empty database. Raises BadInput for another program's, or one of a newer format."""
    tables = inspect(connection).get_table_names()
    if not tables:
        return False
    version = connection.scalar(select(format_version)) if format_version.name in tables else None
    if not isinstance(version, int):
        raise faults.foreign(location)
    if version > FORMAT:
        raise BadInput(
            f"{location.shown} has the newer format {version}, and this release knows formats up to {FORMAT}; "
            "upgrade qhpc-autotune, or name another database"
        )
    return True


def raise_version(connection: Connection) -> None:
    """Marks a database as being of the present format, before it is given a record of that format.

    The tables of format 1 are the same, and its records are completed as they are read.
    """
    connection.execute(format_version.update().where(format_version.c.version < FORMAT), {"version": FORMAT})


def create(connection: Connection) -> None:
    """Creates our tables and Optuna's in an empty database."""
    optuna_schema.create(connection)
    metadata.create_all(connection, checkfirst=False)
    connection.execute(format_version.insert(), {"version": FORMAT})
