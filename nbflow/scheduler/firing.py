"""Makes the runs that one DAG's ticks and assets call for, inside the caller's transaction."""

import os
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import sqlalchemy as sa
from msgspec.structs import replace

from nbflow.model.catalog import DagRecord
from nbflow.model.errors import Conflict
from nbflow.model.records import AssetEvent, RunRecord
from nbflow.model.schedule import RunDates
from nbflow.model.services import RunQuery
from nbflow.model.states import ACTIVE_RUN_STATES, Dialect, RunType
from nbflow.model.timetables import asset_dates, rewound, run_id_for
from nbflow.scheduler import due
from nbflow.store import assets, dags, runs, tables

_TICKS_A_TURN = 100
_PRODUCERS_READ = 100

# A backfill with a limit of its own is counted apart.
_ACTIVE = sa.select(sa.func.count()).where(
    tables.runs.c.state.in_(ACTIVE_RUN_STATES),
    tables.runs.c.dag_id == sa.bindparam("dag_id"),
    tables.runs.c.run_limit.is_(None),
)


@dataclass
class Fired:
    made: list[RunRecord]
    wake_at: datetime | None = None
    waits_for_room: bool = False
    needs_reload: bool = False


def fire(db: sa.Connection, seen: DagRecord, now: datetime) -> Fired:
    fired, dag = Fired([], wake_at=now), _after_clock_change(db, seen, now)
    active, reason = db.execute(_ACTIVE, {"dag_id": dag.dag_id}).scalar_one(), ""
    for _ in range(_TICKS_A_TURN):
        step = due.decide(dag, active + len(fired.made), now)
        if not isinstance(step, due.Make):
            fired.wake_at = step.until if isinstance(step, due.Sleep) else None
            fired.needs_reload = isinstance(step, due.Reload)
            if isinstance(step, due.Wait):
                fired.waits_for_room, reason = True, step.reason
            break
        dags.add_missed(db, dag.dag_id, step.missed)
        fired.made += _run_for_tick(db, dag, step.dates, now)
        dag = replace(dag, last_tick=step.dates)
    if updated := _triggering_assets(db, dag):
        if active + len(fired.made) < dag.outline.max_active_runs:
            events = assets.find(db, updated, dag.last_asset_event)
            fired.made.append(_run_for_assets(db, dag, events, now))
            dag = replace(dag, last_asset_event=events[-1].id)
        else:
            fired.waits_for_room = True
            reason = reason or due.waiting_for_room("A run for updated assets", dag.outline)
    if (dag := replace(dag, reason=reason)) != seen:
        names = ("last_tick", "active_since", "last_asset_event", "reason")
        dags.change(db, dag.dag_id, **{name: getattr(dag, name) for name in names})
    return fired


def _after_clock_change(db: sa.Connection, dag: DagRecord, now: datetime) -> DagRecord:
    """A clock that was ahead must not stall the schedule. Ticks that ran have their runs."""
    last_tick = rewound(dag.outline.schedule, dag.last_tick, now)
    if last_tick != dag.last_tick:
        dags.forget_missed_after(db, dag.dag_id, now)
    return replace(dag, last_tick=last_tick, active_since=min(dag.active_since or now, now))


def _run_for_tick(
    db: sa.Connection, dag: DagRecord, dates: RunDates, now: datetime
) -> list[RunRecord]:
    """No run if another stands for the tick: in Airflow, any run with its date does."""
    dialect, date = dag.outline.dialect, dates.logical_date or dates.run_after
    run_id = run_id_for(dialect, RunType.SCHEDULED, dates)
    for other in runs.find(db, RunQuery((dag.dag_id,), logical_dates=(date,))):
        on_tick = other.run_type in (RunType.SCHEDULED, RunType.BACKFILL_JOB)
        if on_tick or other.run_id == run_id or dialect is not Dialect.NBFLOW:
            return []
    return [_create(db, dag, RunType.SCHEDULED, dates, now)]


def _triggering_assets(db: sa.Connection, dag: DagRecord) -> set[str]:
    if (condition := dag.outline.schedule.assets) is None:
        return set()
    updated = assets.updated(db, condition.all_assets(), dag.last_asset_event)
    return updated if due.is_met(condition, updated) else set()


def _run_for_assets(
    db: sa.Connection, dag: DagRecord, events: list[AssetEvent], now: datetime
) -> RunRecord:
    sources = [(event.dag_id, event.run_id) for event in events if event.dag_id and event.run_id]
    producers = [
        run.dates
        for dag_id, run_id in {*sources[:_PRODUCERS_READ], *sources[-_PRODUCERS_READ:]}
        for run in runs.find(db, RunQuery((dag_id,), (run_id,)))
    ]
    dialect = dag.outline.dialect
    kind = RunType.DATASET_TRIGGERED if dialect is Dialect.AIRFLOW_2 else RunType.ASSET_TRIGGERED
    return _create(db, dag, kind, asset_dates(dialect, now, producers), now, tuple(events))


def _create(
    db: sa.Connection,
    dag: DagRecord,
    kind: RunType,
    dates: RunDates,
    now: datetime,
    events: tuple[AssetEvent, ...] = (),
) -> RunRecord:
    run_id = run_id_for(dag.outline.dialect, kind, dates)
    create = partial(
        runs.create,
        db,
        dag_id=dag.dag_id,
        version=dag.version,
        run_type=kind,
        dates=dates,
        now=now,
        asset_events=events,
    )
    try:
        return create(run_id=run_id)
    except Conflict:  # A run for another date was given this id by hand.
        return create(run_id=f"{run_id}_{os.urandom(3).hex()}")
