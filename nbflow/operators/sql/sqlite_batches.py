"""A SQLite result as Arrow tables, through ADBC, which makes no Python object of each value.

ADBC fixes a column's type by its first rows. Where that would change a value, or where it fails
for any other reason, the caller reads the result through `sqlite3` instead.
"""

import os
from collections.abc import Iterator
from itertools import chain
from typing import Any

import psutil
import pyarrow as pa
import pyarrow.compute as pc

from nbflow.operators.sql.batches import gathered, settled

_ROWS_AT_ONCE = "4096"
_SHORTENED_FLOAT = r"^-?\d\.\d{6}e[+-]\d+$"  # How it writes a float among a first batch's texts.


def read_batches(path: str, address: str, query: str, parameters: Any) -> Iterator[Any] | None:
    """`address` opens the file read-only, so the query can safely be run again."""
    is_plain = isinstance(parameters or (), list | tuple) and all(
        type(each) in (str, int, float) for each in parameters or ()
    )
    if not is_plain or _is_open_here(path):
        return None
    tables = settled(map(_untyped_nulls, gathered(_read(address, query, parameters))))
    try:
        return chain([next(tables)], tables)  # The first comes only when all have been read.
    except Exception:
        return None


def _is_open_here(path: str) -> bool:
    """ADBC has its own SQLite, and two in one process would undo each other's file locks."""
    return os.path.realpath(path) in (each.path for each in psutil.Process().open_files())


def _read(address: str, query: str, parameters: Any) -> Iterator[Any]:
    # Not through its DB-API, which imports polars and takes as long as a million rows.
    from adbc_driver_manager import AdbcConnection, AdbcStatement
    from adbc_driver_sqlite import connect

    with connect(address) as file, AdbcConnection(file) as conn, AdbcStatement(conn) as statement:
        statement.set_options(**{"adbc.sqlite.query.batch_rows": _ROWS_AT_ONCE})
        statement.set_sql_query(query)
        if parameters:
            statement.bind(pa.record_batch({str(at): [each] for at, each in enumerate(parameters)}))
        yield from _checked(pa.RecordBatchReader.from_stream(statement.execute_query()[0]))


def _checked(reader: Any) -> Iterator[Any]:
    with reader:
        for count, batch in enumerate(reader):
            batch.validate(full=True)
            if any(_may_be_changed(column, count == 0) for column in batch.columns):
                raise ValueError("A column holds values of several types.")
            if len(batch):
                yield pa.table(batch)


def _untyped_nulls(table: Any) -> Any:
    """ADBC takes a column without a value for one of whole numbers."""
    columns = [pa.nulls(len(each)) if each.null_count == len(each) else each for each in table]
    return pa.table(columns, names=table.column_names)


def _may_be_changed(column: Any, is_first: bool) -> bool:
    if column.type == pa.float64():  # It may have been a whole number, with more digits.
        return bool((pc.max(pc.abs(column)).as_py() or 0) >= 2**53)
    if is_first and column.type in (pa.string(), pa.binary()):
        return bool(pc.any(pc.match_substring_regex(column, _SHORTENED_FLOAT)).as_py())
    return False
