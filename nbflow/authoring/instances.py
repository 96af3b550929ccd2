"""`TaskInstance`: what a task knows of itself."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import cached_property
from importlib import import_module
from typing import Any, NamedTuple

from msgspec.structs import replace

from nbflow.authoring import bridge
from nbflow.authoring.dag_run import DagRun, RecordDate
from nbflow.authoring.run_queries import RunQueries
from nbflow.authoring.xcoms import XComs
from nbflow.model.base import utcnow
from nbflow.model.records import UNMAPPED, TaskRecord, XComRecord
from nbflow.model.services import RunQuery, XComQuery
from nbflow.model.spec import RETURN_KEY
from nbflow.model.states import RunState, TaskState


class TaskInstanceKey(NamedTuple):
    dag_id: str
    task_id: str
    run_id: str
    try_number: int = 1
    map_index: int = UNMAPPED

    @property
    def primary(self) -> tuple[str, str, str, int]:
        return self.dag_id, self.task_id, self.run_id, self.map_index


def _of_task(name: str) -> property:
    return property(lambda instance: getattr(instance.task, name, None))


class TaskInstance(RunQueries):
    """One made by hand, as in a unit test, records nothing: see `by_hand`."""

    start_date, end_date = RecordDate("started_at"), RecordDate("ended_at")
    queued_dttm = RecordDate("started_at")  # The wait for a slot comes before the attempt.
    operator, operator_name = _of_task("task_type"), _of_task("operator_name")
    queue, pool_slots = _of_task("queue"), _of_task("pool_slots")
    priority_weight, executor_config = _of_task("priority_weight"), _of_task("executor_config")
    task_display_name = _of_task("task_display_name")
    run_as_user, is_mapped = _of_task("run_as_user"), _of_task("is_mapped")
    note = job_id = None  # Neither is recorded.
    test_mode = False
    is_supervised = False  # It can be rescheduled or deferred, unlike one made by hand.
    on_idle: Callable[[], None] | None = None

    def __init__(
        self,
        task: Any,
        execution_date: datetime | None = None,
        run_id: str | None = None,
        state: str | None = None,
        map_index: int = UNMAPPED,
        **ignored: Any,  # What only Airflow's database needs.
    ) -> None:
        if dag := task.get_dag():
            run = dag.run_by_hand(execution_date, run_id)
        else:
            run = DagRun(task.dag_id, run_id, execution_date=execution_date)
        record = TaskRecord(run.id, task.task_id, map_index, TaskState(state or "none"), 1)
        self._take(run, record, task)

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
    def id(self) -> str:
        """Differs for each attempt."""
        import uuid

        return str(uuid.uuid5(uuid.NAMESPACE_OID, repr(self.key)))

    @property
    def rendered_map_index(self) -> str | None:
        return self.record.detail.map_label

    @property
    def pid(self) -> int:
        return os.getpid()

    @property
    def unixname(self) -> str:
        import getpass

        return getpass.getuser()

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

    def refresh_from_db(self, session: object = None, **ignored: Any) -> None:
        if now := self.dag_run.get_task_instance(self.task_id, map_index=self.map_index):
            self.record, self.state, self.try_number = now.record, now.state, now.try_number

    def refresh_from_task(self, task: Any) -> None:
        self.task = task

    def run(self, *, test_mode: bool = False, mark_success: bool = False, **ignored: Any) -> None:
        """One attempt, in this process, whatever the upstream tasks. Its error is raised."""
        import_module("nbflow.worker.in_caller").run_by_hand(self, test_mode, mark_success)

    _run_raw_task = run

    def get_previous_dagrun(self, state: str | None = None) -> DagRun | None:
        return self.dag_run.get_previous_dagrun(state)

    def get_previous_ti(self, state: str | None = None) -> TaskInstance | None:
        run = self.get_previous_dagrun(state)
        return run.get_task_instance(self.task_id, map_index=self.map_index) if run else None

    previous_ti = property(get_previous_ti)
    previous_ti_success = property(lambda self: self.get_previous_ti(RunState.SUCCESS))

    def get_previous_execution_date(self, state: str | None = None) -> Any:
        return getattr(self.get_previous_ti(state), "logical_date", None)

    def get_previous_start_date(self, state: str | None = None) -> Any:
        return getattr(self.get_previous_ti(state), "start_date", None)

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
        run, dag_id = self.dag_run.record, dag_id or self.dag_id
        runs: tuple[int, ...] = (run.id,)
        if include_prior or dag_id != run.dag_id or run_id not in (None, run.run_id):
            until = run.logical_date or run.run_after
            same_id = RunQuery((dag_id,), (run_id or run.run_id,))
            wanted = RunQuery((dag_id,), until=until) if include_prior else same_id
            runs = tuple(each.id for each in bridge.services().find_runs(wanted))
            if run.id <= 0 and dag_id == run.dag_id:
                runs = (run.id,)  # One made by hand has no past.
        found = self.xcoms.find(replace(query, runs=runs)) if runs else []
        age = {run: position for position, run in enumerate(runs)}
        latest = {each.task_id: each.run for each in sorted(found, key=lambda each: age[each.run])}
        return [each for each in found if each.run == latest[each.task_id]]


def _several(given: Any, single: type) -> tuple[Any, ...]:
    return (given,) if isinstance(given, single) else tuple(given)
