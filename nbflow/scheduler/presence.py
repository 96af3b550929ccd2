"""Notes of this machine's schedulers and drivers, to stop them by when the database is down."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal

import msgspec

from nbflow.model.base import utcnow
from nbflow.model.records import ProcessRecord
from nbflow.store import processes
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
    found = []
    for path in project.state.glob(f"{_prefix(project, role)}*.json"):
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
