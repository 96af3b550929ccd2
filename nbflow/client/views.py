"""What the client returns. `msgspec.json.encode` turns any of it into JSON, with secrets masked.

The model's records inside a view leave their defaults out of the JSON.
"""

from datetime import datetime
from typing import Literal

from nbflow.model.base import Json, Record
from nbflow.model.errors import LoadError
from nbflow.model.records import AssetEvent, Failure, Preview
from nbflow.model.schedule import RunDates
from nbflow.model.spec import DagSpec, GroupSpec, ParamSpec
from nbflow.model.states import Dialect, RunState, RunType, TaskState


class View(Record):
    """No field has a default, so each is always in the JSON."""


class RunView(View):
    id: int
    dag_id: str
    run_id: str
    run_type: RunType
    state: RunState
    reason: str  # Why it waits, or why it ended as it did.
    run_after: datetime
    logical_date: datetime | None
    interval_start: datetime | None
    interval_end: datetime | None
    queued_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    conf: dict[str, Json]
    version: str
    revision: int  # Rises with every change to the run or its tasks.


class TaskView(View):
    """One attempt of a task."""

    task_id: str
    map_index: int
    state: TaskState
    reason: str
    try_number: int
    pool: str
    started_at: datetime | None
    ended_at: datetime | None
    wake_at: datetime | None
    failure: Failure | None
    notes: tuple[str, ...]
    rendered: dict[str, Json]
    checkpoint_seconds: float | None
    map_label: str | None


class RunDetail(View):
    run: RunView
    tasks: list[TaskView]  # In the DAG's order.
    notebook: str | None  # The executed notebook's path, once there is one.


class DagSummary(View):
    dag_id: str
    file: str
    source_file: str
    kind: Literal["python", "notebook"]
    dialect: Dialect
    description: str
    tags: tuple[str, ...]
    owners: tuple[str, ...]
    schedule: str
    timezone: str
    in_folder: bool  # If not, it was only run by hand, or its file is gone.
    paused: bool
    reason: str  # Why its schedule makes no runs now.
    next_run: RunDates | None
    recent_runs: list[RunView]  # Newest first.


class DagDetail(View):
    summary: DagSummary
    spec: DagSpec
    next_runs: list[RunDates]
    missed: list[RunDates]  # Recent ticks that have no run, newest first; a backfill makes them.
    owed_runs: int  # How many runs unpausing it would start.


class Node(View):
    task_id: str
    operator: str
    group: str | None
    mapped: bool
    cells: tuple[int, ...]
    state: TaskState | None  # None without a run. Of a mapped task, its most pressing state.
    counts: dict[TaskState, int]  # Of a mapped task's indexes.
    reason: str


class Edge(View):
    upstream: str
    downstream: str
    label: str


class Graph(View):
    dag_id: str
    run: RunView | None
    nodes: list[Node]
    edges: list[Edge]
    groups: tuple[GroupSpec, ...]


class GridRow(View):
    task_id: str
    group: str | None
    mapped: bool
    states: list[TaskState | None]  # One for each of the grid's runs; None if it lacks the task.


class Grid(View):
    dag_id: str
    runs: list[RunView]  # Oldest first.
    rows: list[GridRow]
    groups: tuple[GroupSpec, ...]
    has_earlier: bool


class Code(View):
    file: str
    kind: Literal["python", "notebook"]
    text: str  # Python, or a notebook's JSON without outputs.
    version: str


class LogChunk(View):
    """Bytes `start` to `end` of a log of `size` bytes. Ask again from `end` to follow it."""

    text: str
    start: int
    end: int
    size: int
    try_number: int
    live: bool  # More may come.


class XComView(View):
    task_id: str
    map_index: int
    key: str
    value: Json  # Its JSON form, or else its preview's text.
    preview: Preview | None
    at: datetime


class TaskResult(View):
    task_id: str
    map_index: int
    state: TaskState
    try_number: int
    xcom: dict[str, Json]
    reason: str
    started_at: datetime | None
    ended_at: datetime | None
    failure: Failure | None
    notes: tuple[str, ...]


class ResumeStep(View):
    task_id: str
    kept: bool
    reason: str


class RunResult(View):
    dag_id: str
    run_id: str
    state: RunState
    reason: str
    logical_date: datetime | None
    started_at: datetime | None
    ended_at: datetime | None
    tasks: list[TaskResult]
    edges: list[tuple[str, str]]
    notebook: str | None
    resumed: list[ResumeStep]


class Trial(View):
    """One task, run or rendered outside any recorded run."""

    state: TaskState
    reason: str
    log: str
    rendered: dict[str, Json]
    xcom: dict[str, Json]


class Resumption(View):
    run: RunView
    steps: list[ResumeStep]


class BackfillStep(View):
    dates: RunDates
    action: Literal["create", "rerun", "keep"]
    state: RunState | None  # Of the run that this date has already.
    run_id: str | None  # None in the preview of a run that doesn't exist yet.


class CheckedDag(View):
    dag_id: str
    file: str
    kind: Literal["python", "notebook"]
    dialect: Dialect
    schedule: str
    timezone: str
    tasks: list[str]
    edges: list[tuple[str, str]]
    next_runs: list[dict[str, datetime | None]]
    params: tuple[ParamSpec, ...]
    warnings: tuple[str, ...]


class CheckReport(View):
    dags: list[CheckedDag]
    errors: list[LoadError]


class ScheduleView(View):
    """A `.dag.toml` file."""

    dag_id: str
    file: str
    notebook: str  # Relative to the project folder, where it lies inside.
    settings: dict[str, Json]  # The file's other keys: schedule, timezone, retries, params, ...
    words: str  # The schedule in plain words.
    timezone: str
    next_runs: list[RunDates]


class AssetView(View):
    asset: str
    producers: list[tuple[str, str]]  # DAG and task.
    consumers: list[str]
    events: list[AssetEvent]  # Newest first.


class VariableView(View):
    key: str
    value: str | None  # None if it is a secret.
    description: str | None
    secret: bool


class ConnectionView(View):
    conn_id: str
    conn_type: str
    description: str | None
    host: str | None
    port: int | None
    schema: str | None
    login: str | None
    has_password: bool
    extra: str | None  # With its secrets masked.


class PoolView(View):
    name: str
    slots: int  # -1 for no limit.
    used: int
    description: str


class SchedulerStatus(View):
    project: str
    running: bool
    enabled: bool  # Whether Jupyter restarts it.
    pid: int | None
    host: str | None
    started_at: datetime | None
    beat_at: datetime | None
    log: str
    running_runs: int
    queued_runs: int
