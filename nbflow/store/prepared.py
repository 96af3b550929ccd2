"""Runs the writes that each task causes straight on the driver's cursor.

SQLAlchemy compiles them and converts their values. Its work around each call, which takes several
times as long as the database's own, is left out.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import sqlalchemy as sa

Row = Mapping[str, Any]


def write(db: sa.Connection, statement: sa.Insert | sa.Update, rows: Sequence[Row]) -> int:
    """How many rows it changed. `statement` is built once, and `rows` give the same names."""
    text, parameters = _compiled(db.dialect, statement, tuple(rows[0]))
    driver_error = db.dialect.loaded_dbapi.Error
    try:
        cursor = db.connection.cursor()
        if len(rows) == 1:
            cursor.execute(text, parameters(rows[0]))
        else:
            cursor.executemany(text, list(map(parameters, rows)))
    except driver_error as error:
        if db.dialect.is_disconnect(error, db.connection, None):
            db.invalidate(error)  # Else it would be rolled back, and that failure logged.
        raise sa.exc.DBAPIError.instance(text, None, error, driver_error) from error
    return cursor.rowcount


@lru_cache(maxsize=128)
def _compiled(
    dialect: sa.Dialect, statement: sa.Insert | sa.Update, given: tuple[str, ...]
) -> tuple[str, Callable[[Row], Any]]:
    compiled: Any = statement.compile(dialect=dialect, column_keys=list(given))
    defaults = {column.key: column.default.arg for column in compiled.insert_prefetch}
    names = compiled.positiontup or list(compiled.params)
    converters = [
        (name, compiled.binds[name].type.dialect_impl(dialect).bind_processor(dialect))
        for name in names
    ]

    def parameters(row: Row) -> Any:
        row = {**defaults, **row} if defaults else row
        values = [convert(row[name]) if convert else row[name] for name, convert in converters]
        return values if dialect.positional else dict(zip(names, values, strict=True))

    return compiled.string, parameters
