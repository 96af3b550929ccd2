"""One attempt at a Python task, from its templates to its outcome."""

import logging
import os
import signal
import sys
from collections.abc import Callable, Mapping
from datetime import datetime
from itertools import islice
from typing import Any

from msgspec.structs import replace

from nbflow.authoring import bridge, by_hand, scope
from nbflow.authoring import exceptions as raised
from nbflow.authoring.context import build_context, call_with_context, context_environment
from nbflow.authoring.dag import DAG
from nbflow.authoring.dates import to_pendulum, to_timedelta, to_utc
from nbflow.authoring.instances import TaskInstance
from nbflow.authoring.mapping import MappedOperator
from nbflow.authoring.operator import BaseOperator
from nbflow.authoring.templates import Renderer
from nbflow.model.base import Json, utcnow
from nbflow.model.messages import Idle, Job, Outcome
from nbflow.model.records import AssetEvent, Deferral, TaskDetail
from nbflow.model.spec import RETURN_KEY, DagSpec
from nbflow.model.states import TaskState
from nbflow.store import values
from nbflow.system.exits import set_handler
from nbflow.worker import callbacks
from nbflow.worker.failures import describe_failure

_log = logging.getLogger("airflow.task")
_FINAL_ERRORS = (raised.AirflowFailException, raised.AirflowSensorTimeout)
_SHOWN_ITEMS, _SHOWN_CHARACTERS = 50, 64_000


def failed(job: Job, error: BaseException) -> Outcome:
    failure = describe_failure(error)
    print(failure.traceback, end="", file=sys.stderr)
    may_retry = not isinstance(error, _FINAL_ERRORS)
    return Outcome(job.id, TaskState.FAILED, failure.message, may_retry, detail=TaskDetail(failure))


class Attempt:
    def __init__(self, spec: DagSpec, dag: DAG, job: Job, send: Callable[[Idle], None]) -> None:
        assert job.task is not None
        self._job, self._record, self._pid = job, job.task, os.getpid()
        self._was_killed = False
        self._task: BaseOperator = dag.get_task(job.task.task_id)
        self._context = build_context(spec, job.run, job.task, dag)
        self._ti: TaskInstance = self._context["ti"]
        self._is_expanded_over = job.task.task_id in spec.options.get("expanded_over", ())
        self._ti.test_mode, self._ti.xcoms.given = job.test_mode, job.inputs
        self._ti.is_supervised = not job.test_mode
        self._ti.on_idle = lambda: send(Idle(job.id))
        self._detail: dict[str, Any] = {"reschedules": job.task.detail.reschedules}
        self.environment = context_environment(self._context)
        scope.context_maker = lambda: self._context

    def render(self) -> Outcome:
        self._prepare()
        return Outcome(self._job.id, TaskState.SUCCESS, detail=TaskDetail(**self._detail))

    def report_death(self) -> None:
        self._context["exception"] = raised.AirflowException(self._job.reason)
        callbacks.task_failed(self._context, self._job.will_retry, self._job.reason)

    def run(self) -> Outcome:
        if self._job.test_mode:
            self._ti.xcoms.held = {}
        set_handler(signal.SIGTERM, self._on_termination)
        try:
            outcome = self._succeed()
        except BaseException as error:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Let the callbacks have their second.
            outcome = self._end_by(error)
        if os.getpid() != self._pid:  # A child that the task forked has run on to here.
            os._exit(0)
        if self._task.map_index_template:
            callbacks.call_each(self._label_index)
        detail = replace(outcome.detail, notes=tuple(self._ti.notes), **self._detail)
        return replace(outcome, detail=detail, xcoms=self._ti.xcoms.held or {})

    def _prepare(self) -> None:
        context = self._context
        for name, text in self.environment.items():
            os.environ[name] = text
        if isinstance(self._task, MappedOperator):
            self._task = self._task.unmap(context)
            context.set_task(self._task)
        if self._task.params:
            context["params"]  # Checks the run's values against the task's own params.
        task = self._task
        task.render_template_fields(context)
        fields = ((name, getattr(task, name)) for name in task.template_fields)
        self._detail["rendered"] = {name: _shown(value) for name, value in fields}

    def _succeed(self) -> Outcome:
        self._prepare()
        task, context, ti = self._task, self._context, self._ti
        if self._record.detail.deferral is None:
            task.pre_execute(context)
            callbacks.call_each(task.on_execute_callback, context)
        result = self._execute_in_time()
        # From here on, pushes are recorded in the one commit that records the outcome.
        ti.xcoms.held = ti.xcoms.held or {}
        if task.do_xcom_push:
            self._push(result)
        call_with_context(task.post_execute, [context], {}, {"result": result})
        events = self._asset_events() if task.outlets else ()
        ti.state = TaskState.SUCCESS
        self._call_at_end(task.on_success_callback)
        detail = TaskDetail(skips=tuple(ti.skips))
        return Outcome(self._job.id, TaskState.SUCCESS, detail=detail, asset_events=events)

    def _execute_in_time(self) -> Any:
        limit = self._task.execution_timeout
        if limit:
            # Time spent deferred counts too.
            began = self._record.detail.deferral and self._record.started_at
            left = limit - (utcnow() - began) if began else limit
            signal.signal(signal.SIGALRM, self._on_timeout)
            signal.setitimer(signal.ITIMER_REAL, min(max(left.total_seconds(), 1e-6), 1e8))
        try:
            if deferral := self._record.detail.deferral:
                return self._resume(deferral)
            if self._task.start_from_trigger and self._task.start_trigger_args:
                raise self._task.start_trigger_args.deferral()
            execute = self._task.execute
            if getattr(getattr(execute, "__code__", None), "co_argcount", 2) < 2:
                return execute(context=self._context)  # Written as `execute(self, **kwargs)`.
            return execute(self._context)
        except SystemExit as exit:
            if exit.code or not self._task.dialect_rules.exit_zero_succeeds:
                raise
            return None
        except raised.AirflowTaskTimeout:
            self._call_on_kill()
            raise
        finally:
            if limit:
                signal.setitimer(signal.ITIMER_REAL, 0)

    def _on_timeout(self, *_: object) -> None:
        raise raised.AirflowTaskTimeout(f"Timed out after {self._task.execution_timeout}.")

    def _on_termination(self, *_: object) -> None:
        if os.getpid() != self._pid:  # A worker of the task's own pool, being told to end.
            os._exit(128 + signal.SIGTERM)
        self._call_on_kill()
        raise raised.AirflowTaskTerminated("The task was asked to stop.")

    def _call_on_kill(self) -> None:
        """Once: after a timeout, the supervisor's signal follows if this call is slow."""
        if not self._was_killed:
            self._was_killed = True
            callbacks.call_each(self._task.on_kill)

    def _resume(self, deferral: Deferral) -> Any:
        project = bridge.project()
        if deferral.error:
            timed_out = deferral.timeout_at and deferral.timeout_at <= utcnow()
            kind = raised.TaskDeferralTimeout if timed_out else raised.TaskDeferralError
            failure = {"error": kind(deferral.error)}
            return self._task.resume_execution("__fail__", failure, self._context)
        arguments = values.load(deferral.kwargs, project) if deferral.kwargs else {}
        if deferral.event:
            arguments["event"] = values.load(deferral.event, project)
        return self._task.resume_execution(deferral.method, arguments, self._context)

    def _push(self, result: Any) -> None:
        task = self._task
        if self._is_expanded_over and not isinstance(result, list | tuple | range | Mapping):
            raise raised.UnmappableXComTypePushed(
                f"Another task is expanded over this one's result, so it must return a list or "
                f"a dict, not {type(result).__name__}."
            )
        if result is None:
            return
        if task.multiple_outputs:
            if not isinstance(result, Mapping) or not all(isinstance(k, str) for k in result):
                raise raised.AirflowException(
                    "With multiple_outputs, a task must return a dict whose keys are text."
                )
            for key, value in result.items():
                self._ti.xcom_push(key, value)
        self._ti.xcoms.push(RETURN_KEY, result, self._is_expanded_over)

    def _asset_events(self) -> tuple[AssetEvent, ...]:
        events = self._context["outlet_events"].events(self._task.outlets)
        return tuple(replace(event, extra=_shown(event.extra, None)) for event in events)

    def _call_at_end(self, callback: Any) -> None:
        if callback:
            self._ti.record = replace(self._record, ended_at=utcnow())
            callbacks.call_each(callback, self._context)

    def _label_index(self) -> None:
        label = Renderer(self._context, self._task).render(self._task.map_index_template)
        self._detail["map_label"] = str(label)

    def _end_by(self, error: BaseException) -> Outcome:
        job = self._job
        if isinstance(error, raised.AirflowSkipException):
            _log.info("Skipped. %s", error)
            self._ti.state = TaskState.SKIPPED
            self._call_at_end(self._task.on_skipped_callback)
            detail = TaskDetail(skips=tuple(self._ti.skips))
            return Outcome(job.id, TaskState.SKIPPED, str(error), detail=detail)
        if isinstance(error, raised.AirflowRescheduleException):
            self._detail["reschedules"] += 1
            wake_at = to_utc(error.reschedule_date)
            return Outcome(job.id, TaskState.UP_FOR_RESCHEDULE, error.reason, wake_at=wake_at)
        if isinstance(error, raised.TaskDeferred):
            return self._defer(error)
        outcome = self._by_policy(failed(job, error), error)
        assert outcome.detail.failure is not None
        self._context["exception"] = error
        self._ti.record = replace(self._record, ended_at=utcnow())
        will_retry = job.will_retry and outcome.may_retry
        callbacks.task_failed(self._context, will_retry, outcome.detail.failure.traceback)
        return outcome

    def _by_policy(self, outcome: Outcome, error: BaseException) -> Outcome:
        policy, ti = self._task.retry_policy, self._ti
        if policy is None or not outcome.may_retry:
            return outcome
        decision = policy.evaluate(error, ti.try_number, ti.max_tries, self._context)
        _log.info("The retry policy says %s. %s", decision.action.value, decision.reason or "")
        wake_at = None if decision.retry_delay is None else utcnow() + decision.retry_delay
        return replace(outcome, may_retry=decision.action.value != "fail", wake_at=wake_at)

    def _defer(self, request: raised.TaskDeferred) -> Outcome:
        def save(value: Any) -> Any:
            return values.save(value, by_hand.project_of(self._job.run.id), self._job.run.id)

        now, limit = utcnow(), self._task.execution_timeout
        patience = to_timedelta("timeout", request.timeout)
        ends = [now + patience] if patience is not None else []
        ends += [(self._record.started_at or now) + limit] if limit else []
        wake_at: datetime | None = to_utc(getattr(request.trigger, "wake_at", None))
        deferral = Deferral(
            request.method_name,
            save(request.kwargs) if request.kwargs else None,
            trigger=None if wake_at else save(request.trigger.serialize()),
            event=save(to_pendulum(wake_at)) if wake_at else None,
            timeout_at=to_utc(min(ends, default=None)),
        )
        detail = TaskDetail(deferral=deferral)
        return Outcome(self._job.id, TaskState.DEFERRED, detail=detail, wake_at=wake_at)


def _shown(value: Any, most: int | None = _SHOWN_ITEMS, depth: int = 0) -> Json:
    """A bounded JSON form. Text is whole or left out, since half a secret can't be masked."""
    if value is None or type(value) is bool or (type(value) in (int, float) and abs(value) < 1e18):
        return value
    if isinstance(value, str | datetime | os.PathLike):
        text = str.__str__(str(value))
        return text if len(text) <= _SHOWN_CHARACTERS else f"<{len(text):,} characters>"
    inner = most and most // 3 + 1
    if depth < 8 and isinstance(value, dict):
        return {str(k): _shown(v, inner, depth + 1) for k, v in islice(value.items(), most)}
    if depth < 8 and isinstance(value, list | tuple | set):
        items = [_shown(item, inner, depth + 1) for item in islice(value, most)]
        return items + ["..."] * (len(items) < len(value))
    return f"<{type(value).__name__}>"
