"""Variables, encrypted at rest. The environment's take precedence, as in Airflow."""

import sqlalchemy as sa

from nbflow.model.base import Record
from nbflow.store import keys, signals
from nbflow.store.database import Database
from nbflow.store.dialects import upsert
from nbflow.store.tables import variables
from nbflow.system import environment


class VariableRecord(Record):
    key: str
    value: str | None  # None if another key encrypted it.
    description: str | None = None


def get(database: Database, key: str) -> str | None:
    if (text := environment.variable(key)) is not None:
        return text
    if not database.exists():
        return None
    with database.read() as db:
        token = db.scalar(sa.select(variables.c.encrypted_value).filter_by(key=key))
    return token and keys.decrypt(database.project, token, f"The variable {key!r}")


def stored(database: Database) -> list[VariableRecord]:
    if not database.exists():
        return []
    with database.read() as db:
        rows = db.execute(variables.select().order_by(variables.c.key)).all()
    return [VariableRecord(key, _readable(database, token), about) for key, token, about in rows]


def put(database: Database, *given: VariableRecord) -> None:
    """Sets them all or none. A description of None leaves the stored one."""
    with database.write(signals.SECRETS) as db:
        for each in given:
            token = db.scalar(sa.select(variables.c.encrypted_value).filter_by(key=each.key))
            # An unchanged token shows that DAG files which read the variable needn't reload.
            if token is None or _readable(database, token) != (each.value or ""):
                token = keys.encrypt(database.project, each.value or "")
            about = {} if each.description is None else {"description": each.description}
            upsert(db, variables, [{"key": each.key, "encrypted_value": token, **about}])


def delete(database: Database, key: str) -> bool:
    with database.write(signals.SECRETS) as db:
        return db.execute(variables.delete().filter_by(key=key)).rowcount > 0


def _readable(database: Database, token: str) -> str | None:
    try:
        return keys.decrypt(database.project, token, "A variable")
    except keys.WrongKey:
        return None
