"""One look at the database: finding what the user named, and turning records into views."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime, timedelta
from enum import Enum
from functools import cached_property
from operator import attrgetter
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa

from nbflow.client.views import RunView, TaskView
from nbflow.model.catalog import DagRecord
from nbflow.model.errors import Conflict, InputError, NotFound
from nbflow.model.masking import Masker
from nbflow.model.records import UNMAPPED, RunRecord, TaskRecord
from nbflow.model.services import RunQuery
from nbflow.model.spec import DagSpec
from nbflow.model.states import ACTIVE_RUN_STATES, FINISHED_STATES, Dialect, RunState, TaskState
from nbflow.model.timetables import parse_moment, tzinfo_of
from nbflow.scheduler import daemon, recovery
from nbflow.store import dags, history, runs, secrets, tasks, versions
from nbflow.store.database import Database

T = TypeVar("T")
Moment = str | date

NO_SCHEDULER = "The scheduler is not running. `nbflow start` starts it."
_NAMED_IN_A_REASON = 3
# Fields that programs go by. `load_postgres` must be found though a password is `postgres`.
_NEVER_MASKED = {
    "dag_id", "parent_dag_id", "task_id", "upstream", "setups", "group", "group_id", "parent",
    "map_scope", "name", "kind", "item_kind", "file", "source_file", "timezone", "png",
}  # fmt: skip
_SHOWN_OF_A_RUN = attrgetter(*RunView.__struct_fields__)
_INSTANT = timedelta(microseconds=1)


@contextmanager
def reading(database: Database) -> Iterator["Reading"]:
    _prepare(database)
    with database.read() as db:
        yield Reading(database, db)


@contextmanager
def editing(database: Database, *topics: str, create: bool = False) -> Iterator["Reading"]:
    """What is read here stays true until the edit is committed."""
    _prepare(database, create)
    with database.write(*topics) as db:
        yield Reading(database, db)


def _prepare(database: Database, create: bool = False) -> None:
    recovery.settle_dead(database)
    if not (create or database.exists()):
        raise NotFound(
            f"Nothing has run in {database.project.root} yet. `nbflow run FILE` runs something; "
            "for another project, go to its folder or set NBFLOW_HOME."
        )


def _masked(value: Any, masker: Masker) -> Any:
    if isinstance(value, msgspec.Struct):
        names = set(value.__struct_fields__) - _NEVER_MASKED
        fields = {name: _masked(getattr(value, name), masker) for name in names}
        return msgspec.structs.replace(value, **fields)
    if isinstance(value, tuple):
        return tuple(_masked(each, masker) for each in value)
    return value if isinstance(value, Enum) else masker.mask_json(value)


class Reading:
    def __init__(self, database: Database, db: sa.Connection) -> None:
        self.database, self.db = database, db
        self._specs: dict[str, DagSpec] = {}

    @cached_property
    def masker(self) -> Masker:
        return secrets.masker(self.database)

    @cached_property
    def scheduler(self) -> daemon.Status:
        return daemon.status(self.database)

    def masked(self, value: T) -> T:
        if not value or not self.masker.secrets:
            return value
        hidden: T = _masked(value, self.masker)
        return hidden

    def dag(self, dag_id: str) -> DagRecord:
        return dags.require(self.db, dag_id)

    def spec(self, version: str) -> DagSpec:
        if version not in self._specs:
            self._specs[version] = versions.spec(self.db, version)
        return self._specs[version]

    def latest_run(self, dag_id: str) -> RunRecord | None:
        return next(iter(history.recent_runs(self.db, dag_id, 1)), None)

    def run(self, dag_id: str, run_id: str | None) -> RunRecord:
        """By its id or its date. None is the latest."""
        if run_id is None:
            found = self.latest_run(dag_id)
        else:
            named = runs.find(self.db, RunQuery((dag_id,), (run_id,)))
            found = named[0] if named else self._run_dated(self.dag(dag_id).outline, run_id)
        if found:
            return found
        self.dag(dag_id)
        if run_id is None:
            raise NotFound(f"{dag_id} has no runs yet. `nbflow run {dag_id}` makes one.")
        known = [run.run_id for run in history.recent_runs(self.db, dag_id, 100)]
        remedy = f"`nbflow dags list-runs -d {dag_id}` shows those that there are."
        raise NotFound.among(f"run of {dag_id} called or dated", run_id, known, remedy)

    def tasks(self, run: RunRecord) -> list[TaskRecord]:
        """In the DAG's order, with those that its driver has yet to add."""
        stored: dict[str, list[TaskRecord]] = defaultdict(list)
        for task in tasks.find(self.db, run.id):
            stored[task.task_id].append(task)
        ordered = []
        for spec in self.spec(run.version).tasks:
            ordered += stored.pop(spec.task_id, [TaskRecord(run.id, spec.task_id, pool=spec.pool)])
        return ordered + [task for removed in stored.values() for task in removed]

    def run_view(self, run: RunRecord) -> RunView:
        reason, conf = self.masked(self._run_reason(run)), self.masked(run.conf)
        return msgspec.structs.replace(RunView(*_SHOWN_OF_A_RUN(run)), reason=reason, conf=conf)

    def task_views(self, run: RunRecord, rows: Sequence[TaskRecord]) -> list[TaskView]:
        """`rows` are all of the run's tasks, so that each can say which it waits for."""
        upstream = {task.task_id: task.upstream for task in self.spec(run.version).tasks}
        unfinished = {task.task_id for task in rows if task.state not in FINISHED_STATES}
        run_reason = (
            self._run_reason(run) if run.owner is None or run.state is RunState.QUEUED else ""
        )

        def reason(task: TaskRecord) -> str:
            if task.reason or task.state in FINISHED_STATES or run.state not in ACTIVE_RUN_STATES:
                return task.reason
            awaited = [up for up in upstream.get(task.task_id, ()) if up in unfinished]
            if task.state is TaskState.NONE and awaited:
                more = len(awaited) - _NAMED_IN_A_REASON
                names = ", ".join(awaited[:_NAMED_IN_A_REASON])
                return f"Waits for {names}" + (f" and {more} more" if more > 0 else "")
            return run_reason

        return [self.task_view(task, reason(task)) for task in rows]

    def task_view(self, task: TaskRecord, reason: str | None = None) -> TaskView:
        detail, failure, mask = task.detail, task.detail.failure, self.masker.mask
        return TaskView(
            task.task_id,
            task.map_index,
            task.state,
            mask(task.reason if reason is None else reason),
            task.try_number,
            task.pool,
            task.started_at,
            task.ended_at,
            task.wake_at,
            self.masked(failure),
            tuple(map(mask, detail.notes)),
            self.masked(detail.rendered),
            detail.checkpoint_seconds,
            self.masked(detail.map_label),
        )

    def _run_reason(self, run: RunRecord) -> str:
        if run.state not in ACTIVE_RUN_STATES:
            return run.reason
        if run.owner is None and not (self.scheduler.running or self.scheduler.drivers):
            return NO_SCHEDULER
        if run.cancel:
            return f"Stopping: {run.cancel}"
        return run.reason or ("About to start" if run.state is RunState.QUEUED else "")

    def _run_dated(self, spec: DagSpec, text: str) -> RunRecord | None:
        try:
            since = moment_of(text, spec)
        except InputError:
            return None
        day_end = since + timedelta(days=1) - _INSTANT
        for until in (since, day_end) if _is_whole_day(text) else (since,):
            query = RunQuery((spec.dag_id,), since=since, until=until, newest_first=True, limit=1)
            if found := runs.find(self.db, query):
                return found[0]
        return None


def instances(
    rows: Sequence[TaskRecord], task_id: str, map_index: int | None = None
) -> list[TaskRecord]:
    """A task's rows: all of a mapped task's, unless one index is named."""
    own = [task for task in rows if task.task_id == task_id]
    if not own:
        known = dict.fromkeys(task.task_id for task in rows)
        raise NotFound.among("task", task_id, known, f"There are: {', '.join(list(known)[:20])}.")
    chosen = [task for task in own if map_index in (None, task.map_index)]
    if not chosen:
        last = own[-1].map_index
        has = "It isn't mapped" if last == UNMAPPED else f"Its indexes go from 0 to {last}"
        raise NotFound(f"The task {task_id!r} has no index {map_index}. {has}.")
    return chosen


def refuse_if_running(found: Sequence[RunRecord]) -> None:
    for run in found:
        if run.state is RunState.RUNNING:
            raise Conflict(
                f"The run {run.run_id} is running. Stop it first: "
                f"nbflow dags cancel {run.dag_id} {run.run_id}"
            )


def most_telling(rows: Sequence[TaskRecord]) -> TaskRecord:
    """The task that failed, else one that runs, else the last that ran."""
    if not rows:
        raise NotFound("The run has no tasks.")
    for state in (TaskState.FAILED, TaskState.UP_FOR_RETRY, TaskState.RUNNING):
        if found := next((task for task in rows if task.state is state), None):
            return found
    ran = (
        task for task in reversed(rows) if task.started_at and task.state is not TaskState.REMOVED
    )
    return next(ran, rows[-1])


def moment_of(given: Moment, spec: DagSpec) -> datetime:
    """A date without a zone is read where `ds` is: in the DAG's zone, or for Airflow in UTC."""
    return parse_moment(given, spec.schedule.timezone if spec.dialect is Dialect.NBFLOW else "UTC")


def end_of(given: Moment, spec: DagSpec) -> datetime:
    """The end of a period. A bare day counts whole, but in Airflow it means its midnight."""
    moment = moment_of(given, spec)
    if spec.dialect is not Dialect.NBFLOW or not _is_whole_day(given):
        return moment
    day = moment.astimezone(tzinfo_of(spec.schedule.timezone)).date()
    return moment_of(day + timedelta(days=1), spec) - _INSTANT


def _is_whole_day(given: Moment) -> bool:
    if isinstance(given, date):
        return not isinstance(given, datetime)
    return not re.search(r"(?i):|\dT\d|\d\s*[ap]m|now", given)
