"""Reading history for views. Each query follows an index, so a long history doesn't slow it."""

from collections.abc import Collection, Iterator

import sqlalchemy as sa

from nbflow.model.records import AssetEvent, RunRecord, TaskRecord
from nbflow.model.services import RunQuery
from nbflow.model.states import ACTIVE_RUN_STATES, RunState, TaskState
from nbflow.store.columns import records
from nbflow.store.runs import conditions
from nbflow.store.tables import asset_events, dags, earlier_attempts, runs, tasks

_RECENT = (
    runs.select()
    .where(runs.c.dag_id == sa.bindparam("dag_id"))
    .order_by(runs.c.id.desc())
    .limit(sa.bindparam("count"))
)


def dag_ids(db: sa.Connection) -> list[str]:
    return sorted(db.scalars(sa.select(dags.c.dag_id)))


def recent_runs(db: sa.Connection, dag_id: str, count: int) -> list[RunRecord]:
    """The runs made last, whatever their dates, newest first."""
    return records(RunRecord, db.execute(_RECENT, {"dag_id": dag_id, "count": count}))


def latest_runs(db: sa.Connection, query: RunQuery) -> list[RunRecord]:
    """The same over all DAGs."""
    of_a_dag = runs.c.dag_id != ""  # `tasks test` makes a scratch run, which has none.
    select = runs.select().where(of_a_dag, *conditions(query)).order_by(runs.c.id.desc())
    return records(RunRecord, db.execute(select.limit(query.limit).offset(query.offset)))


def latest_failure(db: sa.Connection, dag_id: str) -> RunRecord | None:
    rows = db.execute(_RECENT.filter_by(state=RunState.FAILED), {"dag_id": dag_id, "count": 1})
    return next(iter(records(RunRecord, rows)), None)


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
