import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from nbflow.model.base import utcnow
from nbflow.model.errors import StoreError
from nbflow.model.records import TaskRecord
from nbflow.store import database as database_module
from nbflow.store import schema, tables, tasks
from nbflow.store.database import Database
from tests.support.history import add_run

FORMATS = Path(__file__).with_name("formats")

# As a later release might write it. SQLite has to copy the table to alter it.
NEXT_FORMAT = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "next", "{current}"

def upgrade():
    if op.get_bind().dialect.name == "postgresql":
        assert op.get_bind().scalar(sa.text("SHOW idle_in_transaction_session_timeout")) == "0"
    with op.batch_alter_table("runs") as runs:
        runs.add_column(sa.Column("note", sa.Text))
        runs.alter_column("reason", nullable=True)
    assert not {fails}
"""


def test_migrations_build_the_schema_that_a_new_project_gets(database):
    database.project.create()
    engine = sa.create_engine(database.url)
    with engine.begin() as connection:
        config = schema.alembic_config(connection)
        command.upgrade(config, "head")
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []
    engine.dispose()
    scripts = ScriptDirectory.from_config(config).walk_revisions()
    assert tuple(reversed([each.revision for each in scripts])) == schema.REVISIONS


@pytest.mark.parametrize("fails", [False, True])
def test_an_upgrade_is_backed_up_and_keeps_every_row(database, monkeypatch, tmp_path, fails):
    run = add_run(database, utcnow())
    with database.write() as db:
        tasks.put(db, [TaskRecord(run, "t")])
    current = schema.REVISIONS[-1]
    folder = shutil.copytree(schema.MIGRATIONS, tmp_path / "migrations")
    (folder / "versions/next.py").write_text(NEXT_FORMAT.format(current=current, fails=fails))
    monkeypatch.setattr(schema, "MIGRATIONS", folder)
    monkeypatch.setattr(schema, "REVISIONS", (*schema.REVISIONS, "next"))

    with pytest.raises(AssertionError) if fails else nullcontext():
        schema.prepare(database.engine, database.project)

    with database.write() as db:
        assert schema.revision(db) == (current if fails else "next")
        assert ("note" in {each["name"] for each in sa.inspect(db).get_columns("runs")}) != fails
        assert len(tasks.find(db, run)) == 1
        db.execute(tables.runs.delete())
        assert not tasks.find(db, run)
    (backup,) = (database.project.state / "backups").iterdir()
    with closing(sqlite3.connect(backup)) as old:
        assert old.execute("SELECT * FROM alembic_version").fetchall() == [(current,)]
        assert old.execute("SELECT task_id FROM tasks").fetchall() == [("t",)]


def test_the_first_format_is_backed_up_and_upgraded_with_every_row(database):
    def rows(db):
        return {table.name: db.execute(table.select()).all() for table in kept}

    database.project.create()
    # The stored project has no processes, and their table has gained a column.
    kept = [table for table in tables.metadata.sorted_tables if table is not tables.processes]
    stored, old = sa.create_engine("sqlite://"), sa.create_engine(database.url)
    with stored.connect() as source, old.begin() as target:
        source.connection.executescript((FORMATS / "0001/database.sql").read_text())
        command.upgrade(schema.alembic_config(target), "0001")
        before = rows(source)
        for table in (each for each in kept if before[each.name]):
            target.execute(table.insert(), [row._asdict() for row in before[table.name]])
    stored.dispose()
    old.dispose()

    with database.read() as db:
        assert schema.revision(db) == schema.REVISIONS[-1]
        assert not db.execute(tables.processes.select()).all()
        assert {name: set(map(repr, found)) for name, found in rows(db).items()} == {
            name: set(map(repr, found)) for name, found in before.items()
        }
    (backup,) = (database.project.state / "backups").iterdir()
    with closing(sqlite3.connect(backup)) as copy:
        assert copy.execute("SELECT * FROM alembic_version").fetchall() == [("0001",)]
        assert copy.execute("SELECT count(*) FROM tasks").fetchone() == (4,)


def test_a_new_project_indexes_only_the_files_with_errors(database):
    with database.read() as db:
        (index,) = sa.inspect(db).get_indexes("files")
    assert "clashes" in str(index["dialect_options"][f"{db.dialect.name}_where"])


def test_a_newer_database_is_refused(database):
    with database.write() as db:
        db.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(StoreError, match="Upgrade nbflow"), Database(database.project).read():
        pass


def test_many_first_uses_at_once_make_one_schema(database):
    def first_use(_):
        each = Database(database.project)
        with each.read() as db:
            found = schema.revision(db)
        each.close()
        return found

    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(first_use, range(6))) == {schema.REVISIONS[-1]}


@pytest.mark.parametrize(("networked", "journal"), [(False, "wal"), (True, "truncate")])
def test_sqlite_syncs_fully_and_avoids_wal_on_a_network_disk(
    project, monkeypatch, networked, journal
):
    monkeypatch.delenv("NBFLOW_DATABASE_URL", raising=False)
    monkeypatch.setattr(database_module, "is_networked", lambda folder: networked)
    with Database(project).read() as db:
        assert db.exec_driver_sql("PRAGMA journal_mode").scalar() == journal
        assert db.exec_driver_sql("PRAGMA synchronous").scalar() == 2
    assert project.state.stat().st_mode & 0o077 == 0


def test_a_database_that_lies_on_a_network_disk_by_itself_avoids_wal(
    project, monkeypatch, tmp_path
):
    (share := tmp_path / "share").mkdir()
    monkeypatch.setattr(database_module, "is_networked", lambda path: path.is_relative_to(share))
    with Database(project, f"sqlite:///{share}/team.db").read() as db:
        assert db.exec_driver_sql("PRAGMA journal_mode").scalar() == "truncate"


def test_a_locked_database_is_named(project, monkeypatch):
    monkeypatch.delenv("NBFLOW_DATABASE_URL", raising=False)
    monkeypatch.setattr(database_module, "LOCK_WAIT_SECONDS", 0.01)
    database = Database(project)
    assert database.engine
    holder = sqlite3.connect(database.path)
    holder.execute("BEGIN IMMEDIATE")
    with pytest.raises(StoreError, match=r"locked\. Close the program"), database.write():
        pass
    holder.close()
