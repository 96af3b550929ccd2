"""The background scheduler's driver. It goes on without the scheduler until its runs have ended."""

import asyncio
import logging
import os
import signal
from contextlib import suppress
from functools import partial
from typing import Any

import sqlalchemy as sa

from nbflow.model.errors import StoreError
from nbflow.scheduler.driver import Driver
from nbflow.store import presence, processes, signals, tables
from nbflow.system.project import Project
from nbflow.worker.executors import configured_executor
from nbflow.worker.processes import Supervisor
from nbflow.worker.warm import WarmServers

log = logging.getLogger(__name__)

_CHECK_SECONDS = 4
_COMPLAINT_SECONDS = 60


class BackgroundDriver:
    def __init__(self, project: Project, loop: asyncio.AbstractEventLoop) -> None:
        self._project, self._loop = project, loop
        self._supervisor = Supervisor(project, loop)
        self._servers = WarmServers(self._supervisor)
        self._database = self._supervisor.services.database
        self._driver = Driver(
            self._supervisor, partial(configured_executor, self._servers), "driver"
        )
        self._driver.on_turn, self._driver.on_topics = self._after_turn, self._woken
        self._notebook_imports: tuple[str, ...] | None = None
        self._driver.on_change, self._driver.on_fault = self._note_work, _log_fault
        self._driver.on_store_error = self._complain
        self._complain_at = 0.0
        self._has_python = self._has_worked = False

    def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            self._loop.add_signal_handler(number, self._driver.drain)
        self._loop.set_exception_handler(_crash)
        self._driver.start()
        # Waits for a locked database can follow each other without a turn of the loop.
        sa.event.listen(self._database.engine, "handle_error", self._pulse)
        self._woken({signals.DAGS})
        self._loop.call_later(_CHECK_SECONDS, self._check)
        try:
            self._loop.run_forever()
        finally:
            self._servers.shut_down()
            if self._project.state.exists():
                self._driver.close()

    def _woken(self, topics: set[str]) -> None:
        if signals.DAGS in topics:
            try:
                with self._database.read() as db:
                    outlines = db.scalars(
                        sa.select(tables.dags.c.outline).filter_by(in_folder=True)
                    ).all()
            except StoreError:  # This only warms servers, and an outage must not end the driver.
                return
            notebooks = [each for each in outlines if each.kind == "notebook"]
            self._has_python = len(notebooks) < len(outlines)
            self._notebook_imports = notebooks[-1].imports if notebooks else None
            self._after_turn()

    def _complain(self, error: StoreError) -> None:
        if self._loop.time() >= self._complain_at:
            self._complain_at = self._loop.time() + _COMPLAINT_SECONDS
            log.warning("%s Trying again until it works.", error)

    def _note_work(self, *_: object) -> None:
        self._has_worked = True

    def _after_turn(self) -> None:
        if self._driver.runs:
            return
        if self._driver.draining:
            self._loop.stop()
            return
        if self._project.settings.is_remote:
            return
        self._servers.renew_if_stale()
        if self._has_python:
            self._servers.warm_for_python()
        if self._notebook_imports is not None:
            self._servers.warm_for_notebook(self._notebook_imports)

    def _pulse(self, *_: object) -> None:
        presence.pulse(self._project, self._driver.id)

    def _check(self) -> None:
        self._loop.call_later(_CHECK_SECONDS, self._check)
        self._pulse()
        if not self._project.state.exists():
            log.warning("The project's folder has gone, so its driver stops.")
            self._loop.stop()
        # Between two runs of a backfill it has none either.
        elif not (self._driver.runs or self._has_worked):
            with suppress(StoreError, OSError), self._database.read() as db:
                schedulers = [each for each in processes.find(db) if each.role == "scheduler"]
                if all(presence.is_gone(self._database, each) for each in schedulers):
                    self._driver.drain()
        self._has_worked = False


def _log_fault(error: Exception) -> None:
    log.error("Failing a task or a run that can't be recorded", exc_info=error)


def _crash(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """After a fault of ours, memory can't be trusted. The next driver recovers from the store."""
    loop.default_exception_handler(context)
    os._exit(1)


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s driver %(levelname)s %(message)s")
    logging.raiseExceptions = False  # A full disk must not stop it.
    BackgroundDriver(Project.find(), asyncio.new_event_loop()).run()


if __name__ == "__main__":
    main()
