"""Connections, with passwords and extras encrypted. The environment's take precedence."""

from contextlib import suppress
from typing import Any

import msgspec
import sqlalchemy as sa

from nbflow.model.records import ConnectionRecord
from nbflow.store import keys, signals
from nbflow.store.columns import records
from nbflow.store.database import Database
from nbflow.store.dialects import upsert
from nbflow.store.tables import connections
from nbflow.system import environment

_ENCRYPTED = ("password", "extra")


def get(database: Database, conn_id: str) -> ConnectionRecord | None:
    if found := environment.connection(conn_id):
        return found
    if not database.exists():
        return None
    with database.read() as db:
        row = db.execute(connections.select().filter_by(conn_id=conn_id)).first()
    return None if row is None else _decrypted(database, row)


def stored(database: Database) -> list[ConnectionRecord]:
    """Every stored connection. One that another key encrypted comes without its secrets."""
    if not database.exists():
        return []
    with database.read() as db:
        rows = db.execute(connections.select().order_by(connections.c.conn_id)).all()
    found = {each.conn_id: each for each in records(ConnectionRecord, rows)}
    for row in rows:
        with suppress(keys.WrongKey):
            found[row.conn_id] = _decrypted(database, row)
    return list(found.values())


def put(database: Database, *given: ConnectionRecord) -> None:
    rows = [msgspec.structs.asdict(each) for each in given]
    for row in rows:
        for name in _ENCRYPTED:
            text = row.pop(name)
            row[f"encrypted_{name}"] = text and keys.encrypt(database.project, text)
    with database.write(signals.SECRETS) as db:
        upsert(db, connections, rows)


def delete(database: Database, conn_id: str) -> bool:
    with database.write(signals.SECRETS) as db:
        return db.execute(connections.delete().filter_by(conn_id=conn_id)).rowcount > 0


def _decrypted(database: Database, row: sa.Row[Any]) -> ConnectionRecord:
    fields, what = row._asdict(), f"The connection {row.conn_id!r}"
    for name in _ENCRYPTED:
        token = fields.pop(f"encrypted_{name}")
        fields[name] = token and keys.decrypt(database.project, token, what)
    return ConnectionRecord(**fields)
