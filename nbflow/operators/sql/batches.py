"""Query results as Arrow tables, from any DB-API cursor."""

import json
import pickle
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import time
from decimal import Decimal
from tempfile import TemporaryFile
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from nbflow.model.errors import InputError

BATCH_BYTES = 2 << 20
DIGITS = pa.large_string()  # Decimal numbers as text, until `settled` has seen them all.
_FLOAT_DIGITS = 15  # A decimal of this many digits survives a trip through a float.
_MOST_ROWS = 20_000
_MISMATCH = (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OverflowError)


def decimal_type(precision: int, scale: int) -> Any:
    """Floats, as pandas gives, where they lose no digit."""
    if precision <= _FLOAT_DIGITS:
        return pa.float64()
    if precision > 76:
        return pa.string()
    return (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, scale)


def column_names(cursor: Any) -> list[str]:
    if cursor.description is None:
        raise InputError("The statement gave no result to export. Use a SELECT.")
    return [column[0] for column in cursor.description]


def from_cursor(cursor: Any) -> Iterator[Any]:
    return settled(_read_tables(cursor))


def _read_tables(cursor: Any) -> Iterator[Any]:
    names, size = column_names(cursor), 100
    if not (rows := cursor.fetchmany(size)):
        yield pa.table([pa.array([], pa.string())] * len(names), names=names)
    while rows:
        if isinstance(rows[0], Mapping):
            rows = [tuple(row.values()) for row in rows]
        columns = [to_array([row[index] for row in rows]) for index in range(len(names))]
        yield (table := pa.table(columns, names=names))
        size = BATCH_BYTES // (table.nbytes // len(rows) + 1)
        rows = cursor.fetchmany(max(1, min(_MOST_ROWS, size)))


def to_array(values: Sequence[Any]) -> Any:
    """Values that share no Arrow type become text."""
    first = next((value for value in values if value is not None), None)
    if isinstance(first, Decimal):
        return pa.array([None if each is None else f"{each:f}" for each in values], DIGITS)
    if not (isinstance(first, dict) or (isinstance(first, time) and first.tzinfo)):
        try:
            if not isinstance((array := pa.array(values)).type, pa.BaseExtensionType):
                return array
        except _MISMATCH:
            pass
    return _as_text(values)


def _as_text(values: Sequence[Any]) -> Any:
    return pa.array([None if each is None else _text(each) for each in values], pa.string())


def _text(value: Any) -> str:
    return json.dumps(value, default=str) if isinstance(value, dict | list) else str(value)


def settled(tables: Iterable[Any]) -> Iterator[Any]:
    """Tables whose types follow from their values wait on disk, and then get the same types."""
    columns: list[_Column] = []
    count = 0
    with TemporaryFile() as spool:
        for table in tables:
            columns = columns or [_Column() for _ in table.columns]
            for column, values in zip(columns, table.columns, strict=True):
                column.admit(values)
            pickle.dump(table, spool, protocol=5)
            count += 1
        spool.seek(0)
        for _ in range(count):
            table = pickle.load(spool)
            pairs = zip(columns, table.columns, strict=True)
            yield pa.table([column.convert(values) for column, values in pairs], table.column_names)


class _Column:
    """Finds the narrowest type that changes none of a column's values."""

    def __init__(self) -> None:
        self._type = pa.null()
        self._whole = self._scale = self._significant = 0
        self._has_huge_integer = False

    def admit(self, values: Any) -> None:
        if values.type == DIGITS:
            parts = pc.extract_regex(values, r"(?P<whole>\d+)\.?(?P<scale>\d*)").flatten()
            significant = pc.ascii_trim(pc.replace_substring(values, ".", ""), "-0")
            self._whole = max(self._whole, _longest(parts[0]))
            self._scale = max(self._scale, _longest(parts[1]))
            self._significant = max(self._significant, _longest(significant))
        elif pa.types.is_integer(values.type):
            ends = pc.min_max(values).as_py().values()
            self._has_huge_integer |= any(abs(end or 0) > 2**53 for end in ends)
        try:
            schemas = [pa.schema([("column", kind)]) for kind in (self._type, values.type)]
            self._type = pa.unify_schemas(schemas, promote_options="permissive").types[0]
        except _MISMATCH:
            self._type = pa.string()
        if self._has_huge_integer and pa.types.is_floating(self._type):
            self._type = pa.string()

    def convert(self, values: Any) -> Any:
        if self._type == pa.string() and pa.types.is_nested(values.type):
            return _as_text(values.to_pylist())
        if self._type != DIGITS:
            return values.cast(self._type)
        if self._significant <= _FLOAT_DIGITS:
            return values.cast(pa.float64())
        exact = decimal_type(max(self._whole + self._scale, 38), self._scale)
        return without_nan(values.cast(pa.string())).cast(exact)


def without_nan(texts: Any) -> Any:
    """A decimal has no way to say NaN but as a missing value."""
    return pc.if_else(pc.equal(texts, "NaN"), None, texts)


def _longest(texts: Any) -> int:
    return pc.max(pc.binary_length(texts)).as_py() or 0


def gathered(tables: Iterable[Any]) -> Iterator[Any]:
    """Joins small tables of one schema into batches."""
    waiting, size = [], 0
    for table in tables:
        waiting.append(table)
        if (size := size + table.nbytes) >= BATCH_BYTES:
            yield pa.concat_tables(waiting).combine_chunks()
            waiting, size = [], 0
    if waiting:
        yield pa.concat_tables(waiting).combine_chunks()
