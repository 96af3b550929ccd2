"""Which schedulers and drivers are at work on this very folder.

Each holds a lock on a note of its own, which the system drops when the process ends. So a note that
nobody locks is from before a reboot or a container's restart, or came with a copy of the project.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from datetime import timedelta
from pathlib import Path

import msgspec

from nbflow.model.base import utcnow
from nbflow.model.records import ProcessRecord
from nbflow.store import processes
from nbflow.store.database import Database
from nbflow.system.project import Project

_SILENT_ELSEWHERE = timedelta(seconds=30)


def announce(project: Project, process: ProcessRecord) -> ExitStack:
    """Call it before the process registers in the database, and close the result at its end."""
    project.create()
    for path, other in _notes(project):
        if processes.is_dead(other):
            path.unlink(missing_ok=True)
    with suppress(OSError), ExitStack() as held:  # Without a note, its process id has to do.
        path = _path(project, process.id)
        note = held.enter_context(path.open("wb", buffering=0))
        held.callback(withdraw, project, process.id)
        note.write(msgspec.json.encode(process))
        with suppress(OSError):
            fcntl.flock(note, fcntl.LOCK_EX)
        return held.pop_all()
    return ExitStack()


def withdraw(project: Project, process_id: str) -> None:
    with suppress(OSError):
        _path(project, process_id).unlink()


def pulse(project: Project, process_id: str) -> None:
    """A sign of life that needs neither the database nor room on the disk."""
    with suppress(OSError):
        os.utime(_path(project, process_id))


def last_pulse(project: Project, process_id: str) -> int | None:
    with suppress(OSError):
        return _path(project, process_id).stat().st_mtime_ns
    return None


def on_this_machine(project: Project, role: str) -> list[ProcessRecord]:
    """It needs neither the database nor valid settings."""
    return [
        process
        for path, process in _notes(project)
        if process.role == role and processes.runs_here(process) and not _is_abandoned(path)
    ]


def works_in(project: Project, process: ProcessRecord) -> bool:
    return _path(project, process.id).exists()


def is_gone(database: Database, process: ProcessRecord) -> bool:
    """True only if that is certain. Machines that share a server may each have a copied folder."""
    project = database.project
    in_folder = not project.settings.database_url
    return processes.is_dead(process) or (in_folder and _is_abandoned(_path(project, process.id)))


def seems_alive(database: Database, process: ProcessRecord) -> bool:
    heard_from = processes.is_local(process) or abs(utcnow() - process.beat_at) < _SILENT_ELSEWHERE
    return heard_from and not is_gone(database, process)


def _path(project: Project, process_id: str) -> Path:
    return project.state / f"process-{process_id}.json"


def _notes(project: Project) -> Iterator[tuple[Path, ProcessRecord]]:
    for path in list(project.state.glob("process-*.json")):
        with suppress(OSError, msgspec.DecodeError):
            yield path, msgspec.json.decode(path.read_bytes(), type=ProcessRecord)


def _is_abandoned(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as note:
        fcntl.flock(note, fcntl.LOCK_SH | fcntl.LOCK_NB)
        return True
    return False
