"""Tells open views what changed, so that they never have to ask."""

import selectors
import threading
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from nbflow.client import Client
from nbflow.model.errors import NbflowError
from nbflow.store import signals

ALL = "all"  # Changes may have been missed.
LOGS = "logs"

Subscriber = Callable[[list[str]], None]

_GATHER_SECONDS = 0.03
_LOG_SECONDS = 0.1
_SWEEP_SECONDS = 2
_ABSENT_SECONDS = 0.25


class ChangeFeed:
    """Calls its subscribers, on a thread that lives only while there are some."""

    def __init__(self, client: Callable[[], Client]) -> None:
        self._client = client
        self._lock = threading.Lock()
        self._subscribers: list[Subscriber] = []
        self._logs: dict[Path, int] = {}
        self._thread: threading.Thread | None = None

    def subscribe(self, subscriber: Subscriber) -> Callable[[], None]:
        """Returns the function that ends the subscription."""
        with self._lock:
            self._subscribers.append(subscriber)
            if self._thread is None:
                self._thread = threading.Thread(
                    target=self._run, name="nbflow changes", daemon=True
                )
                self._thread.start()

        def unsubscribe() -> None:
            with self._lock:
                self._subscribers = [each for each in self._subscribers if each is not subscriber]

        return unsubscribe

    def follow_log(self, path: Path, size: int) -> None:
        """Tells once when it has outgrown `size`. Writing a log signals nothing by itself."""
        with self._lock:
            self._logs[path] = min(size, self._logs.get(path, size))

    def _run(self) -> None:
        while self._is_wanted():
            try:
                # Listening would start a project, which merely opening Jupyter must not do.
                if (client := self._client()).exists():
                    self._listen(client)
                else:
                    time.sleep(_ABSENT_SECONDS)
            except (NbflowError, OSError):
                time.sleep(_SWEEP_SECONDS)  # The views' own calls report the cause.

    def _is_wanted(self) -> bool:
        with self._lock:
            if not self._subscribers:
                self._thread = None
            return bool(self._subscribers)

    def _listen(self, client: Client) -> None:
        with closing(client.listen()) as listener, selectors.DefaultSelector() as selector:
            selector.register(listener.fileno(), selectors.EVENT_READ)
            running, swept_at = client.scheduler.status().running, time.monotonic()
            self._tell({ALL})
            while self._subscribers and self._client() is client:
                selector.select(_LOG_SECONDS)
                topics = listener.drain() | self._grown_logs()
                if time.monotonic() - swept_at > _SWEEP_SECONDS:
                    # A scheduler that is killed says nothing.
                    was, running = running, client.scheduler.status().running
                    topics |= {signals.PROCESSES} if was != running else set()
                    swept_at = time.monotonic()
                if topics:
                    self._tell(topics)
                    time.sleep(_GATHER_SECONDS)

    def _grown_logs(self) -> set[str]:
        with self._lock:
            grown = any(
                path.exists() and path.stat().st_size > size for path, size in self._logs.items()
            )
        return {LOGS} if grown else set()

    def _tell(self, topics: set[str]) -> None:
        with self._lock:
            subscribers = list(self._subscribers)
            if topics & {ALL, LOGS, signals.PROGRESS, signals.RUNS}:
                self._logs.clear()  # Each view that still follows one now asks again.
        for subscriber in subscribers:
            subscriber(sorted(topics))
