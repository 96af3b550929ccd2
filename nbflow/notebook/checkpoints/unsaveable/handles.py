"""What can be told about a value that can't be saved, without disturbing it."""

import gc
import io
import operator
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from types import GeneratorType
from typing import Any

from nbflow.notebook.checkpoints.bulk import ATOMS
from nbflow.notebook.checkpoints.objects import is_a
from nbflow.notebook.checkpoints.unsaveable.drivers import driver_of
from nbflow.store.packs import digest

_LOCKS = (type(threading.Lock()), type(threading.RLock()))
# Clients that keep nothing between calls which a new one would lack.
_STATELESS = (
    "sqlalchemy.engine.base.Engine", "sqlalchemy.orm.session.sessionmaker", "botocore.client.",
    "concurrent.futures.thread.", "concurrent.futures.process.", "multiprocessing.pool.Pool",
    "google.cloud.", "boto3.session.", "boto3.resources.", "redis.client.Redis", "httpx.Client",
    "openai.", "anthropic.", "pymongo.", "slack_sdk.", "threading.Semaphore",
    "threading.BoundedSemaphore", "sqlalchemy.engine.reflection.",
    "pandas.io.excel._base.ExcelFile",
)  # fmt: skip


def fingerprint(handles: Sequence[Any], code: str = "") -> str | None:
    """New ones with the same fingerprint would do exactly as well. None if that can't be told."""
    with suppress(Exception):
        states = [_state(each, code) for each in handles]
        if None not in states:
            return digest(repr(states).encode())
    return None


def _state(value: Any, code: str) -> object:
    if isinstance(value, _LOCKS):
        return "<unlocked" in repr(value)
    if is_definition(value):
        return "a definition"
    if is_session(value):
        has_objects = bool(value.new or value.deleted or value.identity_map)
        is_idle = not value.in_transaction() or _has_only_read(value.connection())
        return "idle" if is_idle and not has_objects else "at work"
    if driver := driver_of(value, code):
        return driver.session()
    return "stateless" if _is_stateless(value) else None


def _has_only_read(connection: Any) -> bool:
    driver = driver_of(connection)
    return driver is not None and not driver.has_uncommitted_writes()


def is_session(value: Any) -> bool:
    return is_a(value, "sqlalchemy.orm", "Session")


def is_definition(value: Any) -> bool:
    return isinstance(value, type) or "__wrapped__" in getattr(value, "__dict__", ())


def is_self_contained(value: Any) -> bool:
    """Whether using it again touches nothing outside the kernel."""
    with suppress(Exception):
        if driver := driver_of(value):
            return driver.is_in_memory()
    return isinstance(value, Iterator) and not leads_outside(value)


def leads_outside(value: Any) -> bool:
    kind = type(value)
    return _is_stateless(value) or hasattr(kind, "cursor") or hasattr(kind, "execute")


def is_output_file(value: Any) -> bool:
    with suppress(ValueError, OSError):
        return isinstance(value, io.IOBase) and value.writable()
    return False


def scratch_path(value: Any) -> str | None:
    name = getattr(value, "name", None) if type(value).__module__ == "tempfile" else None
    return name if isinstance(name, str) else None


def progress(value: Any, depth: int = 3) -> Any:
    """Something that differs once an iterator, a file, a queue or a hash has moved on."""
    if isinstance(value, io.IOBase):
        with suppress(ValueError, OSError):
            return None if value.writable() else value.tell()
        return "closed, or in a loop"
    if type(value) in ATOMS:
        return repr(value) if isinstance(value, float) else value
    if is_a(value, "queue", "Queue") or is_a(value, "asyncio", "Queue"):
        return value.qsize(), getattr(value, "unfinished_tasks", 0)
    if hasattr(type(value), "hexdigest"):
        with suppress(TypeError):  # A SHAKE wants a length.
            return value.hexdigest()
    if not isinstance(value, Iterator) or leads_outside(value) or not depth:
        return None
    frame = value.gi_frame if isinstance(value, GeneratorType) else None
    places = frame and frame.f_lasti, operator.length_hint(value), getattr(value, "line_num", 0)
    return places, [progress(each, depth - 1) for each in _parts(value)]


def hides_progress(value: Any, depth: int = 3) -> bool:
    """A pipe can't tell its place, nor can a text file that `next` or a loop has begun on."""
    if isinstance(value, io.IOBase):
        try:
            if not value.writable():
                value.tell()
        except (ValueError, OSError) as error:
            return isinstance(error, OSError)  # Else it is closed.
        return False
    if not isinstance(value, Iterator) or hasattr(value, "line_num") or not depth:
        return False
    return any(hides_progress(each, depth - 1) for each in _parts(value))


def _parts(iterator: Any) -> list[Any]:
    held = *getattr(iterator, "__dict__", {}).values(), *gc.get_referents(iterator)
    if isinstance(iterator, map | zip):  # These keep their sources in a tuple.
        held = tuple(source for each in held if type(each) is tuple for source in each)
    return [each for each in held if type(each) in ATOMS or isinstance(each, Iterator)]


def _is_stateless(value: Any) -> bool:
    kind = type(value)
    return kind in _LOCKS or f"{kind.__module__}.{kind.__name__}".startswith(_STATELESS)
