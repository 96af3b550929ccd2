"""Waiting for two things at once: items from other threads, and a wake-up from the database."""

import os
import select
import time
from collections import deque
from contextlib import suppress
from typing import Generic, TypeVar

from nbflow.model.errors import StoreError
from nbflow.store.database import Database
from nbflow.store.signals import Listener

T = TypeVar("T")


class Inbox(Generic[T]):
    def __init__(self, database: Database) -> None:
        self._database = database
        self._items: deque[T] = deque()
        self._bell, self._ringer = os.pipe()
        self._has_rung = False
        self._listener: Listener | None = None

    def put(self, *items: T) -> None:
        self._items.extend(items)
        if not self._has_rung:
            self._has_rung = True
            os.write(self._ringer, b".")

    def take(self, seconds: float, topic: str | None = None) -> list[T]:
        """Waits for an item, the topic or the time. It may return early."""
        deadline = time.monotonic() + seconds
        if topic and not self._listener:
            with suppress(StoreError):
                self._listener = self._database.listen()
                deadline = 0  # What was said before now is missed, so the caller must look.
        while not self._items and (left := deadline - time.monotonic()) > 0:
            waited = [self._bell, *([self._listener.fileno()] if self._listener else [])]
            if self._bell in select.select(waited, [], [], left)[0]:
                os.read(self._bell, 1 << 16)
                self._has_rung = False
            if topic in self._heard():
                break
        self._heard()
        return [self._items.popleft() for _ in range(len(self._items))]

    def stop_listening(self) -> None:
        if self._listener:
            self._listener.close()
        self._listener = None

    def _heard(self) -> set[str]:
        try:
            return self._listener.drain() if self._listener else set()
        except StoreError:
            self.stop_listening()
            return set()
