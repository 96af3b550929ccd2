"""The scheduler process: it watches dags/, makes runs when they are due, and keeps a driver."""

import asyncio
import logging
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

from nbflow.model.base import utcnow
from nbflow.model.errors import NbflowError, StoreError
from nbflow.scheduler import recovery
from nbflow.scheduler.agenda import Agenda
from nbflow.scheduler.folder import Folder
from nbflow.scheduler.keeper import Keeper
from nbflow.scheduler.launching import module_command
from nbflow.scheduler.leadership import Deposed, Leadership
from nbflow.scheduler.listening import Listening
from nbflow.scheduler.renewal import Renewal
from nbflow.scheduler.upkeep.routine import Routine
from nbflow.scheduler.watchdog import Watchdog
from nbflow.store import signals
from nbflow.system.project import Project
from nbflow.version import __version__
from nbflow.worker.processes import Supervisor
from nbflow.worker.warm import WarmServers

log = logging.getLogger("nbflow.scheduler")

# Timers don't count a laptop's sleep or a jump of the clock, so no wait is longer than this.
_GLANCE_SECONDS = 1.0
_SWEEP_SECONDS = 60


class Scheduler:
    def __init__(self, project: Project, clock: Callable[[], datetime] = utcnow) -> None:
        self._loop, self._clock = asyncio.get_running_loop(), clock
        self._woken = asyncio.Event()
        self._servers = WarmServers(Supervisor(project, self._loop))
        self._database = self._servers.supervisor.services.database
        self._leadership = Leadership(self._database)
        self._leadership.beat()
        self._keeper = Keeper(self._leadership, project, self._woken.set)
        self._watchdog = Watchdog(project)
        self._folder = Folder(self._servers, self._woken.set)
        self._renewal, self._routine = Renewal(project), Routine(self._database, clock)
        self._agenda = Agenda()
        self._heard: set[str] = set()
        self._beat_at = self._sweep_at = self._renew_at = 0.0
        self._last_now = clock()
        self._leading: bool | None = None
        self._trouble = ""
        self._stopping = False
        self._listening = Listening(self._database, self._loop, self._hear)

    def stop(self) -> None:
        self._stopping = True
        self._woken.set()

    async def run(self) -> bool:
        """Returns whether a new scheduler should take this one's place."""
        try:
            while not self._stopping:
                self._woken.clear()
                if self._renewal.project_is_gone():
                    log.error("Stopping, since the project's folder was moved or deleted")
                    break
                if self._should_restart():
                    log.info("Restarting, since nbflow or its settings have changed")
                    return True
                timer = self._loop.call_later(self._guarded_turn(), self._woken.set)
                await asyncio.sleep(0)
                await self._woken.wait()
                timer.cancel()
            return False
        finally:
            self._close()

    def _should_restart(self) -> bool:
        if time.monotonic() < self._renew_at:
            return False
        self._renew_at = time.monotonic() + _GLANCE_SECONDS
        return self._renewal.should_restart()

    def _guarded_turn(self) -> float:
        """Returns how long to sleep. A turn that fails has changed nothing, and is made up for."""
        try:
            seconds = self._turn()
        except Exception as error:
            self._beat_at = self._sweep_at = 0
            if isinstance(error, Deposed):
                return 0
            if str(error) != self._trouble:
                expected = isinstance(error, NbflowError | OSError)
                log.error("%s Trying again every second.", error, exc_info=not expected)
            self._trouble = str(error)
            self._woken.clear()
            return _GLANCE_SECONDS
        if self._trouble:
            log.info("Working again")
            self._trouble = ""
        return seconds

    def _turn(self) -> float:
        self._watchdog.turn(self._leadership.others)
        heard, self._heard = self._heard, set()
        needs_driver = self._leadership.leads and self._keeper.needs_driver()
        if signals.PROCESSES in heard or needs_driver or time.monotonic() >= self._beat_at:
            self._beat()
        seconds = _GLANCE_SECONDS
        if self._leadership.leads:
            self._take_in(heard)
            seconds = min(seconds, self._fire())
            self._routine.turn(runs_changed=signals.RUNS in heard)
        return max(0, min(seconds, self._beat_at - time.monotonic()))

    def _beat(self) -> None:
        self._leadership.beat()
        self._beat_at = time.monotonic() + self._leadership.beat_seconds
        if self._leading != self._leadership.leads:
            self._leading, self._sweep_at = self._leadership.leads, 0
            log.info("Leading" if self._leading else "Standing by, since another scheduler leads")
        if self._leading:
            self._keeper.review()
        else:
            self._keeper.let_go()
            self._folder.stop()

    def _take_in(self, heard: set[str]) -> None:
        now = self._clock()
        sweeping = time.monotonic() >= self._sweep_at or now < self._last_now
        if signals.SECRETS in heard:
            self._servers.supervisor.services.refresh_secrets()
        variables_matter = signals.SECRETS in heard and self._folder.catalog.reads_variables()
        # A command may have stored what it loaded in an environment of its own.
        loaded_elsewhere = signals.DAGS in heard and self._folder.catalog.is_behind_the_store()
        if sweeping or variables_matter or loaded_elsewhere:
            self._folder.rescan()
        if self._folder.turn(self._leadership.write) or signals.DAGS in heard:
            with self._database.read() as db:
                self._agenda.read(db, now)
        if self._sweep_at == 0 or now < self._last_now:
            self._agenda.review_all(now)
        if sweeping or signals.RUNS in heard:
            self._agenda.review_waiting(now)
        if sweeping or signals.ASSETS in heard:
            self._agenda.review_consumers(now)
        if now < self._last_now:
            with self._leadership.write(signals.RUNS) as db:
                recovery.follow_clock_back(db, self._last_now - now)
        if sweeping:
            self._sweep_at = time.monotonic() + _SWEEP_SECONDS
        self._last_now = now

    def _fire(self) -> float:
        """Makes the runs that are due, and returns the seconds until the next."""
        held = self._folder.catalog.unsettled_files
        wake_at = self._agenda.next_wake(held)
        if wake_at and wake_at <= self._clock():
            if self._renewal.is_being_installed():
                return _GLANCE_SECONDS
            with self._leadership.write() as db:
                made = self._agenda.fire_due(db, self._clock(), held)
            if made:
                self._database.notify(signals.RUNS)
            for run in made:
                log.info("Queued %s %s", run.dag_id, run.run_id)
            if files := self._agenda.take_files_to_reload():
                self._folder.rescan(files)
            wake_at = self._agenda.next_wake(held)
        return (wake_at - self._clock()).total_seconds() if wake_at else _GLANCE_SECONDS

    def _hear(self, topics: set[str]) -> None:
        if topics := topics - {signals.PROGRESS, signals.SLOTS}:
            self._heard |= topics
            self._woken.set()

    def _close(self) -> None:
        in_place = not self._renewal.project_is_gone()
        with suppress(StoreError, Deposed):
            self._keeper.stop(release=in_place)
        if in_place:
            with suppress(StoreError):
                self._leadership.resign()
        self._leadership.close()
        self._listening.close()
        self._folder.stop()
        self._routine.stop()
        self._servers.shut_down()
        self._database.close()


def main(ready: int | None = None) -> None:
    """Runs until SIGTERM or Ctrl-C. The descriptor `ready` is closed once it has registered."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.raiseExceptions = False  # A full disk must not stop it.
    log.setLevel(logging.INFO)
    project = Project.find()
    os.environ["NBFLOW_HOME"] = str(project.root)
    if ready is not None:
        os.set_inheritable(ready, False)
    if asyncio.run(_serve(project, ready)):
        command = module_command("nbflow.scheduler.service")
        os.execv(command[0], command)


async def _serve(project: Project, ready: int | None) -> bool:
    stopped = asyncio.get_running_loop().create_future()

    def stop() -> None:
        if not stopped.done():
            stopped.set_result(None)

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # Under nohup.
            stopped.get_loop().add_signal_handler(number, stop)
    scheduler = Scheduler(project)
    stopped.add_done_callback(lambda _: scheduler.stop())
    log.info("nbflow %s schedules %s (process %d)", __version__, project.root, os.getpid())
    if ready is not None:
        os.close(ready)
    restart = await scheduler.run()
    log.info("Stopped")
    return restart and not stopped.done()


def main_or_exit(ready: int | None = None) -> None:
    try:
        main(ready)
    except NbflowError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main_or_exit()
