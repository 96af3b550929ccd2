"""XCom rows. `values` turns them into Python values and back."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import sqlalchemy as sa
from msgspec.structs import asdict

from nbflow.model.records import XComRecord
from nbflow.model.services import XComQuery
from nbflow.store.columns import records
from nbflow.store.dialects import upsert
from nbflow.store.tables import xcoms

_COLUMNS = {"runs": "run", "task_ids": "task_id", "map_indexes": "map_index", "key": "key"}


def find(db: sa.Connection, query: XComQuery) -> list[XComRecord]:
    given = _given(query)
    select = _select(tuple(given))
    if query.nth is not None:
        select = select.offset(query.nth).limit(1)
    return records(XComRecord, db.execute(select, given))


def count(db: sa.Connection, query: XComQuery) -> int:
    given = _given(query)
    return db.scalar(sa.select(sa.func.count()).where(*_conditions(given)), given) or 0


def put(db: sa.Connection, pushed: Iterable[XComRecord]) -> None:
    upsert(db, xcoms, [asdict(xcom) for xcom in pushed])


def delete(db: sa.Connection, query: XComQuery) -> int:
    given = _given(query)
    return db.execute(xcoms.delete().where(*_conditions(given)), given).rowcount


def _given(query: XComQuery) -> dict[str, Any]:
    fields: dict[str, Any] = asdict(query) | {"key": None if query.key is None else [query.key]}
    return {name: list(fields[name]) for name in _COLUMNS if fields[name] is not None}


def _conditions(names: Iterable[str]) -> list[sa.ColumnElement[bool]]:
    return [xcoms.c[_COLUMNS[name]].in_(sa.bindparam(name, expanding=True)) for name in names]


@cache
def _select(names: tuple[str, ...]) -> sa.Select[Any]:
    return xcoms.select().where(*_conditions(names)).order_by(*xcoms.primary_key)
