"""Hears the store's wake-ups on a loop, and listens anew when the connection is lost."""

from asyncio import AbstractEventLoop, TimerHandle
from collections.abc import Callable

from nbflow.model.errors import StoreError
from nbflow.store import signals
from nbflow.store.database import Database

_RETRY_SECONDS = 0.5
_EVERYTHING = (signals.DAGS, signals.RUNS, signals.ASSETS, signals.SECRETS, signals.PROCESSES)


class Listening:
    def __init__(
        self, database: Database, loop: AbstractEventLoop, woken: Callable[[set[str]], None]
    ) -> None:
        self._database, self._loop, self._woken = database, loop, woken
        self._listener: signals.Listener | None = None
        self._retry: TimerHandle | None = None
        self._connect()

    def close(self) -> None:
        if self._retry:
            self._retry.cancel()
        if listener := self._listener:
            self._listener = None
            self._loop.remove_reader(listener.fileno())
            listener.close()

    def _connect(self, missed: tuple[str, ...] = ()) -> None:
        try:
            self._listener = self._database.listen()
            self._loop.add_reader(self._listener.fileno(), self._read, self._listener)
            if missed:
                self._woken(set(missed))
        except StoreError:
            self._reconnect()

    def _read(self, listener: signals.Listener) -> None:
        try:
            self._woken(listener.drain())
        except StoreError:
            self._reconnect()

    def _reconnect(self) -> None:
        self.close()
        self._retry = self._loop.call_later(_RETRY_SECONDS, self._connect, _EVERYTHING)
