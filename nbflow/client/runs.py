"""Runs: listing them, queueing them for the scheduler, and ending or removing them."""

import builtins
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from nbflow.client import sources, starting
from nbflow.client.alterations import Alterations
from nbflow.client.backfills import Backfill, Rerun
from nbflow.client.logs import CHUNK_BYTES, read_range
from nbflow.client.reading import (
    Moment,
    Reading,
    editing,
    end_of,
    moment_of,
    reading,
    refuse_if_running,
)
from nbflow.client.starting import Overrides
from nbflow.client.tasks import final_state, xcom_view
from nbflow.client.views import (
    BackfillStep,
    LogChunk,
    ResumeStep,
    Resumption,
    RunDetail,
    RunResult,
    RunView,
    TaskResult,
    TaskView,
)
from nbflow.client.watching import INTERRUPTED
from nbflow.model.base import Json, utcnow
from nbflow.model.errors import Conflict, NotFound
from nbflow.model.records import UNMAPPED, RunRecord, TaskKey
from nbflow.model.services import RunQuery, XComQuery
from nbflow.model.states import ACTIVE_RUN_STATES, RunState, RunType
from nbflow.model.timetables import parse_moment
from nbflow.scheduler.upkeep import trash
from nbflow.store import history, run_edits, runs, signals, tables, xcoms
from nbflow.store.database import Database
from nbflow.store.storage import latest

_EDITED = (signals.RUNS, signals.PROGRESS)
_CANCELLED = "Cancelled by hand"
_BY_HAND = (_CANCELLED, INTERRUPTED, run_edits.MARKED.format(RunState.FAILED))


class Runs:
    """A `run_id` may also be the run's date. None is the latest run."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def list(
        self,
        dag_id: str | None = None,
        states: Collection[str] = (),
        limit: int | None = 100,
        offset: int = 0,
        *,
        start: Moment | None = None,
        end: Moment | None = None,
        run_types: Collection[str] = (),
    ) -> builtins.list[RunView]:
        """A DAG's runs by date, or all DAGs' as they were made. The newest come first."""
        if dag_id is None and not self._database.exists():
            return []
        with reading(self._database) as look:
            spec = None if dag_id is None else look.dag(dag_id).outline
            query = RunQuery(
                dag_ids=() if dag_id is None else (dag_id,),
                states=tuple(map(RunState, states)),
                run_types=tuple(map(RunType, run_types)),
                since=(moment_of(start, spec) if spec else parse_moment(start)) if start else None,
                until=(end_of(end, spec) if spec else parse_moment(end)) if end else None,
                newest_first=True,
                limit=limit,
                offset=offset,
            )
            found = runs.find(look.db, query) if spec else history.latest_runs(look.db, query)
            return [look.run_view(run) for run in found]

    def find(self, dag_id: str, run_id: str | None = None) -> RunView:
        with reading(self._database) as look:
            return look.run_view(look.run(dag_id, run_id))

    def latest_failure(self, dag_id: str) -> RunView:
        with reading(self._database) as look:
            if found := history.latest_failure(look.db, look.dag(dag_id).dag_id):
                return look.run_view(found)
        raise NotFound(f"No run of {dag_id} has failed.")

    def failed_lately(self, count: int) -> builtins.list[RunView]:
        """Of all DAGs, in the last day, unless stopped by hand. The last to end comes first."""
        if not self._database.exists():
            return []
        with reading(self._database) as look:
            found = history.failed_since(look.db, utcnow() - timedelta(days=1), count, _BY_HAND)
            return [look.run_view(run) for run in found]

    def get(self, dag_id: str, run_id: str | None = None) -> RunDetail:
        """The run with its tasks."""
        with reading(self._database) as look:
            run = look.run(dag_id, run_id)
            tasks = look.task_views(run, look.tasks(run))
            return RunDetail(look.run_view(run), tasks, _own_notebook(look, run))

    def result(
        self,
        dag_id: str,
        run_id: str | None = None,
        resumed: Sequence[ResumeStep] = (),
        with_xcoms: bool = True,
    ) -> RunResult:
        """The run with its tasks and their XComs: what `nbflow run --json` prints."""
        with reading(self._database) as look:
            run = look.run(dag_id, run_id)
            pushed: dict[TaskKey, dict[str, Json]] = defaultdict(dict)
            for xcom in xcoms.find(look.db, XComQuery((run.id,))) if with_xcoms else ():
                shown = xcom_view(look, xcom, True)
                pushed[xcom.task_id, xcom.map_index][shown.key] = shown.value
            spec, view = look.spec(run.version), look.run_view(run)
            known = {task.task_id for task in spec.tasks}
            tasks = [
                TaskResult(xcom=pushed[task.task_id, task.map_index], **_shared(task, TaskResult))
                for task in look.task_views(run, look.tasks(run))
                if task.task_id in known
            ]
            return RunResult(
                tasks=tasks,
                edges=spec.edges(),
                notebook=_own_notebook(look, run),
                resumed=builtins.list(resumed),
                **_shared(view, RunResult),
            )

    def attempts(self, dag_id: str, run_id: str | None = None) -> builtins.list[TaskView]:
        """Every attempt that has started, in that order: the bars of a Gantt chart."""
        with reading(self._database) as look:
            found = history.attempts(look.db, look.run(dag_id, run_id).id)
            return [look.task_view(task) for task in found]

    def log(
        self,
        dag_id: str,
        run_id: str | None = None,
        start: int | None = None,
        limit: int = CHUNK_BYTES,
    ) -> LogChunk:
        """What callbacks, alerts and the top level of the DAG's file wrote."""
        with reading(self._database) as look:
            run = look.run(dag_id, run_id)
            live = run.state in ACTIVE_RUN_STATES
            path = self._database.project.run_log_path(run.id)
            text, first, end, size = read_range(
                latest(self._database.project, path), start, limit, live
            )
            return LogChunk(look.masked(text), first, end, size, 0, live)

    def notebook(
        self,
        dag_id: str,
        run_id: str | None = None,
        task_id: str | None = None,
        map_index: int = UNMAPPED,
    ) -> Path:
        """The executed notebook: the run's own, or that of a task in a Python DAG."""
        with reading(self._database) as look:
            run = look.run(dag_id, run_id)
            tasks = [
                task for task in look.spec(run.version).tasks if task_id in (None, task.task_id)
            ]
        for task in tasks:
            name = task.task_id if task.notebook is None else task.notebook
            path = self._database.project.notebook_path(run.id, name, map_index)
            if latest(self._database.project, path).exists():
                return path
        why = "yet" if run.state in ACTIVE_RUN_STATES else f"for {task_id or 'any task'}"
        raise NotFound(f"The run {run.run_id} of {dag_id} has no executed notebook {why}.")

    def report(
        self,
        dag_id: str,
        run_id: str | None = None,
        task_id: str | None = None,
        map_index: int = UNMAPPED,
        code: bool = True,
    ) -> str:
        """The executed notebook as a page of HTML."""
        from nbflow.notebook.reports import report_html

        return report_html(self.notebook(dag_id, run_id, task_id, map_index), code)

    def trigger(
        self,
        target: sources.Target,
        conf: Mapping[str, Any] | None = None,
        params: Mapping[str, Any] | None = None,
        date: Moment | None = None,
        run_id: str | None = None,
        dag_id: str | None = None,
    ) -> RunView:
        """Queues a run of a file or a DAG id. Text in `params` takes its default's type."""
        dag = sources.current(self._database, target, dag_id)
        checked = Overrides.of(conf, params).checked(dag.spec)
        with editing(self._database, *_EDITED, create=True) as look:
            run = starting.manual(look, dag, checked, date, run_id)
        with reading(self._database) as look:
            return look.run_view(run)

    def backfill(
        self,
        dag_id: str,
        start: Moment,
        end: Moment,
        rerun: Rerun = "none",
        max_active_runs: int | None = None,
        preview: bool = False,
        conf: Mapping[str, Any] | None = None,
        params: Mapping[str, Any] | None = None,
        **alterations: Any,
    ) -> builtins.list[BackfillStep]:
        """Queues a run for each tick of a period. `rerun` says which finished runs go again.

        `alterations` are the fields of `Alterations`, such as `task_regex` and `pool`.
        """
        overrides, altered = Overrides.of(conf, params), Alterations(**alterations)
        backfill = Backfill(start, end, rerun, max_active_runs, overrides, altered)
        if preview:
            with reading(self._database) as look:
                return backfill.plan(look, look.spec(look.dag(dag_id).version))
        dag = sources.current(self._database, dag_id)
        with editing(self._database, *_EDITED) as look:
            return backfill.make(look, dag)

    def resume(
        self,
        dag_id: str,
        run_id: str | None = None,
        conf: Mapping[str, Any] | None = None,
        params: Mapping[str, Any] | None = None,
    ) -> Resumption:
        """Queues a finished run again, on the file as it is now, keeping what is still valid."""
        with reading(self._database) as look:
            run = look.run(dag_id, run_id)
            old = look.spec(run.version)
        dag = sources.as_it_is_now(self._database, old)
        with editing(self._database, *_EDITED) as look:
            steps = starting.resumed(
                look, look.run(dag_id, run.run_id), dag, Overrides.of(conf, params)
            )
        return Resumption(self.find(dag_id, run.run_id), steps)

    def cancel(self, dag_id: str, run_id: str | None = None) -> RunView:
        """Stops its tasks, and fails it."""
        with editing(self._database, *_EDITED) as look:
            run = look.run(dag_id, run_id)
            if run.state not in ACTIVE_RUN_STATES:
                raise Conflict(f"The run {run.run_id} has ended already ({run.state}).")
            if run.started_at and (run.owner or look.scheduler.running):
                run_edits.cancel(look.db, run, _CANCELLED)
            else:
                run_edits.end(look.db, run, _CANCELLED, utcnow())
        return self.find(dag_id, run.run_id)

    def mark(self, dag_id: str, run_id: str | None, state: str) -> None:
        """Ends it as `success` or `failed`, and its unfinished tasks with it."""
        with editing(self._database, *_EDITED) as look:
            run_edits.mark_run(look.db, look.run(dag_id, run_id), final_state(state), utcnow())

    def delete(self, dag_id: str, run_id: str | None) -> None:
        """Deletes a run that isn't running, with its logs and values."""
        with editing(self._database, *_EDITED) as look:
            run = look.run(dag_id, run_id)
            refuse_if_running([run])
            deleted = run_edits.delete(look.db, tables.runs.c.id == run.id)
        trash.remove_runs(self._database.project, deleted)


def _own_notebook(look: Reading, run: RunRecord) -> str | None:
    path = look.database.project.notebook_path(run.id)
    return str(path) if latest(look.database.project, path).exists() else None


def _shared(view: RunView | TaskView, shape: type[RunResult | TaskResult]) -> dict[str, Any]:
    return {name: getattr(view, name) for name in shape.__struct_fields__ if hasattr(view, name)}
