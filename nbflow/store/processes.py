"""The schedulers and drivers that work on a project, and whether they still live."""

import os
import time
from contextlib import suppress
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Literal

import psutil
import sqlalchemy as sa
from msgspec.structs import asdict, replace

from nbflow.model.records import ProcessRecord
from nbflow.store.columns import records
from nbflow.store.dialects import upsert
from nbflow.store.tables import processes
from nbflow.version import __version__

_LONGEST_GAP = 6.0


def new_id() -> str:
    return os.urandom(8).hex()


def this_process(
    role: Literal["scheduler", "driver", "run"], now: datetime, id: str | None = None
) -> ProcessRecord:
    pid = os.getpid()
    birth = _birth(psutil.Process(pid))
    return ProcessRecord(id or new_id(), role, _host(), pid, birth, __version__, now, now, _boot())


def beat(db: sa.Connection, process: ProcessRecord, now: datetime) -> None:
    """Registers the process, or shows that it is still at work."""
    upsert(db, processes, [asdict(replace(process, beat_at=now))])


def find(db: sa.Connection) -> list[ProcessRecord]:
    return records(ProcessRecord, db.execute(processes.select().order_by(processes.c.started_at)))


def forget(db: sa.Connection, process_id: str) -> None:
    db.execute(processes.delete().filter_by(id=process_id))


def is_local(process: ProcessRecord) -> bool:
    return process.host == _host()


def is_dead(process: ProcessRecord) -> bool:
    """True only if it ran on this host and is certainly gone. For other hosts, see `Silence`."""
    return is_local(process) and not runs_here(process)


def runs_here(process: ProcessRecord) -> bool:
    """Whatever the host is called by now: a laptop's name can follow its network."""
    if process.boot not in ("", _boot()):
        return False
    try:
        found = psutil.Process(process.pid)
        is_same = process.host.endswith(f"/{_space()}") and abs(_birth(found) - process.birth) <= 2
        return is_same and bool(found.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False


class Silence:
    """How long a process has not beaten, by a steady clock that no jump or sleep moves.

    A long gap between two looks counts for little: what held up the watcher, such as a paused
    machine or a locked database, has probably held up the process too.
    """

    def __init__(self) -> None:
        self._heard: dict[str, tuple[object, float, float]] = {}

    def seconds(self, process: ProcessRecord, other_signs: object = None) -> float:
        signs, now = (process.beat_at, other_signs), time.monotonic()
        before, looked_at, silent = self._heard.get(process.id, (None, now, 0.0))
        silent = silent + min(now - looked_at, _LONGEST_GAP) if signs == before else 0.0
        self._heard[process.id] = signs, now, silent
        return silent


def _birth(process: psutil.Process) -> float:
    # Counted from boot on Linux, where the creation time moves when the clock is set.
    return float(process.create_time() - (psutil.boot_time() if psutil.LINUX else 0))


@cache
def _boot() -> str:
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return ""


def _host() -> str:
    return f"{os.uname().nodename}/{_space()}"


def _space() -> int:
    # Containers may share a host name and still have process ids of their own.
    return os.stat("/proc/self/ns/pid").st_ino if psutil.LINUX else 0
