"""Brings a database to the current schema. Alembic is slow to import, so only an upgrade does."""

from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

from nbflow.model.errors import StoreError
from nbflow.store import dialects, snapshots, tables
from nbflow.system.project import Project

if TYPE_CHECKING:
    from alembic.config import Config

REVISIONS = ("0001", "0002", "0003")
MIGRATIONS = Path(__file__).with_name("migrations")

_version = sa.Table(
    "alembic_version", sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True)
)


def prepare(engine: sa.Engine, project: Project) -> None:
    with engine.connect() as connection:
        if (found := revision(connection)) == REVISIONS[-1]:
            return
    with engine.begin() as connection:
        if found and connection.dialect.name == "sqlite":
            # It alters a table by dropping it for a copy, which would cascade to a run's tasks.
            connection.detach()
            connection.exec_driver_sql("PRAGMA foreign_keys=OFF")
        dialects.lock_out_other_writers(connection)
        dialects.allow_pauses(connection)
        found = revision(connection)
        if found is None:
            tables.metadata.create_all(connection, checkfirst=False)
            _version.create(connection)
            connection.execute(_version.insert().values(version_num=REVISIONS[-1]))
        elif found not in REVISIONS:
            raise StoreError(
                f"This database has format {found}, which this nbflow doesn't know: a newer nbflow "
                "or another program wrote it. Upgrade nbflow, or check `database_url`."
            )
        elif found != REVISIONS[-1]:
            from alembic import command

            snapshots.write(connection, snapshots.new_path(project, f"format-{found}", ".db"))
            command.upgrade(alembic_config(connection), "head")


def revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(_version.name):
        return None
    return connection.scalar(_version.select())


def alembic_config(connection: sa.Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    return config
