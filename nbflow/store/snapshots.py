"""Whole databases, copied between SQLite and PostgreSQL."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa

from nbflow.model.base import utcnow
from nbflow.model.errors import StoreError
from nbflow.store import dialects, tables
from nbflow.system.files import sync_folder
from nbflow.system.project import Project

_BATCH = 2_000
_OF_LIVE_PROCESSES = (tables.processes, tables.leases)
_COUNTED = (tables.runs, tables.asset_events)


def new_path(project: Project, name: str, suffix: str = "") -> Path:
    folder = project.state / "backups"
    folder.mkdir(exist_ok=True)
    return folder / f"{name}-{utcnow():%Y%m%dT%H%M%S.%f}{suffix}"


def write(source: sa.Connection, path: Path) -> None:
    """Saves what is committed as a SQLite file, while others go on writing."""
    partial = path.with_suffix(".partial")
    try:
        partial.touch(0o600)
        if source.dialect.name == "sqlite":
            with (
                closing(sqlite3.connect(str(source.engine.url.database), timeout=30)) as original,
                closing(sqlite3.connect(partial)) as copy,
            ):
                original.backup(copy)
                copy.execute("PRAGMA journal_mode=DELETE")
        else:
            _write_rows(source.engine, partial)
        os.replace(partial, path)
        sync_folder(path.parent)
    except (OSError, sqlite3.Error) as error:
        partial.unlink(missing_ok=True)
        raise StoreError(f"Can't back up the database to {path}: {error}.") from None


def replace_all(source: sa.Connection, target: sa.Connection, highest_run: int) -> dict[str, int]:
    """Both must have the current format. Returns the number of rows in each table."""
    dialects.allow_pauses(target)  # A batch of large rows takes long to read.
    for table in reversed(tables.metadata.sorted_tables):
        target.execute(table.delete())
    kept = [table for table in tables.metadata.sorted_tables if table not in _OF_LIVE_PROCESSES]
    counts = {table.name: _copy_rows(source, table, target, table) for table in kept}
    for table in _COUNTED:
        highest = target.scalar(sa.select(sa.func.max(table.c.id))) or 0
        _count_from(target, table, max(highest, highest_run if table is tables.runs else 0))
    return counts


def _write_rows(engine: sa.Engine, path: Path) -> None:
    found, plain = sa.MetaData(), sa.MetaData()
    file = sa.create_engine(sa.URL.create("sqlite", database=str(path)), poolclass=sa.NullPool)
    one_moment = engine.execution_options(isolation_level="REPEATABLE READ")
    with one_moment.connect() as source, file.begin() as target:
        ours = {*tables.metadata.tables, "alembic_version"}
        found.reflect(source, only=lambda name, _: name in ours)
        for table in found.sorted_tables:
            columns = (
                sa.Column(each.name, each.type.as_generic(), primary_key=each.primary_key)
                for each in table.columns
            )
            copy = sa.Table(table.name, plain, *columns)
            copy.create(target)
            _copy_rows(source, table, target, copy)


def _copy_rows(source: sa.Connection, table: sa.Table, target: sa.Connection, to: sa.Table) -> int:
    count = 0
    rows = source.execute(table.select(), execution_options={"yield_per": _BATCH})
    for batch in rows.mappings().partitions():
        target.execute(to.insert(), [dict(row) for row in batch])
        count += len(batch)
    return count


def _count_from(db: sa.Connection, table: sa.Table, highest: int) -> None:
    """A new row must not take an id that names an old run's folder."""
    given = {"name": table.name, "highest": highest}
    if db.dialect.name == "sqlite":
        db.execute(sa.text("DELETE FROM sqlite_sequence WHERE name = :name"), given)
        db.execute(sa.text("INSERT INTO sqlite_sequence VALUES (:name, :highest)"), given)
    elif highest:
        db.execute(sa.text("SELECT setval(pg_get_serial_sequence(:name, 'id'), :highest)"), given)
