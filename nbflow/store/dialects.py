"""The few statements that SQLite and PostgreSQL spell differently."""

import json
import sqlite3
import time
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from operator import itemgetter
from typing import Any

import msgspec
import sqlalchemy as sa

from nbflow.store import prepared

_WRITERS_LOCK = 0x6E62666C6F77


def lock_out_other_writers(connection: sa.Connection) -> None:
    """SQLite's rule, on PostgreSQL too: what a writer has read stays true until it commits."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    else:
        # A writer that is frozen while it holds the lock must not hold up the others for long.
        connection.exec_driver_sql(
            "BEGIN ISOLATION LEVEL READ COMMITTED; "  # Else it might read from before its wait.
            "SET LOCAL idle_in_transaction_session_timeout = '4s'; "
            f"SELECT pg_advisory_xact_lock({_WRITERS_LOCK})"
        )


def allow_pauses(connection: sa.Connection) -> None:
    """For a writer that has long work to do between two statements."""
    if connection.dialect.name != "sqlite":
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")


def is_about_a_value(error: sa.exc.DBAPIError) -> bool:
    past_a_limit = str(getattr(error.orig, "sqlstate", "")).startswith("54")
    return past_a_limit or isinstance(error, sa.exc.DataError)


def set_journal_mode(connection: sqlite3.Connection, mode: str, patience: float) -> None:
    # Changing the mode ignores SQLite's busy timeout, so processes that start together must retry.
    deadline = time.monotonic() + patience
    while True:
        try:
            connection.execute(f"PRAGMA journal_mode={mode}")
            return
        except sqlite3.OperationalError as error:
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def among(
    connection: sa.Connection, column: sa.ColumnElement[str], texts: Iterable[str]
) -> sa.ColumnElement[bool]:
    """Like IN, but with one parameter however many texts there are."""
    listed = sa.literal(json.dumps(list(texts)), sa.Text)
    if connection.dialect.name == "sqlite":
        items = sa.func.json_each(listed)
    else:
        items = sa.func.json_array_elements_text(sa.cast(listed, sa.JSON))
    return column.in_(sa.select(items.table_valued("value").c.value))


def upsert(connection: sa.Connection, table: sa.Table, rows: list[dict[str, Any]]) -> None:
    """Insert `rows`; where the primary key exists, set just the columns that they give."""
    if not rows:
        return
    dialect, columns = connection.dialect, tuple(rows[0])
    if dialect.name == "sqlite" or len(rows) == 1:
        prepared.write(connection, _upsert(dialect.name, table, columns), rows)
    else:  # PostgreSQL's driver spends a tenth of a millisecond on each set of parameters.
        statement = _upsert(dialect.name, table, columns, from_json=True)
        connection.execute(statement, {"rows": _as_json(dialect, table, rows)})


@cache
def _upsert(
    dialect: str, table: sa.Table, columns: tuple[str, ...], from_json: bool = False
) -> Any:
    insert = import_module(f"sqlalchemy.dialects.{dialect}").insert(table)
    if from_json:
        shape = sa.text(f"CAST(NULL AS {table.name})")
        given = sa.cast(sa.bindparam("rows", type_=sa.Text), sa.JSON)
        found = sa.func.json_populate_recordset(shape, given).table_valued(*columns)
        insert = insert.from_select(columns, sa.select(found))
    changed = {name: insert.excluded[name] for name in columns if not table.c[name].primary_key}
    return insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=changed)


def _as_json(dialect: sa.Dialect, table: sa.Table, rows: list[dict[str, Any]]) -> str:
    """Of rows with one key, the last counts: one statement can't change a row twice."""
    key = itemgetter(*table.primary_key.columns.keys())
    distinct = [dict(row) for row in {key(row): row for row in rows}.values()]
    for name in rows[0]:
        if isinstance(kind := table.c[name].type, sa.TypeDecorator):
            for row in distinct:
                row[name] = kind.process_bind_param(row[name], dialect)
    return msgspec.json.encode(distinct).decode()
