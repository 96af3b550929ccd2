"""Which queued runs start, and why the others wait."""

from datetime import datetime
from functools import lru_cache

import sqlalchemy as sa

from nbflow.model.records import RunRecord
from nbflow.model.states import RunState, RunType
from nbflow.store import runs, tables, versions
from nbflow.store.columns import records

WAITS_FOR_PAST = "Held by an earlier run. "
PAUSED = "Waits for the DAG to be unpaused"
UNANNOUNCED = ""  # The owner of an ended run whose driver died before its callbacks and alerts.

_runs = tables.runs.c
_QUEUED = _runs.state == RunState.QUEUED
_NEVER_STARTED = ~sa.exists().where(tables.tasks.c.run == _runs.id)
_AUTOMATIC = _runs.run_type.not_in([RunType.MANUAL, RunType.BACKFILL_JOB])
_ANY_UNANNOUNCED = sa.select(_runs.id).where(_runs.owner == UNANNOUNCED).limit(1)
_CURRENT = sa.select(tables.dags.c.paused, tables.dags.c.outline, tables.dags.c.version).where(
    tables.dags.c.dag_id == sa.bindparam("dag_id")
)


class _Queue:
    """The queued runs that one driver may take. Building a query costs more than running it."""

    def __init__(self, owner: str, unowned_too: bool) -> None:
        mine = _runs.owner == owner
        self.runs = _QUEUED & (mine | _runs.owner.is_(None) if unowned_too else mine)
        self.cancelled = tables.runs.select().where(self.runs, _runs.cancel.is_not(None))
        lanes = sa.select(_runs.dag_id, _runs.run_limit).where(self.runs)
        self.lanes = lanes.group_by(_runs.dag_id, _runs.run_limit).order_by(sa.func.min(_runs.id))


class _Lane:
    """A DAG's runs. A backfill with a limit of its own is counted apart from the others."""

    def __init__(self, queue: _Queue, dag_id: str, run_limit: int | None, paused: bool) -> None:
        apart = _runs.run_limit.is_(None) if run_limit is None else _runs.run_limit.is_not(None)
        lane = (_runs.dag_id == dag_id) & apart
        queued = lane & queue.runs & _runs.run_limit.is_not_distinct_from(run_limit)
        self.held_by_pause = queued & _AUTOMATIC & _NEVER_STARTED
        self.waiting = queued & ~(_AUTOMATIC & _NEVER_STARTED) if paused else queued
        oldest_first = tables.runs.select().order_by(_runs.dated, _runs.id)
        self.running = oldest_first.where(lane, _runs.state == RunState.RUNNING)
        self.next = oldest_first.where(self.waiting).limit(1)


_queue, _lane = lru_cache(8)(_Queue), lru_cache(256)(_Lane)


def admit(db: sa.Connection, owner: str, unowned_too: bool, most: int, now: datetime) -> int:
    """Makes up to `most` runs the owner's and running. Returns how many runs changed state."""
    queue = _queue(owner, unowned_too)
    if unowned_too and db.scalar(_ANY_UNANNOUNCED):
        db.execute(tables.runs.update().filter_by(owner=UNANNOUNCED).values(owner=owner))
    cancelled = records(RunRecord, db.execute(queue.cancelled))
    changed = sum(_start(db, run, owner, now) for run in cancelled)
    for dag_id, run_limit in db.execute(queue.lanes).all():
        if changed < most:
            changed += _admit_lane(db, queue, dag_id, run_limit, owner, most - changed, now)
    return changed


def _admit_lane(
    db: sa.Connection,
    queue: _Queue,
    dag_id: str,
    run_limit: int | None,
    owner: str,
    most: int,
    now: datetime,
) -> int:
    paused, outline, current = db.execute(_CURRENT, {"dag_id": dag_id}).first() or (None,) * 3
    lane = _lane(queue, dag_id, run_limit, bool(paused))
    if paused:
        _explain(db, lane.held_by_pause, PAUSED)
    running, changed = records(RunRecord, db.execute(lane.running)), 0
    while changed < most and (found := records(RunRecord, db.execute(lane.next))):
        run = found[0]
        limit = run_limit or (outline or versions.spec(db, run.version)).max_active_runs
        if len(running) >= limit and not _make_way(db, running, run):
            _explain(db, lane.waiting, f"Waits for another run to end (max_active_runs is {limit})")
            break
        # Such a backfill has a version of its own.
        if run.version != current and versions.spec(db, run.version).options.get("newest_first"):
            newest = tables.runs.select().order_by(_runs.dated.desc()).limit(1)
            its_runs = newest.where(lane.waiting, _runs.version == run.version)
            (run,) = records(RunRecord, db.execute(its_runs))
        changed += _start(db, run, owner, now)
        running.append(run)
    return changed


def _make_way(db: sa.Connection, running: list[RunRecord], earlier: RunRecord) -> bool:
    """A run that can only wait for an earlier one gives up its place to it."""
    for run in reversed(running):
        later = (run.logical_date or run.run_after) > (earlier.logical_date or earlier.run_after)
        if later and run.reason.startswith(WAITS_FOR_PAST):
            running.remove(run)
            return runs.change(db, run, state=RunState.QUEUED)
    return False


def _start(db: sa.Connection, run: RunRecord, owner: str, now: datetime) -> bool:
    fields = {"state": RunState.RUNNING, "owner": owner, "reason": ""}
    return runs.change(db, run, started_at=run.started_at or now, **fields)


def _explain(db: sa.Connection, which: sa.ColumnElement[bool], reason: str) -> None:
    db.execute(tables.runs.update().where(which, _runs.reason != reason).values(reason=reason))
