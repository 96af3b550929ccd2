"""Brings finished files to the disk from a thread, so that no task waits for it."""

import os
import threading
from contextlib import suppress
from pathlib import Path

_GATHER_SECONDS = 0.2  # A sync after each of many quick tasks would hold up the database's.


class Syncer:
    """Left alone, new text stays in memory for half a minute, where a power cut loses it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: set[Path] = set()
        self._timer: threading.Timer | None = None

    def add(self, path: Path) -> None:
        with self._lock, suppress(RuntimeError):  # Out of threads: the next call tries again.
            self._waiting.add(path)
            if not self._timer:
                timer = threading.Timer(_GATHER_SECONDS, self.sync)
                timer.start()
                self._timer = timer

    def sync(self) -> None:
        with self._lock:
            paths, self._waiting = self._waiting, set()
            if self._timer:
                self._timer.cancel()
            self._timer = None
        for path in paths:
            with suppress(OSError), path.open("rb") as file:
                os.fsync(file.fileno())
