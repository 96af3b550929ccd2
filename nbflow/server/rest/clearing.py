"""Clearing and marking tasks. As in Airflow, each of these is a dry run unless told otherwise."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from nbflow.client import Client
from nbflow.client.reruns import downstream_of, upstream_of
from nbflow.client.search import Filter
from nbflow.client.views import RunView
from nbflow.model.errors import InputError
from nbflow.model.records import UNMAPPED
from nbflow.server.access import Role
from nbflow.server.rest.moments import Moment, read
from nbflow.server.rest.routing import Form, Index, route
from nbflow.server.rest.runs import RUN, DagRun, date_of, get_run
from nbflow.server.rest.tasks import TASK


class TaskReference(Struct):
    task_id: str
    dag_id: str
    execution_date: str
    dag_run_id: str


class TaskReferenceCollection(Struct):
    task_instances: list[TaskReference]


class ClearRun(Form):
    dry_run: bool = True


class Reach(Form, kw_only=True):
    dry_run: bool = True
    include_upstream: bool = False
    include_downstream: bool = False
    include_future: bool = False
    include_past: bool = False


class ClearTasks(Reach):
    task_ids: list[str] | None = None
    dag_run_id: str | None = None
    start_date: Moment = None
    end_date: Moment = None
    only_failed: bool = True
    only_running: bool = False
    # A cleared run is always queued again, and a SubDAG is cleared by its operator's next attempt.
    reset_dag_runs: bool = True
    include_subdags: bool = False
    include_parentdag: bool = False


class MarkTasks(Reach):
    task_id: str
    new_state: Literal["success", "failed"]
    dag_run_id: str | None = None
    execution_date: Moment = None


class MarkTask(Form):
    new_state: Literal["success", "failed"]
    dry_run: bool = True


@route("POST", RUN + "/clear", Role.USER)
def clear_run(
    client: Client, dag_id: str, dag_run_id: str, body: ClearRun
) -> TaskReferenceCollection | DagRun:
    run = client.runs.find(dag_id, dag_run_id)
    cleared = client.tasks.clear(dag_id, dag_run_id, preview=body.dry_run)
    if body.dry_run:
        return TaskReferenceCollection([_reference(run, task.task_id) for task in cleared])
    return get_run(client, dag_id, dag_run_id)


@route("POST", "/dags/{dag_id}/clearTaskInstances", Role.USER)
def clear_task_instances(client: Client, dag_id: str, body: ClearTasks) -> TaskReferenceCollection:
    if body.only_failed and body.only_running:
        raise InputError("only_running needs only_failed to be false.")
    client.dags.get(dag_id, upcoming=0)
    if body.dag_run_id and (body.start_date or body.end_date):
        raise InputError("Give dag_run_id, or start_date and end_date, but not both.")
    if body.dag_run_id is not None:  # An empty id must not stand for every run.
        runs = _around(client, dag_id, body.dag_run_id, body)
    else:
        runs = _between(client, dag_id, read(body.start_date), read(body.end_date), body)
    cleared = client.tasks.clear_runs(
        dag_id,
        list(runs),
        body.task_ids,
        downstream=body.include_downstream,
        upstream=body.include_upstream,
        only_failed=body.only_failed,
        only_running=body.only_running,
        preview=body.dry_run,
    )
    pairs = ((run, task) for run_id, run in runs.items() for task in cleared.get(run_id, ()))
    return TaskReferenceCollection([_reference(run, task.task_id) for run, task in pairs])


@route("PATCH", TASK, Role.USER)
@route("PATCH", TASK + "/{map_index}", Role.USER)
def mark_task_instance(
    client: Client,
    dag_id: str,
    dag_run_id: str,
    task_id: str,
    body: MarkTask,
    map_index: Index = UNMAPPED,
) -> TaskReference:
    client.tasks.get(dag_id, dag_run_id, task_id, map_index)
    if not body.dry_run:
        client.tasks.mark(dag_id, dag_run_id, task_id, body.new_state, map_index)
    return _reference(client.runs.find(dag_id, dag_run_id), task_id)


@route("POST", "/dags/{dag_id}/updateTaskInstancesState", Role.USER)
def mark_task_instances(client: Client, dag_id: str, body: MarkTasks) -> TaskReferenceCollection:
    run_id = body.dag_run_id or body.execution_date
    if not run_id or (body.dag_run_id and body.execution_date):
        raise InputError("Give either dag_run_id or execution_date.")
    client.tasks.get(dag_id, run_id, body.task_id)
    changed = []
    for run in _around(client, dag_id, run_id, body).values():
        spec, chosen = client.dags.pinned(dag_id, run.run_id).spec, {body.task_id}
        chosen |= upstream_of(spec, [body.task_id]) if body.include_upstream else set()
        chosen |= downstream_of(spec, [body.task_id]) if body.include_downstream else set()
        tasks = client.runs.get(dag_id, run.run_id).tasks
        differing = [t.task_id for t in tasks if t.task_id in chosen and t.state != body.new_state]
        changed += [_reference(run, task_id) for task_id in differing]
        if not body.dry_run:
            # Last first, or a success would let those below it start before they are marked.
            for task_id in dict.fromkeys(reversed(differing)):
                client.tasks.mark(dag_id, run.run_id, task_id, body.new_state)
    return TaskReferenceCollection(changed)


def _around(client: Client, dag_id: str, run_id: str, reach: Reach) -> dict[str, RunView]:
    run = client.runs.find(dag_id, run_id)
    if not (reach.include_past or reach.include_future):
        return {run.run_id: run}
    date = run.logical_date or run.run_after
    return _between(client, dag_id, date, date, reach)


def _between(
    client: Client, dag_id: str, low: datetime | None, high: datetime | None, reach: Reach
) -> dict[str, RunView]:
    dates = None if reach.include_past else low, None if reach.include_future else high
    found, _ = client.search.runs(Filter({"dag_id": [dag_id]}, {"dated": dates}, "dated"))
    return {run.run_id: run for run in found}


def _reference(run: RunView, task_id: str) -> TaskReference:
    return TaskReference(task_id, run.dag_id, date_of(run), run.run_id)
