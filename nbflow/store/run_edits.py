"""Changing a run from outside its driver.

Read the run and edit it in one `database.write(signals.RUNS)`. Each edit raises the run's revision,
upon which its driver reads it afresh and stops any attempt that is no longer recorded as running.
"""

from collections.abc import Collection
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from msgspec.structs import replace

from nbflow.model.records import RunRecord, TaskRecord
from nbflow.model.services import XComQuery
from nbflow.model.states import ACTIVE_RUN_STATES, FINISHED_STATES, RunState, TaskState
from nbflow.store import runs, tables, tasks, versions, xcoms

MARKED = "Marked {} by hand."


def clear(
    db: sa.Connection,
    run: RunRecord,
    cleared: Collection[TaskRecord],
    now: datetime,
    **fields: Any,
) -> None:
    """Makes these tasks run again. `fields` may give the run a new version, conf or owner."""
    reopened = {
        "state": RunState.QUEUED,
        "owner": None,
        "queued_at": now,
        "started_at": None,
        "ended_at": None,
        "reason": "",
        "cancel": None,
    }
    _change(db, run, fields if run.state in ACTIVE_RUN_STATES else reopened | fields)
    _reset(db, cleared, now)


def mark_tasks(
    db: sa.Connection, marked: Collection[TaskRecord], state: TaskState, now: datetime
) -> None:
    """The caller changes the run too, so that its revision rises."""
    tasks.put(db, [_ended(task, state, MARKED.format(state), now) for task in marked])


def mark_run(db: sa.Connection, run: RunRecord, state: RunState, now: datetime) -> None:
    reason = MARKED.format(state)
    if state is RunState.FAILED:
        end(db, run, reason, now)
        return
    _change(db, run, _final(state, reason, now))
    settled = (TaskState.SUCCESS, TaskState.SKIPPED, TaskState.REMOVED)
    rest = [task for task in _every_task(db, run) if task.state not in settled]
    mark_tasks(db, rest, TaskState.SUCCESS, now)


def cancel(db: sa.Connection, run: RunRecord, reason: str) -> None:
    """Asks a driver to stop the run."""
    _change(db, run, {"cancel": reason})


def end(db: sa.Connection, run: RunRecord, reason: str, now: datetime) -> None:
    """Fails the run at once, with its tasks that have started. The rest are skipped."""
    _change(db, run, _final(RunState.FAILED, reason, now))
    tasks.put(
        db,
        [
            _ended(task, TaskState.FAILED if task.started_at else TaskState.SKIPPED, reason, now)
            for task in _every_task(db, run)
            if task.state not in FINISHED_STATES
        ],
    )


def delete(db: sa.Connection, *conditions: sa.ColumnElement[bool]) -> list[int]:
    """Deletes runs with their tasks and XComs. The caller removes their folders afterwards."""
    return list(db.scalars(tables.runs.delete().where(*conditions).returning(tables.runs.c.id)))


def _every_task(db: sa.Connection, run: RunRecord) -> list[TaskRecord]:
    """A run that never started has no rows yet."""
    specs = () if (found := tasks.find(db, run.id)) else versions.spec(db, run.version).tasks
    return found + [TaskRecord(run.id, each.task_id, pool=each.pool) for each in specs]


def _reset(db: sa.Connection, cleared: Collection[TaskRecord], now: datetime) -> None:
    tasks.archive(
        db,
        [
            task
            if task.state in FINISHED_STATES
            else _ended(task, TaskState.FAILED, task.reason or "Cleared while it ran.", now)
            for task in cleared
        ],
    )
    tasks.put(
        db,
        [
            TaskRecord(
                task.run,
                task.task_id,
                task.map_index,
                try_number=task.try_number,
                tries_before_clear=task.try_number,
                pool=task.pool,
            )
            for task in cleared
        ],
    )
    for task in cleared:
        if task.try_number:
            xcoms.delete(db, XComQuery((task.run,), (task.task_id,), (task.map_index,)))


def _ended(task: TaskRecord, state: TaskState, reason: str, now: datetime) -> TaskRecord:
    ended_at = task.ended_at or now
    return replace(task, state=state, reason=reason, slots=0, ended_at=ended_at, wake_at=None)


def _final(state: RunState, reason: str, now: datetime) -> dict[str, Any]:
    return {"state": state, "reason": reason, "ended_at": now, "owner": None, "cancel": None}


def _change(db: sa.Connection, run: RunRecord, fields: dict[str, Any]) -> None:
    if not runs.change(db, run, **fields):
        raise RuntimeError(f"Run {run.id} was read outside the transaction that edits it.")
