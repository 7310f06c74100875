"""Optuna's tables at one revision of its schema.

They are declared here so that our format does not move with Optuna's releases, a database is created in one
transaction, and opening one imports neither Optuna nor Alembic. A test holds them against the installed Optuna's.
"""

from sqlalchemy import (
    Column,
    Connection,
    DateTime,
    Enum,
    Float,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    String,
    Table,
    Text,
    UniqueConstraint,
)

REVISION = "v3.2.0.a"
NAME_LENGTH = 512

metadata = MetaData()
_NAME = String(NAME_LENGTH)
_FLOAT = Float(53)
_KINDS_OF_VALUE = ("FINITE", "INF_POS", "INF_NEG")


def _child(name: str, key: str, parent: Table, *columns: Column) -> Table:
    """Rows that belong to a study or a trial, and that the first of `columns` tells apart there."""
    (owner,) = parent.primary_key
    link: Column = Column(owner.name, Integer, ForeignKey(owner))
    unique = UniqueConstraint(owner.name, *(column.name for column in columns[:1]))
    return Table(name, metadata, Column(key, Integer, primary_key=True), link, *columns, unique)


def _attributes(kind: str, parent: Table) -> Table:
    return _child(
        f"{kind}_attributes", f"{kind}_attribute_id", parent, Column("key", _NAME), Column("value_json", Text)
    )


studies = Table(
    "studies",
    metadata,
    Column("study_id", Integer, primary_key=True),
    Column("study_name", _NAME, index=True, unique=True, nullable=False),
)
directions = _child(
    "study_directions",
    "study_direction_id",
    studies,
    Column("objective", Integer),
    Column("direction", Enum("NOT_SET", "MINIMIZE", "MAXIMIZE", name="studydirection")),
)
study_user_attributes = _attributes("study_user", studies)
study_system_attributes = _attributes("study_system", studies)
trials = Table(
    "trials",
    metadata,
    Column("trial_id", Integer, primary_key=True),
    Column("number", Integer),
    Column("study_id", Integer, ForeignKey("studies.study_id"), index=True),
    Column("state", Enum("RUNNING", "COMPLETE", "PRUNED", "FAIL", "WAITING", name="trialstate"), nullable=False),
    Column("datetime_start", DateTime),
    Column("datetime_complete", DateTime),
    Index("autotune_optuna_trial_numbers", "study_id", "number"),  # ours: it keeps a trial's cost flat
)
trial_user_attributes = _attributes("trial_user", trials)
trial_system_attributes = _attributes("trial_system", trials)
parameters = _child(
    "trial_params",
    "param_id",
    trials,
    Column("param_name", _NAME),
    Column("param_value", _FLOAT),
    Column("distribution_json", Text),
)
values = _child(
    "trial_values",
    "trial_value_id",
    trials,
    Column("objective", Integer),
    Column("value", _FLOAT),
    Column("value_type", Enum(*_KINDS_OF_VALUE, name="trialvaluetype")),
)
_child(
    "trial_intermediate_values",
    "trial_intermediate_value_id",
    trials,
    Column("step", Integer),
    Column("intermediate_value", _FLOAT),
    Column("intermediate_value_type", Enum(*_KINDS_OF_VALUE, "NAN", name="trialintermediatevaluetype")),
)
_child("trial_heartbeats", "trial_heartbeat_id", trials).append_column(Column("heartbeat", DateTime))
_version = Table(
    "version_info",
    metadata,
    Column("version_info_id", Integer, primary_key=True, autoincrement=False),
    Column("schema_version", Integer),
    Column("library_version", String(256)),
)
_revision = Table("alembic_version", metadata, Column("version_num", String(32), primary_key=True))


def create(connection: Connection) -> None:
    """Creates the tables, with the version rows that Optuna checks on opening."""
    metadata.create_all(connection)
    connection.execute(_version.insert(), {"version_info_id": 1, "schema_version": 12, "library_version": "5.0.0"})
    connection.execute(_revision.insert(), {"version_num": REVISION})
