"""Backing up, restoring and moving all that a project has recorded.

A backup is a tar file of `nbflow.db`, which is SQLite whatever the project uses, and `runs/`.
"""

import os
import shutil
import sqlite3
import tarfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import sqlalchemy as sa

from nbflow.model.errors import Conflict, InputError, NbflowError, StoreError
from nbflow.scheduler.upkeep.checkpoints import forget_ledger
from nbflow.scheduler.upkeep.usage import run_folders
from nbflow.store import presence, processes, snapshots, storage, tables
from nbflow.store.database import Database
from nbflow.system.files import replacing
from nbflow.system.project import Project

_DATABASE, _RUNS = "nbflow.db", "runs"


def back_up(database: Database, path: Path | None = None, *, with_files: bool = True) -> Path:
    """Safe while a scheduler runs."""
    project = database.project
    _require_history(database)
    with _explained("write the backup"), _scratch(project) as scratch:
        named = snapshots.new_path(project, "nbflow", ".tar")
        path = named if path is None else path / named.name if path.is_dir() else path
        if path.exists():
            raise Conflict(f"{path} exists already. Name a new file.")
        with database.read() as db:
            snapshots.write(db, scratch / _DATABASE)
        with replacing(path, 0o600) as file, tarfile.open(fileobj=file, mode="w") as archive:
            archive.add(scratch / _DATABASE, _DATABASE)
            for folder, _, names in os.walk(project.state / _RUNS) if with_files else ():
                for stored in (Path(folder, name) for name in names):
                    with suppress(FileNotFoundError):  # Pruned just now.
                        _add(archive, stored, str(stored.relative_to(project.state)))
    return path


def _add(archive: tarfile.TarFile, path: Path, name: str) -> None:
    if path.is_symlink() or not path.is_file():
        return archive.add(path, name)
    # Measured once it is open, since a run replaces its executed notebook at each save.
    with path.open("rb") as file:
        entry = archive.gettarinfo(arcname=name, fileobj=file)
        archive.addfile(entry, file if entry.isreg() else None)


def restore(database: Database, backup: Path) -> Path:
    """Returns the folder with what it replaced, which can be restored in its turn."""
    project = database.project
    with _explained("restore the backup"), _scratch(project) as scratch:
        _unpack(backup, scratch)
        url = sa.URL.create("sqlite", database=str(scratch / _DATABASE))
        with closing(Database(project, url)) as saved, saved.read() as source:
            highest_run = max(run_folders(project), default=0)
            replaced = _set_aside(database)
            with database.write() as target:
                snapshots.replace_all(source, target, highest_run)
        if (scratch / _RUNS).exists():
            with suppress(FileNotFoundError):
                (project.state / _RUNS).rename(replaced / _RUNS)
            (scratch / _RUNS).rename(project.state / _RUNS)
    forget_ledger(project)
    os.sync()  # The database names files that are only in memory, and too many to sync singly.
    return replaced


def copy_to(database: Database, url: str) -> dict[str, int]:
    """Fills an empty database with this one's rows, and returns their number by table."""
    _require_history(database)
    _require_quiet(database)
    with closing(Database(database.project, url)) as other:
        if other.url == database.url:
            raise InputError("That is the database that the project uses now.")
        storage.upload_runs(database.project)
        with other.write() as target, _one_moment(database) as source:
            for table in (tables.runs, tables.dags, tables.variables, tables.connections):
                if target.execute(table.select().limit(1)).first():
                    raise Conflict(
                        f"{other.url} holds {table.name} already. Name an empty database."
                    )
            return snapshots.replace_all(
                source, target, max(run_folders(database.project), default=0)
            )


@contextmanager
def _one_moment(database: Database) -> Iterator[sa.Connection]:
    with database.read() as db:
        if database.is_sqlite:
            db.exec_driver_sql("BEGIN")
        else:
            db.execution_options(isolation_level="REPEATABLE READ")
        yield db


def _set_aside(database: Database) -> Path:
    readable = _is_readable(database)
    if readable:
        _require_quiet(database)
    folder = snapshots.new_path(database.project, "replaced")
    folder.mkdir()
    if readable:
        with database.read() as db:
            snapshots.write(db, folder / _DATABASE)
    else:
        database.close()
        vars(database).pop("engine", None)  # Its next use creates the tables anew.
        for suffix in ("", "-wal", "-shm", "-journal"):
            with suppress(FileNotFoundError):
                shutil.move(f"{database.url.database}{suffix}", folder / f"{_DATABASE}{suffix}")
    return folder


def _is_readable(database: Database) -> bool:
    if not database.is_sqlite or not Path(str(database.url.database)).exists():
        return True
    try:
        with closing(sqlite3.connect(str(database.url.database), timeout=30)) as db:
            return bool(db.execute("PRAGMA quick_check").fetchone()[0] == "ok")
    except sqlite3.OperationalError as error:
        raise StoreError(f"Can't use the database: {error}.") from None
    except sqlite3.DatabaseError:
        return False


def _unpack(backup: Path, folder: Path) -> None:
    """Takes a tar file, a folder with the same content, or just a database."""
    if backup.is_dir():
        for file in backup.glob(f"{_DATABASE}*"):
            shutil.copy(file, folder)
        if (backup / _RUNS).is_dir():
            shutil.copytree(backup / _RUNS, folder / _RUNS)
    elif tarfile.is_tarfile(backup):
        with tarfile.open(backup) as archive:
            # Python has filters of its own only from 3.11.4, and Debian 12 has 3.11.2.
            archive.extraction_filter = lambda member, _: member
            archive.extractall(folder, _plain_files(archive))
    else:
        shutil.copyfile(backup, folder / _DATABASE)
    with suppress(sqlite3.Error), closing(sqlite3.connect(folder / _DATABASE)) as db:
        db.execute("SELECT 1 FROM alembic_version, runs, versions, sources LIMIT 1")
        if db.execute("PRAGMA quick_check").fetchone()[0] == "ok":
            return
    raise InputError(f"{backup} isn't a backup of nbflow's, or is damaged. Nothing was changed.")


def _plain_files(archive: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    """As our own private files. Without symbolic links, a name alone tells where one lands."""
    for member in archive:
        for name in map(Path, (member.name, member.linkname)):
            if name.is_absolute() or ".." in name.parts:
                raise tarfile.TarError(f"{member.name} leads out of the project")
        if member.isfile() or member.islnk():
            member.mode, member.uid, member.gid = 0o600, os.getuid(), os.getgid()
            member.uname = member.gname = ""
            yield member


def _require_history(database: Database) -> None:
    if not database.exists():
        raise InputError(f"Nothing has been recorded in {database.project.root} yet.")


def _require_quiet(database: Database) -> None:
    with database.read() as db:
        busy = [each for each in processes.find(db) if presence.seems_alive(database, each)]
    if busy:
        raise Conflict(
            f"nbflow is at work on this project (process {busy[0].pid}). "
            "Run `nbflow stop`, and let running tasks end."
        )


@contextmanager
def _scratch(project: Project) -> Iterator[Path]:
    project.create()
    with TemporaryDirectory(dir=project.state, prefix="scratch-") as folder:
        yield Path(folder)


@contextmanager
def _explained(action: str) -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, EOFError) as error:
        raise InputError(f"Can't {action}, which is damaged: {error}.") from None
    except OSError as error:
        raise NbflowError(f"Can't {action}: {error}.") from None
