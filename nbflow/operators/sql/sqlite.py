"""SQLite, through Python's own `sqlite3`."""

import re
from collections.abc import Generator
from datetime import date, time
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode
from uuid import UUID

from nbflow.authoring import bridge
from nbflow.authoring.trigger_values import check_code
from nbflow.model.errors import InputError
from nbflow.operators.clients import CONNECT_TIMEOUT, load_client
from nbflow.operators.sql.hook import DbApiHook

_COMMENTS = r"(?:\s|--[^\n]*+|/\*.*?\*/)*+"
_NOTHING = re.compile(rf"{_COMMENTS};?", re.DOTALL)
_OWN_TRANSACTION = re.compile(
    rf"{_COMMENTS}(?:BEGIN|VACUUM|PRAGMA|ATTACH|DETACH)\b", re.IGNORECASE | re.DOTALL
)


class SqliteHook(DbApiHook):
    """The connection's host is the file. A relative one lies in the project's folder."""

    conn_name_attr = "sqlite_conn_id"
    default_conn_name = "sqlite_default"
    conn_type = "sqlite"
    placeholder = "?"
    supports_autocommit = True
    sqlalchemy_scheme = "sqlite"

    @property
    def path(self) -> str:
        host, rest = self.connection.host or "", self.connection.schema or ""
        name = f"{host}/{rest}" if rest else host
        if not name:
            raise InputError(f"Connection {self.get_conn_id()!r} needs a file's path as its host.")
        if name.lstrip("/") == ":memory:":
            return ":memory:"
        name = re.sub("^/+", "/", name.removeprefix("file:"))
        return str(bridge.project().root / Path(name).expanduser())

    def _address(self, **options: str) -> str:
        return f"file:{quote(self.path)}?{urlencode(self.extras | options)}"

    def get_conn(self, **options: str) -> Any:
        import sqlite3

        address, timeout = self._address(**options), self.extras.number("timeout", CONNECT_TIMEOUT)
        with self.naming(self.path):
            return sqlite3.connect(address, uri=True, timeout=timeout, check_same_thread=False)

    def get_batches(self, sql: str, parameters: Any = None) -> Generator[Any, None, None]:
        load_client("pyarrow")
        from nbflow.operators.sql.sqlite_batches import read_batches

        check_code(sql, self.language)
        statements, tables = self.split_sql_string(sql.lstrip("\ufeff")), None
        if len(statements) == 1:
            tables = read_batches(self.path, self._address(mode="ro"), statements[0], parameters)
        yield from tables or super().get_batches(sql, parameters)

    def probe(self) -> None:
        conn = self.get_conn(mode="ro")  # Or testing a mistyped path would create it.
        try:
            conn.execute("SELECT count(*) FROM sqlite_master")
        finally:
            conn.close()

    @property
    def sqlalchemy_url(self) -> Any:
        from sqlalchemy import URL

        return URL.create("sqlite", database=self.path)

    def set_autocommit(self, conn: Any, autocommit: bool) -> None:
        conn.isolation_level = None if autocommit else "DEFERRED"

    def get_autocommit(self, conn: Any) -> bool:
        return conn.isolation_level is None

    @staticmethod
    def split_sql_string(sql: str, strip_semicolon: bool = False) -> list[str]:
        from sqlite3 import complete_statement

        parts, start = [], 0
        for semicolon in re.finditer(";", sql):
            if complete_statement(part := sql[start : semicolon.end()]):
                parts.append(part[:-1] if strip_semicolon else part)
                start = semicolon.end()
        return [part.strip() for part in (*parts, sql[start:]) if not _NOTHING.fullmatch(part)]

    def _begin(self, cursor: Any, statements: list[str]) -> None:
        # sqlite3 begins one only at the first INSERT, so a DROP before it would not be undone.
        parts = [part for each in statements for part in self.split_sql_string(each)]
        if len(parts) > 1 and not any(map(_OWN_TRANSACTION.match, parts)):
            only_reads = all(part.upper().startswith("SELECT") for part in parts)
            cursor.execute("BEGIN" if only_reads else "BEGIN IMMEDIATE")

    def _execute(self, cursor: Any, statement: str, parameters: Any) -> None:
        for part in self.split_sql_string(statement):
            super()._execute(cursor, part, parameters)

    @staticmethod
    def _serialize_cell(cell: Any, conn: Any = None) -> Any:
        cell = DbApiHook._serialize_cell(cell)
        if isinstance(cell, date | time):
            return cell.isoformat()
        return str(cell) if isinstance(cell, Decimal | UUID) else cell
