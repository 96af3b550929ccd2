"""Writes what a run's rules have changed, inside the driver's transaction."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from msgspec.structs import replace

from nbflow.model.records import AssetEvent, RunRecord, TaskKey, TaskRecord
from nbflow.model.services import XComQuery
from nbflow.model.states import RunState, TaskState
from nbflow.scheduler.rules.run import RunRules
from nbflow.store import assets, runs, signals, tasks, xcoms

_RUN_FIELDS = ("state", "reason", "ended_at", "owner", "cancel")


def changed_fields(stored: RunRecord, run: RunRecord) -> dict[str, Any]:
    fields = {name: getattr(run, name) for name in _RUN_FIELDS}
    return {name: value for name, value in fields.items() if value != getattr(stored, name)}


def save_tasks(db: sa.Connection, rules: RunRules) -> list[TaskRecord]:
    """Returns those that had changed."""
    board, run = rules.board, rules.run.id
    changed = list(board.changed.values())
    tasks.archive(db, rules.replaced)
    tasks.delete(db, run, board.dropped)
    tasks.put(db, changed)
    for task_id, map_index in rules.restarted:
        xcoms.delete(db, XComQuery((run,), (task_id,), (map_index,)))
    rules.replaced, rules.restarted, board.changed, board.dropped = [], [], {}, set()
    return changed


def save_asset_events(
    db: sa.Connection,
    rules: RunRules,
    changed: list[TaskRecord],
    reported: Mapping[TaskKey, tuple[AssetEvent, ...]],
    now: datetime,
) -> set[str]:
    """One for each outlet of a task that has just succeeded. Returns the topics to announce."""
    events = []
    for task in changed:
        if task.state is TaskState.SUCCESS:
            own = reported.get(task.key, ())
            named = {event.asset for event in own}
            plain = [
                AssetEvent(each)
                for each in rules.graph.tasks[task.task_id].outlets
                if each not in named
            ]
            origin = {
                "dag_id": rules.run.dag_id,
                "run_id": rules.run.run_id,
                "task_id": task.task_id,
            }
            events += [
                replace(each, map_index=task.map_index, at=now, **origin) for each in (*own, *plain)
            ]
    assets.add(db, events)
    return {signals.ASSETS} if events else set()


def pause_if_failing(db: sa.Connection, rules: RunRules, fields: Mapping[str, Any]) -> set[str]:
    """Returns the topics to announce."""
    patience = rules.graph.spec.max_consecutive_failures
    just_failed = fields.get("state") is RunState.FAILED
    paused = just_failed and patience and runs.pause_after_failures(db, rules.run.dag_id, patience)
    return {signals.DAGS} if paused else set()
