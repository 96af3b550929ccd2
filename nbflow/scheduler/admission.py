"""Which queued runs start, and why the others wait."""

from datetime import datetime

import sqlalchemy as sa

from nbflow.model.records import RunRecord
from nbflow.model.states import RunState, RunType
from nbflow.store import runs, tables, versions
from nbflow.store.columns import records

WAITS_FOR_PAST = "Held by an earlier run. "
PAUSED = "Waits for the DAG to be unpaused"

_runs = tables.runs.c
_QUEUED = _runs.state == RunState.QUEUED
_NEVER_STARTED = ~sa.exists().where(tables.tasks.c.run == _runs.id)
_AUTOMATIC = _runs.run_type.not_in([RunType.MANUAL, RunType.BACKFILL_JOB])


def admit(db: sa.Connection, owner: str, unowned_too: bool, most: int, now: datetime) -> int:
    """Makes up to `most` runs the owner's and running. Returns how many runs changed state."""
    mine = (_runs.owner == owner) | _runs.owner.is_(None) if unowned_too else _runs.owner == owner
    cancelled = tables.runs.select().where(_QUEUED, mine, _runs.cancel.is_not(None))
    changed = sum(_start(db, run, owner, now) for run in records(RunRecord, db.execute(cancelled)))
    # A backfill with a limit of its own is counted apart from the DAG's other runs.
    lanes = (
        sa.select(_runs.dag_id, _runs.run_limit)
        .where(_QUEUED, mine)
        .group_by(_runs.dag_id, _runs.run_limit)
    )
    for dag_id, run_limit in db.execute(lanes.order_by(sa.func.min(_runs.id))).all():
        if changed < most:
            changed += _admit_lane(db, dag_id, run_limit, mine, owner, most - changed, now)
    return changed


def _admit_lane(
    db: sa.Connection,
    dag_id: str,
    run_limit: int | None,
    mine: sa.ColumnElement[bool],
    owner: str,
    most: int,
    now: datetime,
) -> int:
    apart = _runs.run_limit.is_(None) if run_limit is None else _runs.run_limit.is_not(None)
    lane = (_runs.dag_id == dag_id) & apart
    waiting = lane & _QUEUED & mine & _runs.run_limit.is_not_distinct_from(run_limit)
    known = sa.select(tables.dags.c.paused, tables.dags.c.outline, tables.dags.c.version)
    paused, outline, current = db.execute(known.filter_by(dag_id=dag_id)).first() or (None,) * 3
    if paused:
        _explain(db, waiting & _AUTOMATIC & _NEVER_STARTED, PAUSED)
        waiting &= ~(_AUTOMATIC & _NEVER_STARTED)
    oldest_first = tables.runs.select().order_by(_runs.dated, _runs.id)
    running = records(
        RunRecord, db.execute(oldest_first.where(lane, _runs.state == RunState.RUNNING))
    )
    changed = 0
    while changed < most:
        found = records(RunRecord, db.execute(oldest_first.where(waiting).limit(1)))
        if not found:
            break
        run = found[0]
        limit = run_limit or (outline or versions.spec(db, run.version)).max_active_runs
        if len(running) >= limit and not _make_way(db, running, run):
            _explain(db, waiting, f"Waits for another run to end (max_active_runs is {limit})")
            break
        # Such a backfill has a version of its own.
        if run.version != current and versions.spec(db, run.version).options.get("newest_first"):
            newest = tables.runs.select().order_by(_runs.dated.desc()).limit(1)
            its_runs = newest.where(waiting, _runs.version == run.version)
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
