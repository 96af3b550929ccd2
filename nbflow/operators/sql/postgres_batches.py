"""A PostgreSQL result as Arrow tables. COPY's text goes straight to Arrow's parser."""

import re
import select
from collections.abc import Iterator
from typing import Any

import psycopg
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from nbflow.operators.sql import batches

_TYPES = {
    **dict.fromkeys(("int2", "int4", "int8", "oid"), pa.int64()),
    **dict.fromkeys(("float4", "float8"), pa.float64()),
    **dict.fromkeys(("bytea", "time", "interval"), None),
    "bool": pa.bool_(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
}
_NOT_CODE = re.compile(r"""'[^']*'|"[^"]*"|--.*|/\*[\s\S]*?\*/""")
_DIVIDES = re.compile(r"/|\b(avg|stddev\w*|var\w+)\s*\(", re.IGNORECASE)
_ENDS_OF_TIME = {"infinity": "9999-12-31 23:59:59.999999", "-infinity": "0001-01-01 00:00:00"}


def read_batches(conn: Any, query: str) -> Iterator[Any]:
    cursor = conn.execute("SET LOCAL DateStyle = ISO")
    try:
        with conn.transaction():
            cursor.execute(f"SELECT * FROM (\n{query}\n) AS result LIMIT 0")
    except (psycopg.errors.SyntaxError, psycopg.errors.FeatureNotSupported):
        return batches.from_cursor(conn.execute(query))  # Such as SHOW, or DELETE ... RETURNING.
    divides = bool(_DIVIDES.search(_NOT_CODE.sub(" ", query)))
    types = [
        _arrow_type(column, is_rounded=divides and not cursor.pgresult.ftable(index))
        for index, column in enumerate(cursor.description)
    ]
    tables = _read_tables(cursor, query, types)
    return batches.settled(tables) if {None, batches.DIGITS} & set(types) else tables


def _arrow_type(column: Any, is_rounded: bool) -> Any:
    """None for a type that only psycopg can read. One that it doesn't know either is text."""
    if (known := psycopg.postgres.types.get(column.type_code)) is None:
        return pa.string()
    if known.array_oid == column.type_code:
        return None
    if known.name != "numeric":
        return _TYPES.get(known.name, pa.string())
    if column.precision and 0 <= column.scale <= column.precision:
        return batches.decimal_type(column.precision, column.scale)
    return pa.float64() if is_rounded else batches.DIGITS


def _read_tables(cursor: Any, query: str, types: list[Any]) -> Iterator[Any]:
    conn, names = cursor.connection, batches.column_names(cursor)
    readable, is_empty = [kind or pa.string() for kind in types], True
    for block in _copy_blocks(conn, f"COPY (\n{query}\n) TO STDOUT (FORMAT csv, ENCODING 'UTF8')"):
        is_empty = False
        columns = zip(_parse(block, readable), types, cursor.description, strict=True)
        yield pa.table(
            [each if kind else _load(conn, about.type_code, each) for each, kind, about in columns],
            names=names,
        )
    if is_empty:
        yield pa.table([pa.array([], kind) for kind in readable], names=names)


def _load(conn: Any, oid: int, texts: Any) -> Any:
    load = psycopg.adapt.Transformer(conn).get_loader(oid, psycopg.pq.Format.TEXT).load
    encoding = conn.info.encoding
    return batches.to_array([text and load(text.encode(encoding)) for text in texts.to_pylist()])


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
            if len(block) >= batches.BATCH_BYTES:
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


def _parse(block: bytearray, types: list[Any]) -> list[Any]:
    try:
        return list(_read_csv(block, types).columns)
    except pa.ArrowInvalid:
        odd = [pa.types.is_temporal(kind) or pa.types.is_decimal(kind) for kind in types]
        wider = [pa.string() if is_odd else kind for kind, is_odd in zip(types, odd, strict=True)]
        columns = zip(_read_csv(block, wider).columns, types, odd, strict=True)
        return [_finite(each, kind) if is_odd else each for each, kind, is_odd in columns]


def _finite(texts: Any, kind: Any) -> Any:
    """An infinite date becomes the first or the last that Python has, as in psycopg2."""
    if pa.types.is_decimal(kind):
        return batches.without_nan(texts).cast(kind)
    for word, moment in _ENDS_OF_TIME.items():
        end = moment[:10] if kind == pa.date32() else moment + "Z" * bool(kind.tz)
        texts = pc.if_else(pc.equal(texts, word), end, texts)
    return texts.cast(kind)


def _read_csv(block: bytearray, types: list[Any]) -> Any:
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
