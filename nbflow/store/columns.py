"""Column types, and the step from rows to records."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa

T = TypeVar("T")

Serial = sa.BigInteger().with_variant(sa.Integer, "sqlite")


class Moment(sa.TypeDecorator[datetime]):
    """An instant, stored and returned in UTC."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and datetime.combine(value, value.time(), UTC)  # Quicker than `replace`.


class Prose(sa.TypeDecorator[str]):
    """Text that may quote anything, such as an error's. PostgreSQL can't hold a NUL."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and value.replace("\0", "\\x00").encode(errors="replace").decode()


class Encoded(sa.TypeDecorator[Any]):
    """A record of the given type, stored as JSON text."""

    impl = sa.Text
    cache_ok = True

    def __init__(self, shape: Any) -> None:
        super().__init__()
        self.shape = shape
        self._decode = msgspec.json.Decoder(shape).decode

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str | None:
        return None if value is None else msgspec.json.encode(value).decode()

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Any:
        return None if value is None else self._decode(value)


def undecoded(column: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
    return sa.type_coerce(column, sa.types.NullType())


def holds(column: sa.ColumnElement[Any], text: str) -> sa.ColumnElement[bool]:
    """Whether an `Encoded` column has `text` as a key or as a value."""
    encoded = msgspec.json.encode(text).decode()
    return sa.type_coerce(column, sa.Text).contains(encoded, autoescape=True)


def records(shape: type[T], rows: Iterable[sa.Row[Any]]) -> list[T]:
    found = rows.all() if isinstance(rows, sa.Result) else list(rows)
    # SQLAlchemy's names are a subclass of `str`, which msgspec refuses as a key.
    names = [str(name) for name in found[0]._fields] if found else []
    return [msgspec.convert(dict(zip(names, row, strict=True)), shape) for row in found]
