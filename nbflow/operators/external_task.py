"""Waiting for the tasks of another DAG."""

from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

from nbflow.authoring import bridge, exceptions
from nbflow.authoring.context import Context, call_with_context
from nbflow.authoring.exceptions import AirflowException, AirflowSkipException
from nbflow.authoring.operator import BaseOperator
from nbflow.authoring.sensors import StatelessSensor
from nbflow.model import signatures
from nbflow.model.errors import NotFound
from nbflow.model.services import RunQuery
from nbflow.model.spec import DagSpec
from nbflow.model.states import RunState, TaskState
from nbflow.model.timetables import parse_moment

_NEVER_REACHED = ("shutdown", "restarting")


class ExternalTaskSensor(StatelessSensor):
    """Waits for another DAG's run of the same date, or for tasks or a group in it.

    `execution_delta` looks back from this run's date. `execution_date_fn` gives any others.
    """

    template_fields: Sequence[str] = (
        "external_dag_id",
        "external_task_id",
        "external_task_ids",
        "external_task_group_id",
    )

    def __init__(
        self,
        *,
        external_dag_id: str,
        external_task_id: str | None = None,
        external_task_ids: Collection[str] | None = None,
        external_task_group_id: str | None = None,
        allowed_states: Iterable[str] | None = None,
        skipped_states: Iterable[str] | None = None,
        failed_states: Iterable[str] | None = None,
        execution_delta: timedelta | None = None,
        execution_date_fn: Callable[..., Any] | None = None,
        check_existence: bool = False,
        poll_interval: float = 2,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        targets = [external_task_id, external_task_ids, external_task_group_id]
        if sum(map(bool, targets)) > 1:
            raise AirflowException(
                "Give only one of external_task_id, external_task_ids and external_task_group_id."
            )
        if execution_delta is not None and execution_date_fn is not None:
            raise AirflowException("Give execution_delta or execution_date_fn, but not both.")
        kind = TaskState if any(targets) else RunState
        self.allowed_states = _states(allowed_states or ["success"], kind)
        self.skipped_states = _states(skipped_states or (), kind)
        self.failed_states = _states(failed_states or (), kind)
        listed = [*self.allowed_states, *self.skipped_states, *self.failed_states]
        if len(set(listed)) < len(listed):
            raise AirflowException(
                "A state can be allowed, skipped or failed, but only one of them."
            )
        self.external_dag_id = external_dag_id
        self.external_task_id = external_task_id
        self.external_task_ids = external_task_ids
        self.external_task_group_id = external_task_group_id
        self.execution_delta = execution_delta
        self.execution_date_fn = execution_date_fn
        self.check_existence = check_existence
        if self.deferrable:
            self.poke_interval = min(self.poke_interval, poll_interval)

    def poke(self, context: Context) -> bool:
        spec = bridge.services().find_dag(self.external_dag_id)
        task_ids = self._task_ids(spec)
        if self.check_existence:
            self._check_existence(spec, task_ids)
        found = {date: self._states_on(date, task_ids) for date in self._dates(context)}
        for date, states in found.items():
            if failed := states.intersection(self.failed_states):
                raise self.give_up(self._failure_kind(task_ids)(self._report(date, failed)))
        for date, states in found.items():
            if skipped := states.intersection(self.skipped_states):
                raise AirflowSkipException(self._report(date, skipped))
        for date, states in found.items():
            if not states or not states.issubset(self.allowed_states):
                self.waiting_for = self._report(date, states)
                return False
        return True

    def _failure_kind(self, task_ids: tuple[str, ...] | None) -> type[AirflowException]:
        if self.external_task_group_id:
            return exceptions.ExternalTaskGroupFailedError
        return exceptions.ExternalTaskFailedError if task_ids else exceptions.ExternalDagFailedError

    def _dates(self, context: Context) -> list[datetime]:
        date = context.get("logical_date") or context["dag_run"].run_after
        if self.execution_date_fn:
            given = _call_date_function(self.execution_date_fn, date, context)
        else:
            given = date - self.execution_delta if self.execution_delta else date
        several = given if isinstance(given, list | tuple | set) else [given]
        return [parse_moment(each, "UTC") for each in several]

    def _task_ids(self, spec: DagSpec | None) -> tuple[str, ...] | None:
        """None if the run itself is waited for."""
        if self.external_task_group_id:
            return _tasks_within(spec, self.external_task_group_id) if spec else ()
        if self.external_task_id:
            return (self.external_task_id,)
        return tuple(self.external_task_ids) if self.external_task_ids else None

    def _check_existence(self, spec: DagSpec | None, task_ids: tuple[str, ...] | None) -> None:
        if spec is None:
            raise self.give_up(NotFound.among("DAG", self.external_dag_id, ()))
        known = [task.task_id for task in spec.tasks]
        for task_id in set(task_ids or ()).difference(known):
            raise self.give_up(NotFound.among(f"task in {spec.dag_id!r} called", task_id, known))
        if self.external_task_group_id and not task_ids:
            kind, groups = f"group in {spec.dag_id!r} called", (g.group_id for g in spec.groups)
            raise self.give_up(NotFound.among(kind, self.external_task_group_id, groups))

    def _states_on(self, date: datetime, task_ids: tuple[str, ...] | None) -> set[str]:
        services = bridge.services()
        query = RunQuery((self.external_dag_id,), logical_dates=(date,), newest_first=True, limit=1)
        for run in services.find_runs(query):
            if task_ids is None:
                return {run.state}
            tasks = services.find_tasks(run.id, task_ids) if task_ids else []
            absent = set(task_ids).difference(task.task_id for task in tasks)
            return {task.state for task in tasks} | ({"missing"} if absent else set())
        return set()

    def _report(self, date: datetime, states: set[str]) -> str:
        part = self.external_task_id or self.external_task_ids or self.external_task_group_id
        what = f"{part!r} in {self.external_dag_id!r}" if part else repr(self.external_dag_id)
        state = " and ".join(sorted(states)) or "not there yet"
        return f"{what}, dated {date.isoformat()}, is {state}."


def _call_date_function(function: Callable[..., Any], date: datetime, context: Context) -> Any:
    """The date comes first, whatever its parameter is called; a second may be `context`."""
    names = list(signatures.signature(function).parameters)
    named = {"context": context} if "context" in names[1:] else {}
    return call_with_context(function, [date], named, context)


def _states(given: Iterable[str | None], kind: type[StrEnum]) -> list[str]:
    try:
        return list({kind(each or "none") for each in given if each not in _NEVER_REACHED})
    except ValueError as error:
        raise AirflowException(f"{error}. Use any of: {', '.join(kind)}.") from None


def _tasks_within(spec: DagSpec, group_id: str) -> tuple[str, ...]:
    parents = {group.group_id: group.parent for group in spec.groups}

    def is_within(group: str | None) -> bool:
        return group is not None and (group == group_id or is_within(parents.get(group)))

    return tuple(task.task_id for task in spec.tasks if is_within(task.group))


class ExternalTaskMarker(BaseOperator):
    """Names a task of another DAG that is cleared whenever this one is."""

    template_fields: Sequence[str] = (
        "external_dag_id",
        "external_task_id",
        "logical_date",
        "recursion_depth",
    )

    def __init__(
        self,
        *,
        external_dag_id: str,
        external_task_id: str,
        logical_date: datetime | str | None = None,
        execution_date: datetime | str | None = None,
        recursion_depth: int = 10,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        date = logical_date or execution_date or "{{ dag_run.logical_date or dag_run.run_after }}"
        self.external_dag_id = external_dag_id
        self.external_task_id = external_task_id
        self.logical_date = date.isoformat() if isinstance(date, datetime) else date
        self.recursion_depth = recursion_depth

    def execute(self, context: Context) -> None:
        """Running records the rendered fields, which is all that a clear needs."""
