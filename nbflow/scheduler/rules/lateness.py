"""Tasks' SLAs and a run's deadline."""

from collections.abc import Iterator
from datetime import datetime

from nbflow.model.records import TaskRecord
from nbflow.model.states import FINISHED_STATES, RunType
from nbflow.scheduler.rules.attempts import after
from nbflow.scheduler.rules.run import RunRules


def missed_slas(rules: RunRules, now: datetime) -> list[TaskRecord]:
    return [task for due, task in _slas(rules) if due <= now]


def missed_deadline(rules: RunRules, now: datetime) -> bool:
    deadline = _deadline(rules)
    return deadline is not None and deadline <= now


def next_check(rules: RunRules, deadline_missed: bool) -> datetime | None:
    deadline = None if deadline_missed else _deadline(rules)
    return min(filter(None, (deadline, *(due for due, _ in _slas(rules)))), default=None)


def _deadline(rules: RunRules) -> datetime | None:
    seconds, run = rules.graph.spec.deadline, rules.run
    if seconds is None or not rules.board.unfinished:
        return None
    due = run.run_after if run.run_type is RunType.SCHEDULED else run.queued_at
    return after(due, seconds)


def _slas(rules: RunRules) -> Iterator[tuple[datetime, TaskRecord]]:
    if rules.run.run_type is not RunType.SCHEDULED:
        return
    for task_id, seconds in rules.graph.slas.items():
        for task in rules.board.instances[task_id].values():
            if task.state not in FINISHED_STATES and not task.detail.sla_missed:
                yield after(rules.run.run_after, seconds), task
