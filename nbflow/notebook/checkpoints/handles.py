"""What can be told about a value that can't be saved, without disturbing it."""

import gc
import io
import operator
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from types import GeneratorType
from typing import Any

from nbflow.notebook.checkpoints import transactions
from nbflow.notebook.checkpoints.graph import ATOMS

_LOCKS = (type(threading.Lock()), type(threading.RLock()))
# Clients that keep nothing between calls which a new one would lack.
_STATELESS = (
    "sqlalchemy.engine.base.Engine", "sqlalchemy.orm.session.sessionmaker", "botocore.client.",
    "concurrent.futures.thread.", "concurrent.futures.process.", "multiprocessing.pool.Pool",
    "google.cloud.", "boto3.session.", "boto3.resources.", "redis.client.Redis",
)  # fmt: skip


def is_stateless(value: Any) -> bool:
    """Whether one that was made anew would do exactly as well."""
    with suppress(Exception):
        if isinstance(value, _LOCKS):
            return "<unlocked" in repr(value)
        if _is_sqlite(value, "Cursor"):
            return value.description is None and is_stateless(value.connection)
        if _is_sqlite(value, "Connection"):
            has_own_tables = _rows(value, "SELECT 1 FROM sqlite_temp_master")
            return not (value.in_transaction or has_own_tables or _is_in_memory(value))
        if _full_name(value).startswith(_STATELESS):
            url = getattr(value, "url", None)
            return not str(url).startswith("sqlite") or url.database not in (None, "", ":memory:")  # type: ignore[union-attr]
    return False


def is_self_contained(value: Any) -> bool:
    """Whether using it again touches nothing outside the kernel."""
    if _is_sqlite(value, "Cursor"):
        value = value.connection
    if _is_sqlite(value, "Connection"):
        with suppress(Exception):
            return _is_in_memory(value)
    return isinstance(value, Iterator) and not leads_outside(value)


def leads_outside(value: Any) -> bool:
    return is_stateless(value) or hasattr(type(value), "cursor") or hasattr(type(value), "execute")


def is_output_file(value: Any) -> bool:
    with suppress(ValueError, OSError):
        return isinstance(value, io.IOBase) and value.writable()
    return False


def scratch_path(value: Any) -> str | None:
    name = getattr(value, "name", None) if type(value).__module__ == "tempfile" else None
    return name if isinstance(name, str) else None


def progress(value: Any, depth: int = 3) -> Any:
    """Something that differs once an iterator or a file has moved on."""
    if isinstance(value, io.IOBase):
        with suppress(ValueError, OSError):
            return None if value.writable() else value.tell()
        return "closed, or in a loop"
    if type(value) in ATOMS:
        return repr(value) if isinstance(value, float) else value
    if not isinstance(value, Iterator) or leads_outside(value) or not depth:
        return None
    frame = value.gi_frame if isinstance(value, GeneratorType) else None
    inner = [
        each
        for each in gc.get_referents(value)
        if type(each) in ATOMS or isinstance(each, Iterator)
    ]
    places = frame and frame.f_lasti, operator.length_hint(value), getattr(value, "line_num", 0)
    return places, [progress(each, depth - 1) for each in inner]


def rewind(value: Any, to: Any) -> bool:
    """Whether it stands where `progress` said it did, after moving it back if that can be done."""
    if isinstance(to, transactions.Mark):
        return transactions.undo(value, to)
    if isinstance(value, io.IOBase) and isinstance(to, int):
        with suppress(ValueError, OSError):
            value.seek(to)
    return bool(progress(value) == to)


def _is_sqlite(value: Any, name: str) -> bool:
    return "sqlite3" in sys.modules and isinstance(value, getattr(sys.modules["sqlite3"], name))


def _is_in_memory(connection: Any) -> bool:
    return any(
        not file for _, name, file in _rows(connection, "PRAGMA database_list") if name != "temp"
    )


def _rows(connection: Any, query: str) -> list[Any]:
    cursor = connection.cursor()
    cursor.row_factory = None
    return list(cursor.execute(query))


def _full_name(value: Any) -> str:
    return f"{type(value).__module__}.{type(value).__name__}"
