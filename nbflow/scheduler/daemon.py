"""Starts, stops and inspects a project's detached scheduler."""

import fcntl
import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from nbflow.model.base import Record
from nbflow.model.errors import NbflowError
from nbflow.model.records import ProcessRecord
from nbflow.scheduler import consent
from nbflow.scheduler.launching import Candidate, log_path, spawn
from nbflow.store import leases, presence, processes
from nbflow.store.database import Database
from nbflow.system.project import Project

STOP_SECONDS = 10


class Status(Record):
    enabled: bool  # By this user, so that Jupyter may restart it.
    log: str
    schedulers: tuple[ProcessRecord, ...] = ()  # The leader first, then those that stand by.
    drivers: tuple[ProcessRecord, ...] = ()

    @property
    def running(self) -> bool:
        return bool(self.schedulers)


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


def start(database: Database, candidate: Candidate | None = None) -> Status:
    """Enables the scheduler, and returns once one is running."""
    with _alone(database.project):
        consent.give(database.project)
        database.engine  # noqa: B018  One that can't be opened is reported here, not in a log.
        if (found := status(database)).running:
            return found
        with candidate or Candidate(database.project) as appointed:
            appointed.appoint()
        if (found := status(database)).running:
            return found
    said = appointed.last_words()
    raise NbflowError(f"The scheduler didn't start. {said} Its log is {found.log}.")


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
        spawn(database.project, "nbflow.scheduler.driver_main")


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
