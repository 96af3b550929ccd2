"""The leading scheduler's housework, done in a thread so that no tick waits for it."""

import logging
import shutil
import threading
import time
from collections.abc import Callable
from datetime import datetime

from nbflow.model.errors import NbflowError
from nbflow.model.limits import MEGABYTE
from nbflow.scheduler.launching import log_path
from nbflow.scheduler.upkeep import checkpoints, cleaning, trash
from nbflow.scheduler.upkeep.usage import size_of
from nbflow.store.database import Database

log = logging.getLogger("nbflow.scheduler")

LOG_BYTES = 10 * MEGABYTE

_AFTER_RUNS_SECONDS = 15
_IDLE_SECONDS = 900


class Routine:
    def __init__(self, database: Database, clock: Callable[[], datetime]) -> None:
        self._database, self._clock = database, clock
        self._thread = threading.Thread()
        self._due = time.monotonic() + 1
        self._unused: set[str] = set()

    def turn(self, *, runs_changed: bool) -> None:
        now = time.monotonic()
        if runs_changed:
            self._due = min(self._due, now + _AFTER_RUNS_SECONDS)
        if now >= self._due and not self._thread.is_alive():
            self._due = now + _IDLE_SECONDS
            self._thread = threading.Thread(target=self._tidy, daemon=True)
            self._thread.start()

    def stop(self) -> None:
        """Each step is safe to cut short."""
        if self._thread.is_alive():
            self._thread.join(1)

    def _tidy(self) -> None:
        for chore in (
            self._prune,
            self._expire,
            self._drop_versions,
            self._trim_log,
            self._reserve,
        ):
            try:
                chore()
            except (NbflowError, OSError) as error:
                log.warning("Housework will be tried again later: %s", error)

    def _prune(self) -> None:
        checkpoints.prune(self._database, self._clock())

    def _expire(self) -> None:
        if count := cleaning.apply_retention(self._database, self._clock()).runs:
            log.info("Deleted %d runs that were past keep_days", count)

    def _drop_versions(self) -> None:
        """Only those unused twice in a row, since a command may be about to use a new one."""
        with self._database.read() as db:
            before, self._unused = self._unused, cleaning.unused_versions(db)
        if before & self._unused:
            with self._database.write() as db:
                cleaning.delete_versions(db, before & cleaning.unused_versions(db))

    def _reserve(self) -> None:
        trash.keep_reserve(self._database.project)

    def _trim_log(self) -> None:
        path = log_path(self._database.project)
        if size_of(path) > LOG_BYTES:
            # Copied, not renamed, since the driver holds it open too.
            shutil.copyfile(path, path.with_suffix(".log.1"))
            path.write_bytes(b"")
