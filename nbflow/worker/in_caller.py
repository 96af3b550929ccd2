"""Runs one DAG object's tasks in the caller's own thread, where mocks and breakpoints work."""

import asyncio
import os
import signal
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from nbflow.authoring import scope
from nbflow.authoring.by_hand import memory
from nbflow.authoring.context import get_current_context
from nbflow.authoring.dag import DAG
from nbflow.authoring.instances import TaskInstance
from nbflow.authoring.specs import dag_spec
from nbflow.model.base import utcnow
from nbflow.model.errors import InputError
from nbflow.model.messages import Job, JobKind, Outcome
from nbflow.model.records import TaskRecord
from nbflow.model.spec import DagSpec, PinnedDag, TaskSpec
from nbflow.model.states import FINISHED_STATES, TaskState
from nbflow.worker.execution import Attempt, failed
from nbflow.worker.executor import Report
from nbflow.worker.executors import local_executor
from nbflow.worker.task_process import perform
from nbflow.worker.triggerer import Watches
from nbflow.worker.warm import WarmServers


class CallerExecutor:
    """Queues jobs for `work`. Notebooks and other DAGs still get processes of their own."""

    def __init__(self, dag: DAG) -> None:
        self._dag = dag
        self._queue: deque[tuple[Job, DagSpec]] = deque()
        self._stopped: dict[int, str] = {}

    def attach(self, servers: WarmServers, report: Report) -> "CallerExecutor":
        self._loop, self._report = asyncio.get_running_loop(), report
        self._others, self._watches = local_executor(servers, report), Watches(report)
        return self

    def start(self, job: Job, dag: PinnedDag, task: TaskSpec | None) -> None:
        if dag.spec.dag_id != self._dag.dag_id or (task and task.notebook is not None):
            self._others.start(job, dag, task)
        elif job.kind is JobKind.WATCH:
            self._watches.start(job)
        else:
            self._queue.append((job, dag.spec))

    def stop(self, job: int, reason: str) -> None:
        self._stopped[job] = reason
        self._watches.stop(job, reason)
        self._others.stop(job, reason)

    def release(self, run: int) -> None:
        self._others.release(run)

    def close(self) -> None:
        self._others.close()

    def work(self) -> None:
        while self._queue:
            outcome = self._outcome_of(*self._queue.popleft())
            if outcome.state is TaskState.FAILED:
                outcome = replace(outcome, retry_at_once=True)  # A test shouldn't wait to retry.
            self._loop.call_soon_threadsafe(self._report, outcome)

    def _outcome_of(self, job: Job, spec: DagSpec) -> Outcome:
        if job.id in self._stopped:
            return Outcome(job.id, TaskState.FAILED, self._stopped[job.id])
        task_id = job.task.task_id if job.task and job.kind is JobKind.EXECUTE else None
        with _leaving_no_trace(self._dag, task_id):
            try:
                return perform(job, spec, lambda: self._dag, lambda message: None)
            except Exception as error:
                return failed(job, error)


def run_by_hand(ti: TaskInstance, test_mode: bool, mark_success: bool) -> None:
    """`ti.run()`: one attempt at a task of a run that `dag.create_dagrun` made."""
    if ti.dag_run.id > 0:
        raise InputError(
            f"{ti.run_id} is a recorded run, so its tasks run only under its rules. Clear the "
            "task, or make a run for your test with dag.create_dagrun()."
        )
    task = ti.task
    tries = ti.record.try_number + (ti.record.state in (TaskState.UP_FOR_RETRY, *FINISHED_STATES))
    record = replace(
        ti.record, state=TaskState.RUNNING, try_number=max(tries, 1), started_at=utcnow()
    )
    run = replace(ti.dag_run.record, conf=ti.dag_run.conf)
    job = Job(0, JobKind.EXECUTE, run, record, will_retry=record.try_number <= ti.max_tries)
    outcome, error = Outcome(0, TaskState.SUCCESS), None
    if not mark_success:
        with _leaving_no_trace(task.dag, None):
            task.dag.task_dict[task.task_id] = task.prepare_for_execution()
            attempt = Attempt(dag_spec(task.dag, ""), task.dag, job, lambda message: None)
            context = get_current_context()
            # Only a sensor that asks to be rescheduled may leave: nothing would start it again.
            context["ti"].is_supervised = getattr(task, "mode", None) == "reschedule"
            context["ti"].test_mode = test_mode
            outcome = attempt.run()
            ti.task = context["task"]
            error = context["exception"] if outcome.state is TaskState.FAILED else None
    _remember(record, outcome, job.will_retry)
    ti.refresh_from_db()
    if error:
        raise error


def _remember(record: TaskRecord, outcome: Outcome, will_retry: bool) -> None:
    retries = outcome.state is TaskState.FAILED and outcome.may_retry and will_retry
    state = TaskState.UP_FOR_RETRY if retries else outcome.state
    memory.put_task(replace(record, state=state, detail=outcome.detail, ended_at=utcnow()))
    for key, value in outcome.xcoms.items():
        memory.push_xcom(record.run, *record.key, key, value)
    for task_id in outcome.detail.skips:
        memory.put_task(TaskRecord(record.run, task_id, state=TaskState.SKIPPED))


@contextmanager
def _leaving_no_trace(dag: DAG, task_id: str | None) -> Iterator[None]:
    """An attempt expects a process of its own, so it renders in place and takes over signals."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGALRM)}
    tasks, variables, context_maker = dict(dag.task_dict), dict(os.environ), scope.context_maker
    if task_id:
        dag.task_dict[task_id] = tasks[task_id].prepare_for_execution()
    try:
        yield
    finally:
        dag.task_dict.update(tasks)
        scope.context_maker = context_maker
        os.environ.clear()
        os.environ.update(variables)
        for number, handler in handlers.items():
            signal.signal(number, handler)
