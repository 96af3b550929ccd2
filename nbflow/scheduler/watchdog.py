"""Frees the runs of a driver on this machine that is alive, but has stopped working.

It needs no database, since such a driver may be holding the lock on it.
"""

import logging
import os
import signal
import time
from contextlib import suppress

import psutil

from nbflow.model.records import ProcessRecord
from nbflow.store import presence
from nbflow.store.processes import Silence
from nbflow.system.exits import kill_owned
from nbflow.system.project import Project

log = logging.getLogger("nbflow.scheduler")

LOOK_SECONDS = 5
HUNG_SECONDS = 60
BUSY_SECONDS = 900  # A long turn that was cut short would only begin again.


class Watchdog:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._silence, self._stillness = Silence(), Silence()
        self._stopped: set[str] = set()
        self._look_at = 0.0

    def turn(self, registered: list[ProcessRecord]) -> None:
        if time.monotonic() < self._look_at:
            return
        self._look_at = time.monotonic() + LOOK_SECONDS
        beats = {process.id: process.beat_at for process in registered}
        were_stopped, self._stopped = self._stopped, set()
        for driver in presence.on_this_machine(self._project, "driver"):
            signs = beats.get(driver.id), presence.last_pulse(self._project, driver.id)
            with suppress(psutil.Error, OSError):
                process = psutil.Process(driver.pid)
                worked = int(sum(process.cpu_times()[:2]))
                still = self._stillness.seconds(driver, (signs, worked))
                if self._silence.seconds(driver, signs) > BUSY_SECONDS or still > HUNG_SECONDS:
                    # The next driver takes its runs only once it and all its tasks are gone.
                    log.warning("Killing the driver (process %d), which hangs", driver.pid)
                    os.kill(driver.pid, signal.SIGKILL)
                elif process.status() == psutil.STATUS_STOPPED:
                    self._stopped.add(driver.id)
                    if driver.id in were_stopped:
                        _continue(driver)


def _continue(driver: ProcessRecord) -> None:
    """Unlike a takeover, this cuts no attempt short."""
    log.warning("Continuing the driver (process %d), which a signal had stopped", driver.pid)
    kill_owned(driver.id, signal.SIGCONT)
    os.kill(driver.pid, signal.SIGCONT)
