import shutil
import sqlite3
import tarfile

import pytest

from nbflow.model.base import utcnow
from nbflow.model.errors import Conflict, InputError, StoreError
from nbflow.scheduler.leadership import Leadership
from nbflow.scheduler.upkeep import backups
from nbflow.store import schema, tables, variables
from nbflow.store.database import Database
from nbflow.system.files import replacing
from tests.support.commands import nbflow
from tests.support.history import add_run, runs_of


def contents(database):
    with database.read() as db:
        return {
            name: db.execute(table.select()).all() for name, table in tables.metadata.tables.items()
        }


def fill(database):
    variables.put(database, variables.VariableRecord("token", "s3cret ñ"))
    return add_run(database, utcnow(), files={"logs/a.log": 7})


def test_a_restore_brings_back_rows_and_files_and_can_be_undone(database, project, tmp_path):
    first = fill(database)
    saved = contents(database)
    backup = backups.back_up(database, tmp_path / "backup.tar")
    assert backup.stat().st_mode & 0o077 == 0
    second = add_run(database, utcnow(), files={"logs/b.log": 7})
    later = contents(database)
    shutil.rmtree(project.run_folder(first))

    replaced = backups.restore(database, backup)

    assert contents(database) == saved
    assert (project.run_folder(first) / "logs/a.log").stat().st_size == 7
    assert add_run(database, utcnow()) > second
    backups.restore(database, replaced)
    assert contents(database) == later
    assert (project.run_folder(second) / "logs/b.log").exists()


def test_the_commands_restore_over_a_damaged_database(project, monkeypatch):
    monkeypatch.delenv("NBFLOW_DATABASE_URL", raising=False)
    database = Database(project)
    fill(database)
    database.close()
    backup = nbflow("db", "backup", "--database-only").stdout.strip()
    database.path.write_bytes(b"scrambled" * 1000)
    assert "backup" in nbflow("doctor", expect=1).stdout

    nbflow("db", "restore", backup, "--yes")

    assert variables.get(Database(project), "token") == "s3cret ñ"
    assert (project.run_folder(1) / "logs/a.log").exists()


def test_bad_backups_and_busy_projects_change_nothing(database, tmp_path):
    fill(database)
    backup = backups.back_up(database, tmp_path)
    whole, bad = backup.read_bytes(), tmp_path / "bad"
    for content in (b"", b"some text", bytes(10_240), whole[: len(whole) // 2]):
        bad.write_bytes(content)
        with pytest.raises(InputError, match="damaged"):
            backups.restore(database, bad)
    with pytest.raises(Conflict, match="exists already"):
        backups.back_up(database, backup)
    (scheduler := Leadership(database)).beat()
    with pytest.raises(Conflict, match="nbflow stop"):
        backups.restore(database, backup)
    scheduler.close()
    assert len(runs_of(database)) == 1


def test_copy_moves_a_whole_project_to_postgresql(project, postgres_url, monkeypatch):
    monkeypatch.delenv("NBFLOW_DATABASE_URL", raising=False)
    database, server = Database(project), Database(project, postgres_url)
    first = fill(database)

    assert "Copied 1 run" in nbflow("db", "copy", postgres_url).stdout

    assert contents(server) == contents(database)
    assert add_run(server, utcnow()) > first
    with pytest.raises(Conflict, match="empty database") as refusal:
        backups.copy_to(database, postgres_url)
    assert "s3cret" not in str(refusal.value)
    server.close()


def test_a_migration_backs_up_first_and_a_newer_format_is_refused(database, project, monkeypatch):
    fill(database)
    current = schema.REVISIONS[-1]
    monkeypatch.setattr(schema, "REVISIONS", (current, "next"))
    backups_at_upgrade = []
    monkeypatch.setattr(
        "alembic.command.upgrade",
        lambda *_: backups_at_upgrade.extend((project.state / "backups").iterdir()),
    )
    schema.prepare(database.engine, project)
    (backup,) = backups_at_upgrade
    assert sqlite3.connect(backup).execute("SELECT dag_id FROM runs").fetchall() == [("a",)]

    monkeypatch.setattr(schema, "REVISIONS", ("older",))
    with pytest.raises(StoreError, match="newer nbflow"):
        schema.prepare(database.engine, project)


def test_a_restore_needs_no_python_with_tar_filters(database, project, monkeypatch):
    folder = project.run_folder(fill(database))
    (folder / "twin").hardlink_to(folder / "logs/a.log")
    backup, extract = backups.back_up(database), tarfile.TarFile.extractall
    monkeypatch.setattr(
        tarfile.TarFile, "extractall", lambda self, path, members=None: extract(self, path, members)
    )
    backups.restore(database, backup)
    assert (folder / "twin").samefile(folder / "logs/a.log")


@pytest.mark.parametrize("kind", [tarfile.REGTYPE, tarfile.LNKTYPE, tarfile.SYMTYPE])
@pytest.mark.parametrize("outside", ["../../stray", "{root}/stray"])
def test_a_backup_that_leads_out_of_the_project_is_refused(database, project, kind, outside):
    fill(database)
    backup, outside = backups.back_up(database), outside.format(root=project.root)
    member = tarfile.TarInfo(outside)
    if kind != tarfile.REGTYPE:
        member.name, member.linkname, member.type = "runs/link", outside, kind
    with tarfile.open(backup, "a") as archive:
        archive.addfile(member)
    with pytest.raises(InputError, match="leads out"):
        backups.restore(database, backup)
    assert not (project.root / "stray").exists()


def test_a_file_that_is_replaced_as_it_is_backed_up_stays_whole(database, project, monkeypatch):
    path = project.run_folder(fill(database)) / "output.ipynb"
    path.write_text("[1]")
    measure = tarfile.TarFile.gettarinfo

    def measure_then_save(*arguments, **options):
        entry = measure(*arguments, **options)
        if entry.name.endswith(path.name):
            with replacing(path) as file:
                file.write(b"[1, 2, 3]")
        return entry

    monkeypatch.setattr(tarfile.TarFile, "gettarinfo", measure_then_save)
    backups.restore(database, backups.back_up(database))
    assert path.read_text() == "[1]"
