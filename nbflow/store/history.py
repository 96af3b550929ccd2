"""Reading history for views. Each query follows an index, so a long history doesn't slow it."""

from collections.abc import Collection, Iterator
from datetime import datetime

import sqlalchemy as sa

from nbflow.model.records import AssetEvent, RunRecord, TaskRecord
from nbflow.model.services import RunQuery
from nbflow.model.states import ACTIVE_RUN_STATES, RunState, TaskState
from nbflow.store.columns import records
from nbflow.store.runs import conditions
from nbflow.store.tables import asset_events, earlier_attempts, runs, tasks

_OF_A_DAG = runs.c.dag_id != ""  # `tasks test` makes a scratch run, which has none.
_RECENT = (
    runs.select()
    .where(runs.c.dag_id == sa.bindparam("dag_id"))
    .order_by(runs.c.id.desc())
    .limit(sa.bindparam("count"))
)


def recent_runs(db: sa.Connection, dag_id: str, count: int) -> list[RunRecord]:
    """The runs made last, whatever their dates, newest first."""
    return records(RunRecord, db.execute(_RECENT, {"dag_id": dag_id, "count": count}))


def latest_runs(db: sa.Connection, query: RunQuery) -> list[RunRecord]:
    """The same over all DAGs."""
    select = runs.select().where(_OF_A_DAG, *conditions(query)).order_by(runs.c.id.desc())
    return records(RunRecord, db.execute(select.limit(query.limit).offset(query.offset)))


def latest_failure(db: sa.Connection, dag_id: str) -> RunRecord | None:
    rows = db.execute(_RECENT.where(ended_as(RunState.FAILED)), {"dag_id": dag_id, "count": 1})
    return next(iter(records(RunRecord, rows)), None)


def failed_since(
    db: sa.Connection, since: datetime, count: int, other_than: Collection[str]
) -> list[RunRecord]:
    """For a reason `other_than` these. The run that ended last comes first."""
    select = runs.select().where(runs.c.ended_at > since, ended_as(RunState.FAILED), _OF_A_DAG)
    select = select.where(runs.c.reason.not_in(other_than))
    return records(RunRecord, db.execute(select.order_by(runs.c.ended_at.desc()).limit(count)))


def ended_as(state: RunState, table: sa.FromClause = runs) -> sa.ColumnElement[bool]:
    """Spelled so that SQLite never picks the index on state, which would visit all of history."""
    return table.c.state.concat("") == state.value


def active_counts(db: sa.Connection) -> dict[RunState, int]:
    select = sa.select(runs.c.state, sa.func.count()).where(runs.c.state.in_(ACTIVE_RUN_STATES))
    counts = dict(db.execute(select.group_by(runs.c.state)).all())
    return {state: counts.get(state, 0) for state in ACTIVE_RUN_STATES}


def task_states(db: sa.Connection, among: Collection[int]) -> Iterator[tuple[int, str, TaskState]]:
    """Each state that a task has in one of these runs; a mapped task may have several."""
    select = sa.select(tasks.c.run, tasks.c.task_id, tasks.c.state).where(tasks.c.run.in_(among))
    states = {state.value: state for state in TaskState}
    for run, task_id, state in db.execute(select.distinct()):
        yield run, task_id, states[state]


def attempts(db: sa.Connection, run: int) -> list[TaskRecord]:
    """Every attempt of a run that has started, in that order."""
    found = {
        (task.key, task.try_number): task
        for table in (earlier_attempts, tasks)
        for task in records(TaskRecord, db.execute(table.select().filter_by(run=run)))
        if task.started_at
    }
    return sorted(found.values(), key=lambda task: (task.started_at, task.key))


def recent_asset_events(db: sa.Connection, asset: str, count: int) -> list[AssetEvent]:
    select = asset_events.select().filter_by(asset=asset).order_by(asset_events.c.id.desc())
    return records(AssetEvent, db.execute(select.limit(count)))
