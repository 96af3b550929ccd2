"""Deletes old runs with their files, in batches short enough not to hold up a scheduler."""

import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime, timedelta

import sqlalchemy as sa

from nbflow.model.base import Record
from nbflow.model.errors import StoreError
from nbflow.model.states import ACTIVE_RUN_STATES, RunState, RunType
from nbflow.scheduler import daemon
from nbflow.scheduler.upkeep import trash
from nbflow.store import dag_files, dags, run_edits, signals, tables
from nbflow.store.database import Database
from nbflow.store.history import ended_as
from nbflow.store.tables import runs

_BATCH = 100
_BREATH_SECONDS = 0.02


class Cleaned(Record):
    runs: int = 0
    freed: int = 0  # Bytes of files.


def is_superseded(by: RunState | None = None) -> sa.ColumnElement[bool]:
    """False for a DAG's latest run, by date or by creation, which a resume would continue."""
    other = runs.alias()
    of_its_dag = sa.exists().where(other.c.dag_id == runs.c.dag_id)
    if by:
        of_its_dag = of_its_dag.where(ended_as(by, other))
    later = of_its_dag.where(other.c.dated >= runs.c.dated, other.c.id != runs.c.id)
    return of_its_dag.where(other.c.id > runs.c.id) & later


def count_old_runs(database: Database, before: datetime, dag_ids: Collection[str] = ()) -> int:
    """Quickly: only the few runs that may have to stay are judged one by one."""
    counted, doubtful = sa.select(sa.func.count()), runs.c.id.in_(_may_stay())
    ended = _ended(before, dag_ids)
    with database.read() as db:
        total = db.scalar(counted.where(*ended)) or 0
        return total - (db.scalar(counted.where(doubtful, *ended, ~_can_go())) or 0)


def delete_old_runs(database: Database, before: datetime, dag_ids: Collection[str] = ()) -> Cleaned:
    project, old = database.project, (*_ended(before, dag_ids), _can_go())
    count = freed = 0
    while True:
        size = min(count + 1, _BATCH)  # On a full disk, each batch makes room to record the next.
        with database.read() as db:
            batch = db.scalars(sa.select(runs.c.id).where(*old).limit(size)).all()
        if not batch:
            return Cleaned(count, freed)
        with database.write(signals.PROGRESS) as db:
            deleted = run_edits.delete(db, runs.c.id.in_(batch), *old)
        count, freed = count + len(deleted), freed + trash.remove_runs(project, deleted)
        time.sleep(_BREATH_SECONDS)  # SQLite's lock has no queue.


def apply_retention(database: Database, now: datetime) -> Cleaned:
    """Deletes what `keep_days` has let expire: a DAG's own setting, else the project's."""
    default = database.project.settings.keep_days
    with database.read() as db:
        known = dags.find(db) if default else dags.holding(db, "keep_days")
    by_days = defaultdict(list)
    for dag in known:
        if (days := dag.outline.keep_days or default or 0) > 0:
            by_days[min(days, 36_500)].append(dag.dag_id)
    done = [delete_old_runs(database, now - timedelta(days), ids) for days, ids in by_days.items()]
    return Cleaned(sum(each.runs for each in done), sum(each.freed for each in done))


def clean(database: Database, before: datetime, dag_ids: Collection[str] = ()) -> Cleaned:
    """`nbflow db clean`: old runs, and all that only they needed."""
    cleaned = delete_old_runs(database, before, dag_ids)
    with database.write() as db:
        delete_versions(db, unused_versions(db))
        if not dag_ids:
            _delete_asset_events(db, before)
    # Shrinking the file holds up all writers, and needs room. Without it, SQLite reuses the space.
    if database.is_sqlite and cleaned.runs and not daemon.status(database).running:
        with suppress(StoreError), database.read() as db:
            db.exec_driver_sql("VACUUM")
            db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
    return cleaned


def unused_versions(db: sa.Connection) -> set[str]:
    version = tables.versions.c.version
    unused = sa.select(version).where(~sa.exists().where(runs.c.version == version))
    found = set(db.scalars(unused.where(version.not_in(sa.select(tables.dags.c.version)))))
    files = dag_files.find(db).values() if found else ()
    return found - {claim.version for file in files for claim in file.claims}


def delete_versions(db: sa.Connection, versions: Collection[str]) -> None:
    for version in versions:
        db.execute(tables.versions.delete().filter_by(version=version))
    if versions:
        used = sa.select(tables.versions.c.source)
        db.execute(tables.sources.delete().where(tables.sources.c.digest.not_in(used)))


def _ended(before: datetime, dag_ids: Collection[str]) -> list[sa.ColumnElement[bool]]:
    return [runs.c.ended_at < before, *([runs.c.dag_id.in_(dag_ids)] if dag_ids else [])]


def _can_go() -> sa.ColumnElement[bool]:
    other = runs.alias()
    later_tick = sa.exists().where(other.c.dag_id == runs.c.dag_id, other.c.tick > runs.c.tick)
    return sa.and_(
        runs.c.state.not_in(ACTIVE_RUN_STATES),
        is_superseded(),
        # A custom timetable goes on from the latest scheduled run.
        (runs.c.run_type != RunType.SCHEDULED) | later_tick,
    )


def _may_stay() -> sa.CompoundSelect[tuple[int]]:
    """Holds all that `_can_go` rules out: active runs, and each DAG's last in any order."""
    each = runs.alias()
    named = sa.select(each.c.dag_id).distinct().subquery()
    own = sa.select(each.c.id).where(each.c.dag_id == named.c.dag_id)
    last = (
        own.where(order.is_not(None)).order_by(order.desc()).limit(1).scalar_subquery()
        for order in (each.c.id, each.c.dated, each.c.tick)
    )
    active = sa.select(each.c.id).where(each.c.state.in_(ACTIVE_RUN_STATES))
    return sa.union_all(active, *(sa.select(run).select_from(named) for run in last))


def _delete_asset_events(db: sa.Connection, before: datetime) -> None:
    """Those that an active DAG has yet to take in stay."""
    events = tables.asset_events
    old = events.delete().where(events.c.at < before)
    for dag in dags.find(db):
        if dag.outline.schedule.assets and not dag.paused:
            awaited = events.c.asset.in_(dag.outline.schedule.assets.all_assets())
            old = old.where(~awaited | (events.c.id <= dag.last_asset_event))
    db.execute(old)
