"""Runs one DAG object's tasks in the caller's own thread, where mocks and breakpoints work."""

import asyncio
import os
import re
import signal
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from nbflow.authoring import scope
from nbflow.authoring.dag import DAG
from nbflow.model.messages import Job, JobKind, Outcome
from nbflow.model.spec import DagSpec, PinnedDag, TaskSpec
from nbflow.model.states import TaskState
from nbflow.worker.execution import failed
from nbflow.worker.executor import Report
from nbflow.worker.executors import local_executor
from nbflow.worker.task_process import perform
from nbflow.worker.triggerer import Watches
from nbflow.worker.warm import WarmServers


class CallerExecutor:
    """Queues jobs for `work`. Notebooks and other DAGs still get processes of their own."""

    def __init__(self, dag: DAG, mark_success: str | re.Pattern[str] | None) -> None:
        self._dag, self._mark_success = dag, mark_success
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
        if task_id and self._mark_success and re.fullmatch(self._mark_success, task_id):
            return Outcome(job.id, TaskState.SUCCESS, "Matches mark_success_pattern.")
        with _leaving_no_trace(self._dag, task_id):
            try:
                return perform(job, spec, lambda: self._dag, lambda message: None)
            except Exception as error:
                return failed(job, error)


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
