"""Tasks that start a run of another DAG."""

import json
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum
from typing import Any

from nbflow.authoring import bridge
from nbflow.authoring.context import Context
from nbflow.authoring.dag import DAG
from nbflow.authoring.dates import to_utc
from nbflow.authoring.exceptions import (
    AirflowException,
    AirflowSkipException,
    DagRunAlreadyExists,
)
from nbflow.authoring.operator import BaseOperator
from nbflow.authoring.params import NOTSET
from nbflow.authoring.sensors import StatelessSensor, supervised_instance
from nbflow.authoring.triggers import PlainTrigger, TriggerEvent
from nbflow.model.base import utcnow
from nbflow.model.errors import Conflict
from nbflow.model.records import RunRecord
from nbflow.model.services import RunQuery, RunRequest
from nbflow.model.states import RunState, TaskState
from nbflow.model.timetables import parse_moment

FIRST_PAUSE = 0.05


def prompt_pause(waited: float, poke_interval: float) -> float:
    """Asking after a run is cheap, so a short one is noticed long before `poke_interval`."""
    return min(poke_interval, max(FIRST_PAUSE, waited / 4))


@dataclass
class DagRunOrder:
    run_id: str | None = None
    payload: Any = None


class TriggerDagRunOperator(BaseOperator):
    """Starts a run of another DAG, dated now by default, and may wait for it."""

    template_fields: Sequence[str] = (
        "trigger_dag_id",
        "trigger_run_id",
        "logical_date",
        "conf",
        "wait_for_completion",
        "skip_when_already_exists",
    )

    def __init__(
        self,
        *,
        trigger_dag_id: str,
        trigger_run_id: str | None = None,
        conf: Mapping[str, Any] | str | None = None,
        logical_date: Any = NOTSET,
        execution_date: datetime | str | None = None,
        reset_dag_run: bool = False,
        wait_for_completion: bool = False,
        poke_interval: float | timedelta = 60,
        allowed_states: Iterable[str] | None = None,
        failed_states: Iterable[str] | None = None,
        skip_when_already_exists: bool = False,
        fail_when_dag_is_paused: bool = False,
        deferrable: bool = False,
        note: str | None = None,
        python_callable: Callable[..., Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.trigger_dag_id = trigger_dag_id
        self.trigger_run_id = trigger_run_id
        self.conf = conf
        self.logical_date = execution_date or (None if logical_date is NOTSET else logical_date)
        self.reset_dag_run = reset_dag_run
        self.wait_for_completion = wait_for_completion
        is_duration = isinstance(poke_interval, timedelta)
        self.poke_interval: float = poke_interval.total_seconds() if is_duration else poke_interval  # type: ignore[union-attr, assignment]
        self.allowed_states = [RunState(each) for each in allowed_states or ["success"]]
        failing = ["failed"] if failed_states is None else failed_states
        self.failed_states = [RunState(each) for each in failing]
        self.skip_when_already_exists = skip_when_already_exists
        self.fail_when_dag_is_paused = fail_when_dag_is_paused
        self.deferrable = deferrable
        self.note = note
        self.python_callable = python_callable

    def execute(self, context: Context) -> None:
        if self.python_callable:  # Airflow 1's way to fill in the run, or to call it off.
            order = self.python_callable(context, DagRunOrder(self.trigger_run_id, self.conf))
            if not order:
                self.log.info("Nothing is triggered, as python_callable returned nothing")
                return
            self.trigger_run_id, self.conf = order.run_id, order.payload
        run, ti = self._start_run(), context["ti"]
        self.log.info("Triggered %s of %s. %s", run.run_id, run.dag_id, self.note or "")
        ti.xcom_push("trigger_run_id", run.run_id)
        if self.dialect_rules.legacy_context and run.logical_date:
            ti.xcom_push("trigger_logical_date_iso", run.logical_date.isoformat())
        if not _is_set(self.wait_for_completion):
            return
        ends = [*self.allowed_states, *self.failed_states]
        trigger = DagStateTrigger(run.dag_id, ends, [run.run_id], poll_interval=self.poke_interval)
        if self.deferrable:
            self.defer(trigger=trigger, kwargs={"run_id": run.run_id})
        if supervised := supervised_instance(context):
            supervised.release_slots()
        began = time.monotonic()
        while not trigger.is_reached():
            time.sleep(prompt_pause(time.monotonic() - began, self.poke_interval))
        self.execute_complete(context, run.run_id)

    def execute_complete(self, context: Context, run_id: str, event: Any = None) -> None:
        for run in bridge.services().find_runs(RunQuery((self.trigger_dag_id,), (run_id,))):
            if run.state in self.failed_states:
                raise AirflowException(_ending(run))

    def _start_run(self) -> RunRecord:
        request = RunRequest(
            self.trigger_dag_id,
            str(self.trigger_run_id) if self.trigger_run_id else None,
            parse_moment(self.logical_date, "UTC") if self.logical_date else utcnow(),
            _json_object(self.conf),
            self.reset_dag_run,
            self.fail_when_dag_is_paused,
        )
        try:
            return bridge.services().trigger_run(request)
        except Conflict as error:
            if _is_set(self.skip_when_already_exists):
                raise AirflowSkipException(str(error)) from None
            raise DagRunAlreadyExists(f"{error} Set reset_dag_run=True to run it again.") from None


def _is_set(flag: Any) -> bool:
    """A templated flag arrives as text."""
    if isinstance(flag, str):
        return flag.strip().lower() not in ("", "false", "0", "none", "no")
    return bool(flag)


def _json_object(conf: Any) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, Mapping | Sequence):
            return dict(value) if isinstance(value, Mapping) else list(value)
        raise TypeError(f"it holds a {type(value).__name__}")

    try:
        parsed = json.loads(conf if isinstance(conf, str) else json.dumps(conf, default=plain))
    except (TypeError, ValueError) as error:
        raise AirflowException(f"A run's conf must be JSON, but {error}.") from None
    if not isinstance(parsed, dict | None):
        raise AirflowException(f"A run's conf must be a dict, not a {type(parsed).__name__}.")
    return parsed or {}


def _ending(run: RunRecord) -> str:
    return f"The run {run.run_id} of {run.dag_id!r} ended as {run.state}. {run.reason}".strip()


class DagStateTrigger(PlainTrigger):
    """Fires when each of a DAG's runs, named by id or by date, is in one of `states`."""

    def __init__(
        self,
        dag_id: str,
        states: Sequence[str],
        run_ids: Sequence[str] | None = None,
        execution_dates: Sequence[datetime] | None = None,
        poll_interval: float = 5,
    ) -> None:
        self.dag_id = dag_id
        self.states = [str(state) for state in states]
        self.run_ids = run_ids
        self.execution_dates = execution_dates
        self.poll_interval = poll_interval

    def is_reached(self) -> bool:
        ids, dates = tuple(self.run_ids or ()), tuple(map(to_utc, self.execution_dates or ()))
        runs = bridge.services().find_runs(RunQuery((self.dag_id,), ids, logical_dates=dates))
        if ids and not runs:
            raise AirflowException(f"{self.dag_id!r} has no run {ids[0]} to wait for.")
        return sum(run.state in self.states for run in runs) >= len(ids or dates)

    async def run(self) -> AsyncIterator[TriggerEvent]:
        import asyncio

        began = time.monotonic()
        while not await asyncio.to_thread(self.is_reached):
            await asyncio.sleep(prompt_pause(time.monotonic() - began, self.poll_interval))
        yield TriggerEvent(self.serialize())


class SkippedStatePropagationOptions(Enum):
    ALL_LEAVES = "all_leaves"
    ANY_LEAF = "any_leaf"


class SubDagOperator(StatelessSensor):
    """Runs the DAG named `<this DAG's id>.<this task's id>` at this run's date, and waits."""

    def __init__(
        self,
        *,
        subdag: DAG,
        conf: Mapping[str, Any] | None = None,
        propagate_skipped_state: SkippedStatePropagationOptions | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if self.has_dag() and subdag.dag_id != (expected := f"{self.dag_id}.{self.label}"):
            raise AirflowException(f"The SubDAG {subdag.dag_id!r} must have the id {expected!r}.")
        self.subdag = subdag
        self.conf = conf
        self.propagate_skipped_state = propagate_skipped_state

    def execute(self, context: Context) -> None:
        if not context["ti"].record.detail.reschedules:
            run = self._child_run(context)
            # Clearing the task runs the SubDAG again; a retry after a lost process doesn't.
            was_cleared = context["ti"].record.tries_before_clear == context["ti"].try_number - 1
            if run is None or run.state is RunState.FAILED or was_cleared:
                conf, date = _json_object(self.conf), self._date(context)
                request = RunRequest(self.subdag.dag_id, None, date, conf, reset=True)
                bridge.services().trigger_run(request)
        super().execute(context)

    def poke(self, context: Context) -> bool:
        run = self._child_run(context)
        if run is None:
            raise AirflowException(f"The run of {self.subdag.dag_id!r} has been deleted.")
        if run.state is RunState.FAILED:
            raise AirflowException(_ending(run))
        if run.state is RunState.SUCCESS and self._passes_on_skip(run):
            context["ti"].skip(sorted(self.downstream_task_ids))
        return run.state is RunState.SUCCESS

    def pause_after(self, pokes: int, waited: float) -> float:
        return prompt_pause(waited, self.poke_interval)

    def _date(self, context: Context) -> datetime:
        run: RunRecord = context["dag_run"].record
        return run.logical_date or run.run_after

    def _child_run(self, context: Context) -> RunRecord | None:
        query = RunQuery((self.subdag.dag_id,), logical_dates=(self._date(context),))
        return next(iter(bridge.services().find_runs(query)), None)

    def _passes_on_skip(self, run: RunRecord) -> bool:
        if self.propagate_skipped_state is None:
            return False
        leaves = bridge.services().find_tasks(run.id, tuple(t.task_id for t in self.subdag.leaves))
        test = (
            any if self.propagate_skipped_state is SkippedStatePropagationOptions.ANY_LEAF else all
        )
        return test(leaf.state is TaskState.SKIPPED for leaf in leaves)
