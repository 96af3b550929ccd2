"""`TaskInstance` and `DagRun`: what a task knows of itself and of its run."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple

from nbflow.authoring import bridge
from nbflow.authoring.arguments import as_list
from nbflow.authoring.dates import to_pendulum, to_utc, to_zone
from nbflow.authoring.dialects import RULES, Rules
from nbflow.authoring.run_queries import RunQueries
from nbflow.authoring.xcoms import XComs
from nbflow.model.base import utcnow
from nbflow.model.records import UNMAPPED, RunRecord, TaskRecord, XComRecord
from nbflow.model.services import RunQuery, XComQuery
from nbflow.model.spec import RETURN_KEY
from nbflow.model.states import Dialect, RunState, RunType, TaskState


class _Date:
    """An attribute that gives one of the record's dates, in the object's zone."""

    def __init__(self, field: str) -> None:
        self._field = field

    def __get__(self, owner: Any, kind: type | None = None) -> Any:
        if owner is None:
            return self
        moment = to_pendulum(getattr(owner.record, self._field))
        return moment and (
            moment if owner.zone == "UTC" else moment.astimezone(to_zone(owner.zone))
        )


class DagRun:
    logical_date = execution_date = _Date("logical_date")
    data_interval_start, data_interval_end = _Date("interval_start"), _Date("interval_end")
    start_date, end_date = _Date("started_at"), _Date("ended_at")
    run_after, queued_at = _Date("run_after"), _Date("queued_at")
    triggering_user_name = note = None  # Neither is recorded.

    def __init__(
        self,
        record: RunRecord,
        rules: Rules = RULES[Dialect.AIRFLOW_2],
        zone: str = "UTC",
        dag: Any = None,
    ) -> None:
        self.record, self.rules, self.zone, self.dag = record, rules, zone, dag
        self.id, self.dag_id, self.run_id = record.id, record.dag_id, record.run_id
        self.state, self.run_type, self.conf = record.state, record.run_type, record.conf
        self.external_trigger = record.run_type is RunType.MANUAL
        self.is_backfill = record.run_type is RunType.BACKFILL_JOB

    def __repr__(self) -> str:
        return f"<DagRun {self.dag_id} {self.run_id}: {self.state}>"

    @classmethod
    def find(
        cls,
        dag_id: str | Iterable[str] | None = None,
        run_id: str | Iterable[str] | None = None,
        execution_date: datetime | Iterable[datetime] | None = None,
        state: str | None = None,
        external_trigger: bool | None = None,
        no_backfills: bool = False,
        run_type: str | None = None,
        session: object = None,
        execution_start_date: datetime | None = None,
        execution_end_date: datetime | None = None,
        logical_date: datetime | Iterable[datetime] | None = None,
        logical_start_date: datetime | None = None,
        logical_end_date: datetime | None = None,
    ) -> list[DagRun]:
        """Runs that match, oldest first."""
        query = RunQuery(
            dag_ids=tuple(as_list(dag_id)),
            run_ids=tuple(as_list(run_id)),
            states=tuple(map(RunState, as_list(state))),
            run_types=tuple(map(RunType, as_list(run_type))),
            logical_dates=tuple(map(to_utc, as_list(logical_date or execution_date))),
            since=to_utc(logical_start_date or execution_start_date),
            until=to_utc(logical_end_date or execution_end_date),
        )
        return [
            run
            for run in map(cls, bridge.services().find_runs(query))
            if external_trigger in (None, run.external_trigger)
            and not (no_backfills and run.is_backfill)
        ]

    def get_dag(self) -> Any:
        return self.dag

    def get_state(self) -> RunState:
        return self.state

    def get_previous_dagrun(self, state: str | None = None) -> DagRun | None:
        before = (self.record.logical_date or self.record.run_after) - timedelta(microseconds=1)
        states = tuple(map(RunState, as_list(state)))
        query = RunQuery((self.dag_id,), states=states, until=before, newest_first=True, limit=1)
        found = bridge.services().find_runs(query)
        return DagRun(found[0], self.rules, self.zone, self.dag) if found else None

    def get_task_instances(self, state: Any = None, session: object = None) -> list[TaskInstance]:
        states = [each or TaskState.NONE for each in as_list(state)]
        tasks = bridge.services().find_tasks(self.id)
        return [TaskInstance.of(self, task) for task in tasks if not states or task.state in states]

    def get_task_instance(
        self, task_id: str, session: object = None, *, map_index: int = UNMAPPED
    ) -> TaskInstance | None:
        tasks = bridge.services().find_tasks(self.id, (task_id,))
        return next((TaskInstance.of(self, t) for t in tasks if t.map_index == map_index), None)


class TaskInstanceKey(NamedTuple):
    dag_id: str
    task_id: str
    run_id: str
    try_number: int = 1
    map_index: int = UNMAPPED


def _of_task(name: str) -> property:
    return property(lambda instance: getattr(instance.task, name, None))


class TaskInstance(RunQueries):
    """One made by hand, as in a unit test, records nothing and keeps its XComs in memory."""

    start_date, end_date = _Date("started_at"), _Date("ended_at")
    queued_dttm = _Date("started_at")  # The wait for a slot comes before the attempt.
    operator, operator_name = _of_task("task_type"), _of_task("operator_name")
    queue, pool_slots = _of_task("queue"), _of_task("pool_slots")
    priority_weight, executor_config = _of_task("priority_weight"), _of_task("executor_config")
    task_display_name = _of_task("task_display_name")
    test_mode = False
    is_supervised = False  # It can be rescheduled or deferred, unlike one made by hand.
    on_idle: Callable[[], None] | None = None

    def __init__(
        self,
        task: Any,
        execution_date: datetime | None = None,
        run_id: str = "by_hand",
        map_index: int = UNMAPPED,
    ) -> None:
        now, dag = utcnow(), task.get_dag()
        date = to_utc(to_pendulum(execution_date)) or now
        run = RunRecord(
            0, task.dag_id, run_id, "", RunType.MANUAL, RunState.RUNNING, now, now, date, date, date
        )
        record = TaskRecord(0, task.task_id, map_index, try_number=1)
        self._take(DagRun(run, task.dialect_rules, dag=dag), record, task)
        self.xcoms.held = {}

    @classmethod
    def of(cls, dag_run: DagRun, record: TaskRecord, task: Any = None) -> TaskInstance:
        instance = cls.__new__(cls)
        instance._take(dag_run, record, task)
        return instance

    def _take(self, dag_run: DagRun, record: TaskRecord, task: Any) -> None:
        self.dag_run, self.record, self.zone = dag_run, record, dag_run.zone
        self.task: Any = task or getattr(dag_run.dag, "task_dict", {}).get(record.task_id)
        self.dag_id, self.run_id = dag_run.dag_id, dag_run.run_id
        self.task_id, self.map_index = record.key
        self.try_number, self.pool = record.try_number, record.pool
        self.state = None if record.state is TaskState.NONE else record.state
        self.skips: list[str] = []
        self.notes: list[str] = []

    def __repr__(self) -> str:
        index = f" map_index={self.map_index}" if self.map_index >= 0 else ""
        return f"<TaskInstance: {self.dag_id}.{self.task_id} {self.run_id}{index} [{self.state}]>"

    @cached_property
    def xcoms(self) -> XComs:
        return XComs(self.dag_run.record, self.record, self.dag_run.rules)

    @property
    def logical_date(self) -> Any:
        return self.dag_run.logical_date

    execution_date = logical_date

    @property
    def max_tries(self) -> int:
        return int(getattr(self.task, "retries", 0)) + self.record.tries_before_clear

    @property
    def next_try_number(self) -> int:
        return self.try_number + 1

    @property
    def prev_attempted_tries(self) -> int:
        return self.try_number

    def is_eligible_to_retry(self) -> bool:
        return self.try_number <= self.max_tries

    @property
    def key(self) -> TaskInstanceKey:
        return TaskInstanceKey(
            self.dag_id, self.task_id, self.run_id, self.try_number, self.map_index
        )

    @property
    def duration(self) -> float | None:
        started, ended = self.record.started_at, self.record.ended_at
        return ((ended or utcnow()) - started).total_seconds() if started else None

    @property
    def hostname(self) -> str:
        import socket

        return socket.gethostname()

    @property
    def log(self) -> logging.Logger:
        return logging.getLogger("airflow.task")

    @property
    def log_filepath(self) -> str:
        return str(bridge.project().log_path(self.record.run, *self.record.key, self.try_number))

    @property
    def log_url(self) -> str:
        from pathlib import Path

        return Path(self.log_filepath).as_uri()

    mark_success_url = log_url  # Alerts quote it, and would be lost without it.

    def get_dagrun(self, session: object = None) -> DagRun:
        return self.dag_run

    def current_state(self, session: object = None) -> TaskState | None:
        now = self.dag_run.get_task_instance(self.task_id, map_index=self.map_index)
        return now.state if now else None

    def get_previous_dagrun(self, state: str | None = None) -> DagRun | None:
        return self.dag_run.get_previous_dagrun(state)

    def get_previous_ti(self, state: str | None = None) -> TaskInstance | None:
        run = self.get_previous_dagrun(state)
        return run.get_task_instance(self.task_id, map_index=self.map_index) if run else None

    previous_ti = property(get_previous_ti)

    def get_template_context(self) -> Any:
        from nbflow.authoring.context import Context

        return Context(self)

    def render_templates(self, context: Any = None) -> Any:
        self.task.render_template_fields(context or self.get_template_context())
        return self.task

    def skip(self, task_ids: Iterable[str]) -> None:
        """Has these tasks skipped, once this one has succeeded."""
        self.skips.extend(task_ids)

    def add_note(self, text: str) -> None:
        self.notes.append(text)

    def release_slots(self) -> None:
        """Lets other tasks have this one's slots while it only waits."""
        if self.on_idle:
            self.on_idle()

    def xcom_push(
        self, key: str, value: Any, execution_date: object = None, session: object = None
    ) -> None:
        self.xcoms.push(key, value)

    def clear_xcom_data(self) -> None:
        self.xcoms.clear()

    def xcom_pull(
        self,
        task_ids: str | Iterable[str] | None = None,
        dag_id: str | None = None,
        key: str | None = RETURN_KEY,
        include_prior_dates: bool = False,
        session: object = None,
        *,
        map_indexes: int | Iterable[int] | None = None,
        default: Any = None,
        run_id: str | None = None,
    ) -> Any:
        rules = self.dag_run.rules
        if task_ids is None and not rules.pull_from_any_task:
            task_ids = self.task_id
        ids = None if task_ids is None else _several(task_ids, str)
        indexes = None if map_indexes is None else _several(map_indexes, int)
        found = self._find(dag_id, run_id, include_prior_dates, XComQuery((), ids, indexes, key))
        if ids is None:
            return self.xcoms.load(max(found, key=lambda each: each.at)) if found else default
        by_task: dict[str, list[XComRecord]] = {task_id: [] for task_id in ids}
        for each in found:
            by_task[each.task_id].append(each)
        if not isinstance(task_ids, str):
            gap = [default] if rules.pull_keeps_gaps else []
            return [v for id_ in ids for v in list(map(self.xcoms.load, by_task[id_])) or gap]
        if indexes is not None and not isinstance(map_indexes, int):
            return [self.xcoms.load(x) for index in indexes for x in found if x.map_index == index]
        if not found:
            return default
        is_single = rules.pull_unwraps_single and len(found) == 1
        if found[0].map_index == UNMAPPED or indexes or is_single:
            return self.xcoms.load(max(found, key=lambda each: each.at))
        return list(map(self.xcoms.load, found))

    def _find(
        self, dag_id: str | None, run_id: str | None, include_prior: bool, query: XComQuery
    ) -> list[XComRecord]:
        """For each task, what it pushed in the latest of the runs that are meant."""
        from msgspec.structs import replace

        run, dag_id = self.dag_run.record, dag_id or self.dag_id
        runs: tuple[int, ...] = (run.id,)
        if include_prior or dag_id != run.dag_id or run_id not in (None, run.run_id):
            until = run.logical_date or run.run_after
            same_id = RunQuery((dag_id,), (run_id or run.run_id,))
            wanted = RunQuery((dag_id,), until=until) if include_prior else same_id
            runs = tuple(each.id for each in bridge.services().find_runs(wanted))
        found = self.xcoms.find(replace(query, runs=runs)) if runs else []
        age = {run: position for position, run in enumerate(runs)}
        latest = {each.task_id: each.run for each in sorted(found, key=lambda each: age[each.run])}
        return [each for each in found if each.run == latest[each.task_id]]


def _several(given: Any, single: type) -> tuple[Any, ...]:
    return (given,) if isinstance(given, single) else tuple(given)
