"""The leading scheduler's care of dags/: watch, load in the background, store."""

import logging
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from nbflow.model.spec import LoadedFile
from nbflow.scheduler.catalog import Catalog, Writer
from nbflow.scheduler.watching import Watcher
from nbflow.worker.loader import Loaded, Loader
from nbflow.worker.warm import WarmServers

log = logging.getLogger("nbflow.scheduler")

_BATCH_SECONDS = 0.25
_WARM_SECONDS = 120


class Folder:
    def __init__(self, servers: WarmServers, wake: Callable[[], None]) -> None:
        supervisor = servers.supervisor
        self.catalog = Catalog(supervisor.services.database)
        self._servers, self._loader, self._wake = servers, Loader(servers), wake
        self._loop, self._settings = supervisor.loop, supervisor.project.settings
        self._watcher = Watcher(supervisor.project, self._changed_elsewhere)
        self._needs_scan = True
        self._forced: set[str] = set()
        self._reloaded_at = self._loaded_at = self._committed_at = time.monotonic()

    def rescan(self, forced: Iterable[str] = ()) -> None:
        self._forced.update(forced)
        self._needs_scan = True
        self._wake()

    def turn(self, write: Writer) -> bool:
        """Returns whether the stored DAGs may have changed."""
        now = time.monotonic()
        if now - self._reloaded_at > self._settings.reload_interval:
            self._reloaded_at = now
            self.rescan(self.catalog.reloadable())
        scanned = self._needs_scan
        if scanned:
            self._scan()
        batch_is_due = not self.catalog.is_loading or now - self._committed_at >= _BATCH_SECONDS
        if self.catalog.has_news and batch_is_due:
            self._needs_scan = True
            self.catalog.commit(write)
            self._scan()
            self._committed_at = time.monotonic()
            return True
        if self.catalog.has_news:
            self._loop.call_later(_BATCH_SECONDS / 2, self._wake)
        elif not self.catalog.is_loading and now - self._loaded_at > _WARM_SECONDS:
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
            self._loaded_at = time.monotonic()
            for error in loaded.errors:
                log.warning("%s", error)
            done(loaded)

        self._loader.load(path, report)

    def _changed_elsewhere(self) -> None:
        self._loop.call_soon_threadsafe(self.rescan)
