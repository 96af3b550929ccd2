"""What each database driver can tell about a connection, and take back, without disturbing it."""

import itertools
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

from nbflow.store.packs import digest

Undo = Callable[[], object]  # Raises if that can't be done.

_savepoints = (f"nbflow_attempt_{count}" for count in itertools.count())


class Driver:
    """`code` is that of the task in hand, for what a driver can't be asked."""

    def __init__(self, connection: Any, code: str = "") -> None:
        self.connection, self.code = connection, code

    def session(self) -> object:
        """All that a new connection could lack, or None if that can't be told."""
        raise NotImplementedError

    def in_transaction(self) -> bool:
        raise NotImplementedError

    def has_uncommitted_writes(self) -> bool:
        return self.in_transaction()

    def is_in_memory(self) -> bool:
        return False

    def copy_contents(self) -> Undo:
        """Of a database in memory."""
        raise NotImplementedError

    def mark_transaction(self) -> Undo:
        if not self.in_transaction():
            return self.connection.rollback  # type: ignore[no-any-return]
        savepoint = next(_savepoints)
        self.rows(f"SAVEPOINT {savepoint}")

        def undo() -> None:
            try:
                self.rows(f"ROLLBACK TO SAVEPOINT {savepoint}")
            except Exception:  # It is gone if the attempt ended that transaction.
                self.connection.rollback()

        return undo

    def rows(self, query: str) -> list[Any]:
        with closing(self.cursor()) as cursor:
            cursor.execute(query)
            return list(cursor.fetchall()) if cursor.description else []

    def cursor(self) -> Any:
        return self.connection.cursor()


class Sqlite(Driver):
    _PRAGMAS = (
        "foreign_keys", "query_only", "recursive_triggers", "busy_timeout", "collation_list",
        "function_list",
    )  # fmt: skip

    def session(self) -> object:
        own = self.connection
        factories = (own.row_factory, own.text_factory)
        return (
            [getattr(each, "__name__", None) for each in factories],
            (own.isolation_level, own.in_transaction),
            [sorted(self.rows(f"PRAGMA {name}")) for name in self._PRAGMAS],
            self._files(),
            {name: digest(image[100:]) for name, image in self._images().items()},  # Past counters.
        )

    def in_transaction(self) -> bool:
        return bool(self.connection.in_transaction)

    def is_in_memory(self) -> bool:
        return not all(self._files().values())

    def copy_contents(self) -> Undo:
        import sqlite3

        before = self._images()

        def undo() -> None:
            now = self._images()
            if all(now[name][100:] == before.get(name, b"")[100:] for name in now):
                return
            if self._files() != {"main": ""}:
                raise ValueError("Only a main database can be filled again.")
            with closing(sqlite3.connect(":memory:")) as copy:
                if before:
                    copy.deserialize(before["main"])
                copy.backup(self.connection)

        return undo

    def cursor(self) -> Any:
        cursor = self.connection.cursor()
        cursor.row_factory = None
        return cursor

    def _files(self) -> dict[str, str]:
        listed = [map(os.fsdecode, row[1:]) for row in self.rows("PRAGMA database_list")]
        return {name: os.path.basename(file) for name, file in listed if name != "temp"}

    def _images(self) -> dict[str, bytes]:
        """The temporary tables, and each database in memory that has any."""
        names = ["temp", *(name for name, file in self._files().items() if not file)]
        used = (name for name in names if self.rows(f"SELECT 1 FROM {_quoted(name)}.sqlite_master"))
        return {name: self.connection.serialize(name=name) for name in used}


class Postgres(Driver):
    _SESSION = """SELECT concat_ws('|',
        (SELECT 'unknown' FROM pg_class WHERE relnamespace = pg_my_temp_schema() LIMIT 1),
        (SELECT 'unknown' FROM pg_cursors WHERE name <> '' LIMIT 1),
        (SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'advisory'),
        txid_current_if_assigned(), current_user, current_database(),
        (SELECT string_agg(c, ',') FROM pg_listening_channels() AS c),
        (SELECT string_agg(name, ',' ORDER BY name) FROM pg_prepared_statements WHERE from_sql),
        (SELECT string_agg(name || setting, ',' ORDER BY name) FROM pg_settings
         WHERE source = 'session' AND name NOT LIKE 'transaction%'))"""

    def session(self) -> object:
        own = self.connection
        if own.info.server_version < 100_000:  # Such as Redshift, where asking would be an error.
            return None
        was_open = self.in_transaction()
        undo = self.mark_transaction()
        try:
            (found,) = self.rows(self._SESSION)
        finally:
            if was_open or not own.autocommit:
                undo()
        factory = getattr(own, "row_factory", None) or own.cursor_factory
        settings = own.autocommit, own.isolation_level, getattr(factory, "__name__", None)
        return None if "unknown" in repr(found) else (found, settings)

    def in_transaction(self) -> bool:
        return {0: False, 2: True}[self.connection.info.transaction_status]  # Else it is unusable.

    def has_uncommitted_writes(self) -> bool:
        if not self.in_transaction() or self.connection.info.server_version < 100_000:
            return self.in_transaction()
        return bool(self.rows("SELECT 1 WHERE txid_current_if_assigned() IS NOT NULL"))

    def mark_transaction(self) -> Undo:
        if self.connection.info.server_version < 100_000 and self.in_transaction():
            raise ValueError("It may have no savepoints.")
        return super().mark_transaction()


class MySql(Driver):
    _COUNTERS = "Com_set_option", "Com_change_db", "Com_lock_tables", "Com_prepare_sql"
    _WRITES_AND_ENDS = (
        ("Com_insert", "Com_insert_select", "Com_replace", "Com_delete", "Com_update"),
        ("Com_commit", "Com_rollback", "Com_create_table", "Com_drop_table", "Com_alter_table"),
    )
    _last_counts: ClassVar[WeakKeyDictionary[Any, list[int]]] = WeakKeyDictionary()

    def session(self) -> object:
        counts = self._counts()
        # Only MariaDB counts temporary tables apart.
        if counts.get("Com_create_temporary_table", "0") != "0" or "temporary" in self.code.lower():
            return None
        return [counts[name] for name in self._COUNTERS], self.has_uncommitted_writes()

    def in_transaction(self) -> bool:
        """PyMySQL takes no note of one whose statements have all returned rows."""
        with self._unnoted():
            if not self._is_streaming():
                super().rows("DO 0")
            return bool(self.connection.server_status & 1)

    def has_uncommitted_writes(self) -> bool:
        """The server doesn't tell, so one that returned rows shows only in its counts."""
        own, counts = self.connection, self._counts()
        now = [sum(int(counts.get(name, 0)) for name in each) for each in self._WRITES_AND_ENDS]
        (writes, ends), self._last_counts[own] = self._last_counts.get(own, (0, 0)), now
        is_last = now[1] == ends or re.search(r"\b(returning|call)\b", self.code, re.IGNORECASE)
        if now[0] > writes and is_last and self.in_transaction():
            own.server_status |= 1  # True, and the next commit clears it.
        return bool(own.server_status & 1)

    def rows(self, query: str) -> list[Any]:
        with self._unnoted():
            return super().rows(query)

    @contextmanager
    def _unnoted(self) -> Iterator[None]:
        """So that what PyMySQL has noted goes on telling of the notebook's own writes."""
        noted = self.connection.server_status
        try:
            yield
        finally:
            self.connection.server_status = noted

    def _is_streaming(self) -> bool:
        return getattr(self.connection._result, "unbuffered_active", False)

    def _counts(self) -> dict[str, str]:
        return dict(self.rows("SHOW SESSION STATUS LIKE 'Com\\_%'"))

    def cursor(self) -> Any:
        from pymysql.cursors import Cursor

        if self._is_streaming():
            raise ValueError("A query would throw away the rows that a cursor has yet to read.")
        return self.connection.cursor(Cursor)


class DuckDb(Driver):
    """It is asked through a second connection, as a query would end the first one's result."""

    _SETS_SESSION = re.compile(
        r"\.(register|create_function|load_extension|create_view|to_view)\(|"
        r"\btemp(orary)?\s+(table|view|macro)|(['\";]|\\n)\s*(set|use|pragma|load)\s",
        re.IGNORECASE,
    )
    _BEGINS = re.compile(r"\.begin\(|['\";]\s*(begin|start transaction)\b", re.IGNORECASE)
    _OBJECTS = """SELECT * FROM (
        SELECT 'TABLE', database_name, schema_name, table_name, sql, table_oid FROM duckdb_tables()
        UNION ALL SELECT 'VIEW', database_name, schema_name, view_name, sql, view_oid
        FROM duckdb_views() WHERE NOT internal
        UNION ALL SELECT 'SEQUENCE', database_name, schema_name, sequence_name, sql, sequence_oid
        FROM duckdb_sequences()
    ) WHERE database_name = current_database() ORDER BY 6 DESC"""

    def session(self) -> object:
        is_left_open = self._BEGINS.search(self.code) and "commit" not in self.code.lower()
        if is_left_open or self._SETS_SESSION.search(self.code):
            return None
        names = self.rows("SELECT database_name FROM duckdb_databases() ORDER BY 1")
        return names, self.is_in_memory() and self._contents()

    def in_transaction(self) -> bool:
        return False

    def is_in_memory(self) -> bool:
        own = "SELECT path FROM duckdb_databases() WHERE database_name = current_database()"
        return self.rows(own) == [(None,)]

    def mark_transaction(self) -> Undo:
        def undo() -> None:
            with suppress(Exception):  # Since DuckDB 2, a result that is half read blocks others.
                self.connection.abort()
            if self._BEGINS.search(self.code):
                with suppress(Exception):  # The attempt may not have got that far.
                    self.connection.rollback()
            self.rows("SELECT 1")  # It may have been closed.

        return undo

    def copy_contents(self) -> Undo:
        before = self._contents()
        with self._copy(b"") as (path, own):
            self.rows(f"COPY FROM DATABASE {own} TO nbflow_copy; CHECKPOINT nbflow_copy")
            image = path.read_bytes()

        def undo() -> None:
            if self._contents() != before:
                for kind, name, _ in self._objects():
                    self.rows(f"DROP {kind} {name}")
                with self._copy(image):
                    self.rows(f"COPY FROM DATABASE nbflow_copy TO {own}")

        return undo

    def _objects(self) -> list[tuple[str, str, str]]:
        found = self.rows(self._OBJECTS)
        return [(kind, ".".join(map(_quoted, names)), sql) for kind, *names, sql, _ in found]

    def _contents(self) -> list[object]:
        summary = "SELECT count(*), sum(hash(*COLUMNS(*))) FROM {}"
        return [
            (sql, kind == "TABLE" and self.rows(summary.format(name)))
            for kind, name, sql in sorted(self._objects())
        ]

    @contextmanager
    def _copy(self, image: bytes) -> Iterator[tuple[Path, str]]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "copy.duckdb")
            if image:
                path.write_bytes(image)
            self.rows("ATTACH '{}' AS nbflow_copy".format(str(path).replace("'", "''")))
            try:
                yield path, _quoted(self.rows("SELECT current_database()")[0][0])
            finally:
                self.rows("DETACH nbflow_copy")


_DRIVERS = {
    "sqlite3": Sqlite,
    "psycopg": Postgres,
    "psycopg2": Postgres,
    "pymysql": MySql,
    "duckdb": DuckDb,
    "_duckdb": DuckDb,
}


def driver_of(value: Any, code: str = "") -> Driver | None:
    """For a connection or a cursor, also SQLAlchemy's."""
    kind = type(value)
    packages = {base.__module__.partition(".")[0] for base in kind.__mro__}
    if hasattr(kind, "__aenter__"):
        return None
    if "sqlalchemy" in packages:
        return _beneath_sqlalchemy(value, code)
    for package in packages & _DRIVERS.keys():
        if hasattr(kind, "rollback"):
            return _DRIVERS[package](value, code)
        if hasattr(kind, "fetchone") and (connection := getattr(value, "connection", None)):
            return driver_of(connection, code)
    return None


def _beneath_sqlalchemy(value: Any, code: str) -> Driver | None:
    if hasattr(type(value), "exec_driver_sql") and not value.closed and not value.invalidated:
        return driver_of(value.connection.dbapi_connection, code)
    # An engine keeps the one connection that holds a database in memory.
    pool = vars(value.pool) if hasattr(type(value), "raw_connection") else {}
    for record in filter(None, (pool.get("connection"), *pool.get("_all_conns", ()))):
        return driver_of(record.dbapi_connection, code)
    return None


def _quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))
