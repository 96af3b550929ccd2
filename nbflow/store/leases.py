"""Named claims by a process. Checked inside a write, a claim holds until that write commits."""

import sqlalchemy as sa

from nbflow.store.dialects import upsert
from nbflow.store.tables import leases

SCHEDULER = "scheduler"


def holder(db: sa.Connection, name: str) -> str | None:
    found: str | None = db.scalar(sa.select(leases.c.holder).filter_by(name=name))
    return found


def take(db: sa.Connection, name: str, process_id: str) -> None:
    upsert(db, leases, [{"name": name, "holder": process_id}])


def release(db: sa.Connection, process_id: str) -> None:
    db.execute(leases.delete().filter_by(holder=process_id))
