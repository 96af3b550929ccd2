"""How one task instance moves when an attempt begins or reports."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from nbflow.model.messages import Outcome
from nbflow.model.records import Failure, TaskDetail, TaskRecord
from nbflow.model.spec import TaskSpec
from nbflow.model.states import TaskState

LONGEST_RETRY_DELAY = 24 * 3600
CONTINUED = (TaskState.UP_FOR_RESCHEDULE, TaskState.DEFERRED)
_FOR_EVER = 100 * 365 * 24 * 3600


def after(moment: datetime, seconds: float) -> datetime:
    """People write `timedelta.max` for never, which no date can hold."""
    return moment + timedelta(seconds=max(-_FOR_EVER, min(seconds, _FOR_EVER)))


def begun(task: TaskRecord, spec: TaskSpec, now: datetime) -> TaskRecord:
    running = replace(
        task,
        state=TaskState.RUNNING,
        reason="",
        pool=spec.pool,
        slots=spec.pool_slots,
        wake_at=None,
        ended_at=None,
    )
    if task.state in CONTINUED:
        return replace(
            running, detail=replace(task.detail, resumptions=task.detail.resumptions + 1)
        )
    poked_at = task.detail.first_poked_at or (task.started_at if task.detail.reschedules else None)
    detail = TaskDetail(sla_missed=task.detail.sla_missed, first_poked_at=poked_at)
    return replace(running, try_number=task.try_number + 1, started_at=now, detail=detail)


def will_retry(task: TaskRecord, spec: TaskSpec) -> bool:
    return task.try_number - task.tries_before_clear <= spec.retries


def retry_delay(task: TaskRecord, spec: TaskSpec) -> float:
    earlier_retries = min(task.try_number - task.tries_before_clear - 1, 100)
    longest = spec.max_retry_delay
    if longest is None:
        longest = max(spec.retry_delay, LONGEST_RETRY_DELAY)
    try:
        return min(spec.retry_delay * spec.retry_backoff**earlier_retries, longest)
    except OverflowError:
        return longest if spec.retry_delay else 0


def reported(task: TaskRecord, spec: TaskSpec, outcome: Outcome, now: datetime) -> TaskRecord:
    detail = replace(
        outcome.detail,
        sla_missed=task.detail.sla_missed,
        reschedules=task.detail.reschedules + (outcome.state is TaskState.UP_FOR_RESCHEDULE),
        first_poked_at=task.detail.first_poked_at,
        resumptions=task.detail.resumptions,
        callback_due=outcome.died and spec.has_failure_callback,
    )
    reason = outcome.reason or (detail.failure.message if detail.failure else "")
    task = replace(task, state=outcome.state, reason=reason, slots=0, detail=detail, wake_at=None)
    if outcome.state in CONTINUED:
        waits = (
            "Waits for its trigger"
            if outcome.state is TaskState.DEFERRED
            else "Waits to check again"
        )
        return replace(task, reason=reason or waits, wake_at=outcome.wake_at)
    task = replace(task, ended_at=now)
    if outcome.state is TaskState.FAILED and outcome.may_retry and will_retry(task, spec):
        usual = after(now, retry_delay(task, spec))
        wake_at = None if outcome.retry_at_once else outcome.wake_at or usual
        return replace(task, state=TaskState.UP_FOR_RETRY, wake_at=wake_at)
    return task


def lost(task: TaskRecord, spec: TaskSpec, now: datetime) -> TaskRecord:
    """An attempt that nbflow's own crash cut short uses a retry, but without the delay."""
    reason = "Cut short: the nbflow process that supervised it was killed or lost"
    detail = TaskDetail(failure=Failure(reason))
    outcome = Outcome(0, TaskState.FAILED, reason, detail=detail, retry_at_once=True, died=True)
    return reported(task, spec, outcome, now)


def trigger_ended(task: TaskRecord, error: str) -> TaskRecord:
    """The task goes on at once, and raises `error`."""
    deferral = task.detail.deferral and replace(
        task.detail.deferral, trigger=None, event=None, error=error
    )
    return replace(task, wake_at=None, detail=replace(task.detail, deferral=deferral))


def is_watched(task: TaskRecord) -> bool:
    deferral = task.detail.deferral
    return (
        task.state is TaskState.DEFERRED and deferral is not None and deferral.trigger is not None
    )
