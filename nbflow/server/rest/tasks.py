"""Task instances, with their logs and XComs."""

from typing import Any

from msgspec import Struct

from nbflow.client import Client
from nbflow.client.search import Filter
from nbflow.client.views import RunView, TaskView, XComView
from nbflow.model.errors import NotFound
from nbflow.model.limits import MEGABYTE
from nbflow.model.records import UNMAPPED
from nbflow.model.spec import TaskSpec
from nbflow.model.states import TaskState
from nbflow.server.access import Role
from nbflow.server.rest.moments import Moment, seconds_between, shown
from nbflow.server.rest.routing import EVERY, Count, Form, Index, Page, Text, named, route
from nbflow.server.rest.runs import RUN, BatchPage, DatedPage, date_of, known_dag

TASK = RUN + "/taskInstances/{task_id}"
_ORDERS = {
    "id": "run",
    "map_index": "map_index",
    "state": "state",
    "start_date": "started_at",
    "end_date": "ended_at",
    "execution_date": "dated",
    "logical_date": "dated",
    "task_id": "task_id",
    "try_number": "try_number",
}
_LOG_BYTES = 16 * MEGABYTE


class TaskInstance(Struct):
    task_id: str
    task_display_name: str
    dag_id: str
    dag_run_id: str
    execution_date: str
    start_date: Moment
    end_date: Moment
    duration: float | None
    state: TaskState | None
    try_number: int
    map_index: int
    max_tries: int
    pool: str
    pool_slots: int
    queue: str
    priority_weight: int
    operator: str
    rendered_map_index: str | None
    rendered_fields: dict[str, Any]
    note: str | None  # Why it waits, or why it ended as it did.


class TaskInstanceCollection(Struct):
    task_instances: list[TaskInstance]
    total_entries: int


class TaskQuery(DatedPage):
    state: list[TaskState] = []
    pool: list[str] = []


class TaskBatch(BatchPage):
    dag_run_ids: list[str] = []
    task_ids: list[str] = []
    state: list[TaskState] = []
    pool: list[str] = []


class LogQuery(Form):
    map_index: Index = UNMAPPED
    full_content: bool = False  # A reply holds as much either way.
    token: Count = 0


class Log(Struct):
    content: str
    continuation_token: str


class XComItem(Struct):
    key: str
    timestamp: str
    execution_date: str
    map_index: int
    task_id: str
    dag_id: str


class XCom(XComItem):
    value: Any


class XComCollection(Struct):
    xcom_entries: list[XComItem]
    total_entries: int


class XComsQuery(Page):
    map_index: Index | None = None
    xcom_key: str | None = None


class XComQuery(Form):
    map_index: Index = UNMAPPED
    deserialize: bool = False  # No server unpickles; such a value comes as its preview.
    stringify: bool = True


@route("GET", RUN + "/taskInstances", Role.VIEWER)
def list_task_instances(
    client: Client, dag_id: str, dag_run_id: str, query: TaskQuery
) -> TaskInstanceCollection:
    return list_mapped_instances(client, dag_id, dag_run_id, EVERY, query)


@route("GET", TASK + "/listMapped", Role.VIEWER)
def list_mapped_instances(
    client: Client, dag_id: str, dag_run_id: str, task_id: str, query: TaskQuery
) -> TaskInstanceCollection:
    run_ids = [] if dag_run_id == EVERY else [dag_run_id]
    if run_ids and dag_id != EVERY:
        run_ids = [client.runs.find(dag_id, dag_run_id).run_id]
    among = {
        "dag_id": known_dag(client, dag_id),
        "run_id": run_ids,
        "task_id": [] if task_id == EVERY else [task_id],
    }
    return _page(client, query.filter(_ORDERS, state=query.state, pool=query.pool, **among))


@route("POST", "/dags/~/dagRuns/~/taskInstances/list", Role.VIEWER)
def list_task_instances_of_several_runs(client: Client, body: TaskBatch) -> TaskInstanceCollection:
    among = {"dag_id": body.dag_ids, "run_id": body.dag_run_ids, "task_id": body.task_ids}
    return _page(client, body.filter(_ORDERS, state=body.state, pool=body.pool, **among))


@route("GET", TASK, Role.VIEWER)
@route("GET", TASK + "/{map_index}", Role.VIEWER)
def get_task_instance(
    client: Client, dag_id: str, dag_run_id: str, task_id: str, map_index: Index = UNMAPPED
) -> TaskInstance:
    run = client.runs.find(dag_id, dag_run_id)
    task = client.tasks.get(dag_id, dag_run_id, task_id, map_index)
    return _instance(run, task, _spec(client, run, task_id))


@route("GET", TASK + "/tries", Role.VIEWER)
@route("GET", TASK + "/{map_index}/tries", Role.VIEWER)
def list_tries(
    client: Client,
    dag_id: str,
    dag_run_id: str,
    task_id: str,
    query: Page,
    map_index: Index = UNMAPPED,
) -> TaskInstanceCollection:
    tries = _tries(client, dag_id, dag_run_id, task_id, map_index)
    return TaskInstanceCollection(query.of(tries, "try_number", "start_date"), len(tries))


@route("GET", TASK + "/tries/{task_try_number}", Role.VIEWER)
@route("GET", TASK + "/{map_index}/tries/{task_try_number}", Role.VIEWER)
def get_try(
    client: Client,
    dag_id: str,
    dag_run_id: str,
    task_id: str,
    task_try_number: Count,
    map_index: Index = UNMAPPED,
) -> TaskInstance:
    tries = _tries(client, dag_id, dag_run_id, task_id, map_index)
    return named("try", str(task_try_number), {str(each.try_number): each for each in tries})


@route("GET", TASK + "/logs/{task_try_number}", Role.VIEWER)
def get_log(
    client: Client,
    dag_id: str,
    dag_run_id: str,
    task_id: str,
    task_try_number: Count,
    query: LogQuery,
    wants_json: bool,
) -> Log | Text:
    """Up to 16 MB of a log. Pass `continuation_token` as `token` for what follows."""
    where = dag_id, dag_run_id, task_id, query.map_index, task_try_number
    part = client.tasks.log(*where, query.token, _LOG_BYTES)
    return Log(part.text, str(part.end)) if wants_json else Text(part.text)


@route("GET", TASK + "/xcomEntries", Role.VIEWER)
def list_xcoms(
    client: Client, dag_id: str, dag_run_id: str, task_id: str, query: XComsQuery
) -> XComCollection:
    run = client.runs.find(dag_id, dag_run_id)
    found = client.tasks.xcoms(
        dag_id, dag_run_id, None if task_id == EVERY else task_id, query.map_index
    )
    items = [XComItem(*_about(run, each)) for each in found if query.xcom_key in (None, each.key)]
    return XComCollection(query.of(items, "task_id", "key", "map_index"), len(items))


@route("GET", TASK + "/xcomEntries/{xcom_key}", Role.VIEWER)
def get_xcom(
    client: Client, dag_id: str, dag_run_id: str, task_id: str, xcom_key: str, query: XComQuery
) -> XCom:
    run = client.runs.find(dag_id, dag_run_id)
    found = client.tasks.xcoms(dag_id, dag_run_id, task_id, query.map_index, xcom_key)
    if not found:
        raise NotFound(f"There is no XCom {xcom_key!r}.")
    return XCom(*_about(run, found[0]), str(found[0].value) if query.stringify else found[0].value)


def _tries(
    client: Client, dag_id: str, run_id: str, task_id: str, map_index: int
) -> list[TaskInstance]:
    run = client.runs.find(dag_id, run_id)
    found = client.tasks.attempts(dag_id, run_id, task_id, map_index)
    spec = _spec(client, run, task_id)
    return [_instance(run, task, spec) for task in found]


def _about(run: RunView, xcom: XComView) -> tuple[str, str, str, int, str, str]:
    return xcom.key, xcom.at.isoformat(), date_of(run), xcom.map_index, xcom.task_id, run.dag_id


def _spec(client: Client, run: RunView, task_id: str) -> TaskSpec:
    tasks = client.dags.pinned(run.dag_id, run.run_id).spec.tasks
    return next((task for task in tasks if task.task_id == task_id), TaskSpec(task_id))


def _page(client: Client, wanted: Filter) -> TaskInstanceCollection:
    found, total = client.search.tasks(wanted)
    return TaskInstanceCollection([_instance(*each) for each in found], total)


def _instance(run: RunView, task: TaskView, spec: TaskSpec) -> TaskInstance:
    return TaskInstance(
        task_id=task.task_id,
        task_display_name=task.task_id,
        dag_id=run.dag_id,
        dag_run_id=run.run_id,
        execution_date=date_of(run),
        start_date=shown(task.started_at),
        end_date=shown(task.ended_at),
        duration=seconds_between(task.started_at, task.ended_at),
        state=None if task.state is TaskState.NONE else task.state,
        try_number=task.try_number,
        map_index=task.map_index,
        max_tries=spec.retries,
        pool=task.pool,
        pool_slots=spec.pool_slots,
        queue=spec.queue,
        priority_weight=spec.priority_weight,
        operator=spec.operator,
        rendered_map_index=task.map_label,
        rendered_fields=task.rendered,
        note=task.reason or None,
    )
