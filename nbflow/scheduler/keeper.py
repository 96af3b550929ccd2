"""Keeps one driver alive. It has a session of its own, so its tasks outlive the scheduler."""

import asyncio
import logging
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

from nbflow.scheduler.launching import spawn
from nbflow.scheduler.leadership import Leadership
from nbflow.store import leases, processes
from nbflow.system.project import Project
from nbflow.version import __version__

log = logging.getLogger("nbflow.scheduler")

_QUICK_FAILURES = 5
_PAUSE_SECONDS = 10


class Keeper:
    """A lease names this host's driver. Any other is draining, or is told to."""

    def __init__(self, leadership: Leadership, project: Project, wake: Callable[[], None]) -> None:
        self._leadership, self._project, self._wake = leadership, project, wake
        self._loop = asyncio.get_running_loop()
        self._lease = f"driver@{leadership.me.host}"
        self._driver: psutil.Process | None = None
        self._exit_watch: int | None = None
        self._unreaped: set[int] = set()
        self._retired: set[str] = set()
        self._failures = 0
        self._not_before = 0.0

    def needs_driver(self) -> bool:
        self._unreaped = {pid for pid in self._unreaped if not _reaped(pid)}
        if self._driver and not _is_alive(self._driver):
            log.warning("The driver (process %d) has ended", self._driver.pid)
            self.let_go()
            if self._failures > _QUICK_FAILURES:
                self._not_before = time.monotonic() + _PAUSE_SECONDS
        return self._driver is None and time.monotonic() >= self._not_before

    def review(self) -> None:
        local = (p for p in self._leadership.others if p.role == "driver" and processes.is_local(p))
        drivers = list(filter(processes.runs_here, local))
        if self.needs_driver():
            with self._leadership.write() as db:
                leased = leases.holder(db, self._lease)
                ours = (p.pid for p in drivers if str(p.pid) == leased and p.version == __version__)
                pid = next(ours, None) or self._start()
                self._follow(pid)
                leases.take(db, self._lease, str(pid))
        for driver in drivers:
            if self._driver and driver.pid == self._driver.pid:
                self._failures = 0
            elif driver.id not in self._retired:
                self._retired.add(driver.id)
                self._unreaped.add(driver.pid)
                _drain(driver.pid)

    def stop(self, *, release: bool = True) -> None:
        """The driver ends once its running tasks have."""
        driver = self._driver
        self.let_go()
        if driver and _is_alive(driver):
            _drain(driver.pid)
            if release:
                with self._leadership.write() as db:
                    leases.release(db, str(driver.pid))

    def let_go(self) -> None:
        if self._exit_watch is not None:
            self._loop.remove_reader(self._exit_watch)
            os.close(self._exit_watch)
        self._driver = self._exit_watch = None

    def _start(self) -> int:
        pid = spawn(self._project, "nbflow.scheduler.driver_main").pid
        log.info("Started a driver (process %d)", pid)
        self._failures += 1  # Until it registers.
        return pid

    def _follow(self, pid: int) -> None:
        self._unreaped.add(pid)
        with suppress(psutil.Error):
            self._driver = psutil.Process(pid)
        with suppress(AttributeError, OSError):  # Without this, its end is noticed within a second.
            self._exit_watch = os.pidfd_open(pid)
            self._loop.add_reader(self._exit_watch, self._wake)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False


def _reaped(pid: int) -> bool:
    try:
        return os.waitpid(pid, os.WNOHANG)[0] == pid
    except ChildProcessError:
        return True


def _drain(pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, signal.SIGTERM)
