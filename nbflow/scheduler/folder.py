"""The leading scheduler's care of dags/: watch, load in the background, store."""

import logging
import time
from asyncio import TimerHandle
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from nbflow.model.base import utcnow
from nbflow.model.errors import LoadError
from nbflow.model.spec import LoadedFile
from nbflow.scheduler.catalog import Catalog, Writer
from nbflow.scheduler.watching import Watcher
from nbflow.worker.loader import Loaded, Loader
from nbflow.worker.warm import WarmServers

log = logging.getLogger("nbflow.scheduler")

_BATCH_SECONDS = 0.25
_LONGEST_BATCH_SECONDS = 3
_WARM_SECONDS = 120  # After an edit, since more edits follow.
_REST_SECONDS = 0.3  # Between two loads of one file.
_RETRY_SECONDS = (2, 10, 30, 60, 300)


@dataclass
class _History:
    rests_until: float = 0
    errors: tuple[LoadError, ...] = ()
    failures: int = 0
    retry: TimerHandle | None = None


class Folder:
    def __init__(self, servers: WarmServers, wake: Callable[[], None]) -> None:
        supervisor = servers.supervisor
        self.catalog = Catalog(supervisor.services.database)
        self._servers, self._loader, self._wake = servers, Loader(servers), wake
        self._loop, self._project = supervisor.loop, supervisor.project
        self._watcher = Watcher(supervisor.project, self._changed_elsewhere)
        self._needs_scan = True
        self._forced: set[str] = set()
        self._histories: dict[Path, _History] = {}
        self._reloaded_at = self._batch_at = self._warm_until = time.monotonic()

    def rescan(self, forced: Iterable[str] = ()) -> None:
        self._forced.update(forced)
        self._needs_scan = True
        self._wake()

    def turn(self, write: Writer) -> bool:
        """Returns whether the stored DAGs may have changed."""
        now = time.monotonic()
        if now - self._reloaded_at > self._project.settings.reload_interval:
            self._reloaded_at = now
            self.rescan(self.catalog.loaded_before(utcnow()))
        scanned = self._needs_scan
        if scanned:
            self._scan()
        batch_is_due = not self.catalog.is_loading or now >= self._batch_at
        if self.catalog.has_news and batch_is_due:
            self._needs_scan = True
            self.catalog.commit(write)
            self._scan()
            took = time.monotonic() - now  # While many files load, ticks must not wait for this.
            self._batch_at = now + max(_BATCH_SECONDS, min(10 * took, _LONGEST_BATCH_SECONDS))
            return True
        if self.catalog.has_news:
            self._loop.call_later(_BATCH_SECONDS / 2, self._wake)
        elif not self.catalog.is_loading and now > self._warm_until:
            self._servers.retire()  # An idle scheduler keeps no loaders in memory.
        return scanned

    def stop(self) -> None:
        self._watcher.stop()
        self._needs_scan = True

    def _scan(self) -> None:
        names = self.catalog.scan(self._forced)
        self._watcher.follow(self.catalog.folders(), self.catalog.inputs())
        self._needs_scan, self._forced = False, set()
        self.catalog.load(names, self._load, self._wake)

    def _load(self, path: Path, done: Loaded) -> None:
        def report(loaded: LoadedFile) -> None:
            self._note(self._histories[path], loaded)
            done(loaded)

        urgent = self.catalog.was_edited(self._project.relative(path))
        if urgent and path in self._histories:
            self._warm_until = time.monotonic() + _WARM_SECONDS
        history = self._histories.setdefault(path, _History())
        if history.retry:
            history.retry.cancel()
        self._loop.call_at(history.rests_until, self._loader.load, path, report, urgent)

    def _note(self, history: _History, loaded: LoadedFile) -> None:
        """A failure may pass, as when the loader was killed, so it is retried, ever less often."""
        history.rests_until = self._loop.time() + _REST_SECONDS
        if loaded.errors != history.errors:
            for error in loaded.errors:
                log.warning("%s", error)
        history.errors = loaded.errors
        history.failures = history.failures + 1 if loaded.errors else 0
        if 0 < history.failures <= len(_RETRY_SECONDS):
            delay = _RETRY_SECONDS[history.failures - 1]
            history.retry = self._loop.call_later(delay, self.rescan, [loaded.file])

    def _changed_elsewhere(self) -> None:
        self._loop.call_soon_threadsafe(self.rescan)
