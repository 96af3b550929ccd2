"""A MySQL result as Arrow tables.

PyMySQL decodes each value in Python, which takes ten times as long as everything else in an
export. So once it has read the column descriptions, the rows are taken from its socket in blocks
and cut up with NumPy. In the text protocol a packet is a three-byte length, a counter and a row;
a row is its values, each after its own length.
"""

import io
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pymysql import err
from pymysql.constants import CR, FIELD_TYPE, FLAG, SERVER_STATUS

from nbflow.operators.sql.batches import BATCH_BYTES, column_names, decimal_type, from_cursor

_HEADER = 4
_FULL_PACKET = 0xFFFFFF  # The row goes on in the next one.
_NULL, _END, _ERROR = 0xFB, 0xFE, 0xFF
_LENGTH_BYTES = {0xFC: 2, 0xFD: 3, 0xFE: 8}
_BINARY_CHARSET = 63
_TYPES = {
    **dict.fromkeys(
        (FIELD_TYPE.TINY, FIELD_TYPE.SHORT, FIELD_TYPE.INT24, FIELD_TYPE.LONG, FIELD_TYPE.YEAR),
        pa.int64(),
    ),
    **dict.fromkeys((FIELD_TYPE.FLOAT, FIELD_TYPE.DOUBLE), pa.float64()),
    **dict.fromkeys((FIELD_TYPE.DATETIME, FIELD_TYPE.TIMESTAMP), pa.timestamp("us")),
    **dict.fromkeys((FIELD_TYPE.JSON, FIELD_TYPE.TIME, FIELD_TYPE.NULL), pa.string()),
    FIELD_TYPE.DATE: pa.date32(),
}


def read_batches(cursor: Any) -> Iterator[Any]:
    """Takes an unbuffered cursor that has run its query and fetched nothing."""
    names, conn, result = column_names(cursor), cursor.connection, cursor._result
    if conn.encoding != "utf8" or not result.unbuffered_active:
        yield from from_cursor(cursor)
        return
    types = [_arrow_type(field) for field in result.fields]
    result.unbuffered_active = False  # Or PyMySQL would wait for the rows that we have taken.
    try:
        for block, starts in _read_blocks(conn):
            yield pa.table(_cut_columns(block, starts, types), names=names)
    except BaseException:
        conn._force_close()
        raise
    cursor.connection = None


def _arrow_type(field: Any) -> Any:
    unsigned = bool(field.flags & FLAG.UNSIGNED)
    if field.type_code == FIELD_TYPE.LONGLONG:
        return pa.uint64() if unsigned else pa.int64()
    if field.type_code in (FIELD_TYPE.DECIMAL, FIELD_TYPE.NEWDECIMAL):
        return decimal_type(field.length - (not unsigned) - (field.scale > 0), field.scale)
    text = pa.binary() if field.charsetnr == _BINARY_CHARSET else pa.string()
    return _TYPES.get(field.type_code, text)


def _read_blocks(conn: Any) -> Iterator[tuple[bytearray, list[int]]]:
    """Blocks of whole rows with where each row starts. The last block may have none."""
    header_at = struct.Struct("<IB").unpack_from
    block, at = bytearray(), 0
    starts: list[int] = []
    while True:
        if not (more := conn._rfile.read1(1 << 20)):
            raise err.OperationalError(CR.CR_SERVER_LOST, "Lost the server during the query")
        block += more
        filled = len(block)
        while at + _HEADER < filled:
            header, first = header_at(block, at)
            length = header & _FULL_PACKET
            end = at + _HEADER + length
            if end > filled:
                break
            if length == _FULL_PACKET:
                if not (end := _join_packets(block, end)):
                    break
                filled = len(block)
            elif first == _ERROR:
                err.raise_mysql_exception(bytes(block[at + _HEADER : end]))
            elif first == _END:
                _hand_back(conn, block[at:end], bytes(block[end:]))
                yield block, starts
                return
            starts.append(at + _HEADER)
            at = end
        if at >= BATCH_BYTES:
            yield block, starts
            block, starts, at = block[at:], [], 0


def _hand_back(conn: Any, last: bytearray, beyond: bytes) -> None:
    """Even a comment after the query's semicolon has a result, which PyMySQL must go on to read."""
    counter, status = struct.unpack_from("<3xB3xH", last)
    if status & SERVER_STATUS.SERVER_MORE_RESULTS_EXISTS:
        conn._result.has_next, conn._next_seq_id = True, (counter + 1) % 256
        conn._rfile = io.BufferedReader(_Unread(beyond, conn._rfile))


class _Unread(io.RawIOBase):
    """A stream with some bytes put back before it."""

    def __init__(self, first: bytes, rest: Any) -> None:
        self._first, self._rest = io.BytesIO(first), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._first.readinto(buffer) or int(self._rest.readinto1(buffer))

    def close(self) -> None:
        self._rest.close()
        super().close()


def _join_packets(block: bytearray, at: int) -> int:
    """Removes the inner headers of a row of 16 MB or more. Its end, or 0 if more is to come."""
    headers, length = [], _FULL_PACKET
    while length == _FULL_PACKET:
        headers.append(at)
        length = int.from_bytes(block[at : at + 3], "little")
        at += _HEADER + length
        if at > len(block):
            return 0
    for header in reversed(headers):
        del block[header : header + _HEADER]
    return at - _HEADER * len(headers)


def _cut_columns(block: bytearray, starts: list[int], types: list[Any]) -> list[Any]:
    if not starts:
        return [pa.array([], kind) for kind in types]
    data, at = np.frombuffer(block, np.uint8), np.array(starts, np.int64)
    columns = []
    for kind in types:
        marks = data[at]
        lengths = np.where(marks < _NULL, marks, 0).astype(np.int64)
        at = at + 1
        for mark, width in _LENGTH_BYTES.items():
            if (long := np.flatnonzero(marks == mark)).size:
                places = np.arange(width)
                lengths[long] = data[at[long, None] + places].astype(np.int64) @ 256**places
                at[long] += width
        # Every second entry of this array is a value; the others are what lies between them.
        bounds = np.column_stack([at, at + lengths]).astype(np.int32)
        buffers = [None, pa.py_buffer(bounds), pa.py_buffer(block)]
        pieces = pa.Array.from_buffers(pa.binary(), bounds.size - 1, buffers)
        values = pieces.take(pa.array(np.arange(0, bounds.size, 2), mask=marks == _NULL))
        columns.append(values if kind == pa.binary() else _convert(values.cast(pa.string()), kind))
        at = at + lengths
    return columns


def _convert(texts: Any, kind: Any) -> Any:
    if pa.types.is_temporal(kind):  # MySQL's zero date means that there is none.
        texts = pc.if_else(pc.starts_with(texts, "0000-00-00"), None, texts)
    return texts.cast(kind)
