"""Starts, stops and inspects a project's detached scheduler."""

import fcntl
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nbflow.model.base import Record
from nbflow.model.errors import NbflowError
from nbflow.model.records import ProcessRecord
from nbflow.scheduler import consent
from nbflow.store import leases, presence, processes
from nbflow.store.database import Database
from nbflow.system.project import Project

START_SECONDS = 90
STOP_SECONDS = 10

# What a kernel or a run sets for itself must not reach every later run.
_NOT_INHERITED = ("NBFLOW_OWNER", "JPY_", "AIRFLOW_CTX_", "PYDEVD_")


class Status(Record):
    enabled: bool  # By this user, so that Jupyter may restart it.
    log: str
    schedulers: tuple[ProcessRecord, ...] = ()  # The leader first, then those that stand by.
    drivers: tuple[ProcessRecord, ...] = ()

    @property
    def running(self) -> bool:
        return bool(self.schedulers)


def log_path(project: Project) -> Path:
    return project.state / "scheduler.log"


def module_command(module: str) -> list[str]:
    # -P keeps the project's own files from standing in for the modules that we import.
    return [sys.executable, "-P", "-m", module]


def status(database: Database) -> Status:
    """Creates nothing, and runs none of the project's code."""
    enabled, log = consent.is_given(database.project), str(log_path(database.project))
    if not database.exists():
        return Status(enabled, log)
    with database.read() as db:
        leader = leases.holder(db, leases.SCHEDULER)
        known = sorted(processes.find(db), key=lambda each: each.id != leader)
    alive = [each for each in known if presence.seems_alive(database, each)]
    schedulers = tuple(each for each in alive if each.role == "scheduler")
    return Status(enabled, log, schedulers, tuple(each for each in alive if each.role == "driver"))


def start(database: Database) -> Status:
    """Enables the scheduler, and returns once one is running."""
    with _alone(database.project):
        consent.give(database.project)
        return _ensure_running(database)


def restart_if_enabled(database: Database) -> bool:
    """What Jupyter calls as it starts. Returns whether this user had enabled the scheduler."""
    if not consent.is_given(database.project):
        return False
    start(database)
    return True


def stop(project: Project) -> bool:
    """Disables the scheduler and ends those on this machine. Returns whether there were any.

    Running tasks finish first. It needs neither the database nor valid settings.
    """
    if not project.state.exists():
        return False
    with _alone(project):
        consent.withdraw(project)
        schedulers = presence.on_this_machine(project, "scheduler")
        _signal(schedulers, signal.SIGTERM, signal.SIGCONT)
        if not _ended(schedulers, STOP_SECONDS):
            _signal(schedulers, signal.SIGKILL)
            _ended(schedulers, STOP_SECONDS)
        drivers = presence.on_this_machine(project, "driver")
        _signal(drivers, signal.SIGTERM)
        _ended(drivers, 2)
    return bool(schedulers)


def ensure_driver(database: Database) -> None:
    """Has queued runs run where no scheduler does. The driver leaves once it is idle."""
    if database.exists() and not status(database).running:
        with log_path(database.project).open("ab") as output:
            subprocess.Popen(
                module_command("nbflow.scheduler.driver_main"),
                cwd=database.project.root,
                env=_environment(database.project),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )


def _ensure_running(database: Database) -> Status:
    database.engine  # noqa: B018  A database that can't be opened is reported here, not in a log.
    if (found := status(database)).running:
        return found
    log = log_path(database.project)
    ready, far_end = os.pipe()
    with open(ready, "rb") as told, log.open("ab") as output:
        begins_at = output.tell()
        try:
            subprocess.run(
                [*module_command("nbflow.scheduler.detach"), str(far_end)],
                cwd=database.project.root,
                env=_environment(database.project),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[far_end],
                start_new_session=True,
            )
        finally:
            os.close(far_end)
        _wait_until_readable(told.fileno())
    if (found := status(database)).running:
        return found
    said = log.read_bytes()[begins_at:].decode(errors="replace").strip().rpartition("\n")[2]
    raise NbflowError(f"The scheduler didn't start. {said} Its log is {log}.")


def _wait_until_readable(descriptor: int) -> None:
    import selectors

    with selectors.DefaultSelector() as selector:
        selector.register(descriptor, selectors.EVENT_READ)
        selector.select(START_SECONDS)


def _environment(project: Project) -> dict[str, str]:
    kept = {name: text for name, text in os.environ.items() if not name.startswith(_NOT_INHERITED)}
    if "inline" in kept.get("MPLBACKEND", ""):
        del kept["MPLBACKEND"]
    if paths := kept.get("PYTHONPATH"):
        kept["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, paths.split(os.pathsep)))
    return kept | {"NBFLOW_HOME": str(project.root)}


@contextmanager
def _alone(project: Project) -> Iterator[None]:
    project.create()
    with (project.state / "scheduler.lock").open("a") as file:
        with suppress(OSError):  # Where locks don't work, a second scheduler just stands by.
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _signal(targets: list[ProcessRecord], *signals: signal.Signals) -> None:
    for process in targets:
        for number in signals:
            try:
                os.kill(process.pid, number)
            except ProcessLookupError:
                break
            except PermissionError:
                raise NbflowError(
                    f"Another user started the scheduler (process {process.pid}), and must stop it."
                ) from None


def _ended(targets: list[ProcessRecord], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while any(map(processes.runs_here, targets)):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True
