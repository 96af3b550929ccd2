"""Creating and finding runs, and the guard on changing one."""

from datetime import datetime
from functools import lru_cache
from typing import Any

import sqlalchemy as sa

from nbflow.model.base import Json
from nbflow.model.errors import Conflict
from nbflow.model.records import AssetEvent, RunRecord
from nbflow.model.schedule import RunDates
from nbflow.model.services import RunQuery
from nbflow.model.states import ACTIVE_RUN_STATES, RunState, RunType
from nbflow.store import prepared
from nbflow.store.columns import records
from nbflow.store.tables import dags, runs

_ON_A_TICK = (RunType.SCHEDULED, RunType.BACKFILL_JOB)
_TAKEN = sa.select(runs.c.run_id).where(
    runs.c.dag_id == sa.bindparam("dag_id"),
    (runs.c.run_id == sa.bindparam("run_id")) | (runs.c.tick == sa.bindparam("tick")),
)
_CREATE = runs.insert().returning(runs)
_ONE = runs.select().where(runs.c.id == sa.bindparam("wanted"))


def create(
    db: sa.Connection,
    *,
    dag_id: str,
    version: str,
    run_id: str,
    run_type: RunType,
    dates: RunDates,
    now: datetime,
    conf: dict[str, Json] | None = None,
    owner: str | None = None,
    run_limit: int | None = None,
    asset_events: tuple[AssetEvent, ...] = (),
) -> RunRecord:
    """A queued run, or `Conflict` if its id or its tick is taken. Its driver adds its tasks."""
    dated = dates.logical_date or dates.run_after
    tick = dated if run_type in _ON_A_TICK else None
    if other := db.scalar(_TAKEN, {"dag_id": dag_id, "run_id": run_id, "tick": tick}):
        raise Conflict(
            f"The DAG {dag_id!r} already has the run {other!r}. Clear it to run it again."
        )
    fields: dict[str, Any] = {
        "dag_id": dag_id,
        "run_id": run_id,
        "version": version,
        "run_type": run_type,
        "state": RunState.QUEUED,
        "queued_at": now,
        "run_after": dates.run_after,
        "logical_date": dates.logical_date,
        "interval_start": dates.interval_start,
        "interval_end": dates.interval_end,
        "conf": conf or {},
        "reason": "",
        "owner": owner,
        "revision": 0,
        "run_limit": run_limit,
        "asset_events": asset_events,
    }
    inserted = db.execute(_CREATE, fields | {"dated": dated, "tick": tick})
    return records(RunRecord, inserted)[0]


def get(db: sa.Connection, run: int) -> RunRecord | None:
    return next(iter(records(RunRecord, db.execute(_ONE, {"wanted": run}))), None)


def find(db: sa.Connection, query: RunQuery) -> list[RunRecord]:
    return records(RunRecord, db.execute(_select(query)))


@lru_cache(maxsize=64)  # Each task of a run may ask for the run before it.
def _select(query: RunQuery) -> sa.Select[Any]:
    order = (runs.c.dated, runs.c.id)
    select = runs.select().where(*conditions(query)).limit(query.limit).offset(query.offset)
    return select.order_by(*(each.desc() if query.newest_first else each for each in order))


def conditions(query: RunQuery) -> list[sa.ColumnElement[bool]]:
    choices = (
        (runs.c.dag_id, query.dag_ids),
        (runs.c.run_id, query.run_ids),
        (runs.c.state, query.states),
        (runs.c.run_type, query.run_types),
        (runs.c.dated, query.logical_dates),
    )
    found: list[sa.ColumnElement[bool]] = [column.in_(among) for column, among in choices if among]
    if query.since:
        found.append(runs.c.dated >= query.since)
    if query.until:
        found.append(runs.c.dated <= query.until)
    if query.states and set(query.states) <= set(ACTIVE_RUN_STATES):
        # Apart, or SQLite would go through a DAG's whole history to spare itself a sort.
        return [runs.c.id.in_(sa.select(runs.c.id).where(*found).correlate(None))]
    return found


def before(db: sa.Connection, run: RunRecord, catchup: bool) -> RunRecord | None:
    """The run with the nearest earlier date. With catch-up, a manual run stands for no date."""
    earlier = runs.c.dated < (run.logical_date or run.run_after)
    if catchup:
        earlier &= runs.c.run_type != RunType.MANUAL
    select = runs.select().where(runs.c.dag_id == run.dag_id, earlier)
    rows = db.execute(select.order_by(runs.c.dated.desc(), runs.c.id.desc()).limit(1))
    return next(iter(records(RunRecord, rows)), None)


def pause_after_failures(db: sa.Connection, dag_id: str, count: int) -> bool:
    """Pauses the DAG if its latest `count` finished runs all failed."""
    finished = (RunState.SUCCESS, RunState.FAILED)
    latest = find(db, RunQuery((dag_id,), states=finished, newest_first=True, limit=count))
    if [run.state for run in latest] != [RunState.FAILED] * count:
        return False
    reason = f"Paused because its last {count} runs failed."
    db.execute(dags.update().filter_by(dag_id=dag_id).values(paused=True, reason=reason))
    return True


_CHANGE = runs.update().where(
    runs.c.id == sa.bindparam("seen_id"), runs.c.revision == sa.bindparam("seen_revision")
)


def change(db: sa.Connection, seen: RunRecord, **fields: Any) -> bool:
    """Raises the revision and sets `fields`, unless the run changed since `seen` was read.

    Whoever changes a run or its tasks passes through here first.
    """
    guard = {"seen_id": seen.id, "seen_revision": seen.revision, "revision": seen.revision + 1}
    return prepared.write(db, _CHANGE, [guard | fields]) == 1
