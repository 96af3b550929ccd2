"""Tells the scheduler when a DAG file, or something that one read, may have changed."""

import logging
import os
import threading
from collections.abc import Callable
from pathlib import Path

from nbflow.scheduler.stamps import stamp_of
from nbflow.system.filesystems import is_networked
from nbflow.system.project import Project

log = logging.getLogger("nbflow.scheduler")

_OF_INTEREST = (".py", ".ipynb", ".toml", ".cfg", ".airflowignore")
_POLL_SECONDS = 0.7


class Watcher:
    """Watches each folder singly, so that ignored trees cost nothing and links are followed."""

    def __init__(self, project: Project, changed: Callable[[], None]) -> None:
        """`changed` is called from another thread."""
        self._project, self._changed = project, changed
        self._watched: dict[Path, int] = {}
        self._folders: set[Path] = set()
        self._inputs: set[Path] = set()
        self._stop = threading.Event()
        self._threads: list[threading.Thread] = []

    def follow(self, folders: set[Path], inputs: set[Path]) -> None:
        root = self._project.root
        self._folders, self._inputs = folders | {self._project.plugins}, inputs
        wanted = {root, *self._folders, *inputs, *(path.parent for path in inputs)}
        watched = {path: path.stat().st_ino for path in wanted if _can_watch(path)}
        if watched == self._watched:
            return
        self._stop.set()
        self._watched, self._stop = watched, threading.Event()
        thread = threading.Thread(target=self._watch, args=(list(watched), self._stop), daemon=True)
        self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]
        thread.start()

    def stop(self) -> None:
        self._stop.set()
        self._watched = {}
        for thread in self._threads:
            thread.join(2)

    def _watch(self, folders: list[Path], stop: threading.Event) -> None:
        try:
            # Other machines' writes raise no events here.
            (self._poll if is_networked(*folders) else self._listen)(folders, stop)
        except FileNotFoundError:
            self._watched = {}
            self._changed()
        except (OSError, RuntimeError) as error:  # Such as the system's limit on watches.
            log.warning("Can't watch for changes (%s), so polling for them", error)
            self._poll(folders, stop)

    def _poll(self, folders: list[Path], stop: threading.Event) -> None:
        """The library's own polling compares whole seconds, and so misses a quick second save."""
        before = None
        while not stop.is_set():
            paths = (path for folder in folders for path in _entries(folder))
            stamps = {path: stamp_of(path) for path in paths if self._matters(path)}
            if stamps != before:
                self._changed()
            before = stamps
            stop.wait(_POLL_SECONDS)

    def _listen(self, folders: list[Path], stop: threading.Event) -> None:
        from watchfiles import watch

        batches = watch(
            *folders,
            watch_filter=lambda _, path: self._matters(Path(path)),
            recursive=False,
            step=120,
            debounce=300,
            stop_event=stop,
            rust_timeout=300,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        )
        for number, changes in enumerate(batches):
            if changes or number == 0:  # The first covers what changed before the watch began.
                self._changed()

    def _matters(self, path: Path) -> bool:
        if (
            self._inputs & {path, path.parent}
            or path in self._folders
            or path == self._project.dags
        ):
            return True
        if path.parent in self._folders:
            return path.name.lower().endswith(_OF_INTEREST) or path.is_dir()
        return path.parent == self._project.root and path.suffix in (".py", ".toml", ".cfg")


def _entries(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:  # It has gone, which is a change too.
        return []


def _can_watch(path: Path) -> bool:
    return os.path.isdir(path) and os.access(path, os.R_OK)
