"""A PostgreSQL result as Arrow tables. COPY's text goes straight to Arrow's parser."""

import select
from collections.abc import Iterator
from typing import Any

import psycopg
import pyarrow as pa
from pyarrow import csv

from nbflow.operators.sql.batches import BATCH_BYTES, column_names, decimal_type, from_cursor

_TYPES = {
    **dict.fromkeys(("int2", "int4", "int8", "oid"), pa.int64()),
    **dict.fromkeys(("float4", "float8"), pa.float64()),
    **dict.fromkeys(("text", "varchar", "bpchar", "name", "uuid", "json", "jsonb"), pa.string()),
    "bool": pa.bool_(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
}


def read_batches(conn: Any, query: str) -> Iterator[Any]:
    cursor = conn.execute("SET LOCAL DateStyle = ISO")
    try:
        with conn.transaction():
            cursor.execute(f"SELECT * FROM (\n{query}\n) AS result LIMIT 0")
    except (psycopg.errors.SyntaxError, psycopg.errors.FeatureNotSupported):
        yield from from_cursor(conn.execute(query))  # Such as SHOW, or DELETE ... RETURNING.
        return
    names, types = column_names(cursor), [_arrow_type(column) for column in cursor.description]
    if None in types:
        with conn.cursor("nbflow_rows") as on_server:
            yield from from_cursor(on_server.execute(query))
        return
    is_empty = True
    for block in _copy_blocks(conn, f"COPY (\n{query}\n) TO STDOUT (FORMAT csv, ENCODING 'UTF8')"):
        is_empty = False
        yield _parse(block, types).rename_columns(names)
    if is_empty:
        yield pa.table([pa.array([], kind) for kind in types], names=names)


def _arrow_type(column: Any) -> Any:
    known = psycopg.postgres.types.get(column.type_code)
    if known is None or known.oid != column.type_code:
        return None
    if known.name == "numeric":
        # With no stated precision, as for a SUM, there is no fixed scale to keep.
        return decimal_type(column.precision or 0, column.scale or 0)
    return _TYPES.get(known.name)


def _copy_blocks(conn: Any, statement: str) -> Iterator[bytearray]:
    """Whole rows. psycopg's own `copy` spends several times as long on each."""
    libpq, block = conn.pgconn, bytearray()
    _check(libpq.exec_(statement.encode(conn.info.encoding)))
    next_row, readable = libpq.get_copy_data, select.poll()
    readable.register(libpq.socket, select.POLLIN)
    while True:
        size, row = next_row(1)
        if size > 0:
            block += row
        elif size < 0:
            break
        else:
            if len(block) >= BATCH_BYTES:
                yield block
                block = bytearray()
            readable.poll()
            libpq.consume_input()
    while (result := libpq.get_result()) is not None:
        _check(result)
    if block:
        yield block


def _check(result: Any) -> None:
    if result.status == psycopg.pq.ExecStatus.FATAL_ERROR:
        raise psycopg.errors.error_from_result(result)


def _parse(block: bytearray, types: list[Any]) -> Any:
    names = [str(index) for index in range(len(types))]
    # The parser would take a first value that starts with U+FEFF for a byte order mark.
    text = b"\xef\xbb\xbf" + block
    return csv.read_csv(
        pa.BufferReader(text),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=len(text) + 1),
        csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        csv.ConvertOptions(
            column_types=dict(zip(names, types, strict=True)),
            null_values=[""],
            true_values=["t"],
            false_values=["f"],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
