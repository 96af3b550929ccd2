"""The schema. Columns are named as the fields of the records that they hold."""

import sqlalchemy as sa

from nbflow.model.base import Json
from nbflow.model.catalog import Claim, Stamps
from nbflow.model.errors import LoadError
from nbflow.model.messages import Job, Outcome
from nbflow.model.records import AssetEvent, StoredValue, TaskDetail
from nbflow.model.schedule import RunDates
from nbflow.model.spec import DagSpec
from nbflow.store.columns import Encoded, Moment, Prose, Serial

metadata = sa.MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)

NAMES_ASSETS = sa.text("""(spec LIKE '%"assets"%' OR spec LIKE '%"outlets"%')""")
HAS_ERRORS = sa.text("(errors != '[]' OR clashes != '[]')")


def _of_run() -> sa.Column[int]:
    return sa.Column("run", Serial, sa.ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True)


def _partial_index(name: str, column: str, where: sa.TextClause) -> sa.Index:
    """A query uses it only if it has that very condition, with no parameter in it."""
    index = sa.Index(name, column)

    # `postgresql_where=` would make every command import that dialect.
    @sa.event.listens_for(index, "before_create")
    def restrict(_: sa.Index, connection: sa.Connection, **__: object) -> None:
        index.dialect_options[connection.dialect.name]["where"] = where

    return index


def _task_table(name: str, *, per_try: bool) -> sa.Table:
    return sa.Table(
        name,
        metadata,
        _of_run(),
        sa.Column("task_id", sa.Text, primary_key=True),
        sa.Column("map_index", sa.Integer, primary_key=True),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("try_number", sa.Integer, nullable=False, primary_key=per_try),
        sa.Column("tries_before_clear", sa.Integer, nullable=False),
        sa.Column("reason", Prose, nullable=False),
        sa.Column("pool", sa.Text, nullable=False),
        sa.Column("slots", sa.Integer, nullable=False),
        sa.Column("started_at", Moment),
        sa.Column("ended_at", Moment),
        sa.Column("wake_at", Moment),
        sa.Column("detail", Encoded(TaskDetail), nullable=False),
        sqlite_with_rowid=False,
    )


sources = sa.Table(
    "sources",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("text", sa.Text, nullable=False),
)

versions = sa.Table(
    "versions",
    metadata,
    sa.Column("version", sa.Text, primary_key=True),
    sa.Column("source", sa.Text, sa.ForeignKey("sources.digest"), nullable=False),
    sa.Column("spec", Encoded(DagSpec), nullable=False),
    _partial_index("ix_versions_with_assets", "version", NAMES_ASSETS),
)

dags = sa.Table(
    "dags",
    metadata,
    sa.Column("dag_id", sa.Text, primary_key=True),
    sa.Column("version", sa.Text, sa.ForeignKey("versions.version"), nullable=False),
    sa.Column("file", sa.Text, nullable=False),
    # The spec without its tasks, so that lists stay quick.
    sa.Column("outline", Encoded(DagSpec), nullable=False),
    # Whether a file in dags/ gives it now. One that was only run by hand is never scheduled.
    sa.Column("in_folder", sa.Boolean, nullable=False),
    sa.Column("paused", sa.Boolean, nullable=False),
    sa.Column("reason", Prose, nullable=False, default=""),
    sa.Column("problem", Prose, nullable=False, default=""),
    sa.Column("active_since", Moment),
    sa.Column("last_tick", Encoded(RunDates)),
    sa.Column("last_asset_event", Serial, nullable=False, default=0),
    sa.Index(None, "version"),
)

files = sa.Table(
    "files",
    metadata,
    sa.Column("file", sa.Text, primary_key=True),
    sa.Column("errors", Encoded(tuple[LoadError, ...]), nullable=False),
    sa.Column("loaded_at", Moment, nullable=False),
    sa.Column("stamps", Encoded(Stamps), nullable=False),
    sa.Column("claims", Encoded(tuple[Claim, ...]), nullable=False),
    sa.Column("clashes", Encoded(tuple[LoadError, ...]), nullable=False),
    _partial_index("ix_files_with_errors", "file", HAS_ERRORS),
)

missed_ticks = sa.Table(
    "missed_ticks",
    metadata,
    sa.Column("dag_id", sa.Text, primary_key=True),
    sa.Column("tick", Moment, primary_key=True),
    sa.Column("dates", Encoded(RunDates), nullable=False),
)

runs = sa.Table(
    "runs",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("dag_id", sa.Text, nullable=False),
    sa.Column("run_id", sa.Text, nullable=False),
    sa.Column("version", sa.Text, sa.ForeignKey("versions.version"), nullable=False),
    sa.Column("run_type", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("queued_at", Moment, nullable=False),
    sa.Column("run_after", Moment, nullable=False),
    sa.Column("logical_date", Moment),
    sa.Column("interval_start", Moment),
    sa.Column("interval_end", Moment),
    sa.Column("conf", Encoded(dict[str, Json]), nullable=False),
    sa.Column("started_at", Moment),
    sa.Column("ended_at", Moment),
    sa.Column("reason", Prose, nullable=False),
    sa.Column("owner", sa.Text),
    sa.Column("revision", sa.Integer, nullable=False),
    sa.Column("cancel", Prose),
    sa.Column("run_limit", sa.Integer),
    sa.Column("asset_events", Encoded(tuple[AssetEvent, ...]), nullable=False),
    # The logical date, or `run_after` where there is none: the order of a DAG's runs.
    sa.Column("dated", Moment, nullable=False),
    # Set on scheduled and backfilled runs; its unique key makes a tick fire once.
    sa.Column("tick", Moment),
    sa.UniqueConstraint("dag_id", "run_id"),
    sa.UniqueConstraint("dag_id", "tick"),
    sa.Index(None, "dag_id", "dated"),
    sa.Index(None, "dag_id", "id"),
    sa.Index(None, "dag_id", "started_at"),
    sa.Index(None, "dag_id", "ended_at"),
    sa.Index(None, "state", "dag_id", "dated"),
    sa.Index(None, "owner"),
    sa.Index(None, "dated"),
    sa.Index(None, "started_at"),
    sa.Index(None, "ended_at"),
    sa.Index(None, "version"),
    sqlite_autoincrement=True,  # A deleted run's folder must never pass to another.
)

tasks = _task_table("tasks", per_try=False)
# Counting tasks reads this and not their rows. No change of a task's state touches it.
sa.Index(None, tasks.c.run)

# Attempts that a retry or a clear replaced. The latest is in `tasks`.
earlier_attempts = _task_table("earlier_attempts", per_try=True)

xcoms = sa.Table(
    "xcoms",
    metadata,
    _of_run(),
    sa.Column("task_id", sa.Text, primary_key=True),
    sa.Column("map_index", sa.Integer, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("value", Encoded(StoredValue), nullable=False),
    sa.Column("at", Moment, nullable=False),
    sqlite_with_rowid=False,
)

remote_jobs = sa.Table(
    "remote_jobs",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("session", sa.Text, nullable=False, index=True),
    sa.Column("run", Serial, nullable=False, index=True),
    sa.Column("job", Encoded(Job), nullable=False),
    sa.Column("holder", sa.Text),
    sa.Column("beats", sa.Integer, nullable=False, default=0),
    sa.Column("idle", sa.Boolean, nullable=False, default=False),
    sa.Column("task_id", sa.Text, nullable=False),
    sa.Column("map_index", sa.Integer, nullable=False),
    sa.Column("try_number", sa.Integer),
    sa.Column("notebook", sa.Text),
    sa.Column("outcome", Encoded(Outcome)),
)

asset_events = sa.Table(
    "asset_events",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("asset", sa.Text, nullable=False),
    sa.Column("extra", Encoded(dict[str, Json]), nullable=False),
    sa.Column("dag_id", sa.Text),
    sa.Column("run_id", sa.Text),
    sa.Column("task_id", sa.Text),
    sa.Column("map_index", sa.Integer, nullable=False),
    sa.Column("at", Moment, nullable=False),
    sa.Index(None, "asset", "id"),
    sqlite_autoincrement=True,
)

variables = sa.Table(
    "variables",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("encrypted_value", sa.Text, nullable=False),
    sa.Column("description", sa.Text),
)

connections = sa.Table(
    "connections",
    metadata,
    sa.Column("conn_id", sa.Text, primary_key=True),
    sa.Column("conn_type", sa.Text, nullable=False),
    sa.Column("description", sa.Text),
    sa.Column("host", sa.Text),
    sa.Column("port", sa.Integer),
    sa.Column("schema", sa.Text),
    sa.Column("login", sa.Text),
    sa.Column("encrypted_password", sa.Text),
    sa.Column("encrypted_extra", sa.Text),
)

pools = sa.Table(
    "pools",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("slots", sa.Integer, nullable=False),  # -1 for no limit.
    sa.Column("description", sa.Text, nullable=False, default=""),
)

processes = sa.Table(
    "processes",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("host", sa.Text, nullable=False),
    sa.Column("pid", sa.Integer, nullable=False),
    sa.Column("birth", sa.Float, nullable=False),
    sa.Column("version", sa.Text, nullable=False),
    sa.Column("started_at", Moment, nullable=False),
    sa.Column("beat_at", Moment, nullable=False),
    sa.Column("boot", sa.Text, nullable=False, server_default=""),
)

users = sa.Table(
    "users",
    metadata,
    sa.Column("username", sa.Text, primary_key=True),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("password_hash", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("email", sa.Text, nullable=False),
)

# API tokens and logins. Only a digest is kept, so reading the database gives nobody access.
tokens = sa.Table(
    "tokens",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column(
        "username", sa.Text, sa.ForeignKey("users.username", ondelete="CASCADE"), nullable=False
    ),
    sa.Column("is_login", sa.Boolean, nullable=False),
    sa.Column("label", sa.Text, nullable=False),
    sa.Column("created_at", Moment, nullable=False),
    sa.Column("expires_at", Moment),
)

audit = sa.Table(
    "audit",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("at", Moment, nullable=False),
    sa.Column("username", sa.Text, nullable=False),
    sa.Column("address", sa.Text, nullable=False),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("status", sa.Integer, nullable=False),
)

leases = sa.Table(
    "leases",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("holder", sa.Text, nullable=False),
)
