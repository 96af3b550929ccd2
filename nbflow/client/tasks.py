"""A run's tasks: their attempts, logs and XComs, and clearing and marking them."""

import re
import select
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing

from msgspec.structs import replace

from nbflow.client import clearing, reruns
from nbflow.client.logs import CHUNK_BYTES, read_range, search
from nbflow.client.reading import Reading, editing, instances, most_telling, reading
from nbflow.client.views import LogChunk, TaskView, XComView
from nbflow.model.base import utcnow
from nbflow.model.errors import InputError, NotFound
from nbflow.model.records import UNMAPPED, RunRecord, TaskRecord, XComRecord
from nbflow.model.services import XComQuery
from nbflow.model.spec import DagSpec
from nbflow.model.states import (
    ACTIVE_RUN_STATES,
    FAILED_STATES,
    FINISHED_STATES,
    RunState,
    TaskState,
)
from nbflow.store import run_edits, runs, signals, tasks, values, xcoms
from nbflow.store.database import Database
from nbflow.store.storage import latest

_FOLLOW_SECONDS = 0.1
_PART_BYTES = 2_000_000
_UNDER_WAY = (TaskState.RUNNING, TaskState.DEFERRED, TaskState.UP_FOR_RESCHEDULE)


class Tasks:
    """No `run_id` means the latest run. No `task_id` means the failed task, else the last."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get(
        self,
        dag_id: str,
        run_id: str | None = None,
        task_id: str | None = None,
        map_index: int | None = None,
        try_number: int | None = None,
    ) -> TaskView:
        with reading(self._database) as look:
            run = look.run(dag_id, run_id)
            task = _attempt(look, run, task_id, map_index, try_number)
            if task.state in FINISHED_STATES or task.reason:
                return look.task_view(task)
            views = look.task_views(run, look.tasks(run))
        return next(view for view in views if (view.task_id, view.map_index) == task.key)

    def attempts(
        self,
        dag_id: str,
        run_id: str | None = None,
        task_id: str | None = None,
        map_index: int | None = None,
    ) -> list[TaskView]:
        """Those that have started, oldest first."""
        with reading(self._database) as look:
            task = _chosen(look, look.run(dag_id, run_id), task_id, map_index)
            return [look.task_view(each) for each in _attempts(look, task).values()]

    def log(
        self,
        dag_id: str,
        run_id: str | None = None,
        task_id: str | None = None,
        map_index: int | None = None,
        try_number: int | None = None,
        start: int | None = None,
        limit: int = CHUNK_BYTES,
    ) -> LogChunk:
        """Up to `limit` bytes from `start`, or the tail if there is no `start`."""
        with reading(self._database) as look:
            run = look.run(dag_id, run_id)
            task = _attempt(look, run, task_id, map_index, try_number)
            live = run.state in ACTIVE_RUN_STATES and task.state in _UNDER_WAY
            path = self._database.project.log_path(run.id, *task.key, task.try_number)
            text, first, end, size = read_range(
                latest(self._database.project, path), start, limit, live
            )
            return LogChunk(look.masked(text), first, end, size, task.try_number, live)

    def search_log(
        self,
        dag_id: str,
        run_id: str | None,
        task_id: str | None,
        text: str,
        map_index: int | None = None,
        try_number: int | None = None,
    ) -> list[tuple[int, str]]:
        """The first lines of the whole log that hold `text`, in any letter case, numbered."""
        project = self._database.project
        with reading(self._database) as look:
            run = look.run(dag_id, run_id)
            task, masker = _attempt(look, run, task_id, map_index, try_number), look.masker
        path = project.log_path(run.id, *task.key, task.try_number)
        return search(latest(project, path), text, masker.mask)

    def whole_log(
        self,
        dag_id: str,
        run_id: str,
        task_id: str,
        map_index: int = UNMAPPED,
        try_number: int | None = None,
        follow: bool = False,
    ) -> Iterator[str]:
        """The log from its start, in parts. With `follow`, until the attempt has ended."""
        start = 0
        while True:
            part = self.log(dag_id, run_id, task_id, map_index, try_number, start, _PART_BYTES)
            yield part.text
            if part.end == start:
                if not (follow and part.live):
                    return
                with closing(self._database.listen()) as listener:
                    select.select([listener], [], [], _FOLLOW_SECONDS)
            start, try_number = part.end, part.try_number or None

    def xcoms(
        self,
        dag_id: str,
        run_id: str | None = None,
        task_id: str | None = None,
        map_index: int | None = None,
        key: str | None = None,
    ) -> list[XComView]:
        """Here a `task_id` of None is every task. Only one named by `key` is read from a file."""
        with reading(self._database) as look:
            run = look.run(dag_id, run_id)
            order = {task.key: place for place, task in enumerate(look.tasks(run))}
            found = _xcoms(look, run, task_id, map_index, key)
            found.sort(key=lambda xcom: order.get((xcom.task_id, xcom.map_index), len(order)))
            return [xcom_view(look, xcom, whole=key is not None) for xcom in found]

    def delete_xcom(
        self, dag_id: str, run_id: str | None, task_id: str, key: str, map_index: int = UNMAPPED
    ) -> None:
        with editing(self._database, signals.PROGRESS) as look:
            run = look.run(dag_id, run_id)
            (found,) = _xcoms(look, run, task_id, map_index, key)
            xcoms.delete(look.db, XComQuery((run.id,), (task_id,), (map_index,), key))
        if found.value.file:
            (self._database.project.state / found.value.file).unlink(missing_ok=True)

    def clear(
        self,
        dag_id: str,
        run_id: str | None = None,
        task_ids: Collection[str] | None = None,
        map_index: int | None = None,
        downstream: bool = True,
        upstream: bool = False,
        only_failed: bool = False,
        preview: bool = False,
    ) -> list[TaskView]:
        """Makes tasks run again from the file as it is now, and returns them as they were."""
        cleared = self.clear_runs(
            dag_id,
            [run_id],
            task_ids,
            map_index,
            downstream=downstream,
            upstream=upstream,
            only_failed=only_failed,
            preview=preview,
        )
        return [task for each in cleared.values() for task in each]

    def clear_runs(
        self,
        dag_id: str,
        run_ids: Sequence[str | None],
        task_ids: Collection[str] | None = None,
        map_index: int | None = None,
        *,
        downstream: bool = True,
        upstream: bool = False,
        only_failed: bool = False,
        only_running: bool = False,
        preview: bool = False,
    ) -> dict[str, list[TaskView]]:
        """`clear` for several runs in one commit, then for the tasks that their markers name.

        The result is by run id, with the DAG's id before that of another DAG's run.
        """
        names = [task_ids] if isinstance(task_ids, str) else task_ids
        states = FAILED_STATES if only_failed else _UNDER_WAY if only_running else tuple(TaskState)
        choice = clearing.Choice(names, map_index, downstream, upstream, states)
        return clearing.clear(self._database, dag_id, run_ids, choice, preview)

    def mark(
        self,
        dag_id: str,
        run_id: str | None,
        task_id: str,
        state: str,
        map_index: int | None = None,
    ) -> None:
        """Sets `success` or `failed`. The tasks that its failure held up run after all."""
        wanted, now = TaskState(final_state(state)), utcnow()
        with editing(self._database, signals.RUNS) as look:
            run = look.run(dag_id, run_id)
            spec, rows = look.spec(run.version), look.tasks(run)
            marked = instances(rows, task_id, map_index)
            below = reruns.downstream_of(spec, [task_id]) - {task_id}
            held_up = [
                t for t in rows if t.task_id in below and t.state is TaskState.UPSTREAM_FAILED
            ]
            if wanted is TaskState.FAILED:
                held_up = []
            run_edits.mark_tasks(look.db, marked, wanted, now)
            if held_up or run.state in ACTIVE_RUN_STATES:
                run_edits.clear(look.db, run, held_up, now)
            else:
                runs.change(look.db, run, state=_verdict(spec, look.tasks(run)), reason="")


def final_state(state: str) -> RunState:
    if state not in (RunState.SUCCESS, RunState.FAILED):
        raise InputError(f"A run or a task can be marked success or failed, not {state!r}.")
    return RunState(state)


def xcom_view(look: Reading, xcom: XComRecord, whole: bool) -> XComView:
    stored, preview = xcom.value, look.masked(xcom.value.preview)
    value = values.shown(stored if whole else replace(stored, file=None), look.database.project)
    key = _shown_key(look, xcom)
    return XComView(xcom.task_id, xcom.map_index, key, look.masked(value), preview, xcom.at)


def _shown_key(look: Reading, xcom: XComRecord) -> str:
    """Programs go by a name such as `postgres_rows`, though a password is `postgres`."""
    is_name = re.fullmatch(r"[a-z_]+\d{,4}", xcom.key) and xcom.key not in look.masker.secrets
    return xcom.key if is_name else look.masked(xcom.key)


def _chosen(look: Reading, run: RunRecord, task_id: str | None, index: int | None) -> TaskRecord:
    if task_id is None:
        return most_telling(look.tasks(run))
    return most_telling(
        instances(tasks.find(look.db, run.id, [task_id]) or look.tasks(run), task_id, index)
    )


def _attempt(
    look: Reading, run: RunRecord, task_id: str | None, index: int | None, try_number: int | None
) -> TaskRecord:
    task = _chosen(look, run, task_id, index)
    if try_number is None:
        return task
    started = _attempts(look, task)
    if try_number not in started:
        raise NotFound(f"{task.task_id} has no try {try_number}: it has had {task.try_number}.")
    return started[try_number]


def _attempts(look: Reading, task: TaskRecord) -> dict[int, TaskRecord]:
    every = (*tasks.earlier(look.db, task.run, *task.key), task)
    return {each.try_number: each for each in every if each.started_at}


def _xcoms(
    look: Reading, run: RunRecord, task_id: str | None, index: int | None, key: str | None
) -> list[XComRecord]:
    query = XComQuery(
        (run.id,), None if task_id is None else (task_id,), None if index is None else (index,)
    )
    if task_id is not None:
        _chosen(look, run, task_id, index)
    found = xcoms.find(look.db, replace(query, key=key))
    if key is not None and not found:
        known = {_shown_key(look, xcom) for xcom in xcoms.find(look.db, query)}
        raise NotFound.among("XCom", key, known, "`nbflow xcom` lists those of a run.")
    return found


def _verdict(spec: DagSpec, rows: list[TaskRecord]) -> RunState:
    from nbflow.scheduler.rules.graph import Graph

    deciding = set(Graph(spec).deciding_tasks())
    failed = any(task.state in FAILED_STATES for task in rows if task.task_id in deciding)
    return RunState.FAILED if failed else RunState.SUCCESS
