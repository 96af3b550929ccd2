"""Calling the user's callbacks, and sending the mails that `email_on_*` asks for."""

import logging
from types import SimpleNamespace
from typing import Any

from nbflow.authoring import scope
from nbflow.authoring.arguments import as_list
from nbflow.authoring.context import Context, build_context
from nbflow.authoring.dag import DAG
from nbflow.model.base import utcnow
from nbflow.model.messages import Job
from nbflow.model.spec import DagSpec
from nbflow.model.states import RunState, TaskState
from nbflow.worker import receipts
from nbflow.worker.failures import describe_failure

_log = logging.getLogger("airflow.task")


def call_each(callbacks: Any, *arguments: Any) -> None:
    """One that fails is logged, and changes nothing."""
    for callback in as_list(callbacks):
        try:
            callback(*arguments)
        except (Exception, SystemExit) as error:
            _log.error("A callback failed:\n%s", describe_failure(error).traceback)


def mail(recipients: Any, subject: str, text: str) -> None:
    import html

    from nbflow.operators.email import send_email

    try:
        send_email(recipients, subject, f"<pre>{html.escape(text)}</pre>")
    except Exception as error:
        _log.error("The mail wasn't sent: %s", error)


def task_failed(context: Context, will_retry: bool, text: str) -> None:
    ti, task = context["ti"], context["task"]
    ti.state = TaskState.UP_FOR_RETRY if will_retry else TaskState.FAILED
    call_each(task.on_retry_callback if will_retry else task.on_failure_callback, context)
    if task.email and (task.email_on_retry if will_retry else task.email_on_failure):
        ending = "will be retried" if will_retry else "failed"
        tries = f"Attempt {ti.try_number} of {ti.max_tries + 1}, in the run {ti.run_id}."
        mail(task.email, f"{ti.dag_id}.{ti.task_id} {ending}", f"{tries}\n\n{text}")


def run_ended(spec: DagSpec, dag: DAG, job: Job) -> None:
    """The context is that of a task that failed, if there is one, else of the last task."""
    succeeded = job.run.state is RunState.SUCCESS
    tasks = build_context(spec, job.run, None, dag)["dag_run"].get_task_instances()
    order = {task.task_id: position for position, task in enumerate(spec.tasks)}
    last = max(
        (ti.record for ti in tasks if ti.task_id in order),
        key=lambda task: (task.state is TaskState.FAILED, order[task.task_id]),
        default=None,
    )
    context = build_context(spec, job.run, last, dag)
    context["reason"] = "success" if succeeded else job.reason or job.run.reason or "task_failure"
    scope.context_maker = lambda: context
    callbacks = dag.on_success_callback if succeeded else dag.on_failure_callback
    receipts.once(job.run, "callback", "", lambda: call_each(callbacks, context))


def sla_missed(spec: DagSpec, dag: DAG, job: Job) -> None:
    context = build_context(spec, job.run, job.task, dag)
    ti, run = context["ti"], context["dag_run"]
    miss = SimpleNamespace(
        dag_id=dag.dag_id, task_id=ti.task_id, execution_date=run.logical_date, timestamp=utcnow()
    )
    above = {ti.task_id, *ti.task.get_flat_relative_ids(upstream=True)}
    blocking = [
        each
        for each in run.get_task_instances()
        if each.task_id in above and each.state is not TaskState.SUCCESS
    ]
    late = f"{ti.task_id} on {run.logical_date}"
    blocked_by = "\n".join(f"{each.task_id} on {run.logical_date}" for each in blocking)
    call_each(dag.sla_miss_callback, dag, late, blocked_by, [miss], blocking)
    if ti.task.email:
        mail(ti.task.email, f"{dag.dag_id} missed an SLA", f"{late}\n\nUnfinished:\n{blocked_by}")
