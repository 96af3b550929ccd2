"""Where each handle stood as an attempt began, so that a retry can begin there too."""

import io
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from nbflow.notebook.checkpoints.unsaveable import handles
from nbflow.notebook.checkpoints.unsaveable.drivers import Undo, driver_of

# In this order, as a database can't be filled again inside a transaction.
_TRANSACTION, _WRAPPER, _CONTENTS, _PLACE = range(4)


class Marks:
    def __init__(self, code: str = "", will_retry: bool = False) -> None:
        self._code, self._will_retry = code, will_retry
        self._undos: dict[tuple[int, int], tuple[Undo, set[str]]] = {}

    def add(self, binding: str, handle: Any) -> None:
        """A connection is marked once, however many cursors and variables lead to it."""
        for step, target, mark in self._steps(handle):
            key = step, id(target)
            if key not in self._undos:
                self._undos[key] = _refuse, set()
                with suppress(Exception):
                    self._undos[key] = mark(), set()
            self._undos[key][1].add(binding)

    def give_up(self, binding: str) -> None:
        self._undos.setdefault((_PLACE, 0), (_refuse, set()))[1].add(binding)

    def undo(self) -> set[str]:
        """Returns the bindings of those that can't be moved back."""
        spoiled = set()
        for key in sorted(self._undos):
            undo, bindings = self._undos[key]
            try:
                undo()
            except Exception:
                spoiled |= bindings
        return spoiled

    def _steps(self, handle: Any) -> Iterator[tuple[int, Any, Callable[[], Undo]]]:
        def for_retry(mark: Callable[[], Undo]) -> Callable[[], Undo]:
            """Marks that cost time, or that a server could notice, are made only if needed."""
            return mark if self._will_retry else lambda: _refuse

        if handles.is_session(handle):
            mark = for_retry if handle.in_transaction() else lambda each: each
            yield _TRANSACTION, handle, mark(lambda: _mark_session(handle))
            return
        is_wrapper = hasattr(type(handle), "exec_driver_sql")
        with suppress(Exception):  # A closed connection has nothing to take back.
            if driver := driver_of(handle, self._code):
                if not hasattr(type(handle), "raw_connection"):  # An engine lends it to others.
                    mark = for_retry if driver.in_transaction() else lambda each: each
                    yield _TRANSACTION, driver.connection, mark(driver.mark_transaction)
                if driver.is_in_memory():
                    yield _CONTENTS, driver.connection, for_retry(driver.copy_contents)
            elif is_wrapper and handle.in_transaction():
                yield _WRAPPER, handle, lambda: _refuse
        if is_wrapper and not handle.in_transaction():
            yield _WRAPPER, handle, lambda: handle.rollback
        if not handles.is_output_file(handle):
            yield _PLACE, handle, lambda: _mark_place(handle)
        elif self._will_retry and _is_own_plain_file(handle):
            yield _PLACE, handle, lambda: _mark_end(handle)


def _refuse() -> None:
    raise ValueError("There is no way back.")


def _mark_session(session: Any) -> Undo:
    added = list(session.new)
    if session.dirty or session.deleted:
        return _refuse
    driver = driver_of(session.connection()) if session.in_transaction() else None
    if not session.in_transaction() or (driver and not driver.has_uncommitted_writes()):
        return lambda: (session.rollback(), session.add_all(added))
    nested = session.begin_nested()

    def undo() -> None:
        (nested if session.get_nested_transaction() is nested else session).rollback()

    return undo


def _mark_place(handle: Any) -> Undo:
    place = handles.progress(handle)

    def undo() -> None:
        if isinstance(handle, io.IOBase) and isinstance(place, int):
            handle.seek(place)
        if handles.progress(handle) != place:
            _refuse()

    return undo


def _is_own_plain_file(file: Any) -> bool:
    """One that this notebook began, so that nobody else has written to it."""
    raw = getattr(getattr(file, "buffer", file), "raw", None)
    return type(raw) is io.FileIO and raw.mode in ("wb", "xb") and raw.seekable()


def _mark_end(file: Any) -> Undo:
    place, reference = file.tell(), weakref.ref(file)  # A file that is dropped must close.

    def undo() -> None:
        if (file := reference()) and file.tell() != place:
            file.seek(place)
            file.truncate()

    return undo
