"""Checks a project and its machine, and says what to do. It runs no DAG."""

import os
import shutil
import sys
from collections.abc import Iterator
from datetime import timedelta
from tempfile import TemporaryFile
from typing import Literal

import sqlalchemy as sa

from nbflow.model.base import Record, utcnow
from nbflow.model.errors import NbflowError
from nbflow.model.limits import MEGABYTE
from nbflow.model.timetables import local_zone
from nbflow.notebook.kernelspecs import installed_kernels
from nbflow.scheduler import daemon
from nbflow.scheduler.upkeep.usage import disk_use
from nbflow.store import dag_files, dags, tables, variables
from nbflow.store.database import Database
from nbflow.system.project import Project
from nbflow.version import __version__

_LITTLE_SPACE = 500 * MEGABYTE
_CLOCK_SLACK = timedelta(minutes=1)

Verdict = Literal["ok", "warning", "problem"]
Said = Iterator[tuple[Verdict, str]]


class Finding(Record):
    check: str
    verdict: Verdict
    message: str


def examine(project: Project) -> list[Finding]:
    try:
        database = Database(project)
    except NbflowError as error:
        return [Finding("settings", "problem", str(error))]
    findings: list[Finding] = []
    for check in (_folders, _disk, _database, _clock, _kernels, _dags, _scheduler):
        name = check.__name__.strip("_")
        try:
            findings += [Finding(name, verdict, message) for verdict, message in check(database)]
        except (NbflowError, OSError) as error:
            if str(error) not in [finding.message for finding in findings]:
                findings.append(Finding(name, "problem", str(error)))
    database.close()
    return findings


def _folders(database: Database) -> Said:
    project = database.project
    folder = project.state if project.state.exists() else project.root
    if not os.access(folder, os.W_OK | os.X_OK):
        yield "problem", f"You can't write to {folder}. Set NBFLOW_HOME to a folder of your own."
    else:
        yield "ok", f"The project is {project.root}."
    if project.state.exists() and not project.dags.is_dir():
        yield "warning", f"There is nothing to schedule until you create {project.dags}."


def _disk(database: Database) -> Said:
    use = disk_use(database)
    if use.free < _LITTLE_SPACE:
        yield "problem", f"It takes {use}. Make room, as with `nbflow db clean --older-than 30d`."
    else:
        yield "ok", f"It takes {use}."


def _database(database: Database) -> Said:
    if not database.exists():
        yield "ok", "Nothing has been recorded yet."
        return
    with database.read() as db:
        health = db.exec_driver_sql("PRAGMA quick_check").scalar() if database.is_sqlite else "ok"
    if health != "ok":
        yield "problem", f"It is damaged ({health}). Run `nbflow db restore` with a backup."
        return
    with database.write():
        yield "ok", f"{database.url} can be read and written."
    if (state := database.project.state).stat().st_mode & 0o077:  # Opening it tried to mend that.
        yield "problem", f"Other users can read the project's state. Run: chmod 700 {state}"
    if database.is_on_network_disk:
        yield "warning", "It is on a network disk. For use from several machines, use PostgreSQL."
    if locked := [each.key for each in variables.stored(database) if each.value is None]:
        advice = "Set NBFLOW_FERNET_KEY to that key, or store it again."
        yield "problem", f"The variable {locked[0]!r} was encrypted with another key. {advice}"


def _clock(database: Database) -> Said:
    now = utcnow()
    witnesses = {}
    if database.exists():
        with TemporaryFile(dir=database.project.state) as file:
            witnesses["the disk's"] = os.fstat(file.fileno()).st_mtime
        with database.read() as db:
            if not database.is_sqlite:
                witnesses["the database's"] = db.execute(sa.func.now()).scalar_one().timestamp()
            newest = sa.select(tables.runs.c.queued_at).order_by(tables.runs.c.id.desc())
            if (queued_at := db.scalar(newest.limit(1))) and queued_at > now + _CLOCK_SLACK:
                yield "warning", f"The latest run was made in the future, at {queued_at:%F %R} UTC."
    for whose, seconds in witnesses.items():
        if (gap := abs(seconds - now.timestamp())) > _CLOCK_SLACK.total_seconds():
            yield (
                "problem",
                f"This clock is {gap:.0f} s from {whose}. Turn on time synchronization.",
            )
            return
    yield "ok", f"It is {now.astimezone():%F %R} in {local_zone()}."


def _kernels(database: Database) -> Said:
    usable = []
    for name, kernel in sorted(installed_kernels().items()):
        program = kernel.argv[0]
        if "{" in program or shutil.which(program):
            usable.append(name)
        else:
            advice = f"Install it again, or run: jupyter kernelspec remove {name}"
            yield "warning", f"The kernel {name!r} starts {program}, which is gone. {advice}"
    if usable:
        yield "ok", f"Notebooks can use {', '.join(usable)}."
    else:
        yield "problem", f"There is no kernel. Run: {sys.executable} -m ipykernel install --user"


def _dags(database: Database) -> Said:
    if not database.exists():
        return
    with database.read() as db:
        errors, in_folder = dag_files.errors(db), tables.dags.c.in_folder
        known, paused = dags.ids(db, in_folder), dags.ids(db, in_folder, tables.dags.c.paused)
    for error in errors:
        yield "problem", f"At its last load, {error.file} failed: {error.message}"
    yield "ok", f"dags/ gives {len(known)}, of which {len(paused)} paused."


def _scheduler(database: Database) -> Said:
    status = daemon.status(database)
    if not status.running:
        verdict: Verdict = (
            "problem" if status.enabled else "warning" if _awaited(database) else "ok"
        )
        yield verdict, "It isn't running, so nothing runs on a schedule. `nbflow start` starts it."
        return
    leader = status.schedulers[0]
    if abs(utcnow() - leader.beat_at) > _CLOCK_SLACK:
        yield "problem", f"Process {leader.pid} is stuck. Run `nbflow stop`, then `nbflow start`."
    elif leader.version != __version__:
        yield "warning", f"It is nbflow {leader.version}. Run `nbflow stop`, then `nbflow start`."
    else:
        yield "ok", f"It runs as process {leader.pid}, and its log is {status.log}."


def _awaited(database: Database) -> bool:
    if not database.exists():
        return False
    with database.read() as db:
        return any(dag.is_scheduled and dag.outline.schedule.ticks for dag in dags.find(db))
