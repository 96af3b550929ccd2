"""A run's task instances. Write them only after `runs.change`, in the same transaction."""

from collections.abc import Collection, Iterable

import sqlalchemy as sa
from msgspec.structs import asdict

from nbflow.model.records import TaskKey, TaskRecord
from nbflow.store.columns import records
from nbflow.store.dialects import upsert
from nbflow.store.tables import earlier_attempts, tasks


def find(db: sa.Connection, run: int, task_ids: Collection[str] | None = None) -> list[TaskRecord]:
    select = tasks.select().filter_by(run=run).order_by(tasks.c.task_id, tasks.c.map_index)
    if task_ids is not None:
        select = select.where(tasks.c.task_id.in_(task_ids))
    return records(TaskRecord, db.execute(select))


def earlier(db: sa.Connection, run: int, task_id: str, map_index: int) -> list[TaskRecord]:
    select = earlier_attempts.select().filter_by(run=run, task_id=task_id, map_index=map_index)
    return records(TaskRecord, db.execute(select.order_by(earlier_attempts.c.try_number)))


def put(db: sa.Connection, changed: Iterable[TaskRecord]) -> None:
    upsert(db, tasks, [asdict(task) for task in changed])


def archive(db: sa.Connection, attempts: Iterable[TaskRecord]) -> None:
    """Keeps attempts that are about to be replaced."""
    upsert(db, earlier_attempts, [asdict(task) for task in attempts if task.started_at])


def delete(db: sa.Connection, run: int, keys: Iterable[TaskKey]) -> None:
    for task_id, map_index in keys:
        db.execute(tasks.delete().filter_by(run=run, task_id=task_id, map_index=map_index))
