"""Query results as Arrow tables, from any DB-API cursor."""

import json
import pickle
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from tempfile import TemporaryFile
from typing import Any

import pyarrow as pa

from nbflow.model.errors import InputError

BATCH_BYTES = 2 << 20
FLOAT_DIGITS = 15  # A decimal of this many digits survives a trip through a float.
_MOST_ROWS = 20_000
_MISMATCH = (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OverflowError)


def decimal_type(precision: int, scale: int) -> Any:
    """Floats, as pandas gives, where they lose no digit."""
    if precision <= FLOAT_DIGITS:
        return pa.float64()
    if precision > 76:
        return pa.string()
    return (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, scale)


def column_names(cursor: Any) -> list[str]:
    if cursor.description is None:
        raise InputError("The statement gave no result to export. Use a SELECT.")
    return [column[0] for column in cursor.description]


def from_cursor(cursor: Any) -> Iterator[Any]:
    """A cursor doesn't state its types, so the rows wait on disk until all have been seen."""
    names = column_names(cursor)
    types, count = [pa.null()] * len(names), 0
    with TemporaryFile() as spool:
        for columns in _read_columns(cursor):
            types = [_wider(kind, each.type) for kind, each in zip(types, columns, strict=True)]
            pickle.dump(columns, spool, protocol=5)
            count += 1
        spool.seek(0)
        if not count:
            yield pa.table([pa.array([], pa.string())] * len(names), names=names)
        for _ in range(count):
            columns = [
                each.cast(kind) for each, kind in zip(pickle.load(spool), types, strict=True)
            ]
            yield pa.table(columns, names=names)


def _read_columns(cursor: Any) -> Iterable[list[Any]]:
    size = 100
    while rows := cursor.fetchmany(size):
        if isinstance(rows[0], Mapping):
            rows = [tuple(row.values()) for row in rows]
        columns = [_to_array([row[index] for row in rows]) for index in range(len(rows[0]))]
        row_bytes = sum(column.nbytes for column in columns) // len(rows) + 1
        size = max(1, min(_MOST_ROWS, BATCH_BYTES // row_bytes))
        yield columns


def _to_array(values: Sequence[Any]) -> Any:
    first = next((value for value in values if value is not None), None)
    if isinstance(first, Decimal) and all(map(_fits_float, values)):
        return pa.array([None if value is None else float(value) for value in values])
    if not isinstance(first, dict):
        try:
            array = pa.array(values)
            return array if not isinstance(array.type, pa.BaseExtensionType) else _as_text(values)
        except _MISMATCH:
            pass
    return _as_text(values)


def _fits_float(value: Any) -> bool:
    return value is None or len(Decimal(value).as_tuple().digits) <= FLOAT_DIGITS


def _as_text(values: Sequence[Any]) -> Any:
    def text(value: Any) -> str:
        return json.dumps(value, default=str) if isinstance(value, dict | list) else str(value)

    return pa.array([None if value is None else text(value) for value in values], pa.string())


def _wider(one: Any, other: Any) -> Any:
    if {pa.types.is_decimal(one), pa.types.is_decimal(other)} == {True, False} and (
        pa.float64() in (one, other)
    ):
        return pa.string()
    try:
        schemas = [pa.schema([("column", kind)]) for kind in (one, other)]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except _MISMATCH:
        return pa.string()
