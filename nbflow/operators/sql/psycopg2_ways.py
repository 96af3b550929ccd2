"""What DAGs written for psycopg2 expect, on psycopg. Importing this needs psycopg."""

import io
from codecs import BOM_UTF8
from collections.abc import Iterable
from functools import partial
from typing import Any, Self

import psycopg
from psycopg import ClientCursor, rows, sql
from psycopg.adapt import Dumper
from psycopg.pq import ExecStatus

_BLOCK = 1 << 20


class DictRow(list[Any]):
    """A row that can be read by position or by name."""

    def __init__(self, names: list[str], values: Iterable[Any]) -> None:
        super().__init__(values)
        self._named = dict(zip(names, self, strict=True))
        self.keys, self.values = self._named.keys, self._named.values
        self.items, self.get = self._named.items, self._named.get

    def __getitem__(self, key: Any) -> Any:
        return self._named[key] if isinstance(key, str) else super().__getitem__(key)


_ROWS = {
    "DictCursor": lambda cursor: partial(DictRow, [each.name for each in cursor.description or ()]),
    "RealDictCursor": rows.dict_row,
    "NamedTupleCursor": rows.namedtuple_row,
}


class TupleDumper(Dumper):
    """Makes `WHERE id IN %s` take a tuple."""

    def dump(self, obj: Any) -> bytes:
        values = sql.SQL(", ").join(map(sql.Literal, obj))
        return b"(" + values.as_bytes(self.connection) + b")"

    quote = dump


class JsonDumper(Dumper):
    """For `psycopg2.extras.Json`."""

    def dump(self, obj: Any) -> bytes:
        return str(obj.dumps(obj.adapted)).encode()


class Connection(psycopg.Connection[Any]):
    @classmethod
    def connect(cls, *arguments: Any, **settings: Any) -> Self:
        conn = super().connect(*arguments, cursor_factory=Cursor, **settings)
        conn.adapters.register_dumper(tuple, TupleDumper)
        conn.adapters.register_dumper("psycopg2._json.Json", JsonDumper)
        return conn

    def __exit__(self, kind: Any, *error: Any) -> None:
        """Ends the transaction, and leaves the connection open."""
        if not self.closed:
            self.rollback() if kind else self.commit()

    def __del__(self, *ignored: Any) -> None:
        """libpq closes it, and no warning is due."""

    @property
    def encoding(self) -> str:
        return self.info.parameter_status("client_encoding") or "UTF8"

    def cursor(self, *name: Any, cursor_factory: Any = None, **options: Any) -> Any:
        if cursor_factory:
            if cursor_factory.__name__ not in _ROWS:
                raise TypeError(f"cursor_factory must be one of {', '.join(_ROWS)}.")
            options["row_factory"] = _ROWS[cursor_factory.__name__]
        return super().cursor(*name, **options)

    def set_session(self, *, autocommit: bool | None = None, readonly: bool | None = None) -> None:
        self.autocommit = self.autocommit if autocommit is None else autocommit
        self.read_only = self.read_only if readonly is None else readonly

    def set_isolation_level(self, value: Any) -> None:
        """psycopg2's level 0 is autocommit, and it numbers the others differently."""
        if not isinstance(value, psycopg.IsolationLevel | None):
            self.autocommit = value == 0
            value = psycopg.IsolationLevel(value % 4 + 1) if value else None
        super().set_isolation_level(value)


class Cursor(ClientCursor[Any]):
    def mogrify(self, query: Any, params: Any = None) -> bytes:  # type: ignore[override]
        return super().mogrify(query, params).encode(self.connection.info.encoding)

    def copy_expert(self, sql: Any, file: Any, size: int = _BLOCK) -> None:
        """Runs a COPY statement from an open file or into one, of text or of bytes."""
        with self.copy(sql) as copy:
            assert self.pgresult is not None
            if self.pgresult.status == ExecStatus.COPY_OUT:
                is_text, encoding = isinstance(file, io.TextIOBase), self.connection.info.encoding
                for row in copy:
                    file.write(str(row, encoding) if is_text else row)
                return
            first = file.read(size)
            copy.write(first.removeprefix("\ufeff" if isinstance(first, str) else BOM_UTF8))
            while block := file.read(size):
                copy.write(block)

    def copy_from(
        self,
        file: Any,
        table: str,
        sep: str = "\t",
        null: str = "\\N",
        size: int = _BLOCK,
        columns: Iterable[str] | None = None,
    ) -> None:
        names = sql.SQL(", ").join(map(sql.Identifier, columns or ()))
        statement = sql.SQL("COPY {} {} FROM STDIN (DELIMITER {}, NULL {})").format(
            sql.Identifier(table), sql.SQL("({})" if columns else "").format(names), sep, null
        )
        self.copy_expert(statement, file, size)
