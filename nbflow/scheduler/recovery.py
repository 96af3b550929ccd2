"""Settles what a dead driver or a jump of the clock left, so that nothing stays "running"."""

from contextlib import suppress
from datetime import datetime, timedelta

import sqlalchemy as sa
from msgspec.structs import replace

from nbflow.model.base import utcnow
from nbflow.model.errors import StoreError
from nbflow.model.records import ProcessRecord, RunRecord
from nbflow.model.services import RunQuery
from nbflow.model.states import ACTIVE_RUN_STATES, RunState, TaskState
from nbflow.scheduler.admission import UNANNOUNCED
from nbflow.scheduler.rules import attempts
from nbflow.store import presence, processes, run_edits, runs, signals, tables, tasks, versions
from nbflow.store.columns import records
from nbflow.store.database import Database
from nbflow.system.exits import kill_owned

SILENT_SECONDS = 20  # After this, a driver on another host counts as dead.


def settle_dead(database: Database, silence: processes.Silence | None = None) -> None:
    """Costs two small reads when every driver lives. Only `silence` can judge other hosts'."""
    if not database.exists():
        return
    with database.read() as db:
        owner = tables.runs.c.owner
        # Owners first: a driver registers before it owns a run, and is forgotten once it owns none.
        owners = set(db.scalars(sa.select(owner).where(owner > "").distinct()))
        known = processes.find(db)
    # These runs came with a backup, and their driver may still be at work on the original.
    for unknown in owners - {process.id for process in known}:
        _settle_if_possible(database, unknown, "driver")
    for process in known:
        if process.role != "scheduler" and _is_lost(database, process, silence):
            if not processes.runs_here(process):  # Else it works on the original of this copy.
                kill_owned(process.id)
            _settle_if_possible(database, process.id, process.role)


def _settle_if_possible(database: Database, owner: str, role: str) -> None:
    """On a full disk it waits for the next look, so that history can still be read."""
    with suppress(StoreError):
        settle(database, owner, role)


def settle(database: Database, owner: str, role: str) -> None:
    """Forgets a driver that has no processes left, and gives up its runs."""
    with database.write(signals.RUNS, signals.PROGRESS, signals.PROCESSES) as db:
        for run in _owned(db, owner):
            _settle(db, run, role, database.project.settings.is_remote, utcnow())
        processes.forget(db, owner)
    presence.withdraw(database.project, owner)


def follow_clock_back(db: sa.Connection, lost: timedelta) -> None:
    """A delay is as long as it was, though the clock was set back by `lost` meanwhile."""
    for run in runs.find(db, RunQuery(states=ACTIVE_RUN_STATES)):
        delayed = [
            replace(task, wake_at=task.wake_at - lost)
            for task in tasks.find(db, run.id)
            if task.wake_at and task.state in (TaskState.UP_FOR_RETRY, TaskState.UP_FOR_RESCHEDULE)
        ]
        if delayed and runs.change(db, run):
            tasks.put(db, delayed)


def owns_runs(database: Database, owner: str) -> bool:
    with database.read() as db:
        return db.scalar(sa.select(tables.runs.c.id).filter_by(owner=owner).limit(1)) is not None


def cancel_owned(database: Database, owner: str, reason: str) -> None:
    with database.write(signals.RUNS) as db:
        for run in _owned(db, owner):
            if run.state is RunState.RUNNING:
                run_edits.cancel(db, run, reason)
            elif run.state is RunState.QUEUED:
                run_edits.end(db, run, reason, utcnow())


def _owned(db: sa.Connection, owner: str) -> list[RunRecord]:
    return records(RunRecord, db.execute(tables.runs.select().filter_by(owner=owner)))


def _is_lost(database: Database, process: ProcessRecord, silence: processes.Silence | None) -> bool:
    if presence.is_gone(database, process):
        return True
    silent_for = silence.seconds(process) if silence and not processes.is_local(process) else 0
    return silent_for > SILENT_SECONDS


def _settle(db: sa.Connection, run: RunRecord, role: str, is_remote: bool, now: datetime) -> None:
    if run.state not in ACTIVE_RUN_STATES:  # It was kept only for its callbacks and alerts.
        if role == "driver":
            runs.change(db, run, owner=UNANNOUNCED)
            return
        cut_short = "The command that ran it was killed, so an alert may not have been sent"
        has_alerts = versions.spec(db, run.version).alerts
        reason = f"{run.reason}\n{cut_short}".strip() if has_alerts else run.reason
        runs.change(db, run, owner=None, reason=reason)
    elif role == "run":
        # It ran in its caller's environment, which no other process has.
        run_edits.end(
            db, run, "The command or kernel that ran it was killed. Resume it to go on", now
        )
    else:
        reason = "Its driver was killed or lost; it goes on when a scheduler takes it up"
        runs.change(db, run, owner=None, state=RunState.QUEUED, reason=reason)
        if is_remote:  # Its tasks go on elsewhere, and the next driver adopts them.
            return
        specs = {task.task_id: task for task in versions.spec(db, run.version).tasks}
        running = [task for task in tasks.find(db, run.id) if task.state is TaskState.RUNNING]
        tasks.put(
            db,
            [
                attempts.lost(task, specs[task.task_id], now)
                for task in running
                if task.task_id in specs
            ],
        )
