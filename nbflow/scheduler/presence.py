"""Notes of the schedulers and drivers that work on this very folder, kept outside its database."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, get_args

import msgspec

from nbflow.model.base import utcnow
from nbflow.model.records import ProcessRecord
from nbflow.scheduler import recovery
from nbflow.store import processes
from nbflow.store.database import Database
from nbflow.system.project import Project

Role = Literal["scheduler", "driver"]


@contextmanager
def noted(project: Project, role: Role) -> Iterator[None]:
    project.create()
    path = project.state / f"{_prefix(project, role)}{os.uname().nodename}-{os.getpid()}.json"
    find(project, role)
    with suppress(OSError):
        path.write_bytes(msgspec.json.encode(processes.this_process(role, utcnow())))
    try:
        yield
    finally:
        with suppress(OSError):
            path.unlink()


def find(project: Project, role: Role) -> list[ProcessRecord]:
    """Those that live. It clears away the notes of those that were killed."""
    return _living(project.state.glob(f"{_prefix(project, role)}*.json"))


def of_the_original(database: Database) -> set[int]:
    """In a copy of a project, the ids of the processes that work on the folder it was made from."""
    project = database.project
    if project.settings.database_url:
        return set()
    own = tuple(_prefix(project, role) for role in get_args(Role))
    notes = (path for role in get_args(Role) for path in project.state.glob(f"{role}-*.json"))
    return {each.pid for each in _living(p for p in notes if not p.name.startswith(own))}


def forget_the_original(database: Database) -> None:
    """Takes them out of the copy's database, and leaves them running."""
    if database.exists() and (pids := of_the_original(database)):
        with database.read() as db:
            known = processes.find(db)
        for process in known:
            if process.pid in pids:
                recovery.settle(database, process.id, process.role)


def _living(notes: Iterable[Path]) -> list[ProcessRecord]:
    found = []
    for path in notes:
        with suppress(OSError, msgspec.DecodeError):
            process = msgspec.json.decode(path.read_bytes(), type=ProcessRecord)
            if processes.is_dead(process):
                path.unlink()
            elif processes.is_local(process):
                found.append(process)
    return found


def _prefix(project: Project, role: Role) -> str:
    # With the folder's number, since a copy of a project must not stop the original's scheduler.
    return f"{role}-{project.state.stat().st_ino}-"
