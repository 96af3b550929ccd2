"""What the store holds."""

from datetime import datetime
from typing import Literal

from nbflow.model.base import Json, Record
from nbflow.model.schedule import RunDates
from nbflow.model.spec import DEFAULT_POOL
from nbflow.model.states import RunState, RunType, TaskState

UNMAPPED = -1
TaskKey = tuple[str, int]


class Table(Record):
    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    row_count: int


class Preview(Record):
    type: str
    text: str
    table: Table | None = None
    png: str | None = None  # Base64.


class StoredValue(Record):
    """A value's JSON text, or the file that holds it, relative to the project's state folder."""

    json: str | None = None  # Beside a pickle, only the nearest JSON form, to show.
    file: str | None = None
    preview: Preview | None = None
    length: int | None = None  # Set if tasks can be mapped over it.
    parts: tuple[int | str, ...] = ()  # Its share of a file of several, and large files beside it.
    first_slice: int = 0  # The part of its file from which its items follow again, in slices.


class XComRecord(Record):
    run: int
    task_id: str
    map_index: int
    key: str
    value: StoredValue
    at: datetime


class AssetEvent(Record):
    asset: str
    extra: dict[str, Json] = {}
    id: int = 0
    dag_id: str | None = None
    run_id: str | None = None
    task_id: str | None = None
    map_index: int = UNMAPPED
    at: datetime | None = None


class RunRecord(Record):
    id: int
    dag_id: str
    run_id: str
    version: str
    run_type: RunType
    state: RunState
    queued_at: datetime
    run_after: datetime
    logical_date: datetime | None = None
    interval_start: datetime | None = None
    interval_end: datetime | None = None
    conf: dict[str, Json] = {}
    started_at: datetime | None = None
    ended_at: datetime | None = None
    reason: str = ""  # Why it waits, or why it ended as it did.
    owner: str | None = None  # The process that drives it.
    revision: int = 0  # Rises with every change to it or its tasks.
    cancel: str | None = None  # Why it was asked to stop.
    run_limit: int | None = None  # A backfill's own limit on active runs.
    asset_events: tuple[AssetEvent, ...] = ()

    @property
    def dates(self) -> RunDates:
        return RunDates(self.run_after, self.logical_date, self.interval_start, self.interval_end)


class Deferral(Record):
    """What a deferred task waits for, and where it goes on."""

    method: str
    kwargs: StoredValue | None = None
    trigger: StoredValue | None = None  # None once it has fired, or if only `wake_at` matters.
    event: StoredValue | None = None
    timeout_at: datetime | None = None
    error: str | None = None  # The trigger failed or timed out; the task must raise this.


class Failure(Record):
    message: str  # One line, such as `KeyError: 'price'`.
    traceback: str = ""  # The user's own frames, as plain text.
    cell: int | None = None  # From 1.
    has_remedy: bool = False  # The message says how to go on, as a resume alone would not.


class TaskDetail(Record):
    failure: Failure | None = None
    skips: tuple[str, ...] = ()  # Tasks that this one, a branch or an early exit, skipped.
    deferral: Deferral | None = None
    reschedules: int = 0
    first_poked_at: datetime | None = None  # Of an earlier attempt that was rescheduled.
    resumptions: int = 0  # After reschedules and deferrals.
    rendered: dict[str, Json] = {}
    notes: tuple[str, ...] = ()  # Such as a shell command's exit status.
    checkpoint_seconds: float | None = None
    map_label: str | None = None
    sla_missed: bool = False
    callback_due: bool = False  # Its process died before it could call the failure callback.


class TaskRecord(Record):
    run: int
    task_id: str
    map_index: int = UNMAPPED
    state: TaskState = TaskState.NONE
    try_number: int = 0
    tries_before_clear: int = 0  # These don't count against `retries`.
    reason: str = ""
    pool: str = DEFAULT_POOL
    slots: int = 0  # Held in the pool now.
    started_at: datetime | None = None
    ended_at: datetime | None = None
    wake_at: datetime | None = None
    detail: TaskDetail = TaskDetail()

    @property
    def key(self) -> TaskKey:
        return self.task_id, self.map_index


class ConnectionRecord(Record):
    conn_id: str
    conn_type: str = "generic"
    description: str | None = None
    host: str | None = None
    port: int | None = None
    schema: str | None = None
    login: str | None = None
    password: str | None = None
    extra: str | None = None


class ProcessRecord(Record):
    """A scheduler or a driver, as other processes see it."""

    id: str
    role: Literal["scheduler", "driver", "run"]
    host: str
    pid: int
    birth: float  # Tells it from a later process with the same pid.
    version: str
    started_at: datetime
    beat_at: datetime
    boot: str = ""  # Of its machine, where that is known: each boot gives out the same pids.
