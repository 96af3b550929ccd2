"""DAGs, their tasks and their sources."""

from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict

from nbflow.client import Client
from nbflow.client.views import DagSummary
from nbflow.model.errors import InputError
from nbflow.model.schedule import Cron, Every, RunDates
from nbflow.model.spec import DagSpec, TaskSpec
from nbflow.server.access import Role
from nbflow.server.rest.moments import Moment, shown
from nbflow.server.rest.routing import EVERY, Count, Form, Page, Text, named, route


class Dag(Struct):
    dag_id: str
    dag_display_name: str
    root_dag_id: str | None
    is_paused: bool
    is_active: bool
    is_subdag: bool
    fileloc: str
    file_token: str
    owners: list[str]
    description: str | None
    schedule_interval: dict[str, Any] | None
    timetable_description: str
    tags: list[dict[str, str]]
    max_active_tasks: int
    max_active_runs: int
    next_dagrun: Moment
    next_dagrun_data_interval_start: Moment
    next_dagrun_data_interval_end: Moment
    next_dagrun_create_after: Moment


class DagDetail(Dag):
    timezone: str
    catchup: bool
    start_date: Moment
    end_date: Moment
    dag_run_timeout: dict[str, Any] | None
    doc_md: str | None
    params: dict[str, Any]


class DagCollection(Struct):
    dags: list[Dag]
    total_entries: int


class DagQuery(Page):
    tags: list[str] = []
    only_active: bool = True
    paused: bool | None = None
    dag_id_pattern: str = ""
    update_mask: list[Literal["is_paused"]] = []


class DagMask(Form):
    update_mask: list[Literal["is_paused"]] = []


class DagChange(Form):
    is_paused: bool


class TaskOrder(Form):
    order_by: Literal["task_id", "-task_id"] = "task_id"


class Task(Struct):
    task_id: str
    task_display_name: str
    class_ref: dict[str, str]
    owner: str
    trigger_rule: str
    depends_on_past: bool
    wait_for_downstream: bool
    is_mapped: bool
    retries: float
    retry_delay: dict[str, Any] | None
    execution_timeout: dict[str, Any] | None
    queue: str
    pool: str
    pool_slots: float
    priority_weight: float
    weight_rule: str
    downstream_task_ids: list[str]
    doc_md: str | None


class TaskCollection(Struct):
    tasks: list[Task]
    total_entries: Count


class Source(Struct):
    content: str


@route("GET", "/dags", Role.VIEWER)
def list_dags(client: Client, query: DagQuery) -> DagCollection:
    pattern, (_, reverse) = query.dag_id_pattern.replace(EVERY, ""), query.order(["dag_id"])
    found = client.dags.matching(pattern, query.tags, query.only_active, query.paused)
    shown_ids = sorted(found, reverse=reverse)[query.offset : query.offset + query.size]
    page = sorted(client.dags.records(shown_ids), key=lambda dag: dag.dag_id, reverse=reverse)
    pairs = zip(client.dags.summaries(page), page, strict=True)
    return DagCollection([_dag(client, summary, dag.outline) for summary, dag in pairs], len(found))


@route("PATCH", "/dags", Role.USER)
def pause_or_unpause_dags(client: Client, query: DagQuery, body: DagChange) -> DagCollection:
    if not query.dag_id_pattern:
        raise InputError(f"Give a dag_id_pattern; {EVERY} is every DAG.")
    found = list_dags(client, query)
    changed = [pause_or_unpause(client, dag.dag_id, DagMask(), body) for dag in found.dags]
    return DagCollection(changed, found.total_entries)


@route("GET", "/dags/{dag_id}", Role.VIEWER)
def get_dag(client: Client, dag_id: str) -> Dag:
    detail = client.dags.get(dag_id, upcoming=1)
    return _dag(client, detail.summary, detail.spec)


@route("PATCH", "/dags/{dag_id}", Role.USER)
def pause_or_unpause(client: Client, dag_id: str, query: DagMask, body: DagChange) -> Dag:
    (client.dags.pause if body.is_paused else client.dags.unpause)(dag_id)
    return get_dag(client, dag_id)


@route("DELETE", "/dags/{dag_id}", Role.OP)
def delete_dag(client: Client, dag_id: str) -> None:
    client.dags.delete(dag_id)


@route("GET", "/dags/{dag_id}/details", Role.VIEWER)
def get_dag_details(client: Client, dag_id: str) -> DagDetail:
    detail = client.dags.get(dag_id, upcoming=1)
    spec, schedule = detail.spec, detail.spec.schedule
    return DagDetail(
        **asdict(_dag(client, detail.summary, spec)),
        timezone=schedule.timezone,
        catchup=schedule.catchup,
        start_date=shown(schedule.start_date),
        end_date=shown(schedule.end_date),
        dag_run_timeout=_duration(spec.run_timeout),
        doc_md=spec.doc or None,
        params={
            p.name: {"value": p.default, "description": p.description or None, "schema": p.schema}
            for p in spec.params
        },
    )


@route("GET", "/dags/{dag_id}/tasks", Role.VIEWER)
def list_tasks(client: Client, dag_id: str, query: TaskOrder) -> TaskCollection:
    spec = client.dags.get(dag_id, upcoming=0).spec
    below: dict[str, list[str]] = {task.task_id: [] for task in spec.tasks}
    for upstream, downstream in spec.edges():
        below[upstream].append(downstream)
    tasks = sorted(spec.tasks, key=lambda task: task.task_id, reverse=query.order_by[0] == "-")
    return TaskCollection([_task(task, below[task.task_id]) for task in tasks], len(tasks))


@route("GET", "/dags/{dag_id}/tasks/{task_id}", Role.VIEWER)
def get_task(client: Client, dag_id: str, task_id: str) -> Task:
    tasks = list_tasks(client, dag_id, TaskOrder()).tasks
    return named("task", task_id, {task.task_id: task for task in tasks})


@route("GET", "/dagSources/{file_token}", Role.VIEWER)
def get_source(client: Client, file_token: str, wants_json: bool) -> Source | Text:
    text = client.dags.code(file_token).text
    return Source(text) if wants_json else Text(text)


def _dag(client: Client, dag: DagSummary, spec: DagSpec) -> Dag:
    ticks, interval = spec.schedule.ticks, None
    if isinstance(ticks, Every) and not ticks.months:
        interval = _duration(ticks.seconds)
    elif ticks or spec.schedule.assets:
        written = spec.schedule.text or (ticks.expressions[0] if isinstance(ticks, Cron) else "")
        interval = {"__type": "CronExpression", "value": written}
    following: RunDates | None = dag.next_run
    return Dag(
        dag_id=dag.dag_id,
        dag_display_name=dag.dag_id,
        root_dag_id=spec.parent_dag_id,
        is_paused=dag.paused,
        is_active=dag.in_folder,
        is_subdag=spec.parent_dag_id is not None,
        fileloc=str(client.project.root / dag.file),
        file_token=dag.dag_id,
        owners=list(dag.owners),
        description=dag.description or None,
        schedule_interval=interval,
        timetable_description=dag.schedule,
        tags=[{"name": tag} for tag in dag.tags],
        max_active_tasks=spec.max_active_tasks,
        max_active_runs=spec.max_active_runs,
        next_dagrun=shown(following.logical_date) if following else None,
        next_dagrun_data_interval_start=shown(following.interval_start) if following else None,
        next_dagrun_data_interval_end=shown(following.interval_end) if following else None,
        next_dagrun_create_after=shown(following.run_after) if following else None,
    )


def _task(task: TaskSpec, downstream: list[str]) -> Task:
    return Task(
        task_id=task.task_id,
        task_display_name=task.task_id,
        class_ref={"class_name": task.operator},
        owner=task.owner,
        trigger_rule=task.trigger_rule.value,
        depends_on_past=task.depends_on_past,
        wait_for_downstream=task.wait_for_downstream,
        is_mapped=task.width is not None,
        retries=float(task.retries),
        retry_delay=_duration(task.retry_delay),
        execution_timeout=_duration(task.timeout),
        queue=task.queue,
        pool=task.pool,
        pool_slots=float(task.pool_slots),
        priority_weight=float(task.priority_weight),
        weight_rule=task.weight_rule,
        downstream_task_ids=downstream,
        doc_md=task.doc or None,
    )


def _duration(seconds: float | None) -> dict[str, Any] | None:
    if seconds is None:
        return None
    whole, microseconds = divmod(round(seconds * 1e6), 1_000_000)
    return {
        "__type": "TimeDelta",
        "days": whole // 86400,
        "seconds": whole % 86400,
        "microseconds": microseconds,
    }
