"""Running or rendering one task on its own, as `nbflow tasks test` does."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from msgspec.structs import replace

from nbflow.client.reading import Reading, editing, moment_of
from nbflow.client.views import Trial
from nbflow.model.base import utcnow
from nbflow.model.errors import InputError, NotFound
from nbflow.model.messages import Job, JobKind
from nbflow.model.params import checked_conf
from nbflow.model.records import UNMAPPED, RunRecord, TaskRecord
from nbflow.model.services import XComQuery
from nbflow.model.spec import PinnedDag
from nbflow.model.states import RunState, RunType, TaskState
from nbflow.model.timetables import manual_dates, run_id_for
from nbflow.scheduler.foreground import Foreground
from nbflow.scheduler.upkeep import trash
from nbflow.store import run_edits, runs, secrets, tables, tasks, values, versions, xcoms
from nbflow.store.database import Database


def try_task(
    foreground: Foreground,
    dag: PinnedDag,
    task_id: str,
    which: str | None,
    map_index: int | None,
    conf: Mapping[str, Any],
    render_only: bool,
    echo: Callable[[str], None] | None,
) -> Trial:
    database, known = foreground.database, {task.task_id: task for task in dag.spec.tasks}
    if task_id not in known:
        raise NotFound.among(
            "task", task_id, known, f"`nbflow tasks list {dag.spec.dag_id}` lists them."
        )
    if known[task_id].notebook is not None:
        raise InputError(
            "A notebook's tasks share their variables, so they run only in order. Use "
            "`nbflow run`; with --resume it skips the tasks that need not run again."
        )
    index = UNMAPPED if known[task_id].width is None else map_index or 0
    masker = secrets.masker(database)
    output: list[str] = []
    with _scratch_run(database, dag, which, conf) as run:
        task = TaskRecord(run.id, task_id, index, TaskState.RUNNING, 1, started_at=utcnow())
        kind = JobKind.RENDER if render_only else JobKind.EXECUTE
        job = Job(1, kind, run, task, test_mode=True)
        outcome = foreground.perform(job, dag, echo or output.append)
        pushed = {key: values.shown(each, database.project) for key, each in outcome.xcoms.items()}
    shown = (outcome.reason, "".join(output), outcome.detail.rendered, pushed)
    return Trial(outcome.state, *masker.mask_json(shown))


@contextmanager
def _scratch_run(
    database: Database, dag: PinnedDag, which: str | None, conf: Mapping[str, Any]
) -> Iterator[RunRecord]:
    """A copy of the run, which belongs to no DAG, so that what the task pushes changes nothing."""
    spec, now = dag.spec, utcnow()
    with editing(database, create=True) as look:
        model = _recorded(look, spec.dag_id, which)
        given = checked_conf(spec, {**(model.conf if model else {}), **conf}, {})
        if model:
            dates, run_id = model.dates, model.run_id
        else:
            dated = moment_of(which, spec) if which else now
            dates = manual_dates(spec.schedule, spec.dialect, now, dated)
            run_id = run_id_for(spec.dialect, RunType.MANUAL, dates)
        scratch = runs.create(
            look.db,
            dag_id="",
            version=versions.save(look.db, dag),
            run_id=os.urandom(8).hex(),
            run_type=RunType.MANUAL,
            dates=dates,
            now=now,
            conf=given,
        )
        runs.change(look.db, scratch, state=RunState.SUCCESS)  # No driver may take it up.
        if model:
            found = xcoms.find(look.db, XComQuery((model.id,)))
            xcoms.put(look.db, [replace(xcom, run=scratch.id) for xcom in found])
            rows = tasks.find(look.db, model.id)
            tasks.put(look.db, [replace(task, run=scratch.id, slots=0) for task in rows])
    try:
        yield replace(
            scratch, dag_id=spec.dag_id, run_id=run_id, state=RunState.RUNNING, started_at=now
        )
    finally:
        with database.write() as db:
            deleted = run_edits.delete(db, tables.runs.c.id == scratch.id)
        trash.remove_runs(database.project, deleted)


def _recorded(look: Reading, dag_id: str, which: str | None) -> RunRecord | None:
    with suppress(NotFound):
        return look.run(dag_id, which) if which else None
    return None
