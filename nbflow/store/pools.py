"""Pools, and the slots that running tasks hold."""

from collections.abc import Collection

import sqlalchemy as sa

from nbflow.model.base import Record
from nbflow.model.spec import DEFAULT_POOL
from nbflow.model.states import RunState
from nbflow.store.dialects import upsert
from nbflow.store.tables import pools, runs, tasks

UNLIMITED = -1


class PoolRecord(Record):
    name: str
    slots: int
    description: str = ""


class Holding(Record):
    """The running instances of one task in one run."""

    run: int
    dag_id: str
    task_id: str
    pool: str
    slots: int
    instances: int


def find(db: sa.Connection) -> dict[str, PoolRecord]:
    """By name. The default pool is always there, and limits nothing until it is set."""
    default = PoolRecord(DEFAULT_POOL, UNLIMITED, "Default pool")
    stored = {row.name: PoolRecord(*row) for row in db.execute(pools.select().order_by("name"))}
    return {DEFAULT_POOL: default} | stored


def put(db: sa.Connection, *given: PoolRecord) -> None:
    rows = [{"name": p.name, "slots": p.slots, "description": p.description} for p in given]
    upsert(db, pools, rows)


def delete(db: sa.Connection, name: str) -> bool:
    return db.execute(pools.delete().filter_by(name=name)).rowcount > 0


def holdings(db: sa.Connection, other_than: Collection[int] = ()) -> list[Holding]:
    """What is held now, leaving out some runs."""
    keys = (runs.c.id, runs.c.dag_id, tasks.c.task_id, tasks.c.pool)
    query = (
        sa.select(*keys, sa.func.sum(tasks.c.slots), sa.func.count())
        .join_from(runs, tasks)
        .where(runs.c.state == RunState.RUNNING, runs.c.id.not_in(other_than), tasks.c.slots > 0)
        .group_by(*keys)
    )
    return [Holding(*row) for row in db.execute(query)]
